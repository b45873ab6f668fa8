"""Checks that come before Ray or torch is loaded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.analysis.goals import takes_recorded_goals
from swm_ray.analysis.inside.request import check_settings
from swm_ray.config.dreamer import DreamerConfig
from swm_ray.config.methods import RunConfig
from swm_ray.config.swm import SwmConfig
from swm_ray.data.dataset import Dataset
from swm_ray.envs.actions import Actions
from swm_ray.envs.checks import check_acting, check_planning, tried
from swm_ray.errors import InputError
from swm_ray.log import notice
from swm_ray.runtime.backbone_source import architecture, find_weights, is_repository
from swm_ray.runtime.local import joins_cluster
from swm_ray.runtime.resources import Resources, this_machine

_READ_BY_PLANNING_CHECK: dict[str, Any] = {
    "env": True,
    "data": True,
    "dynamics": {"history", "rollout_steps", "frameskip", "proprio"},
    "eval": {"success_distance", "success_rule"},
}


class Sample(NamedTuple):
    """What a run's data will be like."""

    observation: dict[str, NDArray]
    frames: int
    metrics: Sequence[str] = ()  # those that depend on the environment or the data


class _Simulator(NamedTuple):
    observation: dict[str, NDArray]
    metrics: list[str]
    actions: Actions


class TriedEnvs:
    """Environments that have been tried, each under the settings that its check reads."""

    def __init__(self) -> None:
        self._agents: dict[str, dict[str, NDArray]] = {}
        self._simulators: dict[str, _Simulator] = {}
        self._datasets: dict[str, Dataset] = {}

    def dataset(self, path: str) -> Dataset:
        if path not in self._datasets:
            (dataset := Dataset.open(path)).verify()
            self._datasets[path] = dataset
        return self._datasets[path]

    def agent(self, config: DreamerConfig) -> dict[str, NDArray]:
        key = config.model_dump_json(include={"env": True, "atc": {"enabled", "shift"}})
        if key not in self._agents:
            with tried(config) as env:
                self._agents[key] = check_acting(env, config)
        return self._agents[key]

    def simulator(self, config: SwmConfig) -> _Simulator:
        key = config.model_dump_json(include=_READ_BY_PLANNING_CHECK)
        if key not in self._simulators:
            with tried(config) as env:
                found = _Simulator(*check_planning(env, config), Actions.of(env.action_space))
            self._simulators[key] = found
        config.planner.check_actions(discrete=bool(self._simulators[key].actions.choices))
        return self._simulators[key]


def check_machine(config: RunConfig) -> None:
    """A cluster's size is known only once it is joined."""
    if not joins_cluster():
        Resources([this_machine()], config.runtime)


def check_evaluation(config: RunConfig) -> None:
    if isinstance(config, DreamerConfig):
        TriedEnvs().agent(config)
    elif config.env.entry_point:
        TriedEnvs().simulator(config)


def check_training(config: RunConfig, has_backbone: bool, envs: TriedEnvs | None = None) -> Sample:
    envs = envs or TriedEnvs()
    if isinstance(config, DreamerConfig):
        return Sample(envs.agent(config), min(config.train.steps, config.train.capacity))
    data, simulated = config.data, envs.simulator(config) if config.env.entry_point else None
    if data.path:
        sample = _check_dataset(config, envs.dataset(data.path), simulated)
    else:
        assert simulated
        sample = Sample(
            simulated.observation, data.episodes * data.frames_per_episode, simulated.metrics
        )
    architecture(config.backbone)
    check_settings(config, config.analysis.after_training)
    if not (has_backbone or is_repository(config.backbone)):
        find_weights(config.backbone)
    flat, workers = config.flat(), config.runtime.train_workers or 1
    for key in ("sae.batch", "sae.view_batch", "dynamics.batch"):
        if flat[key] and flat[key] < workers:
            raise InputError(f"{key} ({flat[key]}) is less than runtime.train_workers ({workers})")
    return sample


def _warn_of_differences(where: str, dataset: Dataset, simulated: _Simulator) -> None:
    ours, theirs = np.array(simulated.actions.bounds), np.array(dataset.action_bounds)
    if not dataset.choices and not np.allclose(theirs.clip(*ours), theirs):
        notice(
            f"warning: {where} has actions within {theirs.round(3).tolist()}, and the environment "
            f"clips them to {ours.round(3).tolist()}. Check that their units are the same"
        )
    if dataset.frame_shape != (shape := list(simulated.observation["image"].shape)):
        notice(
            f"warning: {where} has frames of {dataset.frame_shape}, and the environment of "
            f"{shape}. The model may see them differently. env.image_size sets the second"
        )


def _check_recorded_goals(where: str, config: SwmConfig, dataset: Dataset, held: NDArray) -> None:
    store, frameskip = dataset.store, config.dynamics.frameskip
    longest = held[store.lengths[held].argmax()]
    most = (store.lengths[longest] - 1) // frameskip * frameskip
    if most < config.eval.goal_steps:
        with tried(config) as env:
            if takes_recorded_goals(env, store.excerpt(int(longest)).states[most]):
                raise InputError(
                    f"{where} gives goals at most {most} steps away, in its longest held-out "
                    f"episode. Lower eval.goal_steps ({config.eval.goal_steps})"
                )


def _check_dataset(config: SwmConfig, dataset: Dataset, simulated: _Simulator | None) -> Sample:
    data, dynamics, where = config.data, config.dynamics, f"--data: {config.data.path}"
    if data.episodes > dataset.episodes:
        raise InputError(f"{where} has {dataset.episodes} episodes. Lower data.episodes")
    if dynamics.proprio and not dataset.proprio_width:
        raise InputError(f"{where} has no proprioception. Set dynamics.proprio=false")
    recorded = Actions(dataset.action_bounds, dataset.choices)
    config.planner.check_actions(discrete=bool(recorded.choices))
    needs = {"dynamics.history": (dynamics.window_frames - 1) * dynamics.frameskip}
    if simulated:
        observation, metrics, actions = simulated
        if not actions.admits(recorded):
            raise InputError(
                f"{where} has {recorded}, but '{config.env.name}' takes {actions}. "
                "Name the environment that the data comes from, or drop --env"
            )
        _warn_of_differences(where, dataset, simulated)
        if dynamics.proprio and dataset.proprio_width != len(observation["proprio"]):
            raise InputError(
                f"{where} has {dataset.proprio_width} numbers of proprioception, and "
                f"'{config.env.name}' {len(observation['proprio'])}. Set dynamics.proprio=false"
            )
    else:
        metrics = ["plan/action_error", "plan/net_action_error"]
        metrics += ["plan/action_accuracy"] if recorded.choices else []
        needs["planner.horizon"] = config.planner.horizon * dynamics.frameskip
    steps = dataset.store.lengths[: data.episodes] - 1
    held = dataset.split(data.episodes).held_out(data.episodes, data.holdout)
    longest = min(steps[held].max(), steps[~held].max())
    for key, needed in needs.items():
        if longest < needed:
            raise InputError(
                f"{where} needs training and held-out episodes of {needed} steps, and one of the "
                f"two has at most {longest}. Lower {key} or dynamics.frameskip"
            )
    if simulated:
        _check_recorded_goals(where, config, dataset, np.flatnonzero(held))
    frames = int(np.sum(steps // data.frame_stride + 1))
    return Sample({"image": dataset.store.frames([0])[0]}, frames, metrics)
