"""An agent as three graphs. Its memory is one vector, which is zero at an episode's start."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from swm_ray.dreamer.agent import DreamerAgent
from swm_ray.dreamer.distributions import Categorical, two_hot_mean
from swm_ray.dreamer.inputs import Observations
from swm_ray.dreamer.rssm import State, clip_action
from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.dreamer.weights import load_agent
from swm_ray.envs.layout import Part
from swm_ray.export.graphs import Export, Graph
from swm_ray.export.resizing import by_area
from swm_ray.storage.run_folder import RunFolder


def export_agent(run: RunFolder, config: DreamerConfig) -> Export:
    agent = load_agent(run, config, torch.device("cpu"))
    actor, layout = AgentGraphs(agent, config.eval.actions == "sample"), agent.layout
    seen = {part.key or "observation": _example(part) for part in layout.parts}
    free: dict[str, Any] = {
        name: {axis: f"{name}_{side}" for axis, side in enumerate(("height", "width"))}
        for name, part in zip(seen, layout.parts, strict=True)
        if part.kind == "image" and len(part.shape) < 4 and not part.channels_first
    }
    with torch.no_grad():
        latents = actor.encode(*seen.values())[0][None]
        acted = {"latents": latents, "memory": torch.zeros(sum(actor.kept))}
        acted["noise"] = torch.rand(
            actor.latents + layout.action_width, generator=torch.Generator()
        )
        actions, memory, _ = actor.act(*acted.values())
    stepped = {"memory": memory, "action": actions[0], "noise": torch.full((actor.latents,), 0.5)}
    chances = "probabilities" if layout.choices else "mean_and_spread"
    graphs = {
        "encode": Graph(actor.encode, seen, ("latent",), free),
        "step": Graph(actor.step, stepped, ("next_memory", "reward", "continues")),
        "act": Graph(actor.act, acted, ("actions", "next_memory", chances)),
    }
    facts = {
        "history": 1,
        "frameskip": 1,
        "action_repeat": config.env.action_repeat,
        "action_bounds": layout.bounds,
        "choices": layout.choices,
        "noise": "uniform",
    }
    return Export([agent.model], graphs, facts)


def _example(part: Part) -> Tensor:
    draws = torch.rand(part.shape, generator=torch.Generator().manual_seed(0))
    if part.kind == "vector":
        return draws
    values = part.low + draws * (part.high - part.low)
    if part.kind == "class":
        return values.long()
    return values.byte() if part.whole and part.low >= 0 and part.high <= 255 else values


class AgentGraphs:
    """`Layout.read`, `Dreamer.act` and `Layout.env_action`, with uniform draws as an input."""

    def __init__(self, agent: DreamerAgent, samples: bool) -> None:
        self.model, self.layout, self.samples = agent.model, agent.layout, samples
        config, self.rssm = agent.model.config.model, agent.model.world.rssm
        self.latents = config.latents
        # Whether the episode has begun, the state, and the last action.
        self.kept = [1, config.recurrent, config.latents * config.classes, self.layout.action_width]
        self.ends = torch.tensor(self.layout.bounds or [0.0, 1.0]).reshape(2, -1).float()

    def encode(self, *inputs: Tensor) -> tuple[Tensor]:
        images, vectors = [], []
        for part, values in zip(self.layout.parts, inputs, strict=True):
            if part.kind == "class":
                vectors.append((torch.arange(int(part.low), int(part.high) + 1) == values).float())
            elif part.kind == "vector":
                vectors.append(values.flatten())
            else:
                images.append(self._image(part, values))
        joined = (torch.cat(parts, dim=-1)[None] if parts else None for parts in (images, vectors))
        return (self.model.get_submodule(self.model.acting_parts[0])(Observations(*joined))[0],)

    def act(self, latents: Tensor, memory: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rssm, (begun, *before, last) = self.rssm, memory[None].split(self.kept, dim=1)
        pairs = zip(before, rssm.initial(), strict=True)
        state = State(*(torch.where(begun > 0, own, initial) for own, initial in pairs))
        recurrent = rssm.advance(state, last)
        posterior = rssm.posterior(recurrent, functional.linear(latents, rssm.from_embedding))
        state = State(recurrent, _drawn(posterior, noise[: self.latents]).flatten(1))
        policy, draws = self.model.behaviour.policy(state.features), noise[self.latents :]
        if isinstance(policy, Categorical):
            action = _drawn(policy.probabilities, draws[0]) if self.samples else policy.mode()
            given, chances = action, policy.probabilities[0]
        else:
            action = clip_action(policy.mean + policy.spread * _normal(draws) * self.samples)
            low, high = self.ends
            given, chances = (
                (low + (action + 1) / 2 * (high - low)).clamp(low, high),
                torch.cat([*policy]),
            )
        return given, torch.cat([torch.ones(1, 1), *state, action], dim=1)[0], chances

    def step(self, memory: Tensor, action: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One imagined step from the state that `act` left, under an action of the caller's."""
        (begun, *before, last), world = memory[None].split(self.kept, dim=1), self.model.world
        low, high = self.ends
        if not self.layout.choices:
            action = clip_action(2 * (action - low) / (high - low).clamp_min(1e-12) - 1)
        recurrent = self.rssm.advance(State(*before), action[None])
        state = State(recurrent, _drawn(self.rssm.prior(recurrent), noise).flatten(1))
        reward, continues = (
            two_hot_mean(world.reward(state.features)),
            world.continues(state.features),
        )
        return torch.cat([begun, *state, last], dim=1)[0], reward[0], continues.sigmoid()[0, 0]

    def _image(self, part: Part, values: Tensor) -> Tensor:
        values = values.movedim(-3, -1) if part.channels_first else values
        values = torch.cat(values.unbind(), dim=2) if values.ndim == 4 else values
        values = ((values.float() - part.low) / (part.high - part.low)).clamp(0, 1) * 255
        height, width, _ = part.blank().shape
        return by_area(values if values.ndim == 3 else values[..., None], (height, width))


def _drawn(probabilities: Tensor, draws: Tensor) -> Tensor:
    """One-hot, by a uniform draw for each variable: [..., classes] and [...] -> [..., classes]."""
    below = (probabilities.cumsum(dim=-1)[..., :-1] <= draws[..., None]).sum(dim=-1)
    return functional.one_hot(below, probabilities.shape[-1]).float()


def _normal(draws: Tensor) -> Tensor:
    """The normal quantile of uniform draws, by Tukey's lambda, since ONNX has no inverse of erf."""
    return 4.91 * (draws**0.14 - (1 - draws) ** 0.14)
