"""The recurrent state-space model."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn import Linear, functional

from swm_ray.dreamer.distributions import Categorical, unimix
from swm_ray.dreamer.layers import head, hidden, norm, output
from swm_ray.dreamer.settings import ModelConfig


class State(NamedTuple):
    recurrent: Tensor  # h: [..., recurrent]
    latent: Tensor  # z: one-hot [..., latents x classes]

    @property
    def features(self) -> Tensor:
        return torch.cat(tuple(self), dim=-1)

    def at(self, steps: int | slice | tuple[slice, slice]) -> "State":
        return State(self.recurrent[steps], self.latent[steps])


def clip_action(action: Tensor) -> Tensor:
    """To [-1, 1] by a detached factor, so that a clipped action still has a gradient."""
    return action / action.detach().abs().clamp_min(1.0)


class Rssm(nn.Module):
    def __init__(self, config: ModelConfig, action: int, embedding: int) -> None:
        super().__init__()
        self.config = config
        recurrent, units, latent = config.recurrent, config.units, config.latents * config.classes
        self.features = recurrent + latent
        self.start = nn.Parameter(torch.zeros(recurrent))
        self.input = nn.Sequential(
            hidden(Linear(latent + action, units, bias=False)), norm(units), nn.SiLU()
        )
        self.gates = nn.Sequential(
            hidden(Linear(recurrent + units, 3 * recurrent, bias=False)), norm(3 * recurrent)
        )
        self.prior_head = head(recurrent, units, 1, latent)
        # One layer on [h, embedding], kept as two so that the embedding's part leaves the loop.
        joint = hidden(Linear(recurrent + embedding, units, bias=False)).weight.detach()
        self.from_recurrent = nn.Parameter(joint[:, :recurrent].contiguous())
        self.from_embedding = nn.Parameter(joint[:, recurrent:].contiguous())
        self.posterior_head = nn.Sequential(norm(units), nn.SiLU(), output(Linear(units, latent)))

    def initial(self) -> State:
        recurrent = self.start.tanh()
        return State(recurrent, Categorical(self.prior(recurrent)).mode().flatten(-2))

    def advance(self, state: State, action: Tensor) -> Tensor:
        """The sequence model: h' = f(h, z, a)."""
        inputs = self.input(torch.cat([state.latent, action], dim=-1))
        gates = self.gates(torch.cat([state.recurrent.to(inputs.dtype), inputs], dim=-1))
        reset, candidate, update = gates.float().chunk(3, dim=-1)
        candidate = (reset.sigmoid() * candidate).tanh()
        return torch.lerp(state.recurrent, candidate, (update - 1).sigmoid())

    def prior(self, recurrent: Tensor) -> Tensor:
        """p(z | h), as probabilities [..., latents, classes]."""
        return self._probabilities(self.prior_head(recurrent))

    def posterior(self, recurrent: Tensor, evidence: Tensor) -> Tensor:
        """q(z | h, x), from the observation's projected embedding."""
        joint = torch.addmm(evidence, recurrent, self.from_recurrent.T)
        return self._probabilities(self.posterior_head(joint))

    def observe(
        self,
        embeddings: Tensor,
        actions: Tensor,
        first: Tensor,
        state: State | None = None,
        generator: Generator | None = None,
    ) -> tuple[State, Tensor]:
        """The states along [B, T] steps, and the probabilities q(z | h, x) behind them.

        Without a `state` to go on from, each sequence starts as an episode does.
        """
        if state is None:
            first = functional.pad(first[:, 1:], (1, 0), value=True)
        initial, fresh = self.initial(), first[..., None]
        state = state or initial
        seen = functional.linear(embeddings, self.from_embedding)
        states, posteriors = [], []
        steps = (part.unbind(dim=1) for part in (seen, clip_action(actions) * ~fresh, fresh))
        for evidence, action, restart in zip(*steps, strict=True):
            state = State(
                *(torch.where(restart, *pair) for pair in zip(initial, state, strict=True))
            )
            state, posterior = self.filter(state, action, evidence, generator)
            states.append(state)
            posteriors.append(posterior)
        stacked = (torch.stack(parts, dim=1) for parts in zip(*states, strict=True))
        return State(*stacked), torch.stack(posteriors, dim=1)

    def filter(
        self, state: State, action: Tensor, evidence: Tensor, generator: Generator | None
    ) -> tuple[State, Tensor]:
        """One step with an observation, whose projected embedding is `evidence`."""
        recurrent = self.advance(state, action)
        posterior = self.posterior(recurrent, evidence)
        return State(recurrent, Categorical(posterior).sample(generator).flatten(-2)), posterior

    def imagine(self, state: State, action: Tensor, generator: Generator | None = None) -> State:
        """One step without an observation."""
        recurrent = self.advance(state, clip_action(action))
        return State(recurrent, Categorical(self.prior(recurrent)).sample(generator).flatten(-2))

    def _probabilities(self, logits: Tensor) -> Tensor:
        return unimix(logits.unflatten(-1, (-1, self.config.classes)), self.config.unimix)
