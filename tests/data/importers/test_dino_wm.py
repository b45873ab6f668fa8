import pickle

import numpy as np
import pytest
import torch
from toy_datasets import Trap, assert_holds, cut_short, imported, refusal, takes

from swm_ray.bench.recordings import Take, write_video
from swm_ray.data.importers.decoders.pickles import read_list


def save_padded(path, arrays, dtype=torch.float32):
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors = [torch.from_numpy(array).to(dtype) for array in arrays]
    torch.save(torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True), path)


def write_maze(folder, episodes):
    save_padded(folder / "states.pth", [take.states for take in episodes])
    save_padded(folder / "actions.pth", [take.actions for take in episodes], torch.float64)
    torch.save(torch.tensor([len(take.frames) for take in episodes]), folder / "seq_lengths.pth")
    (folder / "obses").mkdir()
    for number, take in enumerate(episodes):
        torch.save(torch.from_numpy(take.frames), folder / f"obses/episode_{number:03d}.pth")
    return folder


def write_pusht(folder, episodes):
    """What should come back: our seven numbers of state, and actions in hundreds of pixels."""
    expected = []
    for number, take in enumerate(episodes):
        state = np.hstack([take.states, take.proprio])
        expected.append(Take(take.frames, take.actions, state[:, [0, 1, 5, 6]], state))
        write_video(folder / f"obses/episode_{number:03d}.mp4", take.frames, movflags="faststart")
    pixels = [100 * take.actions.astype(np.float64) for take in expected]
    save_padded(folder / "states.pth", [take.states[:, :5] for take in expected])
    save_padded(folder / "velocities.pth", [take.states[:, 5:] for take in expected])
    save_padded(folder / "rel_actions.pth", pixels, torch.float64)
    save_padded(folder / "abs_actions.pth", [moves + 256 for moves in pixels])
    (folder / "seq_lengths.pkl").write_bytes(pickle.dumps([len(moves) for moves in pixels]))
    (folder / "shapes.pkl").write_bytes(pickle.dumps(["T"] * len(episodes)))
    return expected


def test_wall_rounds_float_frames_and_drops_the_extra_one(cli, tmp_path):
    episodes = [t._replace(proprio=t.states[:, :2], states=t.states[:, :2]) for t in takes([6] * 3)]
    folder = write_maze(tmp_path / "wall_single", episodes)
    (folder / "seq_lengths.pth").unlink()
    torch.save(torch.full((3, 6, 1), 30.0), folder / "door_locations.pth")
    for number, take in enumerate(episodes):
        frames = np.concatenate([take.frames, take.frames[:1]]).transpose(0, 3, 1, 2)
        blurred = (torch.from_numpy(frames).float() - 0.3).clamp(0)
        torch.save(blurred, folder / f"obses/episode_{number:03d}.pth")
    assert_holds(imported(cli, folder), episodes)
    torch.save(torch.full((3, 6, 1), 12.0), folder / "door_locations.pth")
    assert "is not always 30" in cli("dataset", "import", folder, "--out", tmp_path / "other").err


def test_maze_drops_the_padding(cli, tmp_path):
    episodes = [take._replace(proprio=take.states) for take in takes()]
    dataset = imported(cli, write_maze(tmp_path / "point_maze", episodes))
    assert_holds(dataset, episodes)
    assert (dataset.source, dataset.proprio_width, dataset.state_width) == ("dino-wm", 4, 4)


def test_pusht_keeps_val_apart_or_takes_it_alone(cli, tmp_path):
    episodes, folder = takes((5, 9, 3, 4, 6)), tmp_path / "pusht_noise"
    train, val = (
        write_pusht(folder / "train", episodes[:3]),
        write_pusht(folder / "val", episodes[3:]),
    )
    both, alone = imported(cli, folder), imported(cli, folder / "val")
    assert_holds(both, train + val)
    assert_holds(alone, val)
    assert (both.validation, alone.validation) == ([3, 4], [])


def test_faults_name_their_episode(cli, tmp_path):
    episodes, folder = takes(), tmp_path / "train"
    write_pusht(folder, episodes)
    cut_short(folder / "obses/episode_002.mp4")
    assert "episode_002.mp4 is truncated" in refusal(cli, folder)
    write_video(folder / "obses/episode_001.mp4", episodes[1].frames[:8])
    assert "episode_001.mp4: has 8 frames but 9 steps" in refusal(cli, folder)
    (folder / "obses/episode_000.mp4").unlink()
    assert "episode 0: has no obses/episode_000" in refusal(cli, folder)
    episodes[2].actions[1, 0] = np.nan
    maze = write_maze(tmp_path / "maze", episodes)
    assert "episode_002.pth: 'action' is NaN at step 1" in refusal(cli, maze)
    cut_short(maze / "obses/episode_001.pth")
    assert "episode_001.pth: " in refusal(cli, maze)


@pytest.mark.parametrize(
    "name", ["obses/episode_001.pth", "states.pth", "seq_lengths.pkl", "shapes.pkl"]
)
@pytest.mark.parametrize(
    "save", [torch.save, lambda trap, path: path.write_bytes(pickle.dumps(trap))]
)
def test_a_pickle_never_runs(cli, tmp_path, name, save):
    folder = write_maze(tmp_path / "maze", takes())
    save(Trap(tmp_path / "ran"), folder / name)
    message = refusal(cli, folder)
    assert f"{folder / name}: " in message
    assert "weights_only" not in message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_lengths_may_be_numpys(tmp_path, protocol):
    for lengths in (np.array([3, 300], ">i4"), list(np.array([3, 300])), (3, 300)):
        (tmp_path / "lengths.pkl").write_bytes(pickle.dumps(lengths, protocol))
        assert read_list(tmp_path / "lengths.pkl") == [3, 300]
