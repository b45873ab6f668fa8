"""Recordings of the example with two cameras, and untrained models that see it."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from toy_datasets import imported

from swm_ray.bench.recordings import write_npz
from swm_ray.cameras import cameras_of
from swm_ray.config.resolve import resolve
from swm_ray.planning.route import Route, RouteSizes
from swm_ray.swm.backbone import Backbone
from swm_ray.swm.compact.compressor import Compressor, CompressorSizes
from swm_ray.swm.compact.proposal import LearnedProposal, ProposalSizes
from swm_ray.swm.compact.subgoals import Subgoals, SubgoalSizes
from swm_ray.swm.dynamics.base import DynamicsSizes
from swm_ray.swm.model import WorldModel
from swm_ray.swm.sae import SparseAutoencoder

EXAMPLES = Path(__file__).parents[1] / "examples"
CARD = EXAMPLES / "cameras/two_cameras.yaml"
BallInBox = runpy.run_path(str(EXAMPLES / "cameras/two_cameras.py"))["BallInBox"]


class WithNumbers(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Dict(
            proprio=gym.spaces.Box(0, 1, (3,)), **env.observation_space
        )

    def observation(self, observation):
        return observation | {"proprio": np.float32(self.unwrapped.place)}


def recordings(cli, folder, episodes=8, cameras="front,top", flags=(), **looks):
    env, rng, made = BallInBox(**looks), np.random.default_rng(episodes), []
    for seed in rng.integers(2**30, size=episodes).tolist():
        actions = np.float32(rng.uniform(-1, 1, (6, 3))).repeat(5, axis=0)
        steps = [env.reset(seed=seed), *map(env.step, actions)]
        views = {name: [step[0][name] for step in steps] for name in ("front", "top")}
        states = [step[-1]["state"] for step in steps]
        made.append(views | {"action": actions, "state": states, "reward": actions[:, 0]})
    folder.parent.mkdir(exist_ok=True)
    return imported(cli, write_npz(folder, made), "--image", cameras, *flags).path


def untrained(discrete=False, **settings):
    torch.manual_seed(0)
    small = {"preset": "smoke", "backbone.layer": 1, "sae.latents": 32, "sae.top_k": 4}
    config = resolve(str(CARD), settings=(small | {"planner.cost": "terminal"} | settings).items())
    backbone = Backbone(config.backbone, cameras_of(BallInBox().reset()[0]))
    dynamics, width = config.dynamics, 2 * config.compress.width
    sizes = DynamicsSizes(backbone.patches, 32, 4, 3, 2, 0 if discrete else None, width)
    read = CompressorSizes(*backbone.grid, 32, 4, 8, 3 * dynamics.frameskip, 2)
    proposed = ProposalSizes(width, dynamics.history, dynamics.frameskip, 3, discrete)
    segments = SubgoalSizes(width, 100, dynamics.frameskip, 3)
    model = WorldModel(
        backbone,
        SparseAutoencoder(backbone.width, 32, 4),
        dynamics.component.bind()(dynamics, sizes),
        config.planner,
        torch.device("cpu"),
        route := Route(RouteSizes(32 * backbone.patches, 4, 6, 2, (1, 1))),
        budget=config.eval.budget,
        compressor=(compressor := Compressor(config.compress, read)),
        proposal=LearnedProposal(config.proposal, proposed),
        subgoals=Subgoals(config.subgoals, segments) if config.planner.subgoals else None,
    )
    if config.planner.subgoals:
        model.subgoals.starts.normal_()
        model.subgoals.actions.uniform_()
    fitted = compressor.components.table, route.projection, route.places, route.lengths
    for weights in (*fitted, *compressor.parameters(), *model.proposal.parameters()):
        weights.add_(0.1 * torch.randn_like(weights))
    for weights in model.dynamics.parameters():
        weights.add_(0.1 * torch.randn_like(weights))
    model.dynamics.action_bounds[0] *= not discrete
    model.dynamics.action_scale.set(torch.tensor([0.2, 0.5, 0.3]), torch.full((3,), 0.5))
    return model
