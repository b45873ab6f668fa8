"""A trained model from pixels to a plan. This is what `swm_ray.load` returns."""

import copy
import os
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from swm_ray.cameras import Cameras
from swm_ray.config.components import import_from
from swm_ray.config.resolve import named_here, revised_section
from swm_ray.config.section import Precision
from swm_ray.errors import InputError
from swm_ray.planning.policy import GoalPolicy, Plan
from swm_ray.planning.route import Route
from swm_ray.planning.search import solve
from swm_ray.planning.settings import PlannerConfig
from swm_ray.sparse.codes import SparseCodes, Visual, as_dense, select_top_k
from swm_ray.sparse.edits import Edit
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.compact.compressor import Compressor
from swm_ray.swm.compact.proposal import LearnedProposal
from swm_ray.swm.compact.subgoals import Subgoals
from swm_ray.swm.decoder import ImageDecoder
from swm_ray.swm.dynamics.base import Dynamics
from swm_ray.swm.dynamics.compact import CompactDynamics
from swm_ray.swm.dynamics.rollout import Frame
from swm_ray.swm.inputs import (
    Earlier,
    Observation,
    action_rows,
    as_mapping,
    candidate_rows,
    for_env,
    proprio_of,
    recent,
)
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.scoring import RolloutCost, stacked
from swm_ray.swm.searching import Course
from swm_ray.training.precision import autocast, seed_torch

_FRAMES_AT_ONCE = 64
_LONGEST_IMAGINED = 4096  # model steps


class WorldModel:
    """Encodes frames and plans to a goal image. It keeps no state between calls."""

    def __init__(
        self,
        backbone: Backbone,
        sae: SparseAutoencoder | None,
        dynamics: Dynamics | None,
        planner: PlannerConfig,
        device: torch.device,
        route: Route | None = None,
        decoder: ImageDecoder | None = None,
        budget: int | None = None,
        compressor: Compressor | None = None,
        proposal: LearnedProposal | None = None,
        precision: Precision = "mixed",
        subgoals: Subgoals | None = None,
    ) -> None:
        self.backbone, self.sae, self._dynamics = backbone, sae, dynamics
        self.planner, self.device, self.route = planner, device, route
        self.decoder, self.budget, self.precision = decoder, budget, precision
        self.compressor, self.proposal, self._subgoals = compressor, proposal, subgoals
        if isinstance(dynamics, CompactDynamics) and compressor:
            dynamics.compressor = compressor
        self.edit: Edit | None = None  # of all that the model sees and predicts
        self.blind: Edit | None = None  # of what the cost reads
        self._seen: dict[Any, Tensor] | None = None  # a policy's recent frames, with their tokens
        for module in filter(None, (*self.networks, decoder)):
            module.requires_grad_(False).eval().to(device)

    @property
    def dynamics(self) -> Dynamics:
        if self._dynamics is None:
            raise InputError("This run has no dynamics yet. Repeat its `train` without --until")
        return self._dynamics

    @property
    def subgoals(self) -> Subgoals:
        if self._subgoals is None:
            raise InputError("planner.subgoals: this run was trained without. Set it to false")
        return self._subgoals

    @property
    def networks(self) -> list[torch.nn.Module]:
        """Those that a plan may use."""
        small = self.compressor, self.proposal, self._subgoals
        return [*filter(None, (self.backbone, self.sae, self._dynamics, self.route, *small))]

    @property
    def cameras(self) -> Cameras:
        return self.backbone.cameras

    def features(self, frames: Any) -> Tensor:
        """uint8 [N, height, width, 3] -> the backbone's patch tokens [N, P, D].

        With several cameras, the frames are a list of mappings.
        """
        if self.cameras:
            frames = [as_mapping(one, self.cameras)["image"] for one in frames]
        pixels = np.array(frames, order="C")
        if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3 or not pixels.size:
            raise InputError(
                "A frame must be uint8 [height, width, 3], and a batch of them "
                f"[N, height, width, 3]. This batch is {pixels.dtype} {list(pixels.shape)}"
            )
        chunks = torch.from_numpy(pixels).split(_FRAMES_AT_ONCE)
        with autocast(self.device, self.precision):
            return torch.cat([self.backbone(chunk.to(self.device)).float() for chunk in chunks])

    def encode(self, frames: ArrayLike) -> SparseCodes:
        """uint8 [N, height, width, 3] -> sparse codes, whose `to_dense()` is [N, P, L]."""
        if self.sae is None:
            raise InputError("A run with dynamics.regime=dense has no SAE. Use features() instead")
        codes = self.sae.encode(self.features(frames))
        if self.edit is None:
            return codes
        most = min(self.sae.latents, self.sae.top_k + int(self.edit.held.sum()))
        return select_top_k(self.edit(codes), most)

    def decode(self, visual: Visual) -> NDArray[np.uint8]:
        """What `encode` or `imagine` gives, or a dense run's `features`, as frames."""
        sizes = self.dynamics.sizes
        if tuple(visual.shape[1:]) != (sizes.patches, sizes.channels):
            raise InputError(
                f"decode needs [N, {sizes.patches}, {sizes.channels}], not {list(visual.shape)}"
            )
        visual = torch.as_tensor(as_dense(visual), dtype=torch.float32, device=self.device)
        visual = self.edit(visual) if self.edit else visual
        return self.draw(self.sae.decode(visual) if self.sae else visual)

    def draw(self, tokens: Tensor) -> NDArray[np.uint8]:
        if self.decoder is None:
            raise InputError("This run has no image decoder. `swm-ray analyse RUN` trains one")
        frames = [self.decoder.draw(part) for part in tokens.split(_FRAMES_AT_ONCE)]
        return torch.cat(frames).cpu().numpy()

    def latent(self, observation: Observation, *, history: Earlier = ()) -> Tensor:
        """What the dynamics and the cost work on. For `vit` that is dense codes [P, C].

        The tensor carries the history and the proprioception for `rollout`, as its `context`.
        """
        earlier, past = recent(self.dynamics, history, self.cameras)
        parts = [*earlier, as_mapping(observation, self.cameras)]
        latents = as_dense(self._latents(self._visual(parts)))
        latent = latents[-1].clone()
        numbers = [{"proprio": np.array(part.get("proprio", ()))} for part in parts]
        latent.context = latents[:-1], numbers, past  # type: ignore[attr-defined]
        return latent

    def rollout(self, latent: Tensor, actions: Tensor) -> Tensor:
        """Actions [N, S, A] in the environment's units -> latents [N, model steps, ...].

        It is differentiable in the actions.
        """
        model, future = self.dynamics, candidate_rows(self.dynamics, actions)
        if not hasattr(latent, "context"):
            self._check_bare(latent)
            latent = latent.to(model.action_bounds)
        bare: Any = latent[None][:0], [{}], model.action_bounds[:0]
        earlier, numbers, past = getattr(latent, "context", bare)
        observed = self._frames(torch.cat([earlier, latent[None]]), numbers)
        rollout = model.planning_rollout(self.planner.feedback, self.edit)
        past, future = model.action_scale(past)[None], model.action_scale(future)
        with autocast(self.device, self.precision):
            parts = [[*rollout.frames(observed, past, part)] for part in rollout.parts(future)]
        return stacked(parts).float()

    def imagine(
        self, observation: Observation, actions: ArrayLike, *, history: Earlier = ()
    ) -> Tensor:
        """The predicted frame after each `frameskip` actions: [model steps, P, channels]."""
        model, frameskip = self.dynamics, self.dynamics.config.frameskip
        future = action_rows(model, actions, "actions", frameskip, _LONGEST_IMAGINED * frameskip)
        if len(future) % frameskip:
            raise InputError(
                f"actions: a model step takes {frameskip}, and {len(future)} are given"
            )
        earlier, past = recent(model, history, self.cameras)
        parts = [*earlier, as_mapping(observation, self.cameras)]
        given = as_dense(self._visual(parts)), proprio_of(model, parts), torch.cat([past, future])
        window = model.window(*(part[None] for part in given))
        return model.predict(window, self.planner.feedback, self.edit)[0]

    def policy(self, **planner: Any) -> GoalPolicy:
        """The controller that evaluation uses. Keywords are other values for `planner` keys."""
        model, config = copy.copy(self), self.dynamics.config
        model._seen = {}
        if planner:
            model.planner = revised_section(self.planner, "model.policy", planner.items())
            import_from(os.getcwd() if named_here(model.planner) else None)
        for component in model.planner.plug_ins():
            component.bind()
        return GoalPolicy(
            model.search, model.planner, config.frameskip, config.history, self.budget
        )

    def with_units(self, values: Mapping[int, float]) -> Self:
        """A copy in which those units hold those values, in every patch that it sees or predicts.

        The units of a dense run are its tokens' channels.
        """
        usual = self.dynamics.visual_scale.mean
        edit = self.edit or Edit.of(torch.arange(0), usual)
        return self.holding(edit.including(values, signed=self.sae is None), usual)

    def holding(self, edit: Edit, usual: Tensor) -> Self:
        """The cost reads held units at their `usual` values [P, C].

        Otherwise they would shift every frame against the route's landmarks.
        """
        if not self.dynamics.predicts_codes():
            return self.under(edit, self.blind)
        hidden, values = self.blind or (edit.held, usual)
        return self.under(edit, Edit(hidden | edit.held, values))

    def under(self, edit: Edit | None = None, blind: Edit | None = None) -> Self:
        changed = copy.copy(self)
        changed.edit, changed.blind = edit, blind
        return changed

    def plan(
        self,
        observation: Observation,
        goal: Observation,
        *,
        history: Earlier = (),
        warm_start: ArrayLike | None = None,
        seed: int = 0,
    ) -> NDArray:
        """Actions [steps, action_dim] for the whole horizon, ready for `env.step`.

        Discrete actions come as integers [steps].
        An observation or goal is an image, or a mapping with `image` and `proprio`.
        `history` lists earlier observations, oldest first, each with the `frameskip` actions
        that followed it. The search starts from `warm_start`, which may be a plan's remainder.
        """
        model = copy.copy(self)
        if warm_start is not None and self.planner.proposal == "learned":
            model.planner = self.planner.model_copy(update={"proposal": "none"})
        return model.search(observation, goal, history, warm_start, seed).actions

    def search(
        self,
        observation: Observation,
        goal: Observation,
        history: Earlier,
        warm_start: ArrayLike | None,
        seed: int,
        horizon: int | None = None,
        left: int | None = None,
    ) -> Plan:
        """A plan with the time and compute that it took, encoding included.

        With subgoals it may be longer than `horizon`, up to the model steps that are `left`.
        """
        started = time.perf_counter()
        model, config = self.dynamics, self.planner
        earlier, past = recent(model, history, self.cameras)
        scale, length, start = model.action_scale, horizon or config.horizon, None
        if warm_start is not None:
            steps = length * model.config.frameskip
            start = scale(action_rows(model, warm_start, "warm_start", 1, steps))
        parts = [*earlier, as_mapping(observation, self.cameras)]
        parts.append(as_mapping(goal, self.cameras, rest=parts[-1]["image"]))
        shown = parts[-1].get("shown", ()) if self.cameras else ()
        latents = self._latents(visual := self._visual(parts))
        if not config.proprio_weight:  # the cost then never reads the goal's
            parts[-1] = {"proprio": np.zeros(model.sizes.proprio)}
        *seen, target = self._frames(latents, parts)
        rollout = model.planning_rollout(config.feedback, self.edit)
        course = Course(model, config, rollout, seen, scale(past)[None], target, length)
        if config.takes_subgoals and all(shown):
            needed = course.aim(self.subgoals)
            if horizon:  # without one, the caller expects the whole horizon
                course.lengthen(needed, left)
        _, named, _ = config.plug_ins()
        cost = RolloutCost(
            *(rollout, named.make(self), config, seen, course.past, course.target, self.blind),
            None if all(shown) else self.shown_part(torch.tensor(shown).to(past)),
        )
        propose = partial(self._propose, visual, past) if self.proposal else None
        cuda = [self.device] if self.device.type == "cuda" else []
        with autocast(self.device, self.precision), torch.random.fork_rng(cuda):
            seed_torch(seed, self.device)  # for a planner that draws without `search.generator`
            actions = for_env(model, solve(course.search(cost, start, propose, seed)))
        spent = time.perf_counter() - started, rollout.token_ops, rollout.flops, rollout.model_steps
        return Plan(actions, *spent, None if course.way is None else for_env(model, course.way))

    def waypoints(self, observation: Observation, goal: Observation) -> NDArray[np.uint8]:
        """Small pictures [n, height, width, 3] of the training frames on the route to a goal."""
        if self.route is None:
            raise InputError("This run has no route yet. Repeat its `train` without --until")
        visual = self._visual([as_mapping(one, self.cameras) for one in (observation, goal)])
        return self.route.pictures[self.route.toward(visual[1:]).passes(visual[:1])].cpu().numpy()

    def shown_part(self, shown: Tensor) -> Tensor:
        """From 1 for each camera that a goal shows, to 1 for each number of a latent that does."""
        if self.planner.cost == "route":
            raise InputError("The route needs a goal with every camera. Use planner.cost=terminal")
        if isinstance(model := self.dynamics, CompactDynamics):
            return shown[:, None].expand(-1, model.compressor.config.width).flatten()
        if not model.predicts_codes():
            raise InputError(f"{type(model).__name__}'s latent needs a goal with every camera")
        rows, columns = self.backbone.grid
        return shown[:, None].expand(rows, -1, columns // len(shown)).reshape(-1, 1)

    def _check_bare(self, latent: Any) -> None:
        model, given = self.dynamics, list(getattr(latent, "shape", ()))
        with torch.no_grad():
            shape = list(model.latent(model.visual_scale.mean[None]).shape[1:])
        if not isinstance(latent, Tensor) or given != shape:
            raise InputError(
                f"rollout needs one tensor {shape} from model.latent(observation), "
                f"not {given or type(latent).__name__}"
            )
        if model.config.proprio:
            raise InputError(
                "This run reads proprioception, which a copy or an edit of a latent lacks. "
                "Pass the very tensor that model.latent returned"
            )

    def _frames(self, latents: Visual, parts: list[Mapping[str, Any]]) -> list[Frame]:
        model, proprio = self.dynamics, proprio_of(self.dynamics, parts)
        if model.config.proprio:
            proprio = model.embed_proprio(model.proprio_scale(proprio))
        return [Frame(latents[at : at + 1], proprio[at : at + 1]) for at in range(len(parts))]

    def _propose(
        self, visual: Visual, past: Tensor, subgoal: Tensor | None, horizon: int
    ) -> Tensor:
        """From the frames seen, and last the goal."""
        assert self.compressor
        assert self.proposal
        latents = self.compressor(visual)
        goal = latents[-1] if subgoal is None else subgoal
        return self.proposal.plan(latents[:-1], past, goal, horizon)

    def _latents(self, visual: Visual) -> Visual:
        if isinstance(model := self.dynamics, CompactDynamics):
            return model.compressor(visual)
        return visual if model.predicts_codes() else model.latent(as_dense(visual))

    def _visual(self, parts: list[Mapping[str, Any]]) -> Visual:
        tokens = torch.cat([self._tokens(np.asarray(part["image"])) for part in parts])
        visual = tokens if self.sae is None else self.sae.encode(tokens)
        return self.edit(visual) if self.edit else visual

    def _tokens(self, image: NDArray) -> Tensor:
        """A policy meets its goal and its history again at every plan."""
        if (seen := self._seen) is None:
            return self.features(image[None])
        key = image.shape, image.dtype, image.tobytes()
        seen[key] = seen.pop(key) if key in seen else self.features(image[None])
        if len(seen) > 2 * self.dynamics.config.history + 1:
            del seen[next(iter(seen))]
        return seen[key]
