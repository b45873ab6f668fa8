"""Metadata that decides what a frame looks like."""

from fractions import Fraction

import av
import h5py
import numpy as np
import pytest
from PIL import Image
from toy_datasets import assert_holds, frames_of, imported, refusal, smooth_takes, takes

from swm_ray.bench.recordings import png, write_npz, write_video


def clips(tmp_path, write):
    for number in range(2):
        (tmp_path / "clips").mkdir(exist_ok=True)
        write(tmp_path / f"clips/{number}.mov")
        np.save(tmp_path / f"clips/{number}.npy", np.eye(2) / 2)
    return tmp_path / "clips"


def pictures(tmp_path, content):
    with h5py.File(tmp_path / "pictures.h5", "w") as file:
        file["image"] = [np.frombuffer(content, np.uint8)] * 4
        file["action"], file["ep_len"] = np.full((4, 2), 0.5), [2, 2]
    return tmp_path / "pictures.h5"


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_all_eight_orientations_of_a_display_matrix(cli, tmp_path, turns, mirrored):
    stored = takes([3])[0].frames

    def orient(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    folder = clips(tmp_path, lambda path: write_video(path, stored, prepare=orient))
    shown = np.rot90(stored, turns, (1, 2))[:, :, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(frames_of(imported(cli, folder), 0), shown)


def test_a_slanted_video_is_refused(cli, tmp_path):
    def write(path):
        write_video(path, takes([3])[0].frames, prepare=lambda s: s.set_display_rotation(30))

    assert "other than a right angle" in refusal(cli, clips(tmp_path, write))


def test_wide_pixels_are_made_square_before_the_frame_is_turned(cli, tmp_path):
    stored = smooth_takes([3])[0].frames

    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90)

    folder = clips(tmp_path, lambda path: write_video(path, stored, prepare=prepare))
    frames, shown = frames_of(imported(cli, folder), 0), np.rot90(stored.repeat(2, 2), 1, (1, 2))
    assert frames.shape == shown.shape
    assert np.abs(frames.astype(int) - shown).mean() < 2


def flat_video(planes, pixel_format, **tags):
    def write(path):
        with av.open(str(path), "w") as file:
            stream = file.add_stream("ffv1", 30, width=16, height=16, pix_fmt=pixel_format)
            for name, value in tags.items():
                setattr(stream.codec_context, name, value)
            for _ in range(3):
                frame = av.VideoFrame.from_ndarray(planes, pixel_format)
                for name, value in tags.items():
                    setattr(frame, name, value)
                file.mux(stream.encode(frame))
            file.mux(stream.encode())

    return lambda path: write(path.with_suffix(".mkv"))


@pytest.mark.parametrize(
    ("yuv", "tags", "rgb"),
    [
        ((235, 128, 128), {"color_range": 1}, (255, 255, 255)),
        ((235, 128, 128), {"color_range": 2}, (235, 235, 235)),
        ((63, 102, 240), {"color_range": 1, "colorspace": 1}, (255, 0, 0)),  # BT.709
        # BT.2408 puts white at 75% of an HLG signal, and at 58% of a PQ one.
        ((180, 128, 128), {"colorspace": 9, "color_primaries": 9, "color_trc": 18}, (255,) * 3),
        ((143, 128, 128), {"colorspace": 9, "color_primaries": 9, "color_trc": 16}, (255,) * 3),
    ],
)
def test_colour_tags(cli, tmp_path, yuv, tags, rgb):
    planes = np.uint8(yuv).repeat(256).reshape(3, 16, 16)
    dataset = imported(cli, clips(tmp_path, flat_video(planes, "yuv444p", **tags)))
    np.testing.assert_allclose(frames_of(dataset, 0)[0, 0, 0].astype(int), rgb, atol=5)


def test_a_video_of_depth_is_refused(cli, tmp_path):
    write = flat_video(np.full((16, 16), 900, np.uint16), "gray16le")
    assert "over 8 bits, as depth is" in refusal(cli, clips(tmp_path, write))


def test_exif_orientation(cli, tmp_path):
    stored, exif = takes()[0].frames[0], Image.Exif()
    exif[0x0112] = 6  # shown a quarter turn clockwise
    dataset = imported(cli, pictures(tmp_path, png(stored, exif=exif)))
    np.testing.assert_array_equal(frames_of(dataset, 0)[0], np.rot90(stored, -1))


def test_a_pngs_fourth_channel_is_dropped_only_if_opaque(cli, tmp_path):
    rgba = takes()[0].frames[0][..., [0, 1, 2, 0]]
    assert "has a fourth channel" in refusal(cli, pictures(tmp_path, png(rgba)))
    rgba[..., 3] = 255
    dataset = imported(cli, pictures(tmp_path, png(rgba)))
    np.testing.assert_array_equal(frames_of(dataset, 0)[0], rgba[..., :3])


def test_bgr_frames(cli, tmp_path):
    swapped = [take._replace(frames=take.frames[..., ::-1]) for take in takes()]
    assert_holds(imported(cli, write_npz(tmp_path / "source", swapped), "--bgr"), takes())
