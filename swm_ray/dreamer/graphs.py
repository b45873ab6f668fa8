"""A whole update as one CUDA graph. Launched singly, its many small kernels leave a GPU idle."""

from collections.abc import Callable

import torch
from torch import Tensor

from swm_ray.dreamer.inputs import Sequences

Step = Callable[[Sequences], dict[str, Tensor]]

WARM_UPS = 3  # they compile, choose kernels and create Adam's state, which a capture cannot


class Graphed:
    """Each call has the effect of one call of `step`.

    A replay reads and writes the memory that the capture did, so batches keep one shape and
    weights change in place. Whatever else `step` does in Python happens no more.
    """

    def __init__(self, step: Step) -> None:
        self._step, self._calls = step, 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stream = torch.cuda.Stream()

    def __call__(self, batch: Sequences) -> dict[str, Tensor]:
        self._calls += 1
        if self._calls <= WARM_UPS:
            return self._warm_up(batch)
        if self._graph is None:
            self._batch = batch.map(Tensor.clone)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self._stream):
                self._metrics = self._step(self._batch)
            self._graph = graph
        for fixed, part in zip(self._batch, batch, strict=True):
            if fixed is not None and part is not None:
                fixed.copy_(part)
        self._graph.replay()
        return {name: value.clone() for name, value in self._metrics.items()}

    def _warm_up(self, batch: Sequences) -> dict[str, Tensor]:
        """On the stream of the capture, because autograd and cuBLAS keep state for each stream."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            metrics = self._step(batch)
        torch.cuda.synchronize()
        return metrics
