"""What planning episodes came to, how that is stored, and the metrics over many of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from swm_ray.analysis.statistics import wilson_interval
from swm_ray.data.bundle import read_bundle, write_bundle

ANIMATION = "animation.webp"


@dataclass(frozen=True)
class Replan:
    """One plan, and where its execution ended."""

    solved: bool
    distance: float
    seconds: float
    token_ops: int
    flops: int


@dataclass(frozen=True)
class Outcome:
    start: list[float]
    goal: list[float]
    redrawn: int
    start_distance: float
    replans: list[Replan]
    random_solved: bool
    random_distance: float
    device: str

    @property
    def solved(self) -> bool:
        return self.replans[-1].solved

    def save(self, path: Path, animation: bytes | None) -> None:
        save_episode(path, asdict(self), animation)

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = read_bundle(path)["outcome"]
        return cls(**stored | {"replans": [Replan(**replan) for replan in stored["replans"]]})


def save_episode(path: Path, outcome: dict[str, Any], animation: bytes | None) -> None:
    """An empty animation says that there were no frames to film."""
    with write_bundle(path) as draft:
        draft.facts.update(outcome=outcome, filmed=animation is not None)
        if animation:
            (draft.folder / ANIMATION).write_bytes(animation)


def episode_path(evaluation: Path, index: int) -> Path:
    return evaluation / f"{index:06d}"


def planning_metrics(outcomes: Sequence[Outcome], max_plans: int) -> dict[str, float]:
    count, solved = len(outcomes), sum(outcome.solved for outcome in outcomes)
    low, high = wilson_interval(solved, count)
    plans = [replan for outcome in outcomes for replan in outcome.replans]
    return {
        "plan/success_rate": solved / count,
        "plan/success_low": low,
        "plan/success_high": high,
        "plan/episodes": count,
        "plan/random_success_rate": fmean(outcome.random_solved for outcome in outcomes),
        "plan/solved_at_start": sum(outcome.redrawn for outcome in outcomes),
        "plan/max_replans": max_plans,
        "plan/plans_per_episode": len(plans) / count,
        "plan/start_distance": fmean(outcome.start_distance for outcome in outcomes),
        "plan/final_distance": fmean(outcome.replans[-1].distance for outcome in outcomes),
        "plan/random_final_distance": fmean(outcome.random_distance for outcome in outcomes),
        "plan/seconds_per_plan": fmean(plan.seconds for plan in plans),
        "plan/token_ops": fmean(plan.token_ops for plan in plans),
        "plan/flops": fmean(plan.flops for plan in plans),
    }


def replan_curves(
    outcomes: Sequence[Outcome], max_plans: int
) -> dict[str, list[tuple[int, float]]]:
    """After each number of plans: the share solved, and an episode's mean compute so far."""
    return {
        f"replan/{name}": [
            (plans, fmean(sum(getattr(r, part) for r in o.replans[:plans]) for o in outcomes))
            for plans in range(1, min(max_plans, max(len(o.replans) for o in outcomes)) + 1)
        ]
        for name, part in (
            ("success_rate", "solved"),
            ("seconds", "seconds"),
            ("token_ops", "token_ops"),
            ("flops", "flops"),
        )
    }
