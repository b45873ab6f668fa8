"""What all formats share, shown on folders of npz files."""

import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from toy_datasets import Trap, assert_holds, cut_short, frames_of, imported, refusal, takes

from swm_ray.bench.recordings import write_npz
from swm_ray.data.importers import source
from swm_ray.data.importers.pixels import as_rgb


def changed(folder, change, episodes=None):
    return write_npz(folder, [t._asdict() | change(t) for t in episodes or takes()])


def test_episodes_come_back_equal_in_numeric_order(cli, tmp_path):
    episodes = takes([2 + n % 5 for n in range(19)])
    folder = write_npz(tmp_path / "source", episodes)
    dataset = imported(cli, folder)
    assert_holds(dataset, episodes)
    actions = np.concatenate([take.actions[:-1] for take in episodes])
    assert dataset.action_bounds == [actions.min(0).tolist(), actions.max(0).tolist()]
    assert (dataset.episodes, dataset.frames, dataset.longest) == (19, 74, 6)
    assert (dataset.frame_shape, dataset.proprio_width, dataset.state_width) == ([16, 24, 3], 3, 4)
    assert (dataset.source, len(dataset.store.spans), dataset.store.stride) == ("npz", 2, 1)
    assert dataset.hash == dataset.store.content_hash()
    fewer = imported(cli, folder, "--episodes", 11, "--proprio", "none")
    assert_holds(fewer, episodes[:11], numbers=["states"])
    assert fewer.proprio_width == 0


@pytest.mark.parametrize(
    ("layout", "flags"),
    [
        (lambda f: f.transpose(0, 3, 1, 2), ()),
        (np.asfortranarray, ()),
        (lambda f: f.astype(">i4"), ()),
        (lambda f: f / 255, ()),
        (lambda f: (f / 127.5 - 1).astype(np.float16).transpose(0, 3, 1, 2), ()),
        (lambda f: f.astype(np.float32), ()),
        (lambda f: np.concatenate([f, np.full_like(f[..., :1], 255)], 3), ()),
        (lambda f: f.astype(np.uint16) * 257, ("--pixel-range", 0, 65535)),
        (lambda f: f / 255 - 0.5, ("--pixel-range", -0.5, 0.5)),
    ],
)
def test_pixel_layouts(cli, tmp_path, layout, flags):
    episodes = takes()
    episodes[1].frames[:] //= 128  # dark, and not to be mistaken for 0 to 1
    folder = changed(tmp_path / "source", lambda t: {"frames": layout(t.frames)}, episodes)
    assert_holds(imported(cli, folder, *flags), episodes)


@pytest.mark.parametrize("layout", [np.s_[..., 0], np.s_[..., :1], np.s_[:, None, :, :, 0]])
def test_grey_frames(cli, tmp_path, layout):
    dataset = imported(cli, changed(tmp_path / "source", lambda t: {"frames": t.frames[layout]}))
    np.testing.assert_array_equal(frames_of(dataset, 1), takes()[1].frames[..., [0, 0, 0]])


def test_frames_of_other_sizes_need_resizing(cli, tmp_path):
    episodes = takes([3], (16, 24)) + takes([3], (32, 32))
    episodes[1].frames[:] = 0
    episodes[1].frames[:, :16, :, 0] = 200
    folder = write_npz(tmp_path / "source", episodes)
    assert "ep1.npz: frame 0: is 32x32, and earlier frames are 16x24" in refusal(cli, folder)
    frames = frames_of(imported(cli, folder, "--size", "8x12"), 1)
    assert frames.shape == (3, 8, 12, 3)
    assert (frames[:, :3] == [200, 0, 0]).all()
    assert not frames[:, 5:].any()


def test_integers_and_one_hot_rows_are_discrete_unless_said_otherwise(cli, tmp_path):
    def picks(take):
        return np.arange(len(take.frames)) % 3 * 2 % 5

    folder = changed(tmp_path / "integers", lambda t: {"actions": picks(t) + 1})
    dataset = imported(cli, folder)
    assert (dataset.choices, dataset.action_bounds) == ([1, 2, 3, 4, 5], [[0] * 5, [1] * 5])
    np.testing.assert_array_equal(dataset.store.excerpt(0).actions, np.eye(5)[[0, 2, 4, 0]])
    amounts = imported(cli, folder, "--action-type", "continuous")
    assert (amounts.choices, amounts.action_bounds) == (None, [[1], [5]])
    one_hot = imported(cli, changed(tmp_path / "hot", lambda t: {"actions": np.eye(5)[picks(t)]}))
    assert (one_hot.choices, one_hot.hash) == ([0, 1, 2, 3, 4], dataset.hash)
    floats = changed(tmp_path / "floats", lambda t: {"actions": picks(t) + 1.0})
    assert imported(cli, floats).choices is None
    assert imported(cli, floats, "--action-type", "discrete").hash == dataset.hash


def test_dreamers_episodes_need_their_dummy_action_named(cli, tmp_path):
    def as_dreamer(take):
        actions = np.concatenate([np.zeros((1, 2), np.float32), take.actions[:-1]])
        return {"actions": actions, "is_first": np.arange(len(actions)) == 0}

    folder = changed(tmp_path / "source", as_dreamer)
    assert "--dummy-action first" in refusal(cli, folder)
    assert_holds(imported(cli, folder, "--dummy-action", "first"), takes())


def test_an_episode_without_a_step_is_left_out_aloud(cli, tmp_path):
    folder = write_npz(tmp_path / "source", takes((4, 1, 5)))
    ending = cli("dataset", "import", folder, "--out", tmp_path / "out", "--json")
    assert "ep1.npz: left out" in ending.err
    assert [json.loads(ending.out)[key] for key in ("episodes", "frames", "skipped")] == [2, 9, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"actions": t.actions[:-2]}, "has 9 frames but 7 rows of 'actions'"),
        (lambda t: {"actions": t.actions[:-1]}, "has 9 frames and 8 actions, while the first"),
        (lambda t: {"proprio": t.proprio[:-1]}, "has 9 frames but 8 rows of 'proprio'"),
        (lambda t: {"actions": t.actions * np.nan}, "'actions' is NaN at step 0"),
        (lambda t: {"states": np.full((9, 4), 1e39)}, "'states' is 1e+39 at step 0"),
        (lambda t: {"states": t.states[:, :2]}, "its state has 2 numbers"),
        (lambda t: {"frames": t.frames * np.nan}, "frame 0: has a pixel that is NaN"),
        (lambda t: {"frames": t.frames * 2.0}, "frame 0: has pixels from 0 to 510"),
        (lambda t: {"frames": t.frames[..., [0, 1, 2, 0]]}, "frame 0: has a fourth channel"),
        (lambda t: {"is_first": np.arange(9) % 5 == 0}, "holds 2 episodes end to end"),
    ],
)
def test_a_faulty_episode_is_named(cli, tmp_path, change, message):
    folder = changed(tmp_path / "source", lambda t: change(t) if len(t.frames) == 9 else {})
    assert f"ep1.npz: {message}" in refusal(cli, folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"depth": t.frames[..., 0]}, "'frames' [16, 24, 3], 'depth' [16, 24]. Choose"),
        (lambda t: {"action": t.actions}, "several keys could be the action: 'actions' [2], 'act"),
        (lambda t: {"frames": t.frames / 64 - 2}, "from -2 to 1.98438, which is not 0 to 1"),
        (lambda t: {"actions": 1000 * np.arange(len(t.frames))}, "--action-type continuous"),
    ],
)
def test_nothing_ambiguous_is_guessed(cli, tmp_path, change, message):
    assert message in refusal(cli, changed(tmp_path / "source", change))


def test_a_pickled_array_never_runs(cli, tmp_path):
    trap = np.array([Trap(tmp_path / "ran")])
    folder = changed(tmp_path / "source", lambda t: {"notes": trap} if len(t.frames) == 9 else {})
    assert "ep1.npz: 'notes' is a pickle" in refusal(cli, folder)
    assert "ep0.npz: --action" in refusal(cli, folder, "--image", "frames", "--action", "notes")
    assert_holds(imported(cli, folder, "--image", "frames", "--action", "actions"), takes())
    assert not (tmp_path / "ran").exists()


def test_damaged_archives_are_named(cli, tmp_path):
    folder = write_npz(tmp_path / "source", takes())
    content = bytearray((folder / "ep1.npz").read_bytes())
    content[9000] ^= 1
    (folder / "ep1.npz").write_bytes(content)
    assert "ep1.npz: cannot be read: Bad CRC" in refusal(cli, folder)
    cut_short(folder / "ep0.npz")
    assert "ep0.npz: is not a whole .npz archive" in refusal(cli, folder)


def test_an_existing_folder_is_never_overwritten(cli, tmp_path):
    folder = write_npz(tmp_path / "source", takes())
    out = folder / "inside"
    out.mkdir()
    command = ("dataset", "import", folder, "--out", out, "--json")
    assert json.loads(cli(*command).out)["imported"] is True
    stored = {file: file.stat().st_mtime_ns for file in out.rglob("*")}
    assert json.loads(cli(*command).out)["imported"] is False
    assert "a data set from other files or flags" in cli(*command, "--size", 8).err
    np.savez(folder / "ep2.npz", **takes([6])[0]._asdict())
    assert cli(*command).status == 2
    assert "holds other data" in cli("dataset", "import", folder, "--out", tmp_path).err
    assert "imported data set already" in refusal(cli, out)
    assert stored == {file: file.stat().st_mtime_ns for file in out.rglob("*")}


def test_ctrl_c_leaves_nothing(cli, tmp_path, monkeypatch):
    folder, convert = write_npz(tmp_path / "source", takes([3] * 20)), as_rgb

    def interrupt_after_a_shard(*arguments):
        if list(tmp_path.glob(".partial-*/*/episodes/0*")):
            raise KeyboardInterrupt
        return convert(*arguments)

    monkeypatch.setattr("swm_ray.data.importers.frames.as_rgb", interrupt_after_a_shard)
    assert cli("dataset", "import", folder, "--out", tmp_path / "out").status == 130
    assert list(tmp_path.iterdir()) == [folder]


def test_a_long_episode_is_never_held_whole(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK_BYTES", 2**16)
    episodes = takes((600, 2), (64, 64))
    episodes[0].frames[:] = 7
    folder = write_npz(tmp_path / "source", episodes)
    imported(cli, folder)  # loads the modules
    tracemalloc.start()
    imported(cli, folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < episodes[0].frames.nbytes / 4


REFUSALS = {
    "dataset": "required: ACTION",
    "dataset improt": "Did you mean 'import'",
    "dataset import source": "required: --out",
    "dataset import nowhere --out o": "nowhere: does not exist",
    "dataset import . --out o": "has no known layout",
    "dataset import mixed --out o": "could be read as hdf5 or npz",
    "dataset import source/ep0.npz --out o": "has 1 episode of",
    "dataset import source --out o --format minary": "Did you mean 'minari'",
    "dataset import source --out o --format dino_wm": "needs states.pth",
    "dataset import source --out o --size 4": "is not a size",
    "dataset import source --out o --episodes 1": "at least 2",
    "dataset import source --out o --pixel-range 1 nan": "black's value",
    "dataset import source --out o --action-type discrete": "not discrete",
    "dataset import source --out o --image states": "is not pictures",
    "dataset import source --out mixed/a.h5/o": "cannot write in",
    "dataset inspect source": "not an imported data set",
}
LIGHT = """
import sys
from swm_ray.cli.main import main
statuses = {main(command.split()) for command in sys.argv[1:]}
print(statuses, [name for name in ("torch", "ray") if name in sys.modules])
"""


def test_refusals_load_neither_torch_nor_ray(tmp_path):
    write_npz(tmp_path / "source", takes())
    (write_npz(tmp_path / "mixed", takes()) / "a.h5").touch()
    command = [sys.executable, "-c", LIGHT, *REFUSALS]
    ending = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ending.stdout == "{2} []\n"
    for error, message in zip(ending.stderr.split("error: ")[1:], REFUSALS.values(), strict=True):
        assert message in error
    assert sorted(os.listdir(tmp_path)) == ["mixed", "source"]


@pytest.mark.parametrize("name", ["frames", "actions"])
def test_a_repeated_import_goes_by_content_and_not_by_dates(cli, tmp_path, name):
    episodes = takes()
    command = ("dataset", "import", tmp_path / "source", "--out", tmp_path / "out")

    def save(date):
        for number, take in enumerate(episodes):
            np.savez(tmp_path / f"source/{number}.npz", **take._asdict())
            os.utime(tmp_path / f"source/{number}.npz", (date, date))

    (tmp_path / "source").mkdir()
    save(0)
    assert cli(*command).status == 0
    values = getattr(episodes[2], name)
    values[:2] = values[1::-1].copy()
    save(0)
    assert "holds a data set from other files or flags" in cli(*command).err
    values[:2] = values[1::-1].copy()
    save(1000)
    assert "already imported" in cli(*command).out
