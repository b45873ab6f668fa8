"""An auxiliary loss for Dreamer: tell each action from the frames around it. From this folder:

swm-ray train dreamer --env catch model.losses.inverse.name=dreamer_loss:InverseDynamics
"""

import torch
from torch import Tensor, nn

from swm_ray.protocols import DreamerStep


class InverseDynamics(nn.Module):
    def __init__(self, model, hidden: int = 64):
        super().__init__()
        pair, action = 2 * model.world.encoder.width, model.sizes.action
        self.guess = nn.Sequential(nn.Linear(pair, hidden), nn.SiLU(), nn.Linear(hidden, action))

    def forward(self, model, step: DreamerStep) -> dict[str, Tensor]:
        pairs = torch.cat([step.embeddings[:, :-1], step.embeddings[:, 1:]], dim=-1)
        error = self.guess(pairs) - step.batch.action[:, 1:]  # the action that led to the second
        within_episode = ~step.batch.first[:, 1:]
        return {
            "loss": error.square().sum(dim=-1) * within_episode,
            "largest_error": error.abs().amax(dim=-1) * within_episode,
        }
