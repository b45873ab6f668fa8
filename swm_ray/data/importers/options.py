"""What a person can say about an import."""

from dataclasses import dataclass

FORMATS = ("dino-wm", "minari", "lerobot", "zarr", "lance", "rlds", "hdf5", "npz", "videos")


@dataclass(frozen=True)
class ImportOptions:
    """None leaves a choice to the data."""

    format: str | None = None
    image: str | None = None
    action: str | None = None
    proprio: str | None = None
    state: str | None = None
    reward: str | None = None
    terminal: str | None = None
    relative_to: str | None = None  # the key whose first numbers are taken from each action
    action_scale: float = 1.0
    skip_bad: bool = False
    episodes: int | None = None
    size: tuple[int, int] | None = None
    pixel_range: tuple[float, float] | None = None
    discrete: bool | None = None
    dummy_action: str | None = None  # "first" or "last"
    bgr: bool = False
    header: bool | None = None  # whether a table's first row of numbers names its columns
