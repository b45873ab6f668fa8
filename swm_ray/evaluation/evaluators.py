"""The three kinds of evaluation: planning in a simulator, planning on recordings, and playing."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from statistics import fmean
from typing import Any

from swm_ray.buckets.path import AnyPath
from swm_ray.data.excerpts import Excerpts
from swm_ray.engine.method import Measured
from swm_ray.evaluation.outcomes import Outcome, planning_metrics, replan_curves
from swm_ray.evaluation.recovery import Recovery, horizon_curves, recovery_metrics
from swm_ray.evaluation.returns import Played, return_metrics
from swm_ray.log import notice
from swm_ray.numerals import readable
from swm_ray.storage.run_folder import RunFolder


class Evaluator(ABC):
    """One kind of episode. The job that plays them loads torch, so it is named, not imported."""

    read: Callable[[AnyPath], Any]

    def __init__(self, config: Any, job: str) -> None:
        self.config, self.job = config, job

    def count(self, run: RunFolder) -> int:
        return self.config.eval.episodes

    @abstractmethod
    def tally(self, episodes: list[Any]) -> str:
        """A few words on the episodes so far."""

    @abstractmethod
    def measure(self, episodes: list[Any]) -> Measured: ...


class GoalReaching(Evaluator):
    read = Outcome.read

    def tally(self, episodes: list[Outcome]) -> str:
        if episodes[0].solved is None:
            return (
                f"distance {fmean(e.endings['planner'].errors['distance'] for e in episodes):.3g}"
            )
        return f"{sum(bool(episode.solved) for episode in episodes)} solved"

    def measure(self, episodes: list[Outcome]) -> Measured:
        plans = len(self.config.schedule)
        facts = {"curves": replan_curves(episodes, plans), "protocol": episodes[0].protocol}
        return planning_metrics(episodes, plans), facts


class ActionRecovery(Evaluator):
    read = Recovery.read

    def count(self, run: RunFolder) -> int:
        """No window is used twice."""
        asked, horizon = self.config.eval.episodes, self.config.planner.horizon
        if (windows := len(Excerpts(run.excerpts_path, horizon, "planner.horizon"))) < asked:
            notice(f"The held-out episodes give only {windows} clips, so the test uses those")
        return min(asked, windows)

    def tally(self, episodes: list[Recovery]) -> str:
        return f"action error {fmean(e.scores['planner']['action_error'] for e in episodes):.3g}"

    def measure(self, episodes: list[Recovery]) -> Measured:
        steps = self.config.planner.horizon * self.config.dynamics.frameskip
        rules = {"goals": f"{steps} steps of held-out recorded episodes", "simulator": "none"}
        return recovery_metrics(episodes), {"protocol": rules, "curves": horizon_curves(episodes)}


class Returns(Evaluator):
    read = Played.read

    def __init__(self, config: Any) -> None:
        super().__init__(config, "swm_ray.evaluation.playing:PlayEpisodes")

    def tally(self, episodes: list[Played]) -> str:
        return f"mean return {readable(fmean(episode.total for episode in episodes), 3)}"

    def measure(self, episodes: list[Played]) -> Measured:
        listed = [{"seed": one.seed, "return": one.total, "length": one.length} for one in episodes]
        return return_metrics(episodes, self.config.env.name), {"episodes": listed}
