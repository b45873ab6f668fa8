import av
import numpy as np
import pytest
from toy_datasets import Trap, assert_holds, cut_short, imported, refusal, smooth_takes, takes

from swm_ray.bench.recordings import write_video


def write(folder, episodes, suffix=".mp4", codec="lossless", **options):
    for number, take in enumerate(episodes, 9):
        write_video(folder / f"clip{number}{suffix}", take.frames, codec, **options)
        np.save(folder / f"clip{number}.npy", take.actions[:-1])
    return folder


def test_actions_may_be_npy_npz_or_csv(cli, tmp_path):
    episodes = takes()
    folder = write(tmp_path / "my: clips", episodes, ".MKV", "ffv1")
    (folder / "._clip9.mkv").write_text("left by macOS")
    (folder / "clip10.npy").unlink()
    (folder / "clip11.npy").unlink()
    np.savez(folder / "clip10.npz", episodes[1].actions[:-1])
    np.savetxt(folder / "clip11_actions.csv", episodes[2].actions[:-1], delimiter=",")
    assert_holds(imported(cli, folder), episodes, numbers=())
    np.save(folder / "clip10.npy", episodes[1].actions)
    assert "clip10.npz: is the second file to give 'actions'" in refusal(cli, folder)


def test_a_folder_an_episode_with_two_cameras(cli, tmp_path):
    episodes = takes()
    for number, take in enumerate(episodes):
        folder = tmp_path / f"runs/{number}"
        write_video(folder / "front.mp4", take.frames)
        write_video(folder / "side.mp4", 255 - take.frames)
        for name in ("actions", "proprio", "states"):
            np.save(folder / f"{name}.npy", getattr(take, name))
    assert "'front', 'side'" in refusal(cli, tmp_path / "runs")
    assert_holds(imported(cli, tmp_path / "runs", "--image", "front"), episodes)


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "h264"), (".webm", "av1")])
def test_lossy_frames_keep_their_order(cli, tmp_path, suffix, codec):
    episodes = smooth_takes()
    dataset = imported(cli, write(tmp_path / "clips", episodes, suffix, codec))
    assert_holds(dataset, episodes, tolerance=3, numbers=())


@pytest.mark.parametrize("share", [0, 0.5, 0.9])
@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [
        (".mp4", "lossless", {}),
        (".mp4", "lossless", {"movflags": "faststart"}),
        (".mkv", "ffv1", {}),
        (".avi", "ffv1", {}),
    ],
)
def test_a_truncated_video_is_named(cli, tmp_path, suffix, codec, options, share):
    folder = write(tmp_path / "clips", takes((4, 9), (32, 32)), suffix, codec, **options)
    cut_short(folder / f"clip10{suffix}", share)
    message = refusal(cli, folder)
    assert f"error: {folder}/clip10{suffix}: " in message
    assert "truncated or damaged" in message or share == 0.9


def test_sound_and_a_phones_rotation_change_no_frame(cli, tmp_path):
    episodes = takes()
    folder = write(tmp_path / "clips", episodes, ".mov")
    for number, take in enumerate(episodes, 9):
        with av.open(str(folder / f"clip{number}.mov"), "w") as file:
            video, sound = file.add_stream("png", 30), file.add_stream("aac", 8000)
            video.width, video.height, video.pix_fmt = 16, 24, "rgb24"
            video.set_display_rotation(90)
            for frame in np.rot90(take.frames, -1, (1, 2)):
                file.mux(video.encode(av.VideoFrame.from_ndarray(frame.copy(), "rgb24")))
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            file.mux(video.encode() + sound.encode(silence) + sound.encode())
    assert_holds(imported(cli, folder), episodes, numbers=())


def test_other_faults_name_their_episode(cli, tmp_path):
    folder = write(tmp_path / "clips", takes())
    np.save(folder / "clip11.npy", np.array([Trap(tmp_path / "ran")]))
    assert "clip11.mp4: 'actions' is a pickle" in refusal(cli, folder)
    assert not (tmp_path / "ran").exists()
    np.save(folder / "clip10.npy", np.zeros((6, 2)))
    assert "clip10.mp4: has 9 frames but 6 rows of 'actions'" in refusal(cli, folder)
    (folder / "clip9.npy").unlink()
    assert "clip9.mp4: has no actions" in refusal(cli, folder)
