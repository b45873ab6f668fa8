"""An evaluation's folder: one bundle an episode."""

from typing import Any

from swm_ray.buckets.path import AnyPath
from swm_ray.storage.bundle import write_bundle


def save_episode(
    path: AnyPath, outcome: dict[str, Any], animation: bytes | None, **strips: bytes
) -> None:
    """An empty animation says that there were no frames to film."""
    with write_bundle(path) as draft:
        draft.facts.update(outcome=outcome, filmed=animation is not None)
        for name, picture in {"animation": animation, **strips}.items():
            if picture:
                (draft.folder / f"{name}.webp").write_bytes(picture)


def episode_path(evaluation: AnyPath, index: int) -> AnyPath:
    return evaluation / f"{index:06d}"
