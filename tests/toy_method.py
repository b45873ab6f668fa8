"""A third method: behaviour cloning of the collector, from coarse pixels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from swm_ray import protocols as swm


class CloneConfig(swm.TrainingConfig):
    hidden: int = 16


class CloningConfig(swm.RunConfig):
    data: swm.DataConfig = swm.DataConfig()
    clone: CloneConfig = CloneConfig()
    eval: swm.EvalConfig = swm.EvalConfig()
    runtime: swm.RuntimeConfig = swm.RuntimeConfig()


class Pairs(NamedTuple):
    frames: torch.Tensor
    actions: torch.Tensor


class Clone(nn.Module):
    def __init__(self, hidden, bounds):
        super().__init__()
        self.hidden, self.bounds = hidden, bounds
        self.net = nn.Sequential(
            nn.AdaptiveAvgPool2d(4),
            nn.Flatten(),
            nn.Linear(48, hidden),
            nn.Tanh(),
            nn.Linear(hidden, len(bounds[0])),
        )

    @property
    def device(self):
        return self.net[-1].weight.device

    def stored_settings(self):
        return {"hidden": self.hidden, "bounds": self.bounds}

    def guess(self, frames):
        return self.net(frames.permute(0, 3, 1, 2) / 255)

    def forward(self, batch):
        loss = (self.guess(batch.frames) - batch.actions).square().mean()
        return swm.Loss(loss, {"loss": loss.detach()})

    def reset(self, seed=None):
        pass

    @torch.no_grad()
    def act(self, observation):
        frame = torch.tensor(observation["image"], device=self.device)
        return self.guess(frame[None])[0].cpu().numpy().clip(*np.float32(self.bounds))


@dataclass
class CloneTask(swm.TrainingTask):
    config: CloneConfig
    seed: int
    episodes: Any
    held: np.ndarray
    name: str = "clone"

    def build(self):
        return Clone(self.config.hidden, self.episodes.facts(0)["action_bounds"])

    def objective(self, model, workers):
        return model

    def optimisers(self, model):
        return [torch.optim.Adam(model.parameters())]

    def batch(self, step, workers, held=False):
        rng, store = np.random.default_rng([self.seed, step]), self.episodes
        episodes = rng.choice(np.flatnonzero(self.held == held), self.config.batch)
        rows = store.first_frames[episodes] + rng.integers(store.lengths[episodes] - 1)
        actions = store.gather("actions", rows - episodes)
        return Pairs(torch.from_numpy(store.frames(rows)), torch.from_numpy(actions))

    def validate(self, model, device):
        batch = Pairs(*(part.to(device) for part in self.batch(0, None, held=True)))
        return {"loss": model(batch).value.item()}


def train_clone(context):
    config = context.config

    def task():
        episodes, held = context.once(swm.collected), swm.held_out(context.run, config)
        return CloneTask(config.clone, config.seed, episodes, held)

    return {"clone/loss": context.train("clone", task)["metrics"]["held_out_loss"]}, {}


class Cloning(swm.Method):
    schema = CloningConfig
    stages = (
        swm.COLLECT,
        swm.Stage(
            "clone",
            train_clone,
            needs=("collect",),
            reads=("clone", "data.holdout"),
            budget="clone.steps",
            weights="clone",
            cached=True,
            metrics=lambda config: ["clone/loss"],
        ),
        swm.returns_stage("clone"),
    )

    def preset(self, name):
        return {
            "data": {"episodes": 10, "steps": 5},
            "clone": {"steps": 6, "batch": 4},
            "eval": {"episodes": 2},
        }

    def load(self, run, config, device):
        return swm.load_weights(run.weights("clone"), lambda stored: Clone(**stored)).to(device)
