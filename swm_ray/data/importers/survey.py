"""A first pass over everything but the pixels, so that most faults are refused within seconds."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from swm_ray.data.importers.actions import ActionSpace, ActionTally
from swm_ray.data.importers.keys import Keys, choose, refuse_pickles
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.pixels import PixelRange, infer_scale
from swm_ray.data.importers.source import Columns, Source, blame
from swm_ray.data.importers.steps import Steps, column, read_steps
from swm_ray.errors import InputError
from swm_ray.log import counted, notice

_NAMED_SKIPS = 5


class Survey(NamedTuple):
    keys: Keys
    unused: list[str]
    scale: PixelRange
    space: ActionSpace
    episodes: int
    skipped: int  # episodes without a step
    frames: int
    longest: int
    proprio_width: int
    state_width: int
    validation: list[int]


def survey(source: Source, options: ImportOptions, advance: Callable[[int], None]) -> Survey:
    first: Steps | None = None
    keys: Keys | None = None
    episodes = skipped = frames = longest = 0
    validation = []
    with closing(source.recordings()) as recordings:
        for name, columns, held_out in recordings:
            with blame(name):
                refuse_pickles(columns, options)
                if keys is None:
                    keys = choose(columns, options)
                    used = {keys.image, *keys.action, *keys.proprio, *keys.state}
                    unused = _unused(columns, used)
                    tabled = columns[keys.action[0]].kind in ("table", "field")
                    unnamed = tabled and options.action is None
                    tally = ActionTally(source, keys.action, options.discrete, unnamed)
                    known = set(columns)
                if any(columns[key].kind == "field" for key in columns.keys() - known):
                    _check_same_choice(choose(columns, options), keys)
                steps = read_steps(columns, keys, options.dummy_action)
                pictures = column(columns, keys.image)
                if pictures.length < 2:
                    skipped += 1
                    if skipped <= _NAMED_SKIPS:
                        notice(f"{name}: left out, as it has fewer than two frames")
                    continue
                if first is None:
                    first = steps
                    if stated := options.pixel_range or source.pixel_range:
                        scale = PixelRange(*stated, clips=options.pixel_range is not None)
                    else:
                        scale = infer_scale(pictures.blocks())
                for difference in _differences(steps, first):
                    raise InputError(difference)
                tally.add(steps.actions)
            if held_out:
                validation.append(episodes)
            episodes, frames = episodes + 1, frames + pictures.length
            longest = max(longest, pictures.length)
            advance(episodes)
            if episodes == options.episodes:
                break
    if episodes < 2 or keys is None or first is None:
        raise InputError(
            f"has {counted(episodes, 'episode')} of two or more frames. Training holds "
            "episodes out, so it needs at least 2. Name the folder that holds them all"
        )
    if len(validation) == episodes:
        remedy = "Raise --episodes" if options.episodes else "Add those for training"
        raise InputError(f"all {episodes} episodes that were read are for validation. {remedy}")
    widths = first.proprio.shape[1], first.states.shape[1]
    counts = episodes, skipped, frames, longest
    return Survey(keys, unused, scale, tally.space(), *counts, *widths, validation)


def _unused(columns: Columns, used: set[str]) -> list[str]:
    """A table and its parts are the same numbers, so only one of them is listed."""
    split = {key.rpartition(".")[0] for key in used if columns[key].kind == "part"}
    listed = (k for k in columns if columns[k].kind != "part" or k.rpartition(".")[0] in split)
    return [key for key in listed if key and key not in used | split]


def _check_same_choice(here: Keys, first: Keys) -> None:
    for role, mine, usual in zip(Keys._fields[1:], here[1:], first[1:], strict=True):
        if usual and mine != usual:
            raise InputError(
                f"its {role} is {','.join(mine)}, and the first episode's is {','.join(usual)}. "
                f"Import them apart, or name the common columns with --{role}"
            )


def _differences(steps: Steps, first: Steps) -> Iterator[str]:
    for role, here, there in zip(("action", "proprio", "state"), steps[:3], first[:3], strict=True):
        if (width := here.shape[1]) != (usual := there.shape[1]):
            other = "" if role == "action" else f", or pass --{role} none"
            yield (
                f"its {role} has {width} numbers, and the first episode's has {usual}. "
                f"Import them apart{other}"
            )
    # Either count alone is valid, so a single lost row shows only against the other episodes.
    if steps.has_dummy != first.has_dummy:
        frames = len(steps.proprio)
        yield (
            f"has {frames} frames and {frames - 1 + steps.has_dummy} actions, while the first "
            f"episode has {'as many actions as' if first.has_dummy else 'one action fewer than'} "
            "frames. One of the two lost a frame or a row. Repair or remove it"
        )
