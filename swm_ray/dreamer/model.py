"""All of an agent's networks, with their joint objective (Eq. 5) and their way of acting."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from swm_ray.config.section import Precision
from swm_ray.dreamer.actor_critic import ActorCritic
from swm_ray.dreamer.atc import Atc
from swm_ray.dreamer.inputs import AgentSizes, DreamerStep, Observations, Sequences
from swm_ray.dreamer.layers import follow
from swm_ray.dreamer.rssm import State, clip_action
from swm_ray.dreamer.settings import AgentConfig
from swm_ray.dreamer.small_objects import StillScene, ThumbnailLoss, mean_frame
from swm_ray.dreamer.stored_states import StoredStates
from swm_ray.dreamer.world_model import RecurrentWorldModel
from swm_ray.training.auxiliary import AuxiliaryLosses
from swm_ray.training.objective import Loss, Workers
from swm_ray.training.precision import autocast

_WIDE_UNITS = 256  # narrower layers take as long to convert to bf16 as they save on a CPU


class Memory(NamedTuple):
    """What an agent carries from one step to the next, for each of B environments."""

    recurrent: Tensor
    latent: Tensor
    action: Tensor


class Dreamer(nn.Module):
    def __init__(self, config: AgentConfig, sizes: AgentSizes) -> None:
        super().__init__()
        self.config, self.sizes = config, sizes
        self.world = RecurrentWorldModel(config.model, sizes)
        self.behaviour = ActorCritic(config, sizes, self.world.rssm.features)
        self.atc = Atc(config.atc, self.world.encoder) if config.atc.enabled else None
        self.losses = AuxiliaryLosses("model.losses", config.model.losses, self)
        if self.atc:  # it stays an attribute, because the agent may act with its encoder
            self.losses.include("atc", config.atc.weight, self.atc)
        if sizes.image and config.model.small_objects and config.model.thumbnail_weight:
            self.losses.owned.append(term := ThumbnailLoss(self.world.rssm.features))
            self.losses.include("thumbnail", config.model.thumbnail_weight, term)
        shape = (config.model.recurrent, config.model.latents, config.model.classes)
        self.stored = StoredStates(*shape) if config.model.stored_states else None
        acts_with_target = config.atc.enabled and config.atc.act_with == "target"
        encoder = "atc.target_encoder" if acts_with_target else "world.encoder"
        self.acting_parts = (encoder, "world.rssm", "behaviour.actor")

    @property
    def device(self) -> torch.device:
        return self.world.rssm.start.device

    def autocast(self, precision: Precision = "mixed") -> AbstractContextManager[Any]:
        """The precision of an update. Acting is always in float32."""
        return autocast(self.device, precision, cpu_too=self.config.model.units >= _WIDE_UNITS)

    def forward(self, batch: Sequences, workers: Workers, size: int) -> Loss:
        """The sum of three losses, each of which reaches one optimiser's weights alone."""
        if batch.image is not None and self.world.encoder.background:
            frame = mean_frame(batch.image, workers, size)
            for part in self.modules():  # each has its own, so that it is stored and sent whole
                if isinstance(part, StillScene):
                    part.include(frame)
        (world, metrics), states = self.world_loss(batch, workers, size)
        terms = self.behaviour.losses(self.world, states, batch, workers, size)
        terms = {name: term.mean() * len(batch.first) / size for name, term in terms.items()}
        loss = world + terms["actor_loss"] + terms["critic_loss"]
        return Loss(loss, {name: value.detach() for name, value in (metrics | terms).items()})

    def world_loss(self, batch: Sequences, workers: Workers, size: int) -> tuple[Loss, State]:
        """The world model's own, with the auxiliary ones."""
        embeddings = self.world.encoder(batch.observations)
        if self.stored and batch.number is not None:
            start, known = self.stored.read(batch.number[:, 0])
            first = batch.first | functional.pad(~known[:, None], (0, batch.first.shape[1] - 1))
            losses, states = self.world.losses(batch._replace(first=first), embeddings, start)
            found = (batch.number, states.features.detach())
            self.stored.write(*(workers.gather(part, size) for part in found))
        else:
            losses, states = self.world.losses(batch, embeddings)
        metrics = {f"{name}_loss": loss.mean(dim=1).sum() / size for name, loss in losses.items()}
        step = DreamerStep(batch, embeddings, states.features, workers, size)
        own = Loss(metrics["world_model_loss"], metrics)
        return self.losses(own, self, step, len(batch.first) / size), states

    @torch.no_grad()
    def update_targets(self) -> None:
        follow(self.behaviour.slow_critic, self.behaviour.critic, self.config.policy.slow_rate)
        self.losses.after_update(self)

    def blank_memory(self, count: int) -> Memory:
        model = self.config.model
        widths = (model.recurrent, model.latents * model.classes, self.sizes.action)
        return Memory(*(torch.zeros(count, width, device=self.device) for width in widths))

    @torch.no_grad()
    def act(
        self,
        observations: Observations,
        first: Tensor,
        memory: Memory,
        generator: Generator | None,
        sample: bool = True,
    ) -> Memory:
        """Take in one step's observations [B, ...]. The new memory holds the chosen actions."""
        embeddings = self.get_submodule(self.acting_parts[0])(observations)[:, None]
        before = State(memory.recurrent, memory.latent)
        states, _ = self.world.rssm.observe(
            embeddings, memory.action[:, None], first[:, None], before, generator
        )
        state = State(*(part[:, 0] for part in states))
        policy = self.behaviour.policy(state.features)
        return Memory(*state, clip_action(policy.sample(generator) if sample else policy.mode()))
