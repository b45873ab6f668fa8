"""Paths, bundles and stores in a bucket, whatever the network does."""

import itertools
import os
import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from toy_s3 import READER, SECRET

from swm_ray.buckets import service
from swm_ray.buckets.path import as_path, reached
from swm_ray.buckets.service import OutageError
from swm_ray.compare.output.folder import OutputFolder
from swm_ray.data.shards import Store, cut
from swm_ray.errors import InputError
from swm_ray.storage import node_cache
from swm_ray.storage.bundle import open_member, read_bundle, remove_bundle, usable, write_bundle
from swm_ray.storage.checkpoints import CheckpointDir
from swm_ray.storage.files import DamagedError, await_file, can_write
from swm_ray.storage.locations import anchor
from swm_ray.storage.logs import appending


@pytest.fixture(autouse=True)
def own_node(tmp_path, monkeypatch):
    monkeypatch.setenv(node_cache.FOLDER, str(tmp_path / "node"))
    monkeypatch.setattr(service, "_LONGEST_PAUSE", 0.01)


def put(path, content=b"weights"):
    with write_bundle(path) as draft:
        (draft.folder / "file").write_bytes(content)


def got(path):
    for copy in node_cache.node_folder().glob("copies/*"):
        copy.unlink()
    return open_member(path, "file", read_bundle(path), Path.read_bytes)


def filled(root, whole, size):
    store = Store(root, cut(len(whole), size))
    for shard, span in enumerate(store.spans):
        with store.write(shard) as writer:
            writer.append("rows", whole[span.start : span.stop])
    return store


@pytest.mark.parametrize("text", ["s3://b1/a/b", " S3://b1//a/b/ ", "s3://b1/a/b/"])
def test_a_url_as_people_write_it(text):
    assert str(as_path(text)) == "s3://b1/a/b"


@pytest.mark.parametrize(
    "text",
    ["s3://id:hunter2@b1/a", "s3://b1/a?key=hunter2", "s3://", "s3:///a", "s3://b1/../a", "s3:/b1"],
)
def test_an_odd_url_is_refused_and_not_repeated(text):
    with pytest.raises(InputError, match="BUCKET") as refusal:
        as_path(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_ACCESS_KEY_ID", "another-key", "refuses to let you read. Check AWS_ACCESS_KEY_ID"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:9", "does not answer"),
        ("AWS_ENDPOINT_URL", f"http://id:{SECRET}@127.0.0.1:9", "with no password"),
    ],
)
def test_a_wrong_key_or_address_is_refused_at_the_start(
    cli, bucket, monkeypatch, variable, value, cause
):
    monkeypatch.setenv(variable, value)
    monkeypatch.setattr("swm_ray.buckets.path._FIRST_SECONDS", 0)
    status, _, said = cli("train", "--preset", "smoke", "--out", bucket / "run")
    assert (status, cause in said, SECRET in said) == (2, True, False), said


def test_a_reader_is_refused_a_write_at_once(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER)
    assert not can_write(reached(f"{bucket}/run"))
    with pytest.raises(InputError, match="refuses to let you write"):
        put(bucket / "run")
    with pytest.raises(InputError, match="is not a folder that can be written to"):
        OutputFolder(reached(f"{bucket}/comparison"))


def test_a_key_that_is_limited_to_a_folder_may_start_a_run_there(s3, bucket):
    s3.fault = lambda method, key: "deny" if (method, key) == ("HEAD", "") else None
    assert reached(f"{bucket}/mine/new") == bucket / "mine/new"


def test_relative_names_start_where_the_variable_says(bucket, monkeypatch, tmp_path):
    monkeypatch.setenv("SWM_RAY_RUNS", f"{bucket}/team/")
    assert anchor("./runs/wall") == bucket / "team/runs/wall"
    assert anchor(tmp_path) == tmp_path.resolve()


def test_throttling_pages_and_dropped_connections_lose_nothing(s3, bucket):
    rng = random.Random(0)
    s3.fault = lambda *_: rng.choice([None] * 9 + ["throttle", "drop", "cut"])
    contents = {f"é {n} <&>": rng.randbytes(12_000_000 if n == 0 else n) for n in range(16)}
    for name, content in contents.items():
        put(bucket / name, content)
    assert {path.name: got(path) for path in bucket.iterdir()} == contents


def test_googles_folders_are_listed_though_arrow_shows_files_alone(bucket, monkeypatch):
    put(bucket / "run/weights")
    system = service._file_system(bucket.bucket)
    listing = SimpleNamespace(
        get_file_info=lambda s: [i for i in system.get_file_info(s) if i.is_file]
    )
    monkeypatch.setattr(service, "_file_system", lambda _: listing)
    assert [one.name for one in as_path(f"gs://{bucket.name}/run").iterdir()] == ["weights"]


def test_an_outage_is_never_taken_for_damage(s3, bucket, monkeypatch):
    put(bucket / "shard")
    monkeypatch.setattr(service, "OUTAGE_SECONDS", 0)
    for lasts in range(4):
        count = itertools.count()
        s3.fault = lambda *_, count=count, lasts=lasts: "drop" if next(count) >= lasts else None
        with pytest.raises(OutageError, match="does not answer"):
            usable(bucket / "shard")
    s3.fault = lambda *_: None
    assert got(bucket / "shard") == b"weights"


def test_a_bundle_whose_upload_was_cut_off_does_not_count(bucket):
    lineage = CheckpointDir(bucket / "sae")
    for step in (1, 3):
        put(lineage.checkpoint(step))
    for step in (2, 4):
        (lineage.checkpoint(step) / "file").write_bytes(b"wei")
    assert (lineage.checkpoint_steps(), usable(lineage.checkpoint(4))) == ([1, 3], False)
    put(lineage.checkpoint(4))
    lineage.prune(4)
    assert {name.split("/")[1][-1] for name in lineage.root.files()} == {"3", "4"}
    assert got(lineage.checkpoint(4)) == b"weights"


def test_damage_is_found_by_size_and_by_hash(bucket):
    put(path := bucket / "shard")
    (path / "file").write_bytes(b"weighty")
    with pytest.raises(DamagedError, match="shard/file: is missing or damaged"):
        got(path)
    assert (usable(path, fetch=False), usable(path), path.files()) == (True, False, {})
    put(path)
    (path / "file").write_bytes(b"weight")
    assert not usable(path, fetch=False)


def test_a_bundle_that_is_made_anew_is_not_read_from_an_old_copy(bucket):
    for content in (b"first", b"other"):
        remove_bundle(path := bucket / "weights")
        put(path, content)
        assert open_member(path, "file", read_bundle(path), Path.read_bytes) == content


@pytest.mark.parametrize(
    ("remote", "gigabytes", "memory", "keeps"),
    [(True, 1, 10**9, True), (True, 1, 0, True), (True, 1e-4, 10**9, False), (False, 1, 0, False)],
)
def test_every_way_of_reading_gives_the_same_rows(
    bucket, tmp_path, monkeypatch, remote, gigabytes, memory, keeps
):
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(90, 6, 200)).astype(np.float32)
    store = filled(bucket / "store" if remote else tmp_path / "store", whole, 16)
    monkeypatch.setenv(node_cache.FOLDER, str(tmp_path / "other node"))
    monkeypatch.setenv(node_cache.GIGABYTES, str(gigabytes))
    store.memory_room = memory
    rows, columns = rng.integers(90, size=(5, 7)), rng.integers(6, size=(5, 7))
    assert np.array_equal(store.gather("rows", rows), whole[rows])
    assert np.array_equal(store.gather("rows", rows, columns), whole[rows, columns])
    firsts, blocks = np.array([0, 15, 80]), np.empty((3, 20, 6, 200), np.float32)
    store.read_blocks("rows", firsts, blocks)
    assert np.array_equal(blocks, whole[(firsts[:, None] + np.arange(20)) % 90])
    assert any((tmp_path / "other node").glob("copies/*")) == keeps


def test_the_nodes_cache_keeps_to_its_limit_and_to_what_was_used_last(s3, bucket, monkeypatch):
    monkeypatch.setenv(node_cache.GIGABYTES, "0.0001")
    whole = np.arange(80_000, dtype=np.float32).reshape(80, -1)
    store = filled(bucket / "store", whole, 5)
    for shard in (*range(16), 12):
        s3.requests.clear()
        assert np.array_equal(store.array(shard, "rows"), whole[5 * shard : 5 * shard + 5])
        held = [one.stat().st_size for one in node_cache.node_folder().glob("copies/*")]
        assert 0 < sum(held) <= 100_000
    assert s3.requests == []


def test_a_log_goes_on_where_an_earlier_attempt_left_it(bucket):
    for line in ("one", "two"):
        with appending(bucket / "logs/trial.txt") as log:
            print(line, file=log)
    assert (bucket / "logs/trial.txt").read_bytes() == b"one\ntwo\n"


def test_a_file_that_nfs_remembers_as_missing_is_asked_for_again(tmp_path, monkeypatch):
    """The listing stands in for the server's answer, which clears the client's memory."""
    monkeypatch.setattr(os, "listdir", lambda folder: (folder / "made").touch())
    await_file(tmp_path / "made")
    assert (tmp_path / "made").exists()
