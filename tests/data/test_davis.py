import io
import json
import shlex
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from PIL import Image

from swm_ray.data import davis
from swm_ray.envs.distracting.splits import select_clips

FRAMES = "DAVIS/JPEGImages/480p"


def jpeg():
    buffer = io.BytesIO()
    Image.new("RGB", (16, 9), "red").save(buffer, "JPEG")
    return buffer.getvalue()


def archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)
    return buffer.getvalue()


CLIPS = {f"{FRAMES}/{clip}/0000{n}.jpg": jpeg() for clip in ("bear", "camel") for n in range(3)}
GOOD = archive(CLIPS)


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        if self.server.announces_length:
            self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body[: self.server.cut])

    def log_message(self, *words):
        pass


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    """A loopback server. It replaces the default address too, so no test can reach that."""
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        vars(server).update(body=GOOD, status=200, cut=None, announces_length=True, requests=0)
        server.url = f"http://127.0.0.1:{server.server_port}/davis.zip"
        monkeypatch.setattr(davis, "URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(cli, mirror, tmp_path):
    def run(*words):
        usual = {"--url": mirror.url, "--out": tmp_path / "my clips"}
        flags = (f"{flag}={value}" for flag, value in usual.items() if flag not in words)
        return cli("dataset", "fetch", "davis", *flags, *words)

    return run


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_it_fetches_once_and_prints_a_setting_that_works(fetch, mirror, tmp_path):
    status, out, err = fetch()
    assert status == 0
    assert "(100%)" in err
    key, _, folder = shlex.split(out)[-1].partition("=")
    assert key == "env.backgrounds"
    assert [clip.name for clip in select_clips(folder, "eval").clips] == ["camel"]
    again = json.loads(fetch("--json").out)
    assert again == dict(backgrounds=folder, clips=2, frames=6, downloaded=False)
    assert mirror.requests == 1


def test_only_frames_are_unpacked_and_nothing_lands_elsewhere(fetch, mirror, tmp_path):
    others = [
        "DAVIS/Annotations/480p/bear/00000.png",
        f"{FRAMES}/bear/notes.txt",
        f"{FRAMES}/../up.jpg",
        f"{FRAMES}/bear/../../../up.jpg",
        f"{tmp_path}/absolute.jpg",
    ]
    mirror.body = archive(CLIPS | dict.fromkeys(others, jpeg()))
    assert fetch().status == 0
    assert files(tmp_path) == {f"my clips/{name}" for name in CLIPS}


def test_a_local_copy_unpacks_into_the_users_cache(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "copy.zip").write_bytes(GOOD)
    assert cli("dataset", "fetch", "davis", "--url", (tmp_path / "copy.zip").as_uri()).status == 0
    assert files(tmp_path / "swm_ray" / "davis") == set(CLIPS)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (dict(cut=1000), "stopped at 1,000 of"),
        (dict(cut=1000, announces_length=False), "damaged or no zip"),
        (dict(status=404), "Not Found"),
        (dict(body=b"<html>Sign in</html>"), "damaged or no zip"),
        (dict(body=GOOD.replace(b"JFIF", b"JFIX")), "Bad CRC"),
        (dict(body=archive({"readme.txt": b""})), "no frames under"),
        (dict(body=archive(CLIPS | {f"{FRAMES}/cows/00000.jpg": b"text"})), "is no JPEG"),
    ],
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(fetch, mirror, tmp_path, fault, message):
    vars(mirror).update(fault)
    status, out, err = fetch()
    assert (status, out) == (1, "")
    assert message in err
    assert not any((tmp_path / "my clips").iterdir())
    vars(mirror).update(body=GOOD, status=200, cut=None)
    assert fetch().status == 0


@pytest.mark.parametrize("announced", [True, False])
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_BYTES", 100, "it is over 100 bytes"),
        ("MAX_FRAME_BYTES", 100, "a frame is over 100 bytes"),
        ("MAX_FRAMES", 5, "over 5 frames"),
    ],
)
def test_limits_hold(fetch, mirror, monkeypatch, tmp_path, announced, limit, value, message):
    mirror.announces_length = announced
    monkeypatch.setattr(davis, limit, value)
    assert message in fetch().err
    assert not files(tmp_path)


def test_bad_arguments_are_refused_before_any_request(cli, fetch, mirror, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "used" / FRAMES).mkdir(parents=True)
    (tmp_path / "used" / FRAMES / "mine.txt").touch()
    for ending, message in (
        (cli("dataset", "fetch", "davies"), "Did you mean 'davis'"),
        (cli("dataset", "fech", "davis"), "Did you mean 'fetch'"),
        (fetch("--url", "davis.zip"), "is not a URL"),
        (fetch("--out", ""), "--out is empty"),
        (fetch("--out", tmp_path / "file"), "cannot write"),
        (fetch("--out", tmp_path / "used"), "holds files but no frames"),
    ):
        assert ending.status == 2
        assert message in ending.err
    assert mirror.requests == 0
