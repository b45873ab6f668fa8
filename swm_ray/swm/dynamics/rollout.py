"""Rolling many candidates out from the same observed frames."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from swm_ray.sparse.codes import Visual, as_dense
from swm_ray.sparse.edits import Edit
from swm_ray.swm.dynamics.base import Dynamics, History

_flops: WeakKeyDictionary[Dynamics, dict[int, int]] = WeakKeyDictionary()  # by horizon


class Frame(NamedTuple):
    """One moment, for each of N candidates or for all alike."""

    visual: Visual  # the latent: [N or 1, ...]
    proprio: Tensor  # embedded: [N or 1, width]

    def under(self, edit: Edit | None) -> "Frame":
        return self._replace(visual=edit(self.visual)) if edit else self


class Rollout:
    """Of a model whose weights no longer change. It adds up the compute that it spends."""

    at_once: int | None = None  # the candidates that a CPU's cache holds

    def __init__(self, model: Dynamics, edit: Edit | None = None) -> None:
        self.model, self.edit = model, edit
        self.model_steps = self.token_ops = self.flops = 0

    def parts(self, candidates: Tensor) -> tuple[Tensor, ...]:
        return candidates.split((candidates.is_cpu and self.at_once) or len(candidates))

    def frames(self, observed: list[Frame], past: Tensor, future: Tensor) -> Iterator[Frame]:
        """Yield each later frame.

        Standardised actions lie between the observed frames, `past` [1, S, A], and after them,
        `future` [N, S, A].
        """
        model, count = self.model, len(future)
        seen = [torch.stack([*map(as_dense, part)], dim=1) for part in zip(*observed, strict=True)]
        actions = model.joined(torch.cat([past.expand(count, -1, -1), future], dim=1))
        given = History(*(part.expand(count, *part.shape[1:]) for part in seen), actions)  # type: ignore[call-arg]
        latents = model.follow(given)
        passes = count * (2 if future.requires_grad else 1)  # a backward pass counts as one more
        self.model_steps += passes * latents.shape[1]
        self.token_ops += passes * latents[0].numel()
        self.flops += passes * self._flops_of_one(given, latents.shape[1])
        edit = self.edit if model.predicts_codes() else None
        return (Frame(one, one.new_zeros(count, 0)).under(edit) for one in latents.unbind(dim=1))

    def _flops_of_one(self, given: History, horizon: int) -> int:
        if horizon not in (known := _flops.setdefault(self.model, {})):
            with torch.no_grad(), FlopCounterMode(display=False) as counter:
                self.model.follow(History(*(part[:1].detach() for part in given)))
            known[horizon] = counter.get_total_flops()
        return known[horizon]
