import av
import numpy as np
import pytest
from toy_datasets import (
    Trap,
    assert_holds,
    cut_short,
    imported,
    refusal,
    smooth_takes,
    takes,
    write_video,
)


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


@pytest.fixture
def with_table(tmp_path):
    def make(text, encoding="utf-8"):
        for number, take in enumerate(takes((4, 4))):
            write_video(tmp_path / f"clips/{number}.mp4", take.frames)
            (tmp_path / f"clips/{number}.csv").write_bytes(text.encode(encoding))
        return tmp_path / "clips"

    return make


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("0.5,-1\n0.125,2\n1e-1,3", "utf-8"),
        ("0.5,-1\r\n0.125,2\r\n\r\n.1,3\r\n,\r\n", "utf-8-sig"),
        ("dx;dy\n0,5;-1\n0,125;2\n0,1;3\n", "cp1252"),
        ("Step\tdx\tdy\n0\t0.5\t\N{MINUS SIGN}1\n1\t0.125\t2\n2\t0.1\t3\n", "utf-16"),
        ("Trial 4\n\nx,Action_0,Action_1,note\n9,0.5,-1,go\n9,0.125,2,\n9,0.1,3,stop\n", "utf-8"),
        ("# dx dy\n5.0e-01 -1.0e+00\n1.25e-01 2.0e+00\n1.0e-01 3.0e+00\n", "utf-8"),
        ("action_10,action_9\n-1,0.5\n2,0.125\n3,0.1\n", "utf-8"),
        ("dx,note,dy\n0.5,go,-1\n0.125,,2\n0.1,stop,3\n", "utf-8"),
        ("sep=;\n0.5;-1\n0.125;2\n0.1;3\n", "utf-8"),
        (",0,1\n0,0.5,-1.0\n1,0.125,2.0\n2,0.1,3.0\n", "utf-8"),
        ("0,1\n0.5,-1.0\n0.125,2.0\n0.1,3.0\n", "utf-8"),
        ('"t","dx","dy"\n0,"0,5",-1\n1,"0,125",2\n2,"0,1",3\n3,,\n', "utf-8"),
    ],
)
def test_tables_as_people_save_them(cli, with_table, text, encoding):
    actions = imported(cli, with_table(text, encoding)).store.excerpt(1).actions
    np.testing.assert_array_equal(actions, np.float32([[0.5, -1], [0.125, 2], [0.1, 3]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,oops\n5,6\n", "line 3, column 2: 'oops' is not a number"),
        ("a,b\n1,2\n3,\n5,6\n", "is NaN at step 1"),
        ("a\n0,5\n0,25\n0,1\n", "line 2 has 2 values, and the header on line 1 names 1"),
        ("a;b\n1,234;1\n2,500;1\n3;1\n", "'1,234' is not a number"),
        ("a,A\n1,2\n3,4\n5,6\n", "two columns are 'a'"),
        ("step,a\n0,1\n2,1\n1,3\n", "line 4: 'step' goes backwards"),
        ("time,a\ns,m\n0,1\n1,1\n2,3\n", "line 2 is a second row without numbers"),
        ("", "holds no numbers"),
    ],
)
def test_tables_that_cannot_be_trusted(cli, with_table, text, message):
    error = refusal(cli, with_table(text))
    assert message in error
    assert "0.mp4: " in error
