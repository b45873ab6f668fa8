"""How near a state is to a goal, and whether that counts as success."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.config.components import find_function
from swm_ray.envs.factories import Env
from swm_ray.envs.loading import hook
from swm_ray.envs.moments import Moment
from swm_ray.errors import InputError
from swm_ray.evaluation.settings import GoalEvalConfig


class Judge:
    """The config's rule comes before the environment's own. There may be neither."""

    def __init__(self, env: Env, config: GoalEvalConfig) -> None:
        self._distance, self._errors = hook(env, "goal_distance"), hook(env, "goal_errors")
        self._group, self._rule = hook(env, "task_group"), hook(env, "is_success")
        self._config = config
        if config.success_rule:
            self._rule = find_function("eval.success_rule", config.success_rule)

    def solved(self, now: Moment, goal: Moment) -> bool | None:
        if self._config.success_distance:
            return self.distance(now, goal) < self._config.success_distance
        return bool(self._rule(*_states(now, goal))) if self._rule else None

    def distance(self, now: Moment, goal: Moment) -> float:
        if entries := self._config.state_entries:
            if now.source == "pixels" or max(entries) >= now.state.size:
                has = "no state" if now.source == "pixels" else f"entries 0 to {now.state.size - 1}"
                raise InputError(
                    f"eval.state_entries names {max(entries)}. The environment has {has}"
                )
            return float(np.linalg.norm((now.state - goal.state).take(entries)))
        if self._distance:
            return float(self._distance(*_states(now, goal)))
        squares = np.square(now.state - goal.state)
        return float(np.sqrt(squares.mean() if now.source == "pixels" else squares.sum()))

    def errors(self, now: Moment, goal: Moment) -> dict[str, float]:
        parts = self._errors(*_states(now, goal)) if self._errors else {}
        return {"distance": self.distance(now, goal), **{k: float(v) for k, v in parts.items()}}

    def group(self, start: Moment, goal: Moment) -> str | None:
        return str(self._group(*_states(start, goal))) if self._group else None

    def protocol(self, sample: Moment) -> dict[str, Any]:
        config, own = self._config, "the environment's"
        usual = "root mean square" if sample.source == "pixels" else "Euclidean"
        within = config.success_distance and f"distance < {config.success_distance:g}"
        chosen = config.state_entries and f"Euclidean over entries {list(config.state_entries)}"
        return {
            "state": sample.source,
            "distance": chosen or (own if self._distance else usual),
            "success_rule": within or config.success_rule or (own if self._rule else "none"),
        }


def _states(*moments: Moment) -> list[NDArray]:
    return [moment.state.copy() for moment in moments]
