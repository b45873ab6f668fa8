"""Further losses that join a model's own."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

from swm_ray.config.losses import LossConfig, loss_components
from swm_ray.errors import InputError
from swm_ray.training.objective import Loss, Losses, as_loss


class AuxiliaryLosses(nn.Module):
    """Each is called with the model and a step's tensors. A module's weights train too."""

    def __init__(self, key: str, losses: Mapping[str, LossConfig], model: nn.Module) -> None:
        super().__init__()
        self.key, self.owned = key, nn.ModuleList()
        self._terms: list[tuple[str, float, Callable[..., Losses]]] = []
        theirs = {*model.parameters()}
        for (label, loss), component in zip(
            losses.items(), loss_components(key, losses), strict=True
        ):
            if isinstance(term := component.make(model), nn.Module):
                if theirs & {*term.parameters()}:
                    raise InputError(
                        f"{component.key}: '{loss.name}' keeps a part of the model as an "
                        "attribute. Use the model that each call is given, or a copy"
                    )
                self.owned.append(term)
            self.include(label, loss.weight, term)

    def include(self, label: str, weight: float, term: Callable[..., Losses]) -> None:
        self._terms.append((label, weight, term))

    def forward(self, own: Loss, model: nn.Module, step: Any, share: float) -> Loss:
        """Their weighted sum added to `own`, with metrics named `<label>_loss` and so on."""
        total, metrics = own.value, dict(own.metrics)
        for label, weight, term in self._terms:
            loss, more = as_loss(f"{self.key}.{label}", term(model, step), share)
            named = {
                f"{label}_{name}": one for name, one in ({"loss": loss.detach()} | more).items()
            }
            if taken := named.keys() & metrics.keys():
                raise InputError(f"{self.key}.{label}: '{min(taken)}' is taken. Change the label")
            total, metrics = total + weight * loss, metrics | named
        return Loss(total, metrics)

    def after_update(self, model: nn.Module) -> None:
        for _, _, term in self._terms:
            if hook := getattr(term, "after_update", None):
                hook(model)
