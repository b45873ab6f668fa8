"""The world model and its losses (Eq. 2 to 4)."""

from torch import Tensor, nn
from torch.nn import functional

from swm_ray.dreamer.distributions import categorical_kl, two_hot_loss
from swm_ray.dreamer.inputs import AgentSizes, Sequences
from swm_ray.dreamer.layers import head
from swm_ray.dreamer.networks import Decoder, ObservationEncoder
from swm_ray.dreamer.rssm import Rssm, State
from swm_ray.dreamer.settings import ModelConfig


def balanced_kl(posterior: Tensor, prior: Tensor, free_bits: float) -> tuple[Tensor, Tensor]:
    """Eq. 3, which trains the prior, and Eq. 4, which trains the posterior: [...] each."""
    dynamics = categorical_kl(posterior.detach(), prior)
    representation = categorical_kl(posterior, prior.detach())
    return dynamics.clamp_min(free_bits), representation.clamp_min(free_bits)


class RecurrentWorldModel(nn.Module):
    def __init__(self, config: ModelConfig, sizes: AgentSizes) -> None:
        super().__init__()
        self.config = config
        self.encoder = ObservationEncoder(config, sizes)
        self.rssm = Rssm(config, sizes.action, self.encoder.width)
        features = self.rssm.features
        self.decoder = Decoder(config, sizes, features)
        self.reward = head(features, config.units, config.layers, config.bins, scale=0.0)
        self.continues = head(features, config.units, config.layers, 1)

    def losses(
        self, batch: Sequences, embeddings: Tensor, start: State | None = None
    ) -> tuple[dict[str, Tensor], State]:
        """Named losses [B, T], with their weighted sum as `world_model`, and the states."""
        config = self.config
        states, posterior = self.rssm.observe(embeddings, batch.action, batch.first, start)
        features = states.features
        losses = self.decoder.losses(features, batch.observations)
        known = ~batch.reward.isnan()  # recordings may have none
        losses["reward"] = known * two_hot_loss(
            self.reward(features).float().log_softmax(-1), batch.reward.nan_to_num()
        )
        losses["continue"] = functional.binary_cross_entropy_with_logits(
            self.continues(features)[..., 0].float(), (~batch.terminal).float(), reduction="none"
        )
        prior = self.rssm.prior(states.recurrent)
        dynamics, representation = balanced_kl(posterior, prior, config.free_bits)
        divergence = config.dynamics_weight * dynamics
        divergence = divergence + config.representation_weight * representation
        weighted = losses | {"reward": config.reward_weight * losses["reward"]}
        return losses | {"kl": dynamics, "world_model": sum(weighted.values(), divergence)}, states
