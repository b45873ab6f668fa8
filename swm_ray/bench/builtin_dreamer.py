"""RLlib's own DreamerV3, as the baseline of `bench dreamer`.

It has a process to itself, because our learner changes the allocator of the one that it runs in.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from ray.rllib.algorithms.dreamerv3 import DreamerV3Config, utils
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import SampleBatch

from swm_ray.bench.results import Machine
from swm_ray.bench.timing import Contender
from swm_ray.dreamer.inputs import Sequences
from swm_ray.dreamer.settings import DreamerConfig, ModelConfig
from swm_ray.envs.headless import load_triton
from swm_ray.errors import RunError

_SIZES = ("nano", "micro", "mini", "XXS", "XS", "S", "M", "L", "XL")

_held: dict[str, Any] = {}  # the learner and its steps, in the baseline's process


@contextmanager
def builtin_update(
    config: DreamerConfig, batch: Sequences, host: Machine
) -> Iterator[Contender | None]:
    """One update of its Learner, if it has a model of our sizes. A Learner alone starts no Ray."""
    size = next((size for size in _SIZES if _same_sizes(size, config.model)), None)
    if size is None:
        yield None
        return
    with ProcessPoolExecutor(
        1, get_context("spawn"), warnings.simplefilter, ("ignore",)
    ) as process:

        def call(function: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return process.submit(function, *arguments).result()
            except BrokenExecutor:
                raise RunError(
                    "the process of RLlib's DreamerV3 was lost. At size S it needs 9 GB of memory"
                ) from None

        call(_build, size, config.policy.horizon, _as_replayed(batch), host)
        yield Contender(_one_update, call=call, warm_ups=0)


def _as_replayed(batch: Sequences) -> dict[str, NDArray]:
    assert batch.image is not None
    steps = {
        Columns.OBS: batch.image / 127.5 - 1,
        Columns.ACTIONS: batch.action,
        "actions_ints": batch.action.argmax(dim=-1),
        Columns.REWARDS: batch.reward,
        "is_first": batch.first.float(),
        "is_last": batch.terminal.float(),
        "is_terminated": batch.terminal.float(),
    }
    return {name: values.numpy() for name, values in steps.items()}


def _build(size: str, horizon: int, steps: dict[str, NDArray], host: Machine) -> None:
    logging.disable(logging.WARNING)  # of RLlib's own deprecations
    load_triton()
    torch.set_num_threads(host.threads)
    if on_gpu := host.device == "cuda":
        torch.set_float32_matmul_precision("high")
    batch, length, *image = steps[Columns.OBS].shape
    config = DreamerV3Config().learners(num_gpus_per_learner=int(on_gpu))
    config.training(model_size=size, batch_size_B=batch, batch_length_T=length, horizon_H=horizon)
    seen = spaces.Box(-1, 1, image, np.float32)
    chosen: spaces.Space = spaces.Discrete(steps[Columns.ACTIONS].shape[-1])
    spec = config.get_multi_rl_module_spec(spaces={DEFAULT_MODULE_ID: (seen, chosen)})
    _held.update(learner=config.learner_class(config=config, module_spec=spec), steps=steps)
    _held["learner"].build()


def _one_update() -> None:
    _held["learner"].update(batch=SampleBatch(_held["steps"]).as_multi_agent())


def _same_sizes(size: str, model: ModelConfig) -> bool:
    return (
        utils.get_gru_units(size) == model.recurrent
        and utils.get_num_z_categoricals(size) == model.latents
        and utils.get_num_z_classes(size) == model.classes
        and utils.get_dense_hidden_units(size) == model.units
        and utils.get_num_dense_layers(size) == model.layers
        and utils.get_cnn_multiplier(size) == model.cnn_depth
    )
