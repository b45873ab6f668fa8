"""Stored files that are altered, and what killed processes leave."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swm_ray import InputError
from swm_ray.config.resolve import resolve
from swm_ray.data.shards import Store
from swm_ray.dreamer.replay import Replay
from swm_ray.engine.resume import claim
from swm_ray.engine.sharing import Shared
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.files import DamagedError, temporary_name
from swm_ray.storage.leftovers import driver_scratch, scratch_folder
from swm_ray.storage.run_folder import RunFolder

FLIPS = {"choice": st.integers(0, 99), "place": st.floats(0, 0.999), "bit": st.integers(0, 7)}


def flip(file, place=0.5, bit=0):
    """In place, as a disk would, so that every link to the file has it."""
    content = bytearray(file.read_bytes())
    content[int(place * len(content))] ^= 1 << bit
    with file.open("r+b") as handle:
        handle.write(content)


def numbered(first, count):
    numbers = np.arange(first, first + count)
    return {"first": numbers % 1000 == 0, "value": numbers}


def contents(replay):
    """Each stream's rows of a number and whether it begins an episode."""
    rows = {}
    for name, (start, stop, chunks) in replay.get_state().items():
        every = [row for one in chunks for row in zip(one["value"], one["first"], strict=True)]
        rows[name] = every[start % replay.chunk :][: stop - start]
    return rows


@settings(max_examples=100)
@given(**FLIPS)
def test_any_flipped_bit_of_a_bundle_is_noticed_or_harmless(choice, place, bit):
    with tempfile.TemporaryDirectory() as root:
        store = Store(Path(root), [range(3)])
        with store.write(0) as writer:
            writer.append("rows", np.arange(3.0))
            writer.facts["settings"] = {"top_k": 128, "bounds": (-1.5, 1.5)}
        before, files = read_bundle(store.path(0)), sorted(store.path(0).iterdir())
        flip(file := files[choice % 2], place, bit)
        try:
            after = read_bundle(store.path(0))
        except InputError as error:
            assert str(file) in str(error)  # noqa: PT017
        else:
            assert file.name == "manifest.json"
            assert after.items() >= before.items()


@settings(max_examples=100)
@given(**FLIPS)
def test_any_flipped_bit_of_a_replay_is_noticed_or_harmless(choice, place, bit):
    replay, loaded = Replay(9, chunk=4), Replay(9)
    replay.add("a", numbered(0, 10))
    with tempfile.TemporaryDirectory() as root:
        replay.save(Path(root))
        flip(file := sorted(Path(root).iterdir())[choice % 4], place, bit)
        try:
            loaded.load(Path(root))
        except InputError as error:
            assert str(file) in str(error)  # noqa: PT017
        else:
            assert contents(loaded) == contents(replay)


@given(
    st.lists(st.tuples(st.sampled_from([0, 1000]), st.integers(1, 9)), min_size=1, max_size=8),
    st.integers(4, 40),
    st.sets(st.integers(0, 99), max_size=3),
)
def test_a_salvaged_replay_lacks_the_lost_steps_alone_and_marks_each_gap(adds, capacity, doomed):
    replay, loaded, counts = Replay(capacity, chunk=4), Replay(10**6), {0: 0, 1000: 1000}
    for stream, count in adds:
        replay.add(str(stream), numbered(counts[stream], count))
        counts[stream] += count
    with tempfile.TemporaryDirectory() as root:
        replay.save(one := Path(root, "one"))
        files, gone = sorted(one.glob("*.npz")), set()
        for file in {files[choice % len(files)] for choice in doomed}:
            with np.load(file) as steps:
                gone |= {*steps["value"]}
            file.unlink()
        lost = loaded.load(one, salvage=True)
        loaded.save(Path(root, "two"))
        loaded.load(Path(root, "two"))
    kept = {name: [n for n, _ in rows if n not in gone] for name, rows in contents(replay).items()}
    assert lost == len(replay) - sum(map(len, kept.values()))
    for name in kept:
        loaded.add(name, numbered(counts[int(name)], 1) | {"first": np.ones(1, bool)})
        assert [n for n, _ in contents(loaded)[name]] == [*kept[name], counts[int(name)]]
    if loaded.windows(2):
        drawn = loaded.sample(200, 2, np.random.default_rng(0))
        assert ((np.diff(drawn["value"])[:, 0] == 1) | drawn["first"][:, 1]).all()


def test_dreamer_goes_on_from_the_best_that_damage_leaves(frozen, start_trainer):
    run = frozen / "dreamer"
    longer = [("train.steps", 1110), ("runtime.checkpoint_seconds", 1e-6)]
    config = resolve(file=run / "config.yaml", settings=longer)
    start_trainer(run, config)[0].advance()
    older, newer = sorted(run.glob("resume/*/checkpoints/*"))

    flip(newer / "replay/0-1.npz")
    trainer, (warning,) = start_trainer(run, config)
    assert warning.endswith("0-1.npz: is missing or damaged. An earlier checkpoint is used")
    assert trainer.algorithm.agent_steps == 1100
    trainer.advance()
    whole = len(trainer.algorithm.replay)

    flip(newer / "replay/0-0.npz")  # which is the older one's file too
    trainer, (warning,) = start_trainer(run, config)
    assert warning.endswith("0-0.npz: is missing or damaged. 1024 steps of the replay are lost")
    assert (trainer.algorithm.agent_steps, len(trainer.algorithm.replay)) == (1110, whole - 1024)

    for checkpoint in (older, newer):
        flip(checkpoint / "learner_group/learner/state.pkl")
    with pytest.raises(DamagedError, match=r"no other checkpoint is whole.*or delete"):
        start_trainer(run, config)
    assert sorted(run.glob("resume/*/checkpoints/*")) == [older, newer]


@pytest.mark.parametrize("change", [{"finished": []}, {"finished": {"train": {"kye": ""}}}])
def test_a_state_of_another_shape_is_named(cli, frozen, change):
    path = frozen / "dreamer/state.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    ending = cli("evaluate", path.parent)
    assert (ending.status, ending.err) == (
        2,
        f"error: {path}: is damaged. Restore it from a copy\n",
    )


def test_a_run_removes_what_killed_processes_left_and_nothing_in_use(tmp_path):
    killed = "import os, sys, pathlib, swm_ray.storage.leftovers as it\n"
    killed += "with it.scratch_folder(pathlib.Path(sys.argv[1])): os._exit(0)"
    subprocess.run([sys.executable, "-c", killed, tmp_path / "evaluation"], check=True)
    temporary_name(tmp_path / "state.json").touch()
    assert len(list(tmp_path.iterdir())) == 2
    with scratch_folder(tmp_path / "other") as in_use, claim(RunFolder(tmp_path), resolve()):
        assert list(tmp_path.glob(".partial-*")) == [in_use]


def test_a_driver_removes_a_killed_drivers_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    env = os.environ | {"TMPDIR": str(tmp_path)}
    killed = "import os, swm_ray.storage.leftovers as it\nwith it.driver_scratch(): os._exit(0)"
    subprocess.run([sys.executable, "-c", killed], check=True, env=env)
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    with driver_scratch() as first, driver_scratch() as second:
        assert set(tmp_path.glob(".partial-*")) == {first, second}


def test_whoever_makes_a_shard_removes_what_was_left_of_that_one_alone(tmp_path):
    class Job:
        def prepare(self, shape):
            return lambda shard: store.path(shard).mkdir()

    store = Store(tmp_path, [range(1), range(1, 2)])
    left = [temporary_name(store.path(shard)) for shard in range(2)]
    for folder in left:
        folder.mkdir()
    Shared(Job(), store).prepare(None)(0)
    assert [folder.exists() for folder in left] == [False, True]


@pytest.mark.slow
def test_swm_makes_again_what_is_damaged_in_the_cache(cli, cluster, frozen, tmp_path):
    twin = shutil.copytree(frozen, tmp_path / "twin")
    for pattern in ("episodes/*/*/pixels.npy", "codes/*/*/manifest.json", "dy*/*/ch*/*/tensors.*"):
        flip(min(frozen.glob(f"swm_cache/{pattern}")))

    def extend(root):
        words = ("--config", root / "swm/config.yaml", "--data", root / "dataset")
        ending = cli("train", *words, "--out", root / "swm", "dynamics.steps=8", "--until=dynamics")
        assert ending.status == 0, ending.err
        return RunFolder(root / "swm").metrics(["dynamics"]), ending.err

    (ours, log), (theirs, _) = extend(frozen), extend(twin)
    assert log.count("is damaged, and will be made again") == 3
    assert "resuming from update" not in log
    assert ours == pytest.approx(theirs, rel=1e-2)  # the sample is from another machine
