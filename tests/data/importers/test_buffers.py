"""zarr, Lance and RLDS, and a data set on a hub."""

import json
import pickle
import shutil
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import lance
import numpy as np
import pytest
import zarr
from toy_datasets import Trap, assert_holds, cut_short, imported, refusal, takes

from swm_ray.bench.recordings import png, write_lance, write_lerobot, write_rlds, write_zarr
from swm_ray.data.dataset import Dataset


@pytest.mark.parametrize("version", [2, 3])
def test_a_replay_buffer_comes_back_equal_from_its_folder_its_parent_or_a_zip(
    cli, tmp_path, version
):
    episodes = takes((5, 19, 3))
    store = write_zarr(tmp_path / "pusht/replay.zarr", episodes, version)
    zipped = tmp_path / "demo.zarr.zip"
    shutil.make_archive(str(tmp_path / "demo.zarr"), "zip", store)
    for source in (store.parent, zipped, store):
        assert_holds(dataset := imported(cli, source), episodes)
        assert dataset.source == "zarr"


def test_absolute_actions_become_steps_from_where_the_arm_is(cli, tmp_path):
    episodes = takes()
    store = write_zarr(tmp_path / "replay.zarr", episodes)
    dataset = imported(cli, store, "--relative-to", "state", "--action-scale", 0.5)
    steps = [t._replace(actions=(t.actions - t.states[:, :2]) / 2) for t in episodes]
    assert_holds(dataset, steps)
    narrow = refusal(cli, store, "--action", "state", "--relative-to", "proprio")
    assert "'proprio' has 3 numbers, and an action 4" in narrow


@pytest.mark.parametrize("damage", [lambda chunk: chunk.unlink(), cut_short])
def test_a_lost_chunk_is_not_read_as_black_frames(cli, tmp_path, damage):
    episodes = takes((7, 7, 7))
    store = write_zarr(tmp_path / "replay.zarr", episodes, reward=np.zeros(21))
    damage(store / "data/img/1.0.0.0")
    assert "replay.zarr: episode 1: " in refusal(cli, store)
    assert_holds(dataset := imported(cli, store, "--skip-bad"), episodes[::2])
    assert dataset.outcomes_hash  # zarr stores no chunk of zeros either


def test_a_pickle_among_the_codecs_is_never_opened(cli, tmp_path):
    store = write_zarr(tmp_path / "replay.zarr", takes())
    header = store / "data/action/.zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"compressor": {"id": "pickle"}}))
    (store / "data/action/0.0").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    assert "pickle" in refusal(cli, store).partition("replay.zarr")[2]


def test_a_lance_table_comes_back_equal_with_each_reward_beside_its_action(cli, tmp_path):
    episodes = takes((5, 70, 3))
    table = write_lance(tmp_path / "sets/pusht.lance", episodes)
    assert_holds(imported(cli, table.parent), episodes)
    assert_holds(dataset := imported(cli, table), episodes)
    assert dataset.store.outcomes(0).tolist() == [[1, 0], [2, 0], [3, 0], [4, 1]]
    lance.dataset(table).delete("episode_idx = 1 and step_idx = 4")
    assert "episode 1: its 'step_idx' goes from 3 to 5" in refusal(cli, table)


def test_a_damaged_picture_in_a_lance_table_costs_its_episode(cli, tmp_path):
    episodes = takes()
    lost = episodes[1].frames[2]
    table = write_lance(
        tmp_path / "t.lance", episodes, lambda f: png(f)[: 60 if np.array_equal(f, lost) else None]
    )
    assert "t.lance: episode 1: cannot be read" in refusal(cli, table)
    assert_holds(imported(cli, table, "--skip-bad"), episodes[::2])


def test_rlds_comes_back_equal_with_its_split(cli, tmp_path):
    episodes = takes([2 + n % 4 for n in range(20)])
    episodes[0].actions[0] = 0  # which beside `is_first` would look like Dreamer's placeholder
    folder = write_rlds(tmp_path / "robot/1.0.0", val=episodes[18:], train=episodes[:18])
    assert_holds(dataset := imported(cli, folder.parent), episodes)
    assert (dataset.source, dataset.validation) == ("rlds", [18, 19])
    assert dataset.store.outcomes(2).tolist() == [[0, 0], [1, 0], [3, 1]]
    assert "tensorflow" not in sys.modules


def test_rlds_checks_each_record(cli, tmp_path):
    episodes = takes((4, 4, 4, 4))
    (file,) = write_rlds(folder := tmp_path / "robot", train=episodes).glob("*tfrecord*")
    whole = bytearray(file.read_bytes())
    whole[whole.index(episodes[1].actions.tobytes())] ^= 1
    file.write_bytes(whole)
    assert "-of-00001: episode 1: is cut short or damaged" in refusal(cli, folder)
    cut_short(file, 0.9)
    assert_holds(imported(cli, folder, "--skip-bad"), episodes[::2])
    file.unlink()
    assert "episode 0: its file is missing" in refusal(cli, folder)


@pytest.fixture
def hub(tmp_path):
    """As much of Hugging Face's API as a download of `lab/push` asks for."""
    root = write_lerobot(tmp_path / "served", takes(), "v3.0", "lossless")
    files = {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}
    commit = "a" * 40

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self, body=True):
            path, content = unquote(urlparse(self.path).path), None
            if path.startswith("/api/datasets/lab/push/tree/"):
                listed = [dict(type="file", path=k, size=len(v), oid="0") for k, v in files.items()]
                content = json.dumps(listed).encode()
            elif path.startswith("/api/datasets/lab/push"):
                siblings = [{"rfilename": name} for name in files]
                content = json.dumps(dict(id="lab/push", sha=commit, siblings=siblings)).encode()
            elif path.startswith("/datasets/lab/push/resolve/"):
                content = files.get(path.split("/", 6)[6])
            self.send_response(404 if content is None else 200)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{sha256(content or b"").hexdigest()[:40]}"')
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write((content or b"") * body)

        def do_HEAD(self):
            self.do_GET(body=False)

        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_hub_id_is_fetched_and_a_slip_under_a_local_folder_is_not(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def fetch(name):
        words = ["dataset", "import", name, "--out", "set", "--image", "top"]
        command = [sys.executable, "-m", "swm_ray", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    unknown, slip = fetch("lab/pull"), fetch("served/pull")
    assert (unknown.returncode, slip.returncode) == (2, 2)
    assert "lab/pull: does not exist here, and cannot be fetched" in unknown.stderr
    assert "Hugging Face" not in slip.stderr
    assert (done := fetch("lab/push")).returncode == 0, done.stderr
    assert_holds(Dataset.open(tmp_path / "set"), takes())


def test_a_lost_tile_of_a_picture_is_noticed(cli, tmp_path):
    store = write_zarr(tmp_path / "replay.zarr", episodes := takes((7, 7, 7)))
    frames = np.concatenate([take.frames for take in episodes])
    zarr.open_group(store).create_array(
        "data/img", data=frames, chunks=(7, 8, 16, 3), overwrite=True
    )
    (store / "data/img/2.1.1.0").unlink()
    assert "episode 2: 'img' lacks a chunk at row 14" in refusal(cli, store)
