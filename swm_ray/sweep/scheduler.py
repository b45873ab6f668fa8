"""Tune's ASHA, once for each environment and seed, so that only like is ranked against like."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from swm_ray.storage.sweep_folder import TrialRecord
from swm_ray.sweep.specs import AshaSpec


class GroupedAsha(FIFOScheduler):  # type: ignore[misc]
    """A record keeps the points that it was judged on, so a resumed sweep has the same rungs."""

    def __init__(
        self, spec: AshaSpec, earlier: Iterable[TrialRecord], find: Callable[[str], TrialRecord]
    ) -> None:
        super().__init__()
        self._find = find
        self._known: set[str] = set()
        self._groups: dict[tuple[str, int], Any] = defaultdict(
            lambda: ASHAScheduler(
                "progress",
                "score",
                spec.mode,
                max_t=1,
                grace_period=spec.first,
                reduction_factor=spec.reduction,
                stop_last_trials=False,
            )
        )
        for record in earlier:
            for share, score in record.judged:
                self._judge(record, share, score)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if "score" not in result:
            return self.CONTINUE
        record = self._find(trial.trial_id)
        record.judged.append((result["progress"], result["score"]))
        decision = self._judge(record, *record.judged[-1])
        if decision == self.STOP:
            record.status = "pruned"
        return decision

    def _judge(self, record: TrialRecord, share: float, score: float) -> str:
        asha, trial = self._groups[record.env, record.seed], SimpleNamespace(trial_id=record.name)
        if record.name not in self._known:
            self._known.add(record.name)
            asha.on_trial_add(None, trial)
        return asha.on_trial_result(None, trial, {"progress": share, "score": score})
