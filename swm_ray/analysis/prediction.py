"""How well a dynamics model predicts recorded frames."""

from collections import deque

import torch
from torch import Tensor

from swm_ray.sparse.dynamics import Dynamics
from swm_ray.sparse.dynamics_losses import Windows


def rollout_errors(model: Dynamics, windows: Windows) -> Tensor:
    """Summed squared errors on the last frame: of a rollout from the first, and of no change."""
    truth = model.observe(windows.visual(model.sizes.channels), windows.proprio)
    actions = model.embed_actions(model.action_scale(windows.actions))
    ((_, final),) = deque(model.imagine(truth.frames(slice(1)), actions, "topk"), maxlen=1)
    guesses = (final.visual[:, 0], truth.visual[:, 0])
    return torch.stack([(guess - truth.visual[:, -1]).square().sum() for guess in guesses])
