import cv2
import numpy as np
import pytest
from PIL import Image

from swm_ray.envs.distracting.background import bounce
from swm_ray.envs.distracting.clips import FrameCache, VideoFile
from swm_ray.envs.distracting.generated import GeneratedClip
from swm_ray.envs.distracting.splits import DAVIS_NAMES, SPLITS, select_clips
from swm_ray.errors import InputError


def write_clips(folder, names, frames=1, suffix=".jpg"):
    for name in names:
        (folder / name).mkdir(parents=True)
        for number in range(frames):
            Image.new("RGB", (24, 16), (10 * number, 0, 0)).save(
                folder / name / f"{number}{suffix}"
            )


def write_video(path, frames):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 24, (32, 16))
    for number in range(frames):
        video.write(np.full((16, 32, 3), (0, 0, 6 * number), dtype=np.uint8))
    video.release()


def names(backgrounds, split, most=None):
    return [clip.name for clip in select_clips(backgrounds, split, most).clips]


def test_davis_is_found_at_any_level_and_keeps_its_own_splits(tmp_path):
    write_clips(tmp_path / "DAVIS/JPEGImages/480p", DAVIS_NAMES["train"] + DAVIS_NAMES["eval"])
    for level in ("", "DAVIS", "DAVIS/JPEGImages", "DAVIS/JPEGImages/480p"):
        root = tmp_path / level
        assert select_clips(root, "train", 1).davis
        assert names(root, "train", 4) == ["bear", "bmx-bumps", "boat", "boxing-fisheye"]
        assert names(root, "eval", 4) == ["bike-packing", "blackswan", "bmx-trees", "breakdance"]
    train, held_out = (set(names(tmp_path, split)) for split in SPLITS)
    assert (len(train), len(held_out), len(train | held_out)) == (60, 30, 90)


def test_any_other_folder_gives_every_third_clip_to_evaluation(tmp_path):
    write_clips(tmp_path, ["c10", "c2", "c1", "dog", "c3", ".hidden"])
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").touch()
    assert names(tmp_path, "train") == ["c1", "c3", "c10"]
    assert names(tmp_path, "eval") == ["c2", "dog"]
    assert not select_clips(tmp_path, "train").davis


def test_generated_splits_share_no_clip():
    train, held_out = (set(names(None, split)) for split in SPLITS)
    assert (len(train), len(held_out), len(train | held_out)) == (60, 30, 90)


def test_generated_clips_are_textured_distinct_and_move_smoothly():
    def frame(number, index):
        return GeneratedClip(number).read(index, 160)[index].astype(int)

    for number in (0, 1, 60):
        step, leap = (np.abs(frame(number, 0) - frame(number, index)).mean() for index in (1, 30))
        assert 1 < step < 0.6 * leap
        assert np.abs(frame(number, 0) - frame(number + 1, 0)).mean() > 20
        assert np.abs(np.diff(frame(number, 0), axis=1)).mean() > 2


def test_frames_play_in_the_order_of_their_numbers(tmp_path):
    write_clips(tmp_path, ["a", "b"], frames=12, suffix=".PNG")
    (tmp_path / "a" / "._0.png").touch()
    [clip] = select_clips(tmp_path, "train").clips
    reds = [clip.read(index, 8)[index][0, 0, 0] for index in range(clip.length)]
    assert reds == list(range(0, 120, 10))


def test_a_video_plays_in_rgb_in_either_direction(tmp_path):
    write_video(tmp_path / "a.mp4", frames=40)
    write_video(tmp_path / "b.mp4", frames=2)
    [clip] = select_clips(tmp_path, "train").clips
    cache = FrameCache(8)
    colours = [cache.get(clip, index)[4, 4] for index in reversed(range(clip.length))]
    np.testing.assert_allclose(colours[::-1], [(6 * number, 0, 0) for number in range(40)], atol=9)


def test_a_video_that_overstates_its_length_holds_its_last_frame(tmp_path):
    write_video(tmp_path / "a.mp4", frames=20)
    clip = VideoFile(tmp_path / "a.mp4")
    np.testing.assert_array_equal(clip.read(70, 8)[70], clip.read(19, 8)[19])


def test_the_cache_drops_the_frame_that_was_used_longest_ago():
    reads = []

    class Counted:
        name = "counted"

        def read(self, index, side):
            reads.append(index)
            return {index: np.zeros((side, side, 3), np.uint8)}

    cache = FrameCache(4, capacity=2 * 4 * 4 * 3)
    for index in (0, 1, 0, 2, 0, 1):
        cache.get(Counted(), index)
    assert reads == [0, 1, 2, 1]


def test_a_clip_reverses_at_its_ends():
    assert [bounce(position, 3) for position in range(-3, 6)] == [1, 2, 1, 0, 1, 2, 1, 0, 1]
    assert [bounce(position, 1) for position in range(-1, 2)] == [0, 0, 0]


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    ("clips", "message"),
    [([], "holds no clips"), (["a"], "holds one clip"), (["bear", "boat"], "DAVIS's eval clips")],
)
def test_a_folder_that_cannot_be_split_is_refused(tmp_path, split, clips, message):
    write_clips(tmp_path, clips)
    with pytest.raises(InputError, match=message):
        select_clips(tmp_path, split)


def test_missing_and_unreadable_clips_are_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="nonesuch cannot be listed"):
        select_clips(tmp_path / "nonesuch", "train")
    with pytest.raises(InputError, match="is not a path"):
        select_clips("", "train")
    write_clips(tmp_path, ["a"])
    (tmp_path / "a" / "0.jpg").write_text("no image")
    (tmp_path / "b.mp4").write_text("no video")
    with pytest.raises(InputError, match=r"0\.jpg cannot be read"):
        select_clips(tmp_path, "train")
    with pytest.raises(InputError, match=r"no frames in .*b\.mp4"):
        select_clips(tmp_path, "eval")
