"""The three optimisers, and the update that moves them."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from swm_ray.dreamer.model import Dreamer
from swm_ray.training.objective import Workers


class Optimisers:
    def __init__(self, model: Dreamer, frozen: Collection[str] = ()) -> None:
        self.model = model
        networks = dict([*model.world.named_children(), *model.behaviour.named_children()])
        self._frozen = [weight for name in frozen for weight in networks[name].parameters()]
        world, policy = model.config.model, model.config.policy
        shared = [*model.world.parameters(), *(model.atc.parameters() if model.atc else ())]
        shared += model.losses.parameters()
        parts = {
            "world_model": (shared, world.learning_rate, 1e-8),
            "actor": (model.behaviour.actor.parameters(), policy.learning_rate, 1e-5),
            "critic": (model.behaviour.critic.parameters(), policy.learning_rate, 1e-5),
        }
        self.named: dict[str, torch.optim.Optimizer] = {}
        self._clips = {"world_model": world.clip, "actor": policy.clip, "critic": policy.clip}
        for name, (weights, rate, epsilon) in parts.items():
            trained = [weight for weight in weights if weight.requires_grad]
            self.named[name] = torch.optim.Adam(
                trained, rate, eps=epsilon, fused=True, capturable=model.device.type == "cuda"
            )

    def reset_settings(self) -> None:
        """Loading an optimiser's state also loads the learning rate and device settings it had."""
        for optimiser in self.named.values():
            optimiser.param_groups[0].update(optimiser.defaults)

    def step(self, loss: Tensor, workers: Workers) -> None:
        """Descend the sum of every worker's loss."""
        for optimiser in self.named.values():
            optimiser.zero_grad()
        loss.backward()
        for weight in self._frozen:
            weight.grad = None
        for name, optimiser in self.named.items():
            weights = [w for w in optimiser.param_groups[0]["params"] if w.grad is not None]
            if not weights:
                continue
            if workers.count > 1:
                total = workers.total(torch.cat([weight.grad.flatten() for weight in weights]))
                for weight, part in zip(
                    weights, total.split([w.numel() for w in weights]), strict=True
                ):
                    weight.grad.copy_(part.view_as(weight))
            nn.utils.clip_grad_norm_(weights, self._clips[name], foreach=True)
            optimiser.step()
        self.model.update_targets()
