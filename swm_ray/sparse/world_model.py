"""A trained model from pixels to a plan. This is what `swm_ray.load` returns."""

import copy
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from swm_ray.config.swm import PlannerConfig
from swm_ray.errors import InputError
from swm_ray.precision import autocast
from swm_ray.sparse.backbone import Backbone
from swm_ray.sparse.codes import SparseCodes, Visual, as_dense, select_top_k
from swm_ray.sparse.costs import RolloutCost
from swm_ray.sparse.decoder import ImageDecoder
from swm_ray.sparse.dynamics import Dynamics
from swm_ray.sparse.edits import Edit
from swm_ray.sparse.planners import Search, solve
from swm_ray.sparse.rollout import Frame, Rollout
from swm_ray.sparse.route import Route
from swm_ray.sparse.sae import SparseAutoencoder

Observation = ArrayLike | Mapping[str, Any]
History = Sequence[tuple[Observation, ArrayLike]]

_FRAMES_AT_ONCE = 64
_LONGEST_IMAGINED = 4096  # model steps


class Plan(NamedTuple):
    actions: NDArray  # [S, A], or [S] if they are discrete
    seconds: float
    token_ops: int
    flops: int
    model_steps: int


class WorldModel:
    """Encodes frames and plans to a goal image. It keeps no state between calls."""

    def __init__(
        self,
        backbone: Backbone,
        sae: SparseAutoencoder | None,
        dynamics: Dynamics,
        planner: PlannerConfig,
        device: torch.device,
        route: Route | None = None,
        decoder: ImageDecoder | None = None,
    ) -> None:
        self.backbone, self.sae, self.dynamics = backbone, sae, dynamics
        self.planner, self.device, self.route = planner, device, route
        self.decoder = decoder
        self.edit: Edit | None = None  # of all that the model sees and predicts
        self.blind: Edit | None = None  # of what the cost reads
        for module in filter(None, (backbone, sae, dynamics, route, decoder)):
            module.requires_grad_(False).eval().to(device)

    def features(self, frames: ArrayLike) -> Tensor:
        """uint8 [N, height, width, 3] -> the backbone's patch tokens [N, P, D]."""
        pixels = np.array(frames, order="C")
        if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3 or not pixels.size:
            raise InputError(
                "A frame must be uint8 [height, width, 3], and a batch of them "
                f"[N, height, width, 3]. This batch is {pixels.dtype} {list(pixels.shape)}"
            )
        chunks = torch.from_numpy(pixels).split(_FRAMES_AT_ONCE)
        with autocast(self.device):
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

    def imagine(
        self, observation: Observation, actions: ArrayLike, *, history: History = ()
    ) -> Tensor:
        """The predicted frame after each `frameskip` actions: [model steps, P, channels]."""
        model, frameskip = self.dynamics, self.dynamics.config.frameskip
        future = self._standardised(actions, "actions", frameskip, _LONGEST_IMAGINED * frameskip)
        if len(future) % frameskip:
            raise InputError(
                f"actions: a model step takes {frameskip}, and {len(future)} are given"
            )
        earlier, past = self._recent(history)
        parts = [*map(_as_mapping, (*earlier, observation))]
        proprio = self._proprio(parts)[None] if model.config.proprio else None
        window = model.observe(as_dense(self._visual(parts))[None], proprio)
        embedded = model.embed_actions(torch.cat([past, future])[None])
        later = model.imagine(window, embedded, self.planner.feedback, self.edit)
        return torch.cat([fed.visual[0] for _, fed in later])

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
        history: History = (),
        warm_start: ArrayLike | None = None,
        seed: int = 0,
    ) -> NDArray:
        """Actions [steps, action_dim] for the whole horizon, ready for `env.step`.

        Discrete actions come as integers [steps].
        An observation or goal is an image, or a mapping with `image` and `proprio`.
        `history` lists earlier observations, oldest first, each with the `frameskip` actions
        that followed it. The search starts from `warm_start`, which may be a plan's remainder.
        """
        return self.search(observation, goal, history, warm_start, seed).actions

    def search(
        self,
        observation: Observation,
        goal: Observation,
        history: History,
        warm_start: ArrayLike | None,
        seed: int,
    ) -> Plan:
        """A plan with the time and compute that it took, encoding included."""
        started = time.perf_counter()
        model, config = self.dynamics, self.planner
        frameskip = model.config.frameskip
        steps = config.horizon * frameskip
        earlier, past = self._recent(history)
        start = None
        if warm_start is not None:
            given = self._standardised(warm_start, "warm_start", 1, steps)
            start = torch.cat([given, given.new_zeros(steps - len(given), model.sizes.action)])
        *seen, target = self._observe([*earlier, observation], goal)
        rollout, target = Rollout(model, config.feedback, self.edit), target.under(self.blind)
        directions = self._route.toward(target.visual) if config.cost == "route" else None
        cost = RolloutCost(rollout, config, seen, past[None], target, directions, self.blind)
        low, high = model.action_scale(model.action_bounds)
        generator = torch.Generator().manual_seed(seed)
        first = model.sizes.first_choice
        search = Search(
            cost=cost,
            low=low,
            high=high,
            steps=steps,
            chunk=config.chunk,
            generator=generator,
            warm_start=start,
            discrete=first is not None,
            limit=config.action_limit,
            frameskip=frameskip,
        )
        with autocast(self.device):
            actions = model.action_scale.restore(solve(search, config))
        legal = actions.clamp(*model.action_bounds) if first is None else actions.argmax(1) + first
        planned = legal.cpu().numpy()
        seconds = time.perf_counter() - started
        return Plan(planned, seconds, rollout.token_ops, rollout.flops, rollout.model_steps)

    def waypoints(self, observation: Observation, goal: Observation) -> NDArray[np.uint8]:
        """Small pictures [n, height, width, 3] of the training frames on the route to a goal."""
        visual = self._visual([*map(_as_mapping, (observation, goal))])
        passed = self._route.toward(visual[1:]).passes(visual[:1])
        return self._route.pictures[passed].cpu().numpy()

    @property
    def _route(self) -> Route:
        assert self.route, "every run stores one"
        return self.route

    def _recent(self, history: History) -> tuple[list[Observation], Tensor]:
        """The earlier observations that the model reads, and their standardised actions."""
        model, frameskip = self.dynamics, self.dynamics.config.frameskip
        history = list(history)
        if not all(isinstance(step, tuple | list) and len(step) == 2 for step in history):
            raise InputError("history: needs pairs of an observation and the actions taken from it")
        history = history[max(0, len(history) - model.config.history + 1) :]
        past = [self._standardised(taken, "history", frameskip, frameskip) for _, taken in history]
        return [earlier for earlier, _ in history], torch.cat([model.action_bounds[:0], *past])

    def _observe(self, observations: list[Observation], goal: Observation) -> list[Frame]:
        """The observations and then the goal."""
        parts = [*map(_as_mapping, (*observations, goal))]
        visual, model = self._visual(parts), self.dynamics
        proprio = model.action_bounds.new_zeros(len(parts), 0)
        if model.proprio_embedder is not None:
            if not self.planner.proprio_weight:  # the cost then never reads the goal's
                parts[-1] = {"proprio": np.zeros(model.sizes.proprio)}
            proprio = model.proprio_embedder(model.proprio_scale(self._proprio(parts)))
        return [Frame(visual[at : at + 1], proprio[at : at + 1]) for at in range(len(parts))]

    def _visual(self, parts: list[Mapping[str, Any]]) -> Visual:
        images = [np.asarray(part["image"]) for part in parts]
        alike = len({(image.shape, image.dtype) for image in images}) == 1
        batches = [np.stack(images)] if alike else [image[None] for image in images]
        tokens = torch.cat([self.features(batch) for batch in batches])
        visual = tokens if self.sae is None else self.sae.encode(tokens)
        return self.edit(visual) if self.edit else visual

    def _proprio(self, parts: list[Mapping[str, Any]]) -> Tensor:
        width = self.dynamics.sizes.proprio
        if any(np.shape(part.get("proprio", ())) != (width,) for part in parts):
            raise InputError(
                "This run was trained with proprioception. Pass observations and the goal as "
                f"mappings with an 'image' and a 'proprio' of {width} numbers"
            )
        proprio = np.array([part["proprio"] for part in parts], dtype=np.float32)
        return torch.from_numpy(proprio).to(self.device)

    def _standardised(self, actions: ArrayLike, name: str, fewest: int, most: int) -> Tensor:
        array, width = np.array(actions, dtype=np.float32), self.dynamics.sizes.action
        if (first := self.dynamics.sizes.first_choice) is not None:
            array = np.equal.outer(array, first + np.arange(width)).astype(np.float32)
            if array.ndim != 2 or not array.any(axis=1).all():
                raise InputError(
                    f"{name} needs a list of actions from {first} to {first + width - 1}"
                )
        fits = array.ndim == 2 and array.shape[1] == width and fewest <= len(array) <= most
        if not fits or not np.isfinite(array).all():
            rows = most if fewest == most else f"{fewest} to {most}"
            raise InputError(
                f"{name} needs {rows} finite actions of width {width}, not {list(array.shape)}"
            )
        return self.dynamics.action_scale(torch.from_numpy(array).to(self.device))


def _as_mapping(observation: Observation) -> Mapping[str, Any]:
    if not isinstance(observation, Mapping):
        return {"image": observation}
    if "image" not in observation:
        raise InputError("An observation or goal that is a mapping needs the key 'image'")
    return observation
