"""Small recordings, and writers that put them in other tools' layouts."""

import io
import json
import os
from typing import NamedTuple

import av
import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet

from swm_ray.data.dataset import Dataset

FPS = 30
CODECS = {
    "lossless": ("libx264rgb", "rgb24", {"crf": "0", "g": "5"}),
    "ffv1": ("ffv1", "bgr0", {}),
    "h264": ("libx264", "yuv420p", {"crf": "18", "bf": "3", "g": "10"}),
    "av1": ("libsvtav1", "yuv420p", {"crf": "20", "g": "2", "preset": "12"}),
}


class Take(NamedTuple):
    frames: np.ndarray
    actions: np.ndarray  # as many as frames: the last leads nowhere
    proprio: np.ndarray
    states: np.ndarray


def takes(lengths=(5, 9, 3), shape=(16, 24)):
    rng = np.random.default_rng(0)
    return [
        Take(
            rng.integers(0, 256, (n, *shape, 3), np.uint8),
            *(rng.uniform(-1, 1, (n, width)).astype(np.float32) for width in (2, 3, 4)),
        )
        for n in lengths
    ]


def smooth_takes(lengths=(13, 21, 7)):
    """A bar that moves, which a lossy codec keeps well enough to tell any two frames apart."""
    made = takes(lengths, (64, 96))
    for number, take in enumerate(made):
        take.frames[:] = 40 + 60 * number, 70, 200
        for step, frame in enumerate(take.frames):
            frame[16:48, 4 * step : 4 * step + 12] = 230
    return made


def imported(cli, source, *flags):
    out = source.parent / f"imported{len(list(source.parent.iterdir()))}"
    ending = cli("dataset", "import", source, "--out", out, *flags)
    assert ending.status == 0, ending.err
    return Dataset.open(out)


def refusal(cli, source, *flags):
    """The message, once it is known that nothing was left behind."""
    before = sorted(source.parent.rglob("*"))
    ending = cli("dataset", "import", source, "--out", source.parent / "new/refused", *flags)
    assert (ending.status, ending.out) == (2, "")
    assert sorted(source.parent.rglob("*")) == before
    return ending.err[ending.err.index("error: ") :]


def frames_of(dataset, episode):
    return np.stack(list(dataset.store.excerpt(episode).frames))


def assert_holds(dataset, expected, tolerance=0, numbers=("proprio", "states")):
    assert dataset.store.lengths.tolist() == [len(take.frames) for take in expected]
    for episode, take in enumerate(expected):
        stored, frames = dataset.store.excerpt(episode), frames_of(dataset, episode)
        np.testing.assert_array_equal(stored.actions, take.actions[:-1], strict=True)
        for name in numbers:
            np.testing.assert_array_equal(getattr(stored, name), getattr(take, name), strict=True)
        assert frames.shape == take.frames.shape
        errors = np.abs(frames[:, None].astype(np.int16) - take.frames).mean((2, 3, 4))
        assert errors.diagonal().max() <= tolerance
        assert errors.argmin(1).tolist() == list(range(len(frames)))


class Trap:
    """Makes a folder when it is unpickled."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def cut_short(path, share=0.6):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])


def write_video(path, frames, codec="lossless", rate=FPS, prepare=None, **container_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    name, pixel_format, options = CODECS[codec]
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(name, rate, options)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = pixel_format
        if prepare:
            prepare(stream)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_npz(folder, episodes):
    folder.mkdir()
    for number, take in enumerate(episodes):
        arrays = take if isinstance(take, dict) else take._asdict()
        np.savez_compressed(folder / f"ep{number}.npz", **arrays)
    return folder


def png(frame, **options):
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "PNG", **options)
    return file.getvalue()


def write_lerobot(root, episodes, version, codec, per_file=2):
    """The layouts of LeRobot 0.3 (v2.1) and 0.4 (v3.0). No codec: pictures in the tables."""
    shared = version == "v3.0"
    cameras = {"observation.images.top": np.asarray, "observation.images.wrist": np.invert}
    fields = {
        "action": "actions",
        "observation.state": "proprio",
        "observation.environment_state": "states",
    }
    place = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    chunk, stem = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
    picture = {"dtype": "video" if codec else "image", "shape": episodes[0].frames.shape[1:]}
    info = {
        "codebase_version": version,
        "total_episodes": len(episodes),
        "chunks_size": 2,
        "splits": {"train": f"0:{len(episodes)}"},
        "fps": FPS,
        "data_path": f"data/{place}.parquet" if shared else f"data/{chunk}/{stem}.parquet",
        "video_path": (
            f"videos/{{video_key}}/{place}.mp4"
            if shared
            else f"videos/{chunk}/{{video_key}}/{stem}.mp4"
        ),
        "features": dict.fromkeys(cameras, picture)
        | {
            key: {"dtype": "float32", "shape": getattr(episodes[0], name).shape[1:]}
            for key, name in fields.items()
        },
    }
    entries, together = [], per_file if shared else 1
    for first in range(0, len(episodes), together):
        group = episodes[first : first + together]
        whole = Take(*map(np.concatenate, zip(*group, strict=True)))
        lengths = [len(take.frames) for take in group]
        file = dict(chunk_index=0, file_index=first // per_file)
        names = dict(episode_chunk=first // 2, episode_index=first, **file)
        table = {key: list(getattr(whole, name)) for key, name in fields.items()}
        table["episode_index"] = np.repeat(first + np.arange(len(group)), lengths)
        table["frame_index"] = np.concatenate([*map(np.arange, lengths)])
        table["timestamp"] = np.float32(table["frame_index"] / FPS)
        for key, view in cameras.items():
            if codec:
                video = root / info["video_path"].format(video_key=key, **names)
                write_video(video, view(whole.frames), codec)
            else:
                table[key] = [{"bytes": png(view(f)), "path": "frame.png"} for f in whole.frames]
        _write_table(root / info["data_path"].format(**names), pa.table(table))
        for number, length in enumerate(lengths):
            entry = {"episode_index": first + number, "length": length}
            for prefix in ("data", *(f"videos/{key}" for key in cameras)) if shared else ():
                entry |= {f"{prefix}/{name}": value for name, value in file.items()}
                if prefix != "data":
                    entry[f"{prefix}/from_timestamp"] = sum(lengths[:number]) / FPS
                    entry[f"{prefix}/to_timestamp"] = sum(lengths[: number + 1]) / FPS
            entries.append(entry)
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info))
    if shared:
        listing = root / "meta/episodes/chunk-000/file-000.parquet"
        _write_table(listing, pa.Table.from_pylist(entries))
    else:
        (root / "meta/episodes.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in entries))
    return root


def _write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path, row_group_size=7)
