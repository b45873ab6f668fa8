"""Hashes of the inputs that no setting shows."""

from swm_ray.config.stages import digest
from swm_ray.config.swm import SwmConfig
from swm_ray.data.dataset import Dataset
from swm_ray.envs.factories import function_digest
from swm_ray.envs.loading import source_digest


def episodes_digest(config: SwmConfig) -> str:
    collector = function_digest("data.collector", config.data.collector, config.env.path)
    return source_digest(config.env) + collector + recorded_digest(config)


def recorded_digest(config: SwmConfig) -> str:
    if not config.data.path:
        return ""
    dataset = Dataset.open(config.data.path)
    return digest(dataset.hash, dataset.action_bounds, dataset.choices)
