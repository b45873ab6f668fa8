"""Small dynamics on the compressor's latent."""

import torch
from torch import Tensor

from swm_ray.swm.compact.compressor import Compressor
from swm_ray.swm.compact.losses import length
from swm_ray.swm.compact.mlp import ResidualMlp
from swm_ray.swm.compact.past import LatentScale, Past
from swm_ray.swm.dynamics.base import Dynamics, DynamicsSizes, History, Window
from swm_ray.swm.settings import DynamicsConfig

COMPACT_WIDTH = 128


class CompactDynamics(Dynamics):
    """It trains on stored latents. The compressor joins it when a run is loaded."""

    compressor: Compressor

    def __init__(self, config: DynamicsConfig, sizes: DynamicsSizes) -> None:
        super().__init__(config, sizes)
        assert sizes.latent
        self.scale, actions = LatentScale(sizes.latent), config.frameskip * sizes.action
        inputs = self.scale.input_width(config.history, actions) + actions
        self.network = ResidualMlp(
            inputs, config.width or COMPACT_WIDTH, sizes.latent, config.depth
        )

    def latent(self, codes: Tensor) -> Tensor:
        return codes if len(codes.shape) == 2 else self.compressor(codes)

    def codes(self, latents: Tensor) -> Tensor:
        return self.compressor.codes(latents)

    def start(self, history: History) -> Past:
        return Past(history.latents, history.actions)

    def rollout(self, state: Past, actions: Tensor) -> Tensor:
        later = []
        with torch.autocast(actions.device.type, enabled=False):
            for action in actions.unbind(dim=1):
                change = self.network(torch.cat([*self.scale.inputs(state), action], dim=1))
                later.append(torch.addcmul(state.latents[:, -1], change, self.scale.step))
                state = state.then(later[-1], action)
        return torch.stack(later, dim=1)

    def loss(self, window: Window) -> Tensor:
        seen, latents = self.config.history, self.latents(window.codes)
        past = Past(latents[:, :seen], window.actions[:, : seen - 1])
        past = past.partly_forgotten() if self.training else past
        predicted = self.rollout(past, window.actions[:, seen - 1 :])
        return length((predicted - latents[:, seen:]) / self.scale.step).mean(dim=1)
