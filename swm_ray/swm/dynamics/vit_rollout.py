"""The planners' rollout. It predicts what `VitDynamics.imagine` does, with less work.

- A frame passes the blocks once for as long as the window grows, as its keys and values are kept.
- The last block turns only the newest frame into a prediction.
- Observed frames and the actions between them are computed once for all candidates.
- Codes stay sparse, and their standardisation is folded into the first and last layers.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from swm_ray.sparse.codes import SparseCodes, Visual, as_dense, in_cpu_floats, select_top_k
from swm_ray.sparse.edits import Edit
from swm_ray.sparse.products import product
from swm_ray.swm.dynamics.base import Feedback
from swm_ray.swm.dynamics.rollout import Frame, Rollout

if TYPE_CHECKING:
    from swm_ray.swm.dynamics.vit import VitDynamics

_CACHED_TOKENS = 512  # a frame, over the candidates that a CPU rolls out at once


class CachedRollout(Rollout):
    model: "VitDynamics"

    def __init__(self, model: "VitDynamics", feedback: Feedback, edit: Edit | None = None) -> None:
        super().__init__(model, edit)
        self.feedback, self.at_once = feedback, max(1, _CACHED_TOKENS // model.sizes.patches)
        self._mean, self._spread = model.visual_scale.mean, model.visual_scale.spread
        if model.projected:
            self._table = (model.unit_vectors.weight / self._spread).T.contiguous()
            self._offset = self._mean @ self._table
            self._head = model.head.weight * self._spread
            self._bias = model.visual_scale.restore(model.head.bias)

    def frames(self, observed: list[Frame], past: Tensor, future: Tensor) -> Iterator[Frame]:
        model, transformer = self.model, self.model.transformer
        past, future = (model.action_embedder(model.joined(part)) for part in (past, future))
        passes = 2 if future.requires_grad else 1  # a backward pass counts as one more
        window = [
            self._tokens(*pair, passes) for pair in zip(observed[:-1], past.unbind(1), strict=True)
        ]
        frame, memory = observed[-1], transformer.empty_memory()
        for action in future.unbind(dim=1):
            window.append(self._tokens(frame, action, passes))
            if len(window) > model.config.history:  # every frame's position changes
                window, memory = window[1:], transformer.empty_memory()
            for at in range(len(memory[0]), len(window)):
                newest = at == len(window) - 1
                tokens = transformer.advance(window[at], memory, newest)
                self.flops += passes * len(tokens) * transformer.flops(at, newest)
            self.model_steps += passes * len(action)
            self.token_ops += passes * len(action) * model.token_ops(len(window))
            frame = self._predict(tokens, frame.visual, passes).under(self.edit)
            yield frame

    def _tokens(self, frame: Frame, action: Tensor, passes: int) -> Tensor:
        visual = frame.visual
        if self.model.projected:
            gathered = isinstance(visual, SparseCodes) and in_cpu_floats(visual.values)
            units = visual.indices.shape[-1] if gathered else visual.shape[-1]  # type: ignore[union-attr]
            visual = product(visual, self._table) - self._offset
            self.flops += passes * 2 * units * visual.numel()
        else:
            visual = self.model.visual_scale(as_dense(visual))
        shape = (len(action), self.model.sizes.patches, -1)
        parts = (visual, frame.proprio[:, None], action[:, None])
        return torch.cat([part.expand(shape) for part in parts], dim=-1)

    def _predict(self, tokens: Tensor, before: Visual, passes: int) -> Frame:
        model, top_k = self.model, self.model.sizes.top_k
        if model.projected:
            visual = functional.linear(tokens, self._head).to(self._bias.dtype).add_(self._bias)
            self.flops += passes * 2 * model.token_width * visual.numel()
        else:
            visual = model.visual_scale.restore(tokens[..., : model.width])
        if model.config.carry:
            gate = model.carry_gate(tokens).sigmoid()
            if isinstance(before, SparseCodes):
                carried = gate * before.values
                visual.addcmul_(gate, self._mean, value=-1)
                visual.scatter_add_(-1, before.indices.expand_as(carried), carried)
            else:
                visual.addcmul_(gate, before - self._mean)
        proprio = tokens[..., model.width : model.width + model.proprio_width].mean(dim=1)
        if top_k is None:
            return Frame(visual, proprio)
        return Frame(
            select_top_k(visual, top_k) if self.feedback == "topk" else visual.relu(), proprio
        )
