"""Dreamer end to end: a real environment, the runner, the replay and the learner."""

import math
import shutil
from collections.abc import Mapping
from statistics import median

from swm_ray.bench.results import Machine, Timing
from swm_ray.bench.timing import seconds_of
from swm_ray.cluster.connect import connect
from swm_ray.config.common import MachineConfig
from swm_ray.dreamer.graphs import WARM_UPS
from swm_ray.dreamer.rllib.config import DreamerATCConfig
from swm_ray.log import notice

_LAP_SECONDS = {"smoke": 0.2, "cpu": 2.0, "paper": 2.0}


def steps_per_second(
    runs: Mapping[str, tuple[str, str]], updates: Mapping[str, Timing], repeats: int, host: Machine
) -> dict[str, float]:
    """The median rate of each card and preset, after its start-up, prefill and first updates."""
    with connect(MachineConfig()):
        return {
            name: _rate(card, preset, updates[name].median, repeats, host)
            for name, (card, preset) in runs.items()
        }


def _rate(card: str, preset: str, update_seconds: float, repeats: int, host: Machine) -> float:
    notice(f"{card}, {preset} preset: agent steps")
    config = DreamerATCConfig().environment(card).training(preset=preset)
    algorithm = config.learners(num_gpus_per_learner=int(host.device == "cuda")).build_algo()
    train = algorithm.settings.train

    def steps_for(updates: float) -> int:
        return math.ceil(math.ceil(updates) * train.batch * train.length / train.ratio)

    def advance(steps: int) -> None:
        algorithm.step_limit = algorithm.agent_steps + steps
        while algorithm.agent_steps < algorithm.step_limit:
            algorithm.training_step()

    try:
        advance(train.prefill + steps_for(WARM_UPS + 1 if host.device == "cuda" else 1))
        lap = steps_for(_LAP_SECONDS[preset] / update_seconds)
        return lap / median(seconds_of(lambda: advance(lap), host.device) for _ in range(repeats))
    finally:
        algorithm.stop()
        shutil.rmtree(algorithm.logdir)  # RLlib makes an empty one under the home folder
