"""What planning episodes came to, how that is stored, and the metrics over many of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

from swm_ray.buckets.path import AnyPath
from swm_ray.evaluation.statistics import wilson_interval
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.evaluations import save_episode

if TYPE_CHECKING:
    from swm_ray.planning.policy import Plan


ANY_GROUP = "GROUP"  # in a metric's name, where the environment does not list its groups
_COMPUTE = ("seconds", "token_ops", "flops", "model_steps")


@dataclass(frozen=True)
class Replan:
    """One plan, and where its execution ended."""

    solved: bool | None  # None where there is no rule
    distance: float | None
    seconds: float
    token_ops: int
    flops: int
    model_steps: int

    @classmethod
    def of(cls, plan: "Plan", solved: bool | None = None, distance: float | None = None) -> Self:
        return cls(solved, distance, plan.seconds, plan.token_ops, plan.flops, plan.model_steps)


@dataclass(frozen=True)
class Ending:
    solved: bool | None
    errors: dict[str, float]  # `distance`, and any that the environment adds
    plans: int  # that were executed
    passed: bool | None = None  # whether the rule held after any step. 0.1.0 did not record it


@dataclass(frozen=True)
class Outcome:
    start: list[float]
    goal: list[float]
    redrawn: int
    group: str | None
    start_distance: float
    replans: list[Replan]
    endings: dict[str, Ending]  # of the planner and of each baseline
    device: str
    goal_steps: int = 0
    cut_short: bool = False  # whether the environment ended the attempt before any success
    protocol: dict[str, Any] = field(default_factory=dict)

    @property
    def solved(self) -> bool | None:
        return self.replans[-1].solved

    def save(self, path: AnyPath, animation: bytes | None, **strips: bytes) -> None:
        save_episode(path, asdict(self), animation, **strips)

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        stored = read_bundle(path)["outcome"]
        replans = [Replan(**replan) for replan in stored["replans"]]
        endings = {who: Ending(**ending) for who, ending in stored["endings"].items()}
        return cls(**stored | {"replans": replans, "endings": endings})


def planning_metrics(outcomes: Sequence[Outcome], max_plans: int) -> dict[str, float]:
    """Over all tasks, and under `plan/GROUP/` over each group that the environment names."""
    metrics = _task_metrics("plan", outcomes)
    for group in sorted({outcome.group for outcome in outcomes if outcome.group}):
        metrics |= _task_metrics(f"plan/{group}", [o for o in outcomes if o.group == group])
    plans = [replan for outcome in outcomes for replan in outcome.replans]
    if any(outcome.goal_steps for outcome in outcomes):
        metrics["plan/goal_steps"] = fmean(outcome.goal_steps for outcome in outcomes)
    return metrics | {
        "plan/cut_short": sum(outcome.cut_short for outcome in outcomes),
        "plan/solved_at_start": sum(outcome.redrawn for outcome in outcomes),
        "plan/max_replans": max_plans,
        "plan/plans_per_episode": len(plans) / len(outcomes),
        **compute_metrics(plans),
    }


def compute_metrics(plans: Sequence[Replan]) -> dict[str, float]:
    return {
        "plan/seconds_per_plan": fmean(plan.seconds for plan in plans),
        "plan/token_ops": fmean(plan.token_ops for plan in plans),
        "plan/flops": fmean(plan.flops for plan in plans),
        "plan/model_steps": fmean(plan.model_steps for plan in plans),
    }


def _task_metrics(folder: str, outcomes: Sequence[Outcome]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for who, sample in outcomes[0].endings.items():
        prefix, endings = "" if who == "planner" else f"{who}_", [o.endings[who] for o in outcomes]
        if sample.solved is not None:
            solved = sum(bool(ending.solved) for ending in endings)
            metrics[f"{prefix}success_rate"] = solved / len(endings)
            if None not in (passed := [ending.passed for ending in endings]):
                metrics[f"{prefix}success_rate_any_step"] = fmean(map(bool, passed))
            if who in ("planner", "terminal"):
                interval = wilson_interval(solved, len(endings))
                metrics[f"{prefix}success_low"], metrics[f"{prefix}success_high"] = interval
        for name in sample.errors:
            metrics[f"{prefix}final_{name}"] = fmean(ending.errors[name] for ending in endings)
    metrics["start_distance"] = fmean(outcome.start_distance for outcome in outcomes)
    return {f"{folder}/{name}": v for name, v in (metrics | {"episodes": len(outcomes)}).items()}


def replan_curves(
    outcomes: Sequence[Outcome], max_plans: int
) -> dict[str, list[tuple[int, float]]]:
    """After each number of plans: the share solved, the distance, and the compute so far."""
    others = (who for who in ("terminal", "random") if who in outcomes[0].endings)
    rivals = {who: [outcome.endings[who] for outcome in outcomes] for who in others}
    most = max(o.endings[who].plans for o in outcomes for who in ("planner", *rivals))
    counts = range(1, min(max_plans, most) + 1)

    def curve(part: str, over: slice) -> list[tuple[int, float]]:
        return [
            (n, fmean(sum(getattr(r, part) for r in o.replans[:n][over]) for o in outcomes))
            for n in counts
        ]

    curves = {f"replan/{part}": curve(part, slice(None)) for part in _COMPUTE}
    if outcomes[0].solved is not None:
        curves["replan/success_rate"] = curve("solved", slice(-1, None))
        for who, endings in rivals.items():
            curves[f"replan/{who}_success_rate"] = [
                (n, fmean(bool(e.solved) and e.plans <= n for e in endings)) for n in counts
            ]
    if "random" in rivals:  # a level line: only where they end is recorded
        left = fmean(ending.errors["distance"] for ending in rivals["random"])
        curves["replan/random_distance"] = [(n, left) for n in sorted({counts[0], counts[-1]})]
    return curves | {"replan/distance": curve("distance", slice(-1, None))}
