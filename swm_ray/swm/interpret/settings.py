"""Settings of `swm-ray analyse`. No model that plans or acts depends on them."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from swm_ray.config.analyses import named_parts
from swm_ray.config.common import Arguments, TrainingConfig
from swm_ray.config.section import Count, Positive, Section, Text, Weight, Whole, Width, require

SwmPart = Literal["probes", "iou", "ssim", "overlap", "atlas", "interventions", "shifts"]


def _not_none(look: str) -> str:
    require(look != "none", "analysis.shifts.looks: 'none' is the unchanged look. Rename yours")
    return look


Portion = Annotated[float, Field(gt=0, le=1)]
Look = Annotated[str, Field(pattern=r"^\w[\w-]*$"), AfterValidator(_not_none)]


class ProbesConfig(Section):
    frames: Count = Field(6000, description="Training frames, at most.")
    grid: Width = Field(4, description="Patches per side. A finer grid is averaged down to it.")
    components: Width = Field(512, description="Principal components that each probe reads.")
    iterations: Width = Field(200, description="L-BFGS iterations for each penalty.")
    position: tuple[Whole, Whole] = Field(
        (0, 1), description="The two entries of the state that goals and regions are about."
    )
    stop: Weight = Field(
        0.25, description="An action below this share of the usual size counts as a stop."
    )


class IouConfig(Section):
    frames: Width = Field(400, description="Held-out frames, at most.")
    threshold: Annotated[float, Field(gt=0, lt=1)] = Field(
        0.5, description="Threshold for a heat map that is scaled from 0 to 1."
    )


class SsimConfig(Section):
    windows: Width = Field(200, description="Held-out rollouts, at most.")
    horizon: Annotated[int, Field(ge=1, le=256)] = Field(5, description="Model steps per rollout.")
    lpips_weights: Text | None = Field(
        "timm/vgg16.tv_in1k",
        description="ImageNet's VGG-16: a Hugging Face repository, or a file. Null: no LPIPS.",
    )


class InterventionsConfig(Section):
    units: tuple[Whole, ...] = Field(
        (), description="Units to intervene on. Empty: those that follow the state best."
    )
    share: Portion = Field(0.05, description="Share of units to intervene on, if none are named.")
    level: Weight = Field(
        2.0, description="Standard deviations above its mean at which a unit is clamped."
    )


class ShiftsConfig(Section):
    looks: dict[Look, Arguments | None] = Field(
        {}, description="For each shift's name, the `env.kwargs` that make it. Null drops one."
    )
    moved_share: Portion = Field(
        0.9,
        description="The reduced cost keeps the fewest units that carry this share of the "
        "actions' effect.",
    )


class AnalysisConfig(Section):
    after_training: Annotated[
        tuple[SwmPart, ...],
        BeforeValidator(lambda given: named_parts("swm", get_args(SwmPart), given)),
    ] = Field((), description="Analyses that `train` and each trial of a sweep end with.")
    training_clips: Width = Field(
        400, description="Most clips used to fit the probes and the decoder."
    )
    held_out_clips: Width = Field(100, description="Most held-out clips that the analyses measure.")
    clip_steps: Width = Field(25, description="Model steps of a clip, at most.")
    tasks: Whole = Field(10, description="Held-out tasks per planning condition. 0: no planning.")
    pixels_alone: bool = Field(
        True,
        description="Plan with `planner.proprio_weight` at 0, so that vision is what is tested.",
    )
    probes: ProbesConfig = ProbesConfig()
    iou: IouConfig = IouConfig()
    ssim: SsimConfig = SsimConfig()
    interventions: InterventionsConfig = InterventionsConfig()
    shifts: ShiftsConfig = ShiftsConfig()


class DecoderConfig(TrainingConfig):
    steps: Count = Field(1500, description="Updates. A larger value extends the training.")
    batch: Width = Field(16, description="Frames per update, over all workers together.")
    learning_rate: Positive = Field(2e-3, description="Constant after the warm-up.")
    warmup: Whole = Field(50, description="Updates over which the rate rises from zero.")
    averaging: Annotated[float, Field(ge=0, lt=1)] = Field(
        0.99, description="Decay of the moving average of weights that is exported. 0: none."
    )
    validate_every: Count = Field(250, description="Updates between held-out measurements.")
    image_size: Annotated[int, Field(ge=16, le=1024, multiple_of=16)] = Field(
        64, description="Side of the frames that it draws, and that are scored."
    )
    channels: Annotated[int, Field(ge=2, le=4096)] = Field(
        64, description="Channels of both upsampling stages."
    )
    blocks: Annotated[int, Field(ge=0, le=64)] = Field(2, description="Residual blocks per stage.")
    block_channels: Width = Field(32, description="Channels inside a block.")
