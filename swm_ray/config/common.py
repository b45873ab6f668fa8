"""Settings that do not depend on the method: the environment and where the work runs."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from swm_ray.cameras import camera_names
from swm_ray.config.components import Component
from swm_ray.config.section import (
    Count,
    Folder,
    Function,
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


class WrapperConfig(Section):
    name: Function
    options: Arguments = Field({})


def _listed_wrappers(given: Any) -> Any:
    """Each is written as `module:Class`, as `{module:Class: {arguments}}`, or in full."""

    def in_full(one: Any) -> Any:
        if isinstance(one, Mapping) and len(one) == 1 and ":" in str(name := next(iter(one))):
            return {"name": name, "options": one[name] or {}}
        if isinstance(one, Mapping) and "name" not in one:
            raise ValueError(
                f"env.wrappers: {', '.join(map(str, one))} is not one wrapper. Start each with a "
                "dash, as in `- module:Class: {argument: 1}`"
            )
        return {"name": one.strip()} if isinstance(one, str) else one

    return tuple(map(in_full, given if isinstance(given, list | tuple) else [given] * bool(given)))


def _joined_names(given: Any) -> Any:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else given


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
    wrappers: Annotated[tuple[WrapperConfig, ...], BeforeValidator(_listed_wrappers)] = Field(
        (),
        description="Gymnasium wrappers, innermost first: `module:Class`, or `name` and `options`.",
    )
    action_bound: Positive | None = Field(
        None, description="Limits unbounded actions to plus or minus this value."
    )
    goal_keys: bool = Field(
        False,
        description="Judge by the observation's `achieved_goal`, and drop its `desired_goal`.",
    )
    time_limit: Annotated[int, Field(ge=1, le=LONGEST_EPISODE)] | None = Field(
        None, description="Agent steps after which an episode is cut short."
    )
    frames: Literal["auto", "observation", "render"] = Field(
        "auto", description="`auto` calls `render()` if the observation holds no image."
    )
    camera: Annotated[Text | None, BeforeValidator(_joined_names)] = Field(
        None,
        description="The images to use of an observation or data set, as `front` or `front,wrist`.",
    )
    image_size: Side | None = Field(
        None, description="Side of the frames. Null: their own size up to 256, and else 224."
    )
    keep_aspect: bool = Field(
        False,
        description="Keep the frames' proportions. `env.image_size` then sets the shorter side.",
    )
    fine_render: bool = Field(
        True,
        description="False drops MuJoCo's multisampling and coarsens its shadows, where frames are "
        "shrunk to half or less. They look the same, and a CPU draws them several times faster.",
    )

    @property
    def cameras(self) -> list[str]:
        return camera_names("env.camera", self.camera)

    def plug_ins(self) -> Iterator[Component]:
        for number, wrapper in enumerate(self.wrappers):
            key = f"env.wrappers.{number}"
            yield Component(key, wrapper.name, {}, wrapper.options, f"{key}.options", given=1)


class TrainingConfig(Section):
    """What the trained stages share. Nothing here depends on the length of the budget."""

    steps: Count = Field(100_000, description="Updates. A larger value extends a run.")
    batch: Width = Field(32, description="Samples per update, over all workers together.")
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

    device: Literal["auto", "cpu", "cuda", "mps"] = Field(
        "auto",
        description="`auto` uses the cluster's GPUs if it has any. Apple's `mps` is untried.",
    )
    workers: Width | None = Field(
        None, description="Actors per stage. Null: one per GPU, or else one per CPU."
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
