"""Which trial comes next, and what the sweep's folder says of each."""

import math
import random
from collections import deque
from collections.abc import Iterable
from statistics import fmean
from typing import TYPE_CHECKING

from swm_ray.engine.pipeline import check_resumable
from swm_ray.engine.resume import is_complete
from swm_ray.envs.sources import Sources, find_sources
from swm_ray.errors import InputError
from swm_ray.hashing import digest
from swm_ray.log import notice
from swm_ray.seeds import derive_seed
from swm_ray.storage.run_folder import RunFolder
from swm_ray.storage.sweep_folder import SweepFolder, TrialRecord
from swm_ray.sweep.trials import Design, Point, Span, Trial

if TYPE_CHECKING:
    from swm_ray.sweep.adaptive import OptunaSearch

_ADVISED = 10
_ASKS = 1000


class Queue:
    """Trials that ran under an earlier command and are not part of this one stay in the folder."""

    def __init__(self, design: Design, folder: SweepFolder, listed: list[Trial]) -> None:
        self.design, self.folder = design, folder
        folder.trials = [r for r in folder.trials if r.status != "pending" or r.nodes]
        self._records = {record.name: record for record in folder.trials}
        self.trials: dict[str, Trial] = {}
        self.sources: dict[str, Sources] = {}  # by trial
        self._found: dict[str, Sources] = {}
        self.waiting: deque[Trial] = deque()
        self._untold: list[tuple[Point, list[str]]] = []
        self._search: OptunaSearch | None = None
        self._asked: list[Point] = []
        if not design.adaptive:
            self._add(listed)
            return
        for point in filter(self._in_space, folder.points):
            if len(self._asked) < design.samples:
                self._add_point(point)

    @property
    def total(self) -> int:
        return len(self.trials) + self.unasked * self.design.per_sample

    @property
    def unasked(self) -> int:
        """Points that an adaptive search has still to choose."""
        return self.design.samples - len(self._asked) if self.design.adaptive else 0

    def at_once(self, left: int) -> int:
        """An adaptive search keeps two thirds of its points back until there are results."""
        design = self.design
        usual = math.ceil(design.samples / 3) * design.per_sample if design.adaptive else left
        return min(left, design.spec.concurrency or usual)

    def record(self, name: str) -> TrialRecord:
        return self._records[name]

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.folder.path / name)

    def next(self) -> Trial | None:
        while not self.waiting and self.unasked and self._ask():
            pass
        return self.waiting.popleft() if self.waiting else None

    def settle(self) -> None:
        """A failed trial that did not get its turn is still a failed one."""
        for record in self.folder.trials:
            if record.status == "pending" and record.error:
                record.status = "failed"

    def _add(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            run, config = self.run(trial.name), trial.config
            named = digest({k: v for k, v in config.flat().items() if isinstance(v, str | list)})
            if named not in self._found:  # numbers name no files, and hashing those takes time
                self._found[named] = find_sources(config)
            self.sources[trial.name] = self._found[named]
            check_resumable(config, run, self._found[named])
            if trial.name not in self._records:
                record = TrialRecord(trial.name, config.env.name, config.seed, trial.settings)
                self.folder.trials.append(self._records.setdefault(trial.name, record))
            record, self.trials[trial.name] = self._records[trial.name], trial
            if is_complete(run, config):
                record.status, record.error = "finished", None
            elif record.status != "pruned":
                record.status, record.tracked = "pending", None
                self.waiting.append(trial)
        # One that failed before may well fail again, so those that never ran go first.
        self.waiting = deque(sorted(self.waiting, key=lambda t: bool(self.record(t.name).error)))

    def _add_point(self, point: Point) -> None:
        trials = self.design.trials_of(point)
        self._add(trials)
        self._asked.append(point)
        self._untold.append((point, [trial.name for trial in trials]))
        if point not in self.folder.points:
            self.folder.points.append(point)

    def _ask(self) -> bool:
        from swm_ray.sweep.adaptive import OptunaSearch

        if self._search is None:
            self._search = OptunaSearch(self.design, self.folder.mode, self._scored())
        for point, score in self._scored():
            self._search.tell(point, score)
        refusal = "all were tried already"
        rng = random.Random(derive_seed(self.design.spec.search.seed, "spare", len(self._asked)))
        for attempt in range(_ASKS):
            # Among few choices, TPE keeps returning to its favourites.
            point = self._search.ask() if attempt < _ADVISED else self.design.draw(rng)
            if point not in self._asked:
                try:
                    self._add_point(point)
                except InputError as error:  # values that are fine alone may not fit together
                    refusal = str(error)
                else:
                    return True
        notice(f"warning: the search ends early. Of {_ASKS} further points, {refusal}")
        return False

    def _scored(self) -> list[tuple[Point, float]]:
        """The points whose trials have all ended since the last call. A pruned one scores worst."""
        scored, worst = [], float("-inf" if self.folder.mode == "max" else "inf")
        for point, names in list(self._untold):
            statuses = {self._records[name].status for name in names}
            if "pending" not in statuses:
                self._untold.remove((point, names))
                if statuses == {"finished"}:
                    scores = [self.run(name).score(self.folder.metric) for name in names]
                    scored.append((point, fmean(worst if s is None else s for s in scores)))
                else:
                    scored.append((point, worst))
        return scored

    def _in_space(self, point: Point) -> bool:
        space = self.design.space
        return point.keys() == space.keys() and all(
            dimension.low <= point[key] <= dimension.high
            if isinstance(dimension, Span)
            else point[key] in dimension
            for key, dimension in space.items()
        )
