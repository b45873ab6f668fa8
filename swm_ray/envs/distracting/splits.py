"""Which clips an environment plays. The two splits never share one."""

import os
from pathlib import Path
from typing import NamedTuple

from swm_ray.envs.distracting.clips import Clip, clips_in
from swm_ray.envs.distracting.generated import GeneratedClip
from swm_ray.errors import InputError

SPLITS = ("train", "eval")

_DAVIS_TRAIN = """
bear bmx-bumps boat boxing-fisheye breakdance-flare bus car-turn cat-girl classic-car color-run
crossing dance-jump dancing disc-jockey dog-agility dog-gooses dogs-scale drift-turn drone elephant
flamingo hike hockey horsejump-low kid-football kite-walk koala lady-running lindy-hop longboard
lucia mallard-fly mallard-water miami-surf motocross-bumps motorbike night-race paragliding
planes-water rallye rhino rollerblade schoolgirls scooter-board scooter-gray sheep skate-park
snowboard soccerball stroller stunt surf swing tennis tractor-sand train tuk-tuk upside-down
varanus-cage walking
"""
_DAVIS_VALIDATION = """
bike-packing blackswan bmx-trees breakdance camel car-roundabout car-shadow cows dance-twirl dog
dogs-jump drift-chicane drift-straight goat gold-fish horsejump-high india judo kite-surf lab-coat
libby loading mbike-trick motocross-jump paragliding-launch parkour pigs scooter-black shooting
soapbox
"""
DAVIS_NAMES = {"train": _DAVIS_TRAIN.split(), "eval": _DAVIS_VALIDATION.split()}

_DAVIS_LEVELS = ("DAVIS/JPEGImages/480p", "JPEGImages/480p", "480p")
_GENERATED = {"train": range(60), "eval": range(60, 90)}
_PROBE_SIDE = 8


class Selection(NamedTuple):
    source: str  # the folder, or "generated"
    davis: bool
    clips: list[Clip]


def select_clips(
    backgrounds: str | os.PathLike[str] | None, split: str, most: int | None = None
) -> Selection:
    """The first `most` clips of a split. One frame of each is read, so that faults show now."""
    if backgrounds is None:
        return Selection("generated", False, [GeneratedClip(n) for n in _GENERATED[split][:most]])
    if not isinstance(backgrounds, str | os.PathLike) or backgrounds == "":
        raise InputError(
            f"backgrounds: {backgrounds!r} is not a path. "
            "Name a folder of clips, or leave it out for generated ones"
        )
    root = Path(os.path.abspath(os.path.expanduser(backgrounds)))
    try:
        folder = next((root / level for level in _DAVIS_LEVELS if (root / level).is_dir()), root)
        clips = clips_in(folder)
    except OSError as error:
        raise InputError(
            f"backgrounds: {error.filename} cannot be listed: {error.strerror}. "
            "Name a folder of clips, or get DAVIS with `swm-ray dataset fetch davis`"
        ) from None
    if not clips:
        raise InputError(
            f"backgrounds: {folder} holds no clips. Give each clip a sub-folder of frames or a "
            "video file there, or get DAVIS with `swm-ray dataset fetch davis`"
        )
    davis = _is_davis(folder, clips)
    splits = _split_davis(folder, clips) if davis else _split_any(folder, clips)
    chosen = splits[split][:most]
    for clip in chosen:
        clip.read(0, _PROBE_SIDE)
    return Selection(str(root), davis, chosen)


def _is_davis(folder: Path, clips: list[Clip]) -> bool:
    """A user's own clip may well be called `dog`, so outside DAVIS's layout all names must fit."""
    known = [any(clip.name in names for names in DAVIS_NAMES.values()) for clip in clips]
    return any(known) if folder.match("JPEGImages/480p") else all(known)


def _split_davis(folder: Path, clips: list[Clip]) -> dict[str, list[Clip]]:
    found = {clip.name: clip for clip in clips}
    splits = {}
    for split, names in DAVIS_NAMES.items():
        splits[split] = [found[name] for name in names if name in found]
        if not splits[split]:
            raise InputError(
                f"backgrounds: {folder} has none of DAVIS's {split} clips, such as '{names[0]}'. "
                "Get them all with `swm-ray dataset fetch davis --out NEW_FOLDER`"
            )
    return splits


def _split_any(folder: Path, clips: list[Clip]) -> dict[str, list[Clip]]:
    """A third for evaluation, as in DAVIS: the second clip by name, the fifth, and so on."""
    if len(clips) < 2:
        raise InputError(
            f"backgrounds: {folder} holds one clip, and training and evaluation cannot share it. "
            "Add at least one more"
        )
    return {"train": [c for n, c in enumerate(clips) if n % 3 != 1], "eval": clips[1::3]}
