import shutil

import numpy as np
import pytest
from toy_datasets import (
    assert_holds,
    cut_short,
    imported,
    refusal,
    smooth_takes,
    takes,
    write_lerobot,
    write_video,
)

VERSIONS = ("v2.1", "v3.0")


@pytest.mark.parametrize("codec", ["lossless", None])
@pytest.mark.parametrize("version", VERSIONS)
def test_each_camera_comes_back_equal(cli, tmp_path, version, codec):
    episodes = takes((67, 9, 3, 12, 4))
    root = write_lerobot(tmp_path / "robot", episodes, version, codec)
    message = refusal(cli, root)
    assert (
        "'observation.images.top', 'observation.images.wrist'. Choose one with --image" in message
    )
    assert_holds(imported(cli, root, "--image", "observation.images.top"), episodes)
    inverted = [take._replace(frames=255 - take.frames) for take in episodes]
    assert_holds(imported(cli, root, "--image", "wrist"), inverted)


@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_lossy_videos_of_several_episodes_are_cut_at_the_right_frames(cli, tmp_path, codec):
    episodes = smooth_takes()
    root = write_lerobot(tmp_path / "robot", episodes, "v3.0", codec)
    assert_holds(imported(cli, root, "--image", "top"), episodes, tolerance=3)


@pytest.mark.parametrize("version", VERSIONS)
def test_faults_name_their_episode(cli, tmp_path, version):
    episodes = takes((5, 9, 4))
    root = write_lerobot(tmp_path / "robot", episodes, version, "lossless")
    last = sorted(path for path in root.rglob("*.mp4") if "images.top" in str(path))[-1]
    write_video(last, episodes[2].frames[:3])
    message = refusal(cli, root, "--image", "top")
    assert "episode 2: gives 3 of its 4 frames" in message or "2: has 4 steps but 3" in message
    cut_short(last)
    assert f"episode 2: the video {last.name} is truncated" in refusal(cli, root, "--image", "top")
    assert imported(cli, root, "--image", "wrist").episodes == 3
    shutil.rmtree(root)
    episodes[1].actions[2] = np.nan
    write_lerobot(root, episodes, version, None)
    assert "episode 1: 'action' is NaN at step 2" in refusal(cli, root, "--image", "top")


def test_a_listing_that_disagrees_with_the_tables_is_refused(cli, tmp_path):
    root = write_lerobot(tmp_path / "robot", takes(), "v2.1", None)
    listing = root / "meta/episodes.jsonl"
    lines = listing.read_text().splitlines(keepends=True)
    listing.write_text("".join(lines[:2]))
    assert "lists 2 of its 3 episodes" in refusal(cli, root, "--image", "top")
    listing.write_text("".join(lines).replace('"length": 9', '"length": 8'))
    assert "episode 1: has 9 rows" in refusal(cli, root, "--image", "top")
