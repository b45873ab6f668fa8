"""Whether a run can be analysed as asked. This loads neither torch nor Ray."""

from collections.abc import Collection
from typing import Any

from safetensors import SafetensorError, safe_open

from swm_ray.buckets.path import AnyPath, reached
from swm_ray.config.analyses import settings_under
from swm_ray.config.trust import require_trust
from swm_ray.engine.collect import recorded_data, recorded_digest
from swm_ray.engine.inputs import changed_inputs
from swm_ray.engine.resume import trained_config
from swm_ray.envs.sources import Sources, find_sources
from swm_ray.errors import InputError
from swm_ray.log import notice
from swm_ray.storage.hub import names_repository, weights_file
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.interpret.conditions import look_env
from swm_ray.swm.interpret.plan import LPIPS_KEY, NOT_VGG, WITHOUT_DYNAMICS, looks_of
from swm_ray.swm.settings import SwmConfig

_SHARED = ("env.", "data.", "backbone.", "dynamics.frameskip", "dynamics.proprio")
_MAY_DIFFER = {
    "env.name",
    "env.path",
    "data.path",
    "data.shard_episodes",
    "backbone.weights",
    "dynamics.proprio_width",
}
_BY_REGIME = ("dynamics.regime", "dynamics.inactive_weight")


def check_settings(config: SwmConfig, parts: Collection[str]) -> None:
    """What can be checked before a run is trained."""
    for look in looks_of(config) if "shifts" in parts else ():
        look_env(config, look, checked=True).close()
    if (
        "ssim" in parts
        and (name := config.analysis.ssim.lpips_weights)
        and not names_repository(name)
    ):
        _check_vgg(weights_file(LPIPS_KEY, name))
    if (
        predicting := sorted({*parts} - {*WITHOUT_DYNAMICS})
    ) and not config.dynamics.component.is_shipped:
        model: Any = config.dynamics.component.find()
        model.require_codes(f"The analysis '{predicting[0]}'")
    if config.dynamics.sparse:
        _check_units(config, config.sae.latents)


def check_request(
    run: RunFolder, config: SwmConfig, parts: Collection[str], baseline: AnyPath | None
) -> None:
    for path in (path for path in config.data.paths if not reached(path).exists()):
        raise InputError(f"{path}: the run's data set is not there. Name its place with --data")
    if not (run.inputs["collect"] or "").endswith(recorded_digest(config)):
        raise InputError(
            f"{', '.join(config.data.paths)}: is not the data set that {run.path} was trained on"
        )
    if config.data.path:
        recorded_data(config).verify()
    if changed := _changes(run, config, find_sources(config)):  # as to add `masks()`
        notice(f"warning: {changed[0]} has changed since the run was trained")
    if baseline:
        _check_baseline(run, config, dense := RunFolder.open(baseline))
        needs = {"proposal": config.proposes, "subgoals": config.planner.takes_subgoals}
        for stage in (name for name in needs if needs[name] and name not in dense.finished):
            raise InputError(
                f"--baseline: {baseline} is to use this run's planner, but was trained without "
                f"the stage '{stage}'. Train it with the same planner settings"
            )
        if (described := describe_baseline(config, baseline)) != baseline.name:
            notice(f"warning: the baseline is {described}")
    if not config.dynamics.sparse:
        _check_units(config, run.finished["encode"].facts["width"])
    check_settings(config, parts)


def describe_baseline(config: SwmConfig, baseline: AnyPath) -> str:
    """Its name, with any setting apart from the regime that its dynamics were trained under."""
    own, other = (
        settings_under(one, "seed", "dynamics.", "robust.", "rounds.")
        for one in (config, RunFolder(baseline).config())
    )
    differing = [f"{k}={v}" for k, v in other.items() if v != own.get(k) and k not in _BY_REGIME]
    return baseline.name + (f", which also differs by {', '.join(differing)}" if differing else "")


def _check_vgg(file: AnyPath) -> None:
    """PyTorch's own files are zips or pickles, and only torch can look inside them."""
    with file.open("rb") as handle:
        if handle.read(3) in (b"PK\x03", b"\x80\x02\x8a"):
            return
    try:
        with safe_open(file, "numpy") as tensors:
            tensors.get_slice("features.28.weight")
    except SafetensorError:
        raise InputError(f"{LPIPS_KEY}: {file} {NOT_VGG}") from None


def _check_units(config: SwmConfig, count: int) -> None:
    if (unit := max(config.analysis.interventions.units, default=0)) >= count:
        raise InputError(
            f"analysis.interventions.units: {unit} is no unit. They go from 0 to {count - 1}"
        )


def _check_baseline(run: RunFolder, config: SwmConfig, baseline: RunFolder) -> None:
    theirs, where = trained_config(baseline), f"--baseline: {baseline.path}"
    if not config.dynamics.sparse:
        raise InputError(f"--baseline: {run.path} is dense itself. Analyse the sparse run instead")
    if not isinstance(theirs, SwmConfig) or theirs.dynamics.sparse:
        raise InputError(f"{where} is no dense run. Train one with dynamics.regime=dense")
    require_trust(theirs, baseline.config_path, ("dynamics.model", "dynamics.options"))
    own, other = (settings_under(one, *_SHARED) for one in (config, theirs))
    for key in sorted((own.keys() | other.keys()) - _MAY_DIFFER):
        if own.get(key) != other.get(key):
            raise InputError(
                f"{where} has {key}={other.get(key)}, and the run {own.get(key)}. "
                "Train the baseline with the run's settings, and dynamics.regime=dense"
            )
    sources = run.sources.get("collect") or baseline.sources.get("collect") or find_sources(config)
    if _changes(baseline, config, sources) != _changes(run, config, sources):
        raise InputError(
            f"{where} was trained with another data set or environment. Train it with the run's"
        )
    if run.inputs["encode"] != baseline.inputs["encode"]:
        raise InputError(
            f"{where} was trained with other backbone weights. Train it with the run's"
        )


def _changes(run: RunFolder, config: SwmConfig, sources: Sources) -> list[str]:
    return changed_inputs(run, config, "collect", sources)
