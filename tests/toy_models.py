"""Small models and batches for tests of the plain PyTorch parts."""

import torch

from swm_ray.planning.costs import TerminalCost
from swm_ray.planning.search import Search
from swm_ray.sparse.codes import select_top_k
from swm_ray.swm.dynamics.objective import StoredWindows, dense_visual
from swm_ray.swm.dynamics.rollout import Frame
from swm_ray.swm.dynamics.vit import DynamicsSizes, VitDynamics
from swm_ray.swm.dynamics.vit_rollout import CachedRollout
from swm_ray.swm.scoring import RolloutCost
from swm_ray.swm.settings import DynamicsConfig
from swm_ray.training.standardiser import Standardiser

PATCHES, CHANNELS, TOP_K = 4, 24, 5


def tiny_dynamics(**settings):
    torch.manual_seed(0)
    small = dict(depth=2, heads=2, head_width=4, mlp_width=16, dropout=0.0, batch=3, frameskip=2)
    config = DynamicsConfig(**small | settings)
    return VitDynamics(
        config, DynamicsSizes(PATCHES, CHANNELS, TOP_K if config.sparse else None, 2, 3)
    )


def random_windows(model, frames=None):
    config = model.config
    frames = frames or config.window_frames
    values, indices = torch.randn(config.batch, frames, PATCHES, CHANNELS), None
    if config.sparse:
        codes = select_top_k(values, TOP_K)
        values, indices = codes.values, codes.indices
    actions = torch.randn(config.batch, (frames - 1) * config.frameskip, 2)
    return StoredWindows(values, indices, torch.randn(config.batch, frames, 3), actions)


def random_frames(model, count):
    """As a rollout takes them, on the model's device."""
    windows, device = random_windows(model, count), model.action_bounds.device
    visual = dense_visual(windows.values, windows.indices, CHANNELS)[:1].to(device)
    proprio = model.embed(model.window(visual, *(part[:1].to(device) for part in windows[2:])))[
        0
    ].proprio
    visual = select_top_k(visual, TOP_K) if model.config.sparse else visual
    return [Frame(visual[:, at], proprio[:, at]) for at in range(count)]


def rollout_cost(model, config):
    first, goal = random_frames(model, 2)
    none = model.action_bounds[None, :0]
    return RolloutCost(
        CachedRollout(model, config.feedback), TerminalCost(None), config, [first], none, goal
    )


def search_of(problem, config):
    """In units that are standardised already."""
    width = (len(problem.low),)
    scale = Standardiser(width, width).to(problem.low.device)
    return Search(None, None, problem.low, problem.high, config, problem, scale)
