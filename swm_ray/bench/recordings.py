"""Writing episodes in other tools' layouts, to time and test the importers."""

import io
import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import av
import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image
from pyarrow import parquet

FPS = 30
CODECS = {
    "lossless": ("libx264rgb", "rgb24", {"crf": "0", "g": "5"}),
    "ffv1": ("ffv1", "bgr0", {}),
    "h264": ("libx264", "yuv420p", {"crf": "18", "bf": "3", "g": "10"}),
    "av1": ("libsvtav1", "yuv420p", {"crf": "20", "g": "2", "preset": "12"}),
}


class Take(NamedTuple):
    frames: NDArray
    actions: NDArray  # as many as frames: the last leads nowhere
    proprio: NDArray
    states: NDArray


def write_video(
    path: Path,
    frames: NDArray,
    codec: str = "lossless",
    rate: int = FPS,
    prepare: Callable[[Any], None] | None = None,
    **container_options: str,
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    name, pixel_format, options = CODECS[codec]
    with av.open(str(path), "w", container_options=container_options) as container:
        stream: Any = container.add_stream(name, rate, options)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = pixel_format
        if prepare:
            prepare(stream)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_npz(folder: Path, episodes: Iterable[Take | dict[str, Any]]) -> Path:
    folder.mkdir()
    for number, take in enumerate(episodes):
        arrays = take if isinstance(take, dict) else take._asdict()
        np.savez_compressed(folder / f"ep{number}.npz", **arrays)
    return folder


def png(frame: NDArray, **options: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "PNG", **options)
    return file.getvalue()


def write_lerobot(
    root: Path, episodes: Sequence[Take], version: str, codec: str | None, per_file: int = 2
) -> Path:
    """The layouts of LeRobot 0.3 (v2.1) and 0.4 (v3.0). No codec: pictures in the tables."""
    shared = version == "v3.0"
    cameras: dict[str, Any] = {
        "observation.images.top": np.asarray,
        "observation.images.wrist": np.invert,
    }
    fields = {
        "action": "actions",
        "observation.state": "proprio",
        "observation.environment_state": "states",
    }
    place = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    chunk, stem = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
    picture = {"dtype": "video" if codec else "image", "shape": episodes[0].frames.shape[1:]}
    info: dict[str, Any] = {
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
        table: dict[str, Any] = {key: list(getattr(whole, name)) for key, name in fields.items()}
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
            entry: dict[str, float] = {"episode_index": first + number, "length": length}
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


def _write_table(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path, row_group_size=7)


def write_videos(folder: Path, takes: Iterable[Take]) -> None:
    for number, take in enumerate(takes):
        write_video(folder / f"{number}.mp4", take.frames, "h264")
        np.savetxt(folder / f"{number}.csv", take.actions, delimiter=",")


def write_hdf5_groups(folder: Path, takes: Iterable[Take]) -> None:
    folder.mkdir()
    with h5py.File(folder / "data.h5", "w") as file:
        for number, take in enumerate(takes):
            for key, array in take._asdict().items():
                file[f"data/demo_{number}/{key}"] = array


def write_hdf5_flat(folder: Path, takes: Iterable[Take]) -> None:
    folder.mkdir()
    with h5py.File(folder / "data.h5", "w") as file:
        for key, parts in zip(Take._fields, zip(*takes, strict=True), strict=True):
            file.create_dataset(key, data=np.concatenate(parts), compression="lzf")
        file["ep_len"] = [len(part) for part in parts]


def write_dino_wm(folder: Path, takes: Sequence[Take]) -> None:
    import torch

    (folder / "obses").mkdir(parents=True)
    for number, take in enumerate(takes):
        torch.save(torch.from_numpy(take.frames), folder / f"obses/episode_{number:03d}.pth")
    for name in ("states", "actions"):
        rows = np.stack([getattr(take, name) for take in takes])
        torch.save(torch.from_numpy(rows), folder / f"{name}.pth")


def write_minari(folder: Path, takes: Sequence[Take]) -> None:
    from gymnasium.spaces import Box
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    length, *shape = takes[0].frames.shape
    storage = MinariStorage.new(folder, Box(0, 255, shape, np.uint8), Box(0, 1, (2,)))
    zeros = dict.fromkeys(("rewards", "terminations", "truncations"), [0] * (length - 1))
    storage.update_episodes(
        EpisodeBuffer(observations=t.frames, actions=t.actions[:-1], infos={}, **zeros)
        for t in takes
    )


def write_zarr(path: Path, takes: Sequence[Take], version: Any = 2, **more: NDArray) -> Path:
    """As Diffusion Policy's PushT, whose pictures are floats from 0 to 255."""
    import zarr

    whole = Take(*map(np.concatenate, zip(*takes, strict=True)))
    arrays = {"img": whole.frames.astype(np.float32), "action": whole.actions} | more
    root = zarr.open_group(path, mode="w", zarr_format=version)
    for key, array in (arrays | {"proprio": whole.proprio, "state": whole.states}).items():
        root.create_array(f"data/{key}", data=array, chunks=(7, *array.shape[1:]))
    root.create_array("meta/episode_ends", data=np.cumsum([len(take.frames) for take in takes]))
    return path


def write_lance(path: Path, takes: Sequence[Take], encode: Callable[..., bytes] = png) -> Path:
    """As stable-worldmodel's `World.collect`, whose last action and first reward are NaN."""
    import lance

    def batch(number: int, take: Take) -> pa.RecordBatch:
        steps = np.arange(len(take.frames), dtype=np.int32)
        numbers = {
            "action": np.where(steps[:, None] < steps[-1], take.actions, np.nan),
            "reward": np.where(steps > 0, steps, np.nan)[:, None],
            "terminated": steps[:, None] == steps[-1],
            "proprio": take.proprio,
            "state": take.states,
        }
        lists = {
            key: pa.FixedSizeListArray.from_arrays(np.float32(rows).ravel(), rows.shape[1])
            for key, rows in numbers.items()
        }
        places = {"episode_idx": np.full_like(steps, number), "step_idx": steps}
        return pa.record_batch(places | {"pixels": [*map(encode, take.frames)]} | lists)

    lance.write_dataset(pa.Table.from_batches([batch(*one) for one in enumerate(takes)]), path)
    return path


def write_rlds(folder: Path, **splits: Sequence[Take]) -> Path:
    """As TensorFlow Datasets, with 16 episodes a file."""
    from tfrecord.writer import TFRecordWriter

    def group(**features: Any) -> dict[str, Any]:
        return {"featuresDict": {"features": features}}

    def tensor(dtype: str, *shape: int, encoding: str = "none") -> dict[str, Any]:
        sizes = {"dimensions": [*map(str, shape)]} if shape else {}
        return {"tensor": {"shape": sizes, "dtype": dtype, "encoding": encoding}}

    def record(take: Take) -> dict[str, Any]:
        steps = np.arange(len(take.frames))
        return {
            "steps/observation/image": ([*map(png, take.frames)], "byte"),
            "steps/observation/proprio": ([zlib.compress(row) for row in take.proprio], "byte"),
            "steps/observation/state": (take.states.ravel(), "float"),
            "steps/action": (take.actions.ravel(), "float"),
            "steps/reward": (np.float32(steps), "float"),
            "steps/is_first": (np.int64(steps == 0), "int"),
            "steps/is_terminal": (np.int64(steps == steps[-1]), "int"),
            "steps/language_instruction": ([b"push"] * len(steps), "byte"),
        }

    folder.mkdir(parents=True)
    listed = []
    for name, takes in splits.items():
        shards = [takes[first : first + 16] for first in range(0, len(takes), 16)]
        listed.append({"name": name, "shardLengths": [str(len(shard)) for shard in shards]})
        for number, shard in enumerate(shards):
            file = folder / f"robot-{name}.tfrecord-{number:05d}-of-{len(shards):05d}"
            with closing(TFRecordWriter(str(file))) as writer:
                for take in shard:
                    writer.write(record(take))
    seen = group(
        image={"image": {"dtype": "uint8", "encodingFormat": "png"}},
        proprio=tensor("float32", take.proprio.shape[1], encoding="zlib"),
        state=tensor("float32", take.states.shape[1]),
    )
    step = group(
        observation=seen,
        action=tensor("float32", take.actions.shape[1]),
        reward=tensor("float32"),
        is_first=tensor("bool"),
        is_terminal=tensor("bool"),
        language_instruction={"text": {}},
    )
    (folder / "features.json").write_text(json.dumps(group(steps={"sequence": {"feature": step}})))
    (folder / "dataset_info.json").write_text(json.dumps({"name": "robot", "splits": listed}))
    return folder
