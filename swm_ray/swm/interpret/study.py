"""A run, perhaps a dense baseline, and their sample: what every analysis of SWM is given."""

from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from swm_ray.envs.factories import Env
from swm_ray.evaluation.goals import choose_goals
from swm_ray.evaluation.judge import Judge
from swm_ray.evaluation.outcomes import Outcome
from swm_ray.evaluation.reaching import play_task
from swm_ray.evaluation.tasks import Task, draw_task
from swm_ray.storage.bundle import usable
from swm_ray.storage.evaluations import episode_path
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.interpret.clips import Clips, ClipWindows
from swm_ray.swm.interpret.conditions import Condition, look_env, planning_score
from swm_ray.swm.interpret.plan import AnalysisPlan
from swm_ray.swm.interpret.sampling import Sampler
from swm_ray.swm.interpret.spaces import Space
from swm_ray.swm.interpret.units import Units
from swm_ray.swm.model import WorldModel
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.weights import load_world_model

NO_BASELINE = {"skipped": "needs a dense run as --baseline"}


class Study:
    """It makes what it needs when first asked, unless the plan's folders have it already."""

    def __init__(self, plan: AnalysisPlan, device: torch.device) -> None:
        self.plan, self.config, self.device = plan, plan.config, device
        self.settings, self.run = plan.config.analysis, RunFolder(plan.run)
        self.model = load_world_model(self.run, self.config, device)
        self.model.planner = plan.planner
        self.env = cache(lambda look=None: look_env(self.config, look))

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.plan, self.model, self.env() if self.config.env.entry_point else None)

    @cached_property
    def training(self) -> Clips:
        return self._clips("training")

    @cached_property
    def held_out(self) -> Clips:
        return self._clips("held_out")

    @cached_property
    def spaces(self) -> dict[str, Space]:
        """A dense run has no sparse one."""
        models = {space: self._model(space) for space in self.plan.models}
        saes = {"sparse": self.model.sae} if self.model.sae else {}
        return {
            name: Space(sae, models.get(name), self.training, self.device)
            for name, sae in (saes | {"dense": None}).items()
        }

    @property
    def predicting(self) -> dict[str, Space]:
        return {name: space for name, space in self.spaces.items() if space.predicts}

    @cached_property
    def units(self) -> dict[str, Units]:
        named = self.settings.interventions.units
        return {
            name: Units(space, self.settings, named if space.model is self.model else ())
            for name, space in self.predicting.items()
        }

    def windows(self, steps: int, most: int) -> ClipWindows:
        """Held-out ones, the same for both models."""
        context = max(space.model.dynamics.config.history for space in self.predicting.values())
        return self.held_out.windows(context, steps, most)

    def draw(self, space: Space, visual: torch.Tensor) -> NDArray[np.uint8]:
        """[..., P, C] -> [..., size, size, 3]."""
        frames = self.model.draw(space.tokens(visual).flatten(0, -3))
        return frames.reshape(*visual.shape[:-2], *frames.shape[1:])

    def task(self, index: int, look: str | None = None) -> tuple[Env, Judge, Task]:
        """The evaluation's own task of that number."""
        env = self.env(look) if look else self.env()
        goals, judge = choose_goals(self.run, self.config, env)[0], Judge(env, self.config.eval)
        return env, judge, draw_task(env, goals, judge, self.config.eval_seed, index)

    def attempt(self, condition: Condition, index: int) -> Outcome:
        path = episode_path(self.plan.attempts_path(condition), index)
        if not usable(path):
            units = self.units[condition.space]
            model = units.space.model.under(blind=units.unmoved if condition.drops else None)
            if condition.edit:
                model = model.holding(units.edit(condition.edit, draw=index), units.space.mean)
            play_task(model, *self.task(index, condition.look), film=False)[0].save(path, None)
        return Outcome.read(path)

    @property
    def protocol(self) -> str:
        planner, most = self.model.planner, len(self.model.policy().schedule)
        plans = f"at most {most} plans" if most > 1 else "one plan"
        senses = "with proprioception" if planner.proprio_weight else "of pixels alone"
        cost = f"{planner.cost} cost {senses}"
        return f"{planner.search.upper()}, {plans}, {cost}, seed {self.config.eval_seed}"

    def planning(self, condition: Condition) -> dict[str, Any]:
        if reason := self.plan.cannot_plan:
            return {"skipped": reason}
        return planning_score([self.attempt(condition, n) for n in range(self.settings.tasks)])

    def _clips(self, split: str) -> Clips:
        store = self.plan.sample(split)
        for shard in store.missing():
            self.sampler.write(split, shard)
        return Clips(store)

    def _model(self, space: str) -> WorldModel:
        """The baseline plans as the run does, and draws with its decoder."""
        if (path := self.plan.models[space]) == self.plan.run:
            return self.model
        config = RunFolder(path).config()
        assert isinstance(config, SwmConfig)
        model = load_world_model(RunFolder(path), config, self.device)
        model.planner, model.decoder = self.model.planner, self.model.decoder
        return model
