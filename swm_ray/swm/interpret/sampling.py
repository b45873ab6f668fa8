"""Making the sample. Collected episodes are played again from their seeds."""

from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from swm_ray.cameras import separate_views
from swm_ray.engine.collect import recorded_data
from swm_ray.envs import moments
from swm_ray.envs.actions import Actions
from swm_ray.envs.checks import takes_state
from swm_ray.envs.factories import Env
from swm_ray.envs.loading import hook
from swm_ray.envs.rollouts import BoundCollector, play
from swm_ray.errors import InputError
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.interpret.clips import MASK_SIDE
from swm_ray.swm.interpret.plan import AnalysisPlan, Piece
from swm_ray.swm.model import WorldModel


class _Clip(NamedTuple):
    frames: list[NDArray[np.uint8]]
    proprio: NDArray[np.float32]
    states: NDArray[np.float32]
    actions: NDArray[np.float32]  # all between the frames
    masks: list[NDArray[np.uint8]]


def square(
    frame: NDArray[np.uint8], side: int, seen_by: Backbone | None = None
) -> NDArray[np.uint8]:
    """Several cameras get equal parts of it."""

    def resized(picture: NDArray) -> NDArray:
        return np.array(Image.fromarray(picture).resize((side, side), Image.Resampling.BILINEAR))

    if not seen_by:
        return resized(frame)
    views = separate_views(frame, seen_by.cameras)
    return resized(np.hstack([resized(one[seen_by.config.part(*one.shape[:2])]) for one in views]))


class Sampler:
    def __init__(self, plan: AnalysisPlan, model: WorldModel, env: Env | None) -> None:
        self.plan, self.config, self.model, self.env = plan, plan.config, model, env
        self.frameskip, sizes = self.config.dynamics.frameskip, model.dynamics.sizes
        first = sizes.first_choice
        choices = None if first is None else list(range(first, first + sizes.action))
        self.actions = Actions(model.dynamics.action_bounds.tolist(), choices)
        self.dataset = recorded_data(self.config) if self.config.data.path else None

    def write(self, split: str, shard: int) -> None:
        store, measured = self.plan.sample(split), split == "held_out"
        masked = measured and not self._no_masks
        with store.write(shard) as writer:
            for piece in map(self.plan.pieces[split].__getitem__, store.spans[shard]):
                clip = (self._recorded if self.dataset else self._played)(piece, masked)
                for name, rows in self._arrays(piece, clip, measured).items():
                    writer.append(name, rows)
            names = list((self.env and hook(self.env, "state_names")) or ())
            if len(names) != (width := clip.states.shape[1]):
                names = [f"state {entry}" for entry in range(width)]
            writer.facts.update(
                objects=self._objects if masked else [],
                no_masks=self._no_masks,
                state_names=[str(name) for name in names],
            )

    def _arrays(self, piece: Piece, clip: _Clip, measured: bool) -> dict[str, NDArray]:
        count, side = len(clip.frames), self.config.decoder.image_size
        steps = clip.actions.reshape(count - 1, self.frameskip, len(self.actions.bounds[0]))
        arrays = {
            "places": np.array([(piece.episode, at, count - 1 - at) for at in range(count)]),
            "tokens": self.model.features(clip.frames).half().cpu().numpy(),
            "pictures": np.stack(
                [square(frame, side, self.model.backbone) for frame in clip.frames]
            ),
            "proprio": clip.proprio,
            "states": clip.states,
            "actions": np.pad(steps, ((0, 1), (0, 0), (0, 0))),
        }
        if measured:
            resized = self.model.backbone.resize(torch.from_numpy(np.stack(clip.frames)))
            arrays["inputs"] = resized.mul(255).round().to(torch.uint8).numpy()
        return arrays | ({"masks": np.stack(clip.masks)} if clip.masks else {})

    def _played(self, piece: Piece, masked: bool) -> _Clip:
        assert self.env
        config, kept, actions, masks = self.config, [], [], []
        # A round's episodes cannot be played again cheaply, and random ones may show little.
        policy = (config.data.rounds and config.eval.policy) or config.data.policy
        episode = play(
            self.env, config.data, config.seed, piece.episode, True, BoundCollector(policy)
        )
        for step, (action, moment) in enumerate(islice(episode, self._span + 1)):
            actions.append(action)
            if step % self.frameskip == 0:
                kept.append(moment)
                masks += [self._masks()] if masked else []
        return _Clip(
            *moments.observed(kept),
            self.actions.rows(actions[1 : (len(kept) - 1) * self.frameskip + 1]),
            masks,
        )

    def _recorded(self, piece: Piece, masked: bool) -> _Clip:
        assert self.dataset
        kept = slice(piece.first, piece.first + self._span + 1, self.frameskip)
        frames, proprio, states, actions, _ = self.dataset.excerpt(piece.episode, kept)
        if self.dataset.choices:  # the data may never take some of the simulator's actions
            actions = self.actions.rows(actions.argmax(axis=1) + self.dataset.choices[0])
        masks = []
        for state in states if masked else ():
            assert self.env
            moments.reset(self.env, 0, state.astype(np.float64))
            masks.append(self._masks())
        return _Clip(list(frames), proprio, states, actions, masks)

    @property
    def _span(self) -> int:
        return self.config.analysis.clip_steps * self.frameskip

    @cached_property
    def _no_masks(self) -> str | None:
        if self.env is None:
            return "the run has no simulator to give masks"
        if not hook(self.env, "masks"):
            return "the environment has no `masks()`"
        if self.model.backbone.cameras:
            return "the run has several cameras, and `masks()` covers one"
        state = self.dataset.excerpt(0).states[-1] if self.dataset else None
        if state is not None and not takes_state(self.env, state):
            return "the simulator cannot be set to the recordings' states, so they have no masks"
        return None if self._objects else "the environment's `masks()` names no object"

    @cached_property
    def _objects(self) -> list[str]:
        assert self.env
        moments.reset(self.env, 0)
        return list(self._given())

    def _given(self) -> dict[str, NDArray]:
        assert self.env
        given = hook(self.env, "masks")()
        if not (isinstance(given, Mapping) and all(np.ndim(m) == 2 for m in given.values())):
            raise InputError("the environment's masks() must map names to bool [height, width]")
        return {str(name): np.asarray(mask, bool) for name, mask in given.items()}

    def _masks(self) -> NDArray[np.uint8]:
        given, nothing = self._given(), np.zeros((1, 1), bool)
        shares = (
            square(given.get(name, nothing) * np.uint8(255), MASK_SIDE, self.model.backbone)
            for name in self._objects
        )
        return np.packbits(np.stack([share >= 128 for share in shares]), axis=-1)
