"""What is checked of a run before Ray or torch is loaded."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import Cameras, described
from swm_ray.data.episodes import pack_frame
from swm_ray.data.mixture import Mixture
from swm_ray.engine.collect import pictured_data
from swm_ray.engine.init import starting_run
from swm_ray.engine.method import Forecast, Ranking
from swm_ray.envs.actions import Actions
from swm_ray.envs.checks import tried
from swm_ray.envs.factories import Env
from swm_ray.envs.frames import cameras_in
from swm_ray.envs.loading import build_env
from swm_ray.errors import InputError
from swm_ray.evaluation.goals import takes_recorded_goals
from swm_ray.log import notice
from swm_ray.report.frames import SHOWN_FRAMES
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.backbone_source import architecture, find_weights, local_file
from swm_ray.swm.env_check import check_planning
from swm_ray.swm.init_check import check_fits_start
from swm_ray.swm.interpret.request import check_settings
from swm_ray.swm.jobs.patches import LARGE_BYTES
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.stages import has_backbone, lent_backbone

_RANKINGS = (
    Ranking("plan/success_rate", "max"),
    Ranking("plan/final_distance", "min"),
    Ranking("plan/action_error", "min"),
)
_READ_BY_PLANNING_CHECK: dict[str, Any] = {
    "env": True,
    "data": True,
    "dynamics": {"history", "rollout_steps", "frameskip", "proprio"},
    "planner": {"subgoals"},
    "subgoals": {"ahead"},
    "rounds": {"collector", "collector_options"},
    "eval": {"success_distance", "success_rule", "state_entries", "collector"},
}


class _Data(NamedTuple):
    """What a run's data will be like."""

    images: list[NDArray]  # of one episode
    frames: int
    metrics: Sequence[str]  # those that depend on the environment or the data
    actions: Actions
    cameras: Cameras
    proprio: int


class _Simulator(NamedTuple):
    observations: list[dict[str, NDArray]]
    metrics: list[str]
    actions: Actions
    cameras: Cameras


def try_simulator(config: SwmConfig, memo: dict[Any, Any]) -> _Simulator:
    key = config.model_dump_json(include=_READ_BY_PLANNING_CHECK)
    if key not in memo:
        with tried(config, _make_env) as env:
            memo[key] = _Simulator(
                *check_planning(env, config), Actions.of(env.action_space), cameras_in(env)
            )
    config.planner.check_actions(discrete=bool(memo[key].actions.choices))
    return memo[key]


def check_run(config: SwmConfig, run: RunFolder | None, memo: dict[Any, Any]) -> Forecast:
    data, simulated = config.data, try_simulator(config, memo) if config.env.entry_point else None
    if data.path:
        if (source := (data.path, config.env.camera)) not in memo:
            (dataset := pictured_data(config)).verify()
            for doubt in dataset.doubts:
                notice(doubt)
            memo[source] = dataset
        found = _check_dataset(config, memo[source], simulated)
    else:
        assert simulated
        frames = data.episodes * data.frames_per_episode
        images = [seen["image"] for seen in simulated.observations]
        proprio = len(simulated.observations[0].get("proprio", ()))
        found = _Data(images, frames, *simulated[1:], proprio)
    if start := starting_run(config, run):
        check_fits_start(config, start, found.cameras, found.actions, found.proprio)
    architecture(config.backbone)
    check_dynamics(config)
    check_settings(config, config.analysis.after_training)
    if local_file(config.backbone) and not ((run and has_backbone(run)) or lent_backbone(config)):
        find_weights(config.backbone)
    flat, workers = config.flat(), config.runtime.train_workers or 1
    for key in (
        "sae.batch",
        "sae.view_batch",
        "compress.batch",
        "proposal.batch",
        "subgoals.batch",
        "robust.batch",
        "dynamics.batch",
    ):
        if flat[key] and flat[key] < workers:
            raise InputError(f"{key} ({flat[key]}) is less than runtime.train_workers ({workers})")
    metrics = [*found.metrics]
    if config.planner.cost == "route" and config.eval.terminal_baseline:
        metrics += ["/terminal_".join(own.rsplit("/", 1)) for own in found.metrics]
    ranking = next(usual for usual in _RANKINGS if usual.metric in metrics)
    return Forecast(ranking, metrics, _expected_disk(config, found), found.images)


def check_dynamics(config: SwmConfig) -> None:
    if (component := config.dynamics.component).is_shipped:
        return
    from swm_ray.swm.dynamics.base import Dynamics

    kind = component.find()
    if (
        not (isinstance(kind, type) and issubclass(kind, Dynamics))
        or kind.rollout is Dynamics.rollout
    ):
        raise InputError(
            f"dynamics.model: '{component.name}' must inherit from swm_ray.protocols.Dynamics, "
            "and define `rollout`"
        )
    if config.planner.cost == "route":
        try:
            kind.require_codes("planner.cost=route")
        except InputError as error:
            raise InputError(f"{error}, or set planner.cost=terminal") from None


def _make_env(config: SwmConfig) -> Env:
    return build_env(config.env)


def _expected_disk(config: SwmConfig, found: _Data) -> dict[str, int]:
    """Bytes of each store, if no episode ends early and all frames compress like the first."""
    data, sae, frames = config.data, config.sae, found.frames
    patches, width = architecture(config.backbone)
    patches *= (views := len(found.cameras) or 1)
    frame_tokens = 2 * patches * width
    sizes = {
        "episodes": frames * len(pack_frame(found.images[0])),
        "features": frames * frame_tokens,
    }
    if config.dynamics.sparse:
        limits = (frames * (1 - data.holdout), sae.view_frames, (sae.patches or 0) / patches)
        viewed = math.ceil(min(filter(None, limits))) if sae.contrastive_weight else 0
        sizes |= {"views": 2 * viewed * frame_tokens, "codes": 4 * frames * patches * sae.top_k}
        if sizes["features"] > LARGE_BYTES:
            sizes["patches"] = math.ceil(min(filter(None, limits[::2]))) * frame_tokens
    if config.robust.enabled:
        sizes["restyled"] = config.robust.looks * (sizes["features"] + sizes.get("codes", 0))
    if config.compact or config.proposes:
        sizes["latents"] = 4 * frames * views * config.compress.width
    return sizes


def _warn_of_differences(where: str, dataset: Mixture, simulated: _Simulator) -> None:
    ours, theirs = np.array(simulated.actions.bounds), np.array(dataset.action_bounds)
    if not dataset.choices and not np.allclose(theirs.clip(*ours), theirs):
        notice(
            f"warning: {where} has actions within {theirs.round(3).tolist()}, and the environment "
            f"clips them to {ours.round(3).tolist()}. Check that their units are the same"
        )
    if dataset.frame_shape != (shape := list(simulated.observations[0]["image"].shape)):
        notice(
            f"warning: {where} has frames of {dataset.frame_shape}, and the environment of "
            f"{shape}. The model may see them differently. env.image_size sets the second"
        )


def _check_recorded_goals(where: str, config: SwmConfig, dataset: Mixture, held: NDArray) -> None:
    longest, frameskip = held[dataset.lengths[held].argmax()], config.dynamics.frameskip
    most = (dataset.lengths[longest] - 1) // frameskip * frameskip
    if most < config.eval.goal_steps:
        with tried(config, _make_env) as env:
            if takes_recorded_goals(env, dataset.excerpt(int(longest)).states[most]):
                raise InputError(
                    f"{where} gives goals at most {most} steps away, in its longest held-out "
                    f"episode. Lower eval.goal_steps ({config.eval.goal_steps})"
                )


def _check_dataset(config: SwmConfig, dataset: Mixture, simulated: _Simulator | None) -> _Data:
    data, dynamics, where = config.data, config.dynamics, dataset.where
    if data.episodes > dataset.episodes:
        raise InputError(f"{where} has {dataset.episodes} episodes. Lower data.episodes")
    if dynamics.proprio and not (proprio := dataset.width("proprio")):
        widths = [
            str(one.proprio_width)
            for one in dataset.sets
            if any(s.proprio_width for s in dataset.sets)
        ]
        has = f"{' and '.join(widths)} numbers of" if widths else "no"
        raise InputError(f"{where} has {has} proprioception. Set dynamics.proprio=false")
    actions = recorded = Actions(dataset.action_bounds, dataset.choices)
    config.planner.check_actions(discrete=bool(recorded.choices))
    needs = {config.window_keys: config.window_steps}
    if simulated:
        (observation, *_), metrics, actions, cameras = simulated
        if [one[1:] for one in cameras] != [one[1:] for one in dataset.cameras]:
            raise InputError(
                f"{where} has frames of {described(dataset.cameras, dataset.frame_shape)}, and "
                f"'{config.env.name}' of {described(cameras, observation['image'].shape)}. "
                "Match them with env.camera and env.image_size, or import with --size"
            )
        if not actions.admits(recorded):
            raise InputError(
                f"{where} has {recorded}, but '{config.env.name}' takes {actions}. "
                "Name the environment that the data comes from, or drop --env"
            )
        _warn_of_differences(where, dataset, simulated)
        if dynamics.proprio and proprio != len(observation["proprio"]):
            raise InputError(
                f"{where} has {proprio} numbers of proprioception, and "
                f"'{config.env.name}' {len(observation['proprio'])}. Set dynamics.proprio=false"
            )
    else:
        metrics = ["plan/action_error", "plan/net_action_error"]
        metrics += ["plan/prediction_error", "plan/recorded_beats_shuffled"]
        metrics += ["plan/action_accuracy"] if recorded.choices else []
        needs["planner.horizon"] = config.planner.horizon * dynamics.frameskip
    steps = dataset.lengths[: data.episodes] - 1
    held = dataset.split(data.episodes).held_out(data.episodes, data.holdout)
    for origin in range(len(dataset.sets)):
        own = dataset.origins[: data.episodes] == origin
        longest = min(steps[own & side].max(initial=0) for side in (held, ~held))
        for key, needed in needs.items():
            if longest < needed:
                raise InputError(
                    f"--data: {data.paths[origin]} needs training and held-out episodes of "
                    f"{needed} steps, and one of the two has at most {longest}. "
                    f"Lower {key} or dynamics.frameskip"
                )
    if simulated and not config.eval.collector:
        _check_recorded_goals(where, config, dataset, np.flatnonzero(held))
    frames = int(np.sum(steps // data.frame_stride + 1))
    return _Data(
        [*dataset.excerpt(0, slice(None, None, -(-dataset.lengths[0] // SHOWN_FRAMES))).frames],
        frames,
        metrics,
        actions,
        dataset.cameras,
        dataset.width("proprio"),
    )
