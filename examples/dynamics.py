"""A dynamics model: an MLP on all of a frame's codes. From this folder:

swm-ray train swm --env wall dynamics.model=dynamics:FrameMlp dynamics.options.hidden=128
"""

import torch
from torch import Tensor, nn

from swm_ray.protocols import Dynamics


class FrameMlp(Dynamics):
    def __init__(self, config, sizes, hidden: int = 256):
        super().__init__(config, sizes)
        frame, action = sizes.patches * sizes.channels, config.frameskip * sizes.action
        self.read = nn.Linear(frame, hidden)
        self.change = nn.Sequential(
            nn.Linear(hidden + action, hidden), nn.GELU(), nn.Linear(hidden, frame)
        )

    def rollout(self, state: Tensor, actions: Tensor) -> Tensor:
        """Codes [B, patches, channels] and actions [B, H, ...] -> [B, H, patches, channels]."""
        later = []
        for action in actions.unbind(dim=1):
            seen = self.read(self.visual_scale(state).flatten(1))
            state = state + self.change(torch.cat([seen, action], dim=1)).view_as(state)
            later.append(state)
        return torch.stack(later, dim=1)
