"""Whether the run that `--init` names can start this one."""

from swm_ray.cameras import Cameras, same_camera
from swm_ray.engine.collect import held_out, recorded_data, run_cameras
from swm_ray.envs.actions import Actions
from swm_ray.errors import InputError
from swm_ray.storage.bundle import has_bundle, read_bundle
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.backbone_source import source_digest
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.stages import lent_backbone


def check_fits_start(
    config: SwmConfig, start: RunFolder, cameras: Cameras, actions: Actions, proprio: int
) -> None:
    _check_cameras(start, cameras)
    _check_held_out(config, start)
    source = read_bundle(start.weights("backbone"))["source_sha256"]
    if not lent_backbone(config) and source != source_digest(config.backbone):
        raise InputError(
            f"--init: {start.path} was trained on other backbone weights than those of "
            f"'{config.backbone.weights or config.backbone.name}'. Name its own in backbone.weights"
        )
    if not has_bundle(start.weights("dynamics")):  # nothing else depends on these
        return
    sizes = read_bundle(start.weights("dynamics"))["settings"]["sizes"]
    width, first = sizes["action"], sizes.get("first_choice")
    taken = Actions([[0.0] * width] * 2, None if first is None else [*range(first, first + width)])
    senses = [f"{n} numbers of proprioception" for n in (sizes["proprio"], proprio)]
    for theirs, own in [(str(taken), str(actions)), *[senses] * config.dynamics.proprio]:
        if theirs != own:
            raise InputError(
                f"--init: {start.path} was trained with {theirs}, and this run has {own}. "
                "Train without --init"
            )


def _check_cameras(start: RunFolder, cameras: Cameras) -> None:
    theirs, ours = ([one.name for one in own] for own in (run_cameras(start), cameras))
    swapped = (
        one != other and same_camera(a, b)
        for one, a in enumerate(theirs)
        for other, b in enumerate(ours)
    )
    if len(theirs) != len(ours) or any(swapped):
        raise InputError(
            f"--init: {start.path} was trained with {','.join(theirs) or 'one camera'}, and this "
            f"run has {','.join(ours) or 'one camera'}. Name the same, in order, in env.camera"
        )


def _check_held_out(config: SwmConfig, start: RunFolder) -> None:
    before, data = start.config(), config.data
    if not (data.path and isinstance(before, SwmConfig) and before.data.paths == data.paths):
        return
    ours = recorded_data(config).split(data.episodes).held_out(data.episodes, data.holdout)
    if any(held and not was for held, was in zip(ours, held_out(start, before), strict=False)):
        raise InputError(
            f"--init: {start.path} trained on episodes that this run would hold out. Set "
            f"data.holdout={before.data.holdout:g} and enough data.episodes, as it had"
        )
