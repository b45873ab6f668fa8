"""Learning to act in imagination (Eq. 6)."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from swm_ray.dreamer.distributions import Categorical, Normal, two_hot_loss, two_hot_mean, unimix
from swm_ray.dreamer.inputs import AgentSizes, Sequences
from swm_ray.dreamer.layers import head, product_dtype
from swm_ray.dreamer.returns import ReturnScale, lambda_returns, replayed_returns
from swm_ray.dreamer.rssm import State
from swm_ray.dreamer.settings import AgentConfig
from swm_ray.dreamer.world_model import RecurrentWorldModel
from swm_ray.training.objective import Workers


@contextmanager
def _constant(*modules: nn.Module) -> Iterator[None]:
    """Gradients pass through these modules without reaching their weights."""
    weights = [weight for module in modules for weight in module.parameters()]
    for weight in weights:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)


class ActorCritic(nn.Module):
    def __init__(self, config: AgentConfig, sizes: AgentSizes, features: int) -> None:
        super().__init__()
        self.config, self.discrete, self.unimix = config.policy, sizes.discrete, config.model.unimix
        self.through_dynamics = not sizes.discrete and self.config.continuous_gradient == "dynamics"
        body = (features, config.model.units, config.model.layers)
        self.actor = head(*body, sizes.action * (1 if sizes.discrete else 2))
        self.critic = head(*body, config.model.bins, scale=0.0)
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.return_scale = ReturnScale(self.config.scale_decay)

    def policy(self, features: Tensor) -> Categorical | Normal:
        return self._distribution(self.actor(features))

    def imagine(self, world: RecurrentWorldModel, state: State) -> tuple[Tensor, Tensor, Tensor]:
        """Features [H + 1, N, ...], and the actor's outputs and actions [H, N, ...] between them.

        Under REINFORCE the actor's own layers are the only graph that is kept.
        """
        kind = product_dtype(state.latent)
        features, outputs, actions = [state.features.to(kind)], [], []
        for _ in range(self.config.horizon):
            outputs.append(self.actor(features[-1].detach()))
            with torch.set_grad_enabled(self.through_dynamics):
                actions.append(self._distribution(outputs[-1]).sample())
                state = world.rssm.imagine(state, actions[-1])
            features.append(state.features.to(kind))
        return torch.stack(features), torch.stack(outputs), torch.stack(actions)

    def losses(
        self,
        world: RecurrentWorldModel,
        starts: State,
        batch: Sequences,
        workers: Workers,
        size: int,
    ) -> dict[str, Tensor]:
        """Named terms [H, N], from this worker's [rows, T] states of `size` sequences."""
        config = self.config
        last = slice(-(config.starts or 0), None)
        starts, batch = starts.at((slice(None), last)), batch.map(lambda part: part[:, last])
        terminal = batch.terminal
        # Autocast converts a weight once if it has a gradient, and at every use if it has none.
        with _constant(world if self.through_dynamics else world.reward, self.critic):
            state = State(*(part.detach().flatten(0, 1) for part in starts))
            features, outputs, actions = self.imagine(world, state)
            later = features[1:]
            rewards = two_hot_mean(world.reward(later))
            with torch.no_grad():
                continues = world.continues(later)[..., 0] > 0
            # Under REINFORCE, the logits that train the critic give every value but the last.
            values = two_hot_mean(self.critic(features if self.through_dynamics else features[-1:]))
        earlier = features[:-1].detach()
        logits = self.critic(earlier).float()
        if not self.through_dynamics:
            values = torch.cat([two_hot_mean(logits.detach()), values])

        discounts = config.discount * continues
        returns = lambda_returns(rewards, values[1:], discounts, config.return_lambda)
        weights = torch.cat([~terminal.reshape(1, -1), discounts[:-1]]).cumprod(dim=0)
        everyone = workers.gather(returns.detach().T.unflatten(0, terminal.shape), size)
        scale = self.return_scale(everyone)
        advantages = (returns - values[:-1]) / scale

        policy = self._distribution(outputs)
        gain = advantages if self.through_dynamics else policy.log_probability(actions) * advantages
        entropy, predicted = policy.entropy(), logits.log_softmax(dim=-1)
        slow = two_hot_mean(self.slow_critic(earlier))
        error = two_hot_loss(predicted, returns) + config.slow_weight * two_hot_loss(
            predicted, slow
        )
        critic = weights * error
        if config.replay_weight:
            starting = (part[0].unflatten(0, terminal.shape) for part in (predicted, returns))
            critic = critic + config.replay_weight * self._replay_loss(batch, *starting)
        return {
            "actor_loss": -weights * (gain + config.entropy * entropy),
            "critic_loss": critic,
            "entropy": entropy,
            "imagined_return": returns,
            "return_scale": scale.expand_as(returns),
        }

    def _replay_loss(self, batch: Sequences, predicted: Tensor, imagined: Tensor) -> Tensor:
        """The critic's error [N] on the returns that really followed the starts."""
        config = self.config
        returns, counted = replayed_returns(
            batch, imagined.detach(), config.discount, config.return_lambda
        )
        errors = counted * two_hot_loss(predicted[:, :-1], returns)
        return nn.functional.pad(errors, (0, 1)).flatten()

    def _distribution(self, outputs: Tensor) -> Categorical | Normal:
        if self.discrete:
            return Categorical(unimix(outputs, self.unimix))
        mean, spread = outputs.float().chunk(2, dim=-1)
        return Normal(mean.tanh(), 0.1 + 0.9 * (spread + 2).sigmoid())
