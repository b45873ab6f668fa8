import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from toy_datasets import assert_holds, cut_short, imported, refusal, smooth_takes, takes

from swm_ray.bench.recordings import FPS, write_lerobot, write_video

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
    assert "episode 2: has 4 steps but 3 frames" in message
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


def film(root, frames, edges, rate=FPS):
    """Replaces the first video of a v3 data set, and its episodes' places in it."""
    camera = "videos/observation.images.top"
    write_video(root / camera / "chunk-000/file-000.mp4", frames, rate=rate)
    listing = root / "meta/episodes/chunk-000/file-000.parquet"
    entries = parquet.read_table(listing).to_pylist()
    for entry, start, stop in zip(entries, edges, edges[1:], strict=False):
        entry |= {f"{camera}/from_timestamp": start / rate, f"{camera}/to_timestamp": stop / rate}
    parquet.write_table(pa.Table.from_pylist(entries), listing)


def test_an_episode_is_never_filled_up_from_the_next(cli, tmp_path):
    episodes = takes((5, 9))
    root = write_lerobot(tmp_path / "robot", episodes, "v3.0", "lossless")
    first, second = (take.frames for take in episodes)
    film(root, np.concatenate([first[:4], second]), [0, 4, 13])
    assert "episode 0: has 5 steps but 4 frames" in refusal(cli, root, "--image", "top")
    film(root, np.concatenate([first, 255 - first[:2], second]), [0, 7, 16])
    assert_holds(imported(cli, root, "--image", "top"), episodes)


@pytest.mark.parametrize("rate", [15, 60])
def test_a_frame_rate_that_disagrees_is_named(cli, tmp_path, rate):
    episodes = takes((5, 9))
    root = write_lerobot(tmp_path / "robot", episodes, "v3.0", "lossless")
    film(root, np.concatenate([take.frames for take in episodes]), [0, 5, 14], rate)
    expected = f"frame rate is {rate}, and meta/info.json has an 'fps' of 30"
    assert expected in refusal(cli, root, "--image", "top")


@pytest.mark.parametrize("version", VERSIONS)
def test_rows_out_of_order_are_refused(cli, tmp_path, version):
    root = write_lerobot(tmp_path / "robot", takes((5, 9)), version, "lossless")
    file = min(root.glob("data/*/*.parquet"))
    table = parquet.read_table(file)
    parquet.write_table(table.take([0, 2, 1, *range(3, len(table))]), file)
    assert "episode 0: its 'frame_index' goes from 0 to 2" in refusal(cli, root, "--image", "top")


def test_its_own_splits_are_recorded(cli, tmp_path):
    root = write_lerobot(tmp_path / "robot", takes((3, 1, 3, 3, 3)), "v2.1", None)
    assert imported(cli, root, "--image", "top").validation == []
    info = json.loads((root / "meta/info.json").read_text())
    info["splits"] = {"train": "0:3", "val": "3:4", "test": "4:5"}
    (root / "meta/info.json").write_text(json.dumps(info))
    assert imported(cli, root, "--image", "top").validation == [2, 3]  # one is left out
