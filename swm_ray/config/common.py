"""Settings that do not depend on the method: the environment and where the work runs."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from swm_ray.config.section import (
    Count,
    Folder,
    Place,
    Positive,
    Section,
    Share,
    Text,
    Whole,
    Width,
)
from swm_ray.config.variables import hide_secrets

MAX_CHOICES = 1024  # of a discrete action
LONGEST_EPISODE = 120_000

_ENTRY_POINT = r"^(\w[\w.]*:\w+|gym:(\w[\w.]*:)?\w[\w./-]*)$"

Side = Annotated[int, Field(ge=8, le=1024)]
Arguments = Annotated[dict[str, Any], AfterValidator(hide_secrets)]


class EnvConfig(Section):
    frame_sides: ClassVar[tuple[int, int]] = (256, 224)  # frames above the first get the second
    revisable: ClassVar[tuple[str, ...]] = ("path",)  # keys that may change after training

    name: Annotated[str, Field(pattern=r"^\w[\w .+-]*(/\w[\w .+-]*)*$")] = Field(
        description="The name that results and run folders carry."
    )
    entry_point: Annotated[str, Field(pattern=_ENTRY_POINT)] | None = Field(
        None, description="`module:Class`, `gym:id` or `gym:module:id`. Null: data alone."
    )
    kwargs: Arguments = Field(
        {}, description="Its arguments. `${NAME}` stands for an environment variable."
    )
    path: Place | None = Field(None, description="A further folder to import modules from.")
    time_limit: Annotated[int, Field(ge=1, le=LONGEST_EPISODE)] | None = Field(
        None, description="Agent steps after which an episode is cut short."
    )
    frames: Literal["auto", "observation", "render"] = Field(
        "auto", description="`auto` calls `render()` if the observation holds no image."
    )
    camera: Text | None = Field(
        None, description="The dotted key of the one image to use, in an observation with several."
    )
    image_size: Side | None = Field(
        None, description="Side of the frames. Null: their own size up to 256, and else 224."
    )
    fine_render: bool = Field(
        True,
        description="False drops MuJoCo's multisampling and coarsens its shadows, where frames are "
        "shrunk to half or less. They look the same, and a CPU draws them several times faster.",
    )


class TrainingConfig(Section):
    """What the trained stages share. Nothing here depends on the length of the budget."""

    steps: Count = Field(100_000, description="Updates. A larger value extends a run.")
    batch: Width = Field(32, description="Samples an update, over all workers together.")
    learning_rate: Positive = Field(5e-4, description="Constant after the warm-up.")
    warmup: Whole = Field(0, description="Updates over which the rate rises from zero.")
    averaging: Share = Field(
        0.0, description="Decay of the moving average of weights that is exported. 0: none."
    )
    clip: Positive | None = Field(None, description="Largest gradient norm. Null: no clipping.")
    log_every: Count = Field(50, description="Updates between points of the training curves.")
    validate_every: Count = Field(1000, description="Updates between held-out measurements.")


class MachineConfig(Section):
    trainer_keys: ClassVar[tuple[str, ...]] = ()  # those that count the workers that train
    cpu_keys: ClassVar[tuple[str, ...]] = ("workers",)  # those that ask for so many CPUs

    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="`auto` uses the cluster's GPUs if it has any."
    )
    workers: Width | None = Field(
        None, description="Actors a stage. Null: one a GPU, or else one a CPU."
    )
    checkpoint_seconds: Positive = Field(60.0, description="Training time between checkpoints.")
    retries: Whole = Field(3, description="Restarts of a lost actor or group of workers.")
    node_seconds: Positive = Field(
        1800.0, description="Longest wait for a node, while no live one could do the work."
    )
    env_seconds: Annotated[float, Field(ge=0.1, le=10**7)] | None = Field(
        600.0, description="Longest that an environment may take to start, reset or step."
    )
    experiment: Text = Field("swm_ray", description="The MLflow experiment.")

    @classmethod
    def count_keys(cls) -> tuple[str, ...]:
        return "workers", *cls.trainer_keys


class RuntimeConfig(MachineConfig):
    trainer_keys = ("train_workers",)

    train_workers: Width | None = Field(
        None, description="Ray Train workers. Null: one, with a GPU if there is any."
    )
    cache: Folder | None = Field(
        None, description="Folder of stage outputs. Null: `swm_cache` beside the run folder."
    )
    encode_batch: Count = Field(64, description="Frames in one pass through the backbone.")
    compile: bool = Field(
        True, description="Train through `torch.compile` on a GPU, except `full` dynamics."
    )
