"""Small models and batches for tests of the plain PyTorch parts."""

import torch

from swm_ray.config.swm import DynamicsConfig
from swm_ray.sparse.codes import select_top_k
from swm_ray.sparse.costs import RolloutCost
from swm_ray.sparse.dynamics import Dynamics, Sizes
from swm_ray.sparse.dynamics_losses import Windows
from swm_ray.sparse.rollout import Frame, Rollout

PATCHES, CHANNELS, TOP_K = 4, 24, 5


def tiny_dynamics(**settings):
    torch.manual_seed(0)
    small = dict(depth=2, heads=2, head_width=4, mlp_width=16, dropout=0.0, batch=3, frameskip=2)
    config = DynamicsConfig(**small | settings)
    return Dynamics(config, Sizes(PATCHES, CHANNELS, TOP_K if config.sparse else None, 2, 3))


def random_windows(model, frames=None):
    config = model.config
    frames = frames or config.window_frames
    values, indices = torch.randn(config.batch, frames, PATCHES, CHANNELS), None
    if config.sparse:
        codes = select_top_k(values, TOP_K)
        values, indices = codes.values, codes.indices
    actions = torch.randn(config.batch, (frames - 1) * config.frameskip, 2)
    return Windows(values, indices, torch.randn(config.batch, frames, 3), actions)


def random_frames(model, count):
    """As a rollout takes them, on the model's device."""
    windows, device = random_windows(model, count), model.action_bounds.device
    visual = windows.visual(CHANNELS)[:1].to(device)
    proprio = model.observe(visual, windows.proprio[:1].to(device)).proprio
    visual = select_top_k(visual, TOP_K) if model.config.sparse else visual
    return [Frame(visual[:, at], proprio[:, at]) for at in range(count)]


def rollout_cost(model, config):
    first, goal = random_frames(model, 2)
    none = model.action_bounds[None, :0]
    return RolloutCost(Rollout(model, config.feedback), config, [first], none, goal)
