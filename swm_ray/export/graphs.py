"""What a method gives to be exported, and the folder that is written from it."""

import json
import logging
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from swm_ray.buckets.path import AnyPath
from swm_ray.errors import InputError, RunError, describe
from swm_ray.storage.folders import check_empty

DESCRIPTION = "model.json"

_OPSET = 20
_TOLERANCE = 1e-2  # of an output's length. A unit at the edge of the top k may go either way
_TIMED_CALLS = 5


class Graph(NamedTuple):
    """`run` takes the inputs in their order. `free` names the axes whose size may change."""

    run: Callable[..., tuple[Tensor, ...]]
    inputs: dict[str, Tensor]  # examples
    outputs: tuple[str, ...]
    free: Mapping[str, Mapping[int, str]] = {}
    searches: bool = False  # then rounding may decide between candidates, and so the outputs


class Export(NamedTuple):
    networks: list[nn.Module]  # all that the graphs run
    graphs: dict[str, Graph]
    facts: dict[str, Any]


class _Traced(nn.Module):
    def __init__(self, networks: list[nn.Module], graph: Graph) -> None:
        super().__init__()
        self.networks, self._run = nn.ModuleList(networks), graph.run

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self._run(*inputs)


def check_replaceable(folder: AnyPath) -> None:
    """Only this command's own files are ever written over."""
    with suppress(OSError, ValueError):
        if "swm_ray" in json.loads((folder / DESCRIPTION).read_bytes()):
            return
    check_empty(folder, "an export")


def write_export(export: Export, folder: Path, facts: Mapping[str, Any]) -> dict[str, Any]:
    """Each graph is run once it is written, and must give what the model does."""
    graphs = {}
    for name, graph in export.graphs.items():
        _convert(
            name, _Traced(export.networks, graph).eval(), graph, file := folder / f"{name}.onnx"
        )
        graphs[name] = {"file": file.name} | _tried(name, graph, file)
    description = {"format": 1, **facts, **export.facts, "graphs": graphs}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1) + "\n")
    return description


def _convert(name: str, module: nn.Module, graph: Graph, file: Path) -> None:
    free = tuple(dict(graph.free.get(key, {})) for key in graph.inputs)
    for talker in ("torch.onnx", "onnxscript"):
        logging.getLogger(talker).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                module,
                tuple(graph.inputs.values()),
                input_names=[*graph.inputs],
                output_names=graph.outputs,
                dynamic_shapes=(free,) if graph.free else None,
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.errors.OnnxExporterError as error:
        cause = error.__cause__ or error
        if isinstance(cause, InputError):
            raise cause from None
        raise InputError(
            f"torch cannot export the graph '{name}': {describe(cause)}. A model or cost of your "
            "own must not branch on a tensor's values, or leave torch"
        ) from None
    assert program
    for node in program.model.graph.all_nodes():  # which hold this machine's paths
        node.metadata_props.clear()
    program.save(file)


def _tried(name: str, graph: Graph, file: Path) -> dict[str, Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    inputs, seconds = {key: one.numpy() for key, one in graph.inputs.items()}, []
    for _ in range(_TIMED_CALLS):
        began = time.perf_counter()
        outputs = dict(zip(graph.outputs, session.run(None, inputs), strict=True))
        seconds.append(time.perf_counter() - began)
    with torch.no_grad():
        wanted = graph.run(*graph.inputs.values())
    for (key, found), own in zip(outputs.items(), wanted, strict=True):
        error, length = (np.linalg.norm(np.float32(one)) for one in (found - own.numpy(), own))
        if not np.isfinite(error) or (error > _TOLERANCE * length + 1e-5 and not graph.searches):
            raise RunError(f"the exported '{name}' gives another '{key}' than the model does")

    def described(key: str, array: Any) -> dict[str, Any]:
        sizes = [graph.free.get(key, {}).get(axis, size) for axis, size in enumerate(array.shape)]
        return {"shape": sizes, "dtype": array.dtype.name}

    return {
        "inputs": {key: described(key, array) for key, array in inputs.items()},
        "outputs": {key: described(key, array) for key, array in outputs.items()},
        "seconds": round(median(seconds), 5),
    }
