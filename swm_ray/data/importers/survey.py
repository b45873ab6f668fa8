"""A first pass over everything but the pixels, so that most faults are refused within seconds.

Under `--skip-bad` it reads the pixels too, to know every faulty episode before any is stored.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

from swm_ray.data.importers.actions import ActionSpace, ActionTally
from swm_ray.data.importers.frames import FrameReader
from swm_ray.data.importers.keys import Keys, choose, refuse_pickles
from swm_ray.data.importers.options import ImportOptions
from swm_ray.data.importers.pixels import PixelRange, infer_scale
from swm_ray.data.importers.source import (
    BlamedError,
    Columns,
    Recording,
    Source,
    UnlikeError,
    blame,
)
from swm_ray.data.importers.steps import Steps, count_frames, read_outcomes, read_steps
from swm_ray.errors import InputError
from swm_ray.log import counted, notice

_NAMED_SKIPS = 5


class Survey:
    """The first episode that has no fault sets what all must be like."""

    space: ActionSpace

    def __init__(
        self, source: Source, options: ImportOptions, faults: Mapping[int, str], lenient: bool
    ) -> None:
        self._source, self._options, self._lenient = source, options, lenient
        self.unpaid = 0  # episodes with a fault in outcomes that no flag named
        self.faults = dict(faults)  # of the recordings that are left out for one, by number
        self.kept: dict[int, str] = {}  # the others' names
        self.short: list[str] = []  # those without a step
        self.validation: list[int] = []
        self.frames = self.longest = self.unlike = 0
        self.lost: dict[str, str] = {}  # why rewards or terminations are left out

    @property
    def episodes(self) -> int:
        return len(self.kept)

    def add(self, number: int, recording: Recording) -> None:
        try:
            with blame(recording.name):
                self._take(number, recording)
        except BlamedError as error:
            if not self._options.skip_bad:
                raise
            self.faults[number] = str(error)
            self.unlike += isinstance(error.__cause__, UnlikeError)

    def _take(self, number: int, recording: Recording) -> None:
        name, columns, options = recording.name, recording.read(), self._options
        refuse_pickles(columns, options)
        if not self.kept:
            self.keys, self._known, self.lost = choose(columns, options), {*columns}, {}
        if any(columns[key].kind == "field" for key in columns.keys() - self._known):
            _check_same_choice(choose(columns, options), self.keys)
        steps = read_steps(columns, self.keys, options)
        if (frames := count_frames(columns, self.keys)) < 2:
            self.short.append(name)
            return
        if not self.kept:
            self._begin(name, columns, steps)
        for difference in _differences(steps, self.first):
            raise UnlikeError(difference)
        if options.skip_bad:
            deque(self._reader.frames(name, columns), maxlen=0)
        self._check_outcomes(name, columns)
        self.tally.add(steps.actions)
        self.validation += [self.episodes] if recording.validation else []
        self.kept[number] = name
        self.frames, self.longest = self.frames + frames, max(self.longest, frames)

    def _begin(self, name: str, columns: Columns, steps: Steps) -> None:
        keys, options, source = self.keys, self._options, self._source
        self.first, self.unused = steps, _unused(columns, {key for role in keys for key in role})
        unnamed = columns[keys.action[0]].kind in ("table", "field") and options.action is None
        changed = options.relative_to or options.action_scale != 1
        declared = source._replace(bounds={}, choices={}) if changed else source
        self.tally = ActionTally(declared, keys.action, options.discrete, unnamed)
        stated = options.pixel_range or source.pixel_range
        self.scales = [
            PixelRange(*stated, clips=options.pixel_range is not None)
            if stated
            else infer_scale(columns[key].blocks())
            for key in keys.image
        ]
        self._reader = FrameReader(keys, self.scales, options)
        self.cameras = self._reader.cameras(name, columns)

    def _check_outcomes(self, name: str, columns: Columns) -> None:
        """SWM reads none, so those that no flag asked for stop no import."""
        options = self._options
        for role, what in (("terminal", "terminations"), ("reward", "rewards")):
            keys = self.keys if role == "reward" else self.keys._replace(reward=[])
            named = getattr(options, role)
            try:
                with blame(name):
                    read_outcomes(columns, keys, options.dummy_action)
            except BlamedError as error:
                self.unpaid += not named
                if named or (options.skip_bad and not self._lenient):
                    raise
                self.keys, self.lost[what] = self.keys._replace(**{role: []}), str(error)


def survey(
    source: Source,
    options: ImportOptions,
    advance: Callable[[int], None],
    odd: Mapping[int, str] = {},
    lenient: bool = False,
) -> Survey:
    """It looks again if most episodes fail for their rewards, or for being unlike the first."""
    found = Survey(source, options, odd, lenient)
    with closing(source.recordings()) as recordings:
        for number, recording in enumerate(recordings):
            if number not in odd:
                found.add(number, recording)
            advance(found.episodes)
            if found.episodes == options.episodes:
                break
    if found.unpaid > found.episodes and not lenient:
        return survey(source, options, advance, odd, lenient=True)
    if found.unlike > found.episodes > 0 and not odd:
        cause = "differs from most episodes in its keys or sizes"
        odd = {number: f"{name}: {cause}" for number, name in found.kept.items()}
        return survey(source, options, advance, odd, lenient)
    for name in found.short[:_NAMED_SKIPS]:
        notice(f"{name}: left out, as it has fewer than two frames")
    if found.episodes < 2 and found.faults:
        raise BlamedError(
            f"{found.faults[min(found.faults)]}\n{counted(len(found.faults), 'episode')} had a "
            "fault, which leaves fewer than the 2 that training needs"
        )
    if found.episodes < 2:
        raise InputError(
            f"has {counted(found.episodes, 'episode')} of two or more frames. Training holds "
            "episodes out, so it needs at least 2. Name the folder that holds them all"
        )
    if len(found.validation) == found.episodes:
        remedy = "Raise --episodes" if options.episodes else "Add those for training"
        raise InputError(
            f"all {found.episodes} episodes that were read are for validation. {remedy}"
        )
    found.space = found.tally.space()
    return found


def _unused(columns: Columns, used: set[str]) -> list[str]:
    """A table and its parts are the same numbers, so only one of them is listed."""
    split = {key.rpartition(".")[0] for key in used if columns[key].kind == "part"}
    listed = (k for k in columns if columns[k].kind != "part" or k.rpartition(".")[0] in split)
    return [key for key in listed if key and key not in used | split]


def _check_same_choice(here: Keys, first: Keys) -> None:
    for role, mine, usual in zip(Keys._fields[1:4], here[1:4], first[1:4], strict=True):
        if usual and mine != usual:
            raise UnlikeError(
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
