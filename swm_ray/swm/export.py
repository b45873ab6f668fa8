"""A world model and its controller as three graphs. A latent is one flat vector in all of them."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from swm_ray.cameras import Camera, Cameras
from swm_ray.data.excerpts import Excerpts
from swm_ray.envs.checks import tried
from swm_ray.envs.loading import build_env
from swm_ray.errors import InputError
from swm_ray.export.graphs import Export, Graph
from swm_ray.export.resizing import bilinear_weights, by_area
from swm_ray.planning.costs import effort
from swm_ray.planning.planners import Problem, categorical_cem, cross_entropy_method
from swm_ray.sparse.codes import as_dense
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.compact.past import Past
from swm_ray.swm.dynamics.base import History
from swm_ray.swm.dynamics.vit import Latent, VitDynamics
from swm_ray.swm.model import WorldModel
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.weights import load_world_model


def export_world_model(run: RunFolder, config: SwmConfig) -> Export:
    planner = config.planner
    if planner.search not in ("cem", "follow") or planner.proposal not in ("none", "learned"):
        key = "planner.mpc.inner" if planner.name == "mpc" else "planner.name"
        raise InputError(
            f"This run searches with '{planner.search}' from the proposal '{planner.proposal}'. "
            "Only the searches cem and follow, and the proposals learned and none, can be "
            f"exported. Pass {key}=cem or planner.proposal=none"
        )
    model = load_world_model(run, config, torch.device("cpu"))
    if config.proposes and not model.proposal:
        raise InputError("planner.proposal: this run has no learned one")
    dynamics, cameras = (
        model.dynamics,
        model.cameras or (Camera("image", *_frame_size(run, config)),),
    )
    controller, sizes = Controller(model, cameras), dynamics.sizes
    seeded = torch.Generator().manual_seed(0)
    seen = {
        name: torch.randint(256, (*size, 3), generator=seeded, dtype=torch.uint8)
        for name, *size in cameras
    }
    free: dict[str, Any] = {name: {0: f"{name}_height", 1: f"{name}_width"} for name in seen}
    seen |= {"proprio": dynamics.proprio_scale.mean.clone()} if config.dynamics.proprio else {}
    with torch.no_grad():
        (latent,) = controller.encode(*seen.values())
    history, frameskip = config.dynamics.history, config.dynamics.frameskip
    latents, actions = (
        latent.repeat(2, history, 1),
        dynamics.action_scale.mean.repeat(2, frameskip, 1),
    )
    stepped = {"latents": latents, "taken": actions[:, None].repeat(1, history, 1, 1)}
    stepped |= {"known": torch.tensor(history), "actions": actions}
    acted = {
        "latents": latents[0].clone(),
        "goal": latent.roll(1),
        "shown": torch.ones(len(cameras)),
    }
    acted |= {"memory": torch.zeros(controller.memory), "noise": torch.rand(controller.noise)}
    batched = {name: {0: "batch"} for name in ("latents", "taken", "actions", "latent")}
    graphs = {
        "encode": Graph(controller.encode, seen, ("latent",), free),
        "step": Graph(controller.step, stepped, ("latent",), batched),
        "act": Graph(controller.act, acted, ("actions", "next_memory"), searches=True),
    }
    first = sizes.first_choice
    facts = {
        "cameras": {name: size for name, *size in cameras},
        "history": history,
        "frameskip": frameskip,
        "action_bounds": dynamics.action_bounds.tolist() if first is None else None,
        "choices": None if first is None else [*range(first, first + sizes.action)],
        "noise": "normal" if first is None else "uniform",
        "schedule": config.schedule,
    }
    return Export(model.networks, graphs, facts)


def _frame_size(run: RunFolder, config: SwmConfig) -> tuple[int, ...]:
    if config.data.path:
        return Excerpts(run.excerpts_path, 1, "dynamics.frameskip").store.frame_shape[:2]
    with tried(config, lambda config: build_env(config.env)) as env:
        return env.observation_space["image"].shape[:2]  # type: ignore[index]


class Controller:
    """What `model.policy()` does, with shapes that never change.

    Every search looks as far ahead as the longest does. A shorter one leaves the rest unscored.
    """

    def __init__(self, model: WorldModel, cameras: Cameras) -> None:
        self.model, self.dynamics, self.config = model, model.dynamics, model.planner
        dynamics, config, backbone = self.dynamics, self.config, model.backbone.config
        self.history, self.frameskip = dynamics.config.history, dynamics.config.frameskip
        self.ahead = model.subgoals.config.ahead if config.takes_subgoals else 0
        self.longest = model.subgoals.longest(config.horizon) if self.ahead else config.horizon
        self.width, self.steps = dynamics.sizes.action, self.longest * self.frameskip
        self.discrete, self.cameras = dynamics.sizes.first_choice is not None, cameras
        self.resizes = [
            [
                bilinear_weights(side, part, backbone.image_size)
                for side, part in zip(size, backbone.part(*size), strict=True)
            ]
            for _, *size in cameras
        ]
        with torch.no_grad():
            self.shape = dynamics.latent(dynamics.visual_scale.mean[None]).shape[1:]
            embedded = dynamics.embed_proprio(dynamics.proprio_scale.mean[None])
        self.proposes = config.proposal == "learned"
        # Beside the dynamics' own numbers: proprioception, and the latent that the proposal reads.
        self.apart = self.proposes and model.compressor is not getattr(dynamics, "compressor", None)
        proposed = model.proposal.sizes.width if model.proposal and self.apart else 0
        self.parts = [self.shape.numel(), embedded.shape[1] * dynamics.config.proprio, proposed]
        inside_mpc = config.name == "mpc" and config.mpc.cem_iterations
        self.cem = config.cem.model_copy(update={"iterations": inside_mpc or config.cem.iterations})
        draws = self.longest if self.cem.hold else self.steps
        each = (
            (2, self.steps, self.cem.samples)
            if self.discrete
            else (draws, self.cem.samples, self.width)
        )
        self.noise = self.cem.iterations, *each
        # The model steps so far, the actions that led to the recent frames, and the plan's rest.
        self.kept = [1, self.history * self.frameskip * self.width, self.steps * self.width]
        self.memory = sum(self.kept)

    def encode(self, *inputs: Tensor) -> tuple[Tensor]:
        model, dynamics, views = self.model, self.dynamics, []
        for frame, (_, *size), (rows, columns) in zip(
            inputs, self.cameras, self.resizes, strict=False
        ):
            views.append(
                rows @ (by_area(frame, (size[0], size[1])).permute(2, 0, 1) / 255) @ columns.T
            )
        tokens = model.backbone.tokens(torch.cat(views, dim=2)[None])
        codes = as_dense(model.sae.encode(tokens)) if model.sae else tokens
        parts = [dynamics.latent(codes).flatten()]
        if dynamics.config.proprio:
            parts.append(dynamics.embed_proprio(dynamics.proprio_scale(inputs[-1][None]))[0])
        if self.apart and model.compressor:
            parts.append(model.compressor(codes)[0])
        return (torch.cat(parts),)

    def step(self, latents: Tensor, taken: Tensor, known: Tensor, actions: Tensor) -> tuple[Tensor]:
        scale = self.dynamics.action_scale
        past = self._padded(latents, scale(taken).flatten(2), known)
        return (self._rollout(*past, known, scale(actions).flatten(1)[:, None])[:, 0],)

    def act(
        self, latents: Tensor, goal: Tensor, shown: Tensor, memory: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        config, scale, bounds = self.config, self.dynamics.action_scale, self.dynamics.action_bounds
        counted, taken, rest = memory.split(self.kept)
        done = counted[0].long()
        known, horizon = (done + 1).clamp_max(self.history), self._horizon(done)
        latents, past = self._padded(latents[None], taken.view(1, self.history, -1), known)
        start = rest.view(self.steps, self.width)
        if self.ahead:
            start = start * (torch.arange(self.steps)[:, None] < horizon * self.frameskip)
            goal, horizon = self._aim(latents, past, known, goal, shown, horizon, done)
        if self.proposes:
            start = scale(self._propose(latents, past, known, goal, shown, horizon).clamp(*bounds))
        cost = [*config.plug_ins()][1].make(self.model)
        visible = torch.ones(())
        if len(self.cameras) > 1 and config.cost != "route":
            visible = self.model.shown_part(shown)
        counts = torch.arange(self.longest).minimum(horizon - 1)
        own, wanted, _ = self._split(goal)

        def costs(candidates: Tensor) -> Tensor:
            seen, led = (part.expand(len(candidates), -1, -1) for part in (latents, past))
            later = self._rollout(seen, led, known, self.dynamics.joined(candidates))[:, counts]
            visual, proprio, _ = self._split(later)
            total = cost(visual * visible, own * visible)
            if config.proprio_weight:
                total = total + config.proprio_weight * (proprio[:, -1] - wanted).square().mean(
                    dim=1
                )
            if config.effort_weight:
                used = torch.arange(self.steps)[:, None] < horizon * self.frameskip
                spent = effort(candidates * used) * self.longest / horizon
                total = total + config.effort_weight * self.dynamics.visual_scale.spread**2 * spent
            return total

        problem = Problem(
            *(costs, scale(bounds[0]), scale(bounds[1]), self.steps, self.cem.samples),
            *(torch.default_generator, start, self.discrete, config.action_limit, self.frameskip),
            draws=iter(noise.unbind()),
        )
        search = categorical_cem if self.discrete else cross_entropy_method
        plan = scale.restore(search(problem, self.cem) if config.search == "cem" else start)
        if self.discrete:
            plan = functional.one_hot(plan.argmax(dim=1), self.width).float()
        plan, executed = plan.clamp(*bounds), config.executed_steps * self.frameskip
        planned = scale(plan) * (torch.arange(self.steps)[:, None] < horizon * self.frameskip)
        taken = torch.cat([taken, planned[:executed].flatten()])[-len(taken) :]
        rest = functional.pad(planned, (0, 0, 0, executed))[executed:].flatten()
        return plan[:executed], torch.cat([counted + config.executed_steps, taken, rest])

    def _aim(
        self,
        latents: Tensor,
        past: Tensor,
        known: Tensor,
        goal: Tensor,
        shown: Tensor,
        horizon: Tensor,
        done: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The goal and its horizon, or a subgoal and its own."""
        subgoals, dynamics, now = self.model.subgoals, self.dynamics, latents[0, -1]

        def imagine(actions: Tensor) -> Tensor:
            seen, led = (part.expand(len(actions), -1, -1) for part in (latents, past))
            future = dynamics.joined(dynamics.action_scale(actions))
            return self._rollout(seen, led, known, future)[:, -1]

        needed = subgoals.steps_to(now, goal) * (shown.min() > 0)
        far = needed > subgoals.reach(self.config.horizon)
        subgoal = subgoals.choose(now, goal, imagine, self.config.subgoal_candidates)[0][0]
        attempt = sum(self.config.schedule(self.frameskip, self.model.budget))
        left = math.ceil(attempt / self.frameskip) - done
        steps = torch.where(far, self.ahead, needed.clamp_max(self.longest) * self.config.lengthen)
        steps = steps.where(left <= 0, steps.minimum(left))
        least = torch.where(far, self.config.executed_steps, horizon)
        return torch.where(far, subgoal, goal), steps.maximum(least)

    def _horizon(self, done: Tensor) -> Tensor:
        """From a table over the budget's steps, and then one more lap, which repeats."""
        config, budget = self.config, self.model.budget
        allowed = math.ceil(budget / self.frameskip) if budget else 0
        lap = config.executed_steps * math.ceil(config.horizon / config.executed_steps)
        table = [config.horizon_after(step, allowed) for step in range(allowed + lap)]
        place = done.where(done < allowed, allowed + (done - allowed) % lap)
        return torch.tensor(table).index_select(0, place[None])[0].clamp_min(config.executed_steps)

    def _split(self, latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        visual, proprio = self.parts[0], self.parts[0] + self.parts[1]
        own = latents[..., :visual].unflatten(-1, self.shape)
        return own, latents[..., visual:proprio], latents[..., proprio:]

    def _padded(self, latents: Tensor, taken: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Frames that were never seen repeat the oldest, and nothing led to those or to it."""
        frames, oldest = torch.arange(self.history), self.history - known
        return latents[:, frames.maximum(oldest)], taken * (frames > oldest)[:, None]

    def _rollout(self, latents: Tensor, taken: Tensor, known: Tensor, future: Tensor) -> Tensor:
        """[N, history, L] with the actions that led to each, and those to come -> [N, H, L]."""
        if not isinstance(model := self.dynamics, VitDynamics):
            visual, proprio, rest = self._split(latents)
            later = model.follow(History(visual, proprio, torch.cat([taken[:, 1:], future], dim=1)))
            unchanged = torch.cat([proprio, rest], dim=2)[:, -1:].expand(-1, future.shape[1], -1)
            return torch.cat([later.flatten(2), unchanged], dim=2)
        steps, frames = [], torch.arange(self.history)
        for action in future.split(1, dim=1):
            taken = torch.cat([taken[:, 1:], action], dim=1)
            # A ViT takes a short history as it is. Attention is causal, so any frames may follow.
            rows = (frames + self.history - known).clamp_max(self.history - 1)
            visual, proprio, rest = self._split(latents[:, rows])
            every = model(Latent(visual, proprio), model.action_embedder(taken[:, rows]))
            newest = Latent(*(part[:, (known - 1)[None]] for part in every))
            fed = model.feed_back(newest, self.config.feedback)
            steps.append(torch.cat([fed.visual.flatten(2), fed.proprio, rest[:, :1]], dim=2))
            latents = torch.cat([latents[:, 1:], steps[-1]], dim=1)
            known = (known + 1).clamp_max(self.history)
        return torch.cat(steps, dim=1)

    def _propose(
        self,
        latents: Tensor,
        taken: Tensor,
        known: Tensor,
        goal: Tensor,
        shown: Tensor,
        left: Tensor,
    ) -> Tensor:
        proposal, part = self.model.proposal, 2 if self.apart else 0
        assert proposal
        seen, wanted = self._split(latents)[part], self._split(goal)[part]
        wanted = wanted.where(shown.repeat_interleave(len(wanted) // len(shown)) > 0, seen[0, -1])
        actions = self.dynamics.action_scale.restore(taken.view(1, -1, self.width))
        actions = self._padded(seen, proposal.joined(actions), known)[1]
        countdown = (left - torch.arange(self.longest)).clamp_min(1)
        return proposal.follow(Past(seen, actions[:, 1:]), wanted, countdown)
