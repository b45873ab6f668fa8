"""Settings of DreamerV3 with ATC. The defaults are the published values of size S."""

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from swm_ray.config.analyses import named_parts
from swm_ray.config.common import EnvConfig, MachineConfig, Side
from swm_ray.config.components import Component
from swm_ray.config.data import Places, listed_paths
from swm_ray.config.init import AS_LIST, InitConfig
from swm_ray.config.losses import Label, LossConfig, loss_components, losses_field
from swm_ray.config.run import RunConfig
from swm_ray.config.section import (
    Count,
    Place,
    Positive,
    Section,
    Seed,
    Share,
    Weight,
    Whole,
    Width,
    require,
)
from swm_ray.evaluation.settings import ReturnEvalConfig

Rate = Annotated[float, Field(gt=0, le=1)]
Unit = Annotated[float, Field(ge=0, le=1)]
Layers = Annotated[int, Field(ge=1, le=64)]

SHAPING_KEYS = (
    *(f"model.{key}" for key in ("recurrent", "latents", "classes", "units", "layers", "bins")),
    *("model.cnn_depth", "model.vector_units", "model.vector_layers", "model.small_objects"),
    *(f"atc.{key}" for key in ("enabled", "projection", "predictor", "standardise", "bilinear")),
)


class DreamerEnvConfig(EnvConfig):
    frame_sides = (128, 64)
    revisable = ("path", "difficulty", "dynamic", "backgrounds", "eval_clips", "p_shift", "noise")

    action_repeat: Width = Field(1, description="Frames that one agent step lasts.")
    image_size: Side | None = Field(
        None, description="Side of the frames. Null: their own size up to 128, and else 64."
    )
    difficulty: Literal["easy", "medium", "hard"] | None = Field(
        None, description="Distracting Control's strength."
    )
    dynamic: bool | None = Field(None, description="Whether its distractions move.")
    backgrounds: Place | None = Field(
        None, description="DAVIS, or a folder of clips. Null: generated clips."
    )
    eval_clips: Literal["unseen", "training"] | None = Field(
        None, description="The backgrounds that evaluation plays. Null: unseen."
    )
    p_shift: Unit = Field(0.0, description="Probability that noise replaces a pixel.")
    noise: Literal["neighbour", "colour"] = Field(
        "neighbour", description="What a noisy pixel becomes."
    )


class ModelConfig(Section):
    recurrent: Width = Field(512, description="Width of the recurrent state h.")
    latents: Width = Field(32, description="Categorical variables in z.")
    classes: Annotated[int, Field(ge=2, le=4096)] = Field(32, description="Classes of each.")
    units: Width = Field(512, description="Hidden width of the RSSM, heads, actor and critic.")
    layers: Layers = Field(2, description="Hidden layers of the heads, actor and critic.")
    cnn_depth: Width = Field(32, description="Channels of the first convolution. They double.")
    vector_units: Width = Field(1024, description="Width of the MLPs for vector observations.")
    vector_layers: Layers = Field(5, description="Their hidden layers.")
    bins: Annotated[int, Field(ge=3, le=4096)] = Field(255, description="Two-hot bins.")
    unimix: Annotated[float, Field(gt=0, lt=1)] = Field(
        0.01, description="Uniform share of every categorical."
    )
    free_bits: Weight = Field(1.0, description="Floor of each step's KL, in nats.")
    dynamics_weight: Weight = Field(
        0.5, description="Weight of the KL term that trains the prediction."
    )
    representation_weight: Weight = Field(
        0.1, description="Weight of the KL term that trains the representation."
    )
    reward_weight: Weight = Field(1.0, description="Weight of the reward's loss.")
    stored_states: bool = Field(
        False, description="Start a replayed sequence from the state that an earlier update found."
    )
    small_objects: bool = Field(
        False, description="Subtract the background, and add the next two losses."
    )
    thumbnail_weight: Weight = Field(1.0, description="Weight of the error on blurred thumbnails.")
    motion_weight: Weight = Field(0.2, description="Weight of the error on the pixels that move.")
    learning_rate: Positive = Field(1e-4, description="Learning rate of the world model and ATC.")
    clip: Positive = Field(1000.0, description="Their largest gradient norm.")
    losses: dict[Label, LossConfig] = losses_field()

    def plug_ins(self) -> Iterator[Component]:
        return loss_components("model.losses", self.losses)


class AtcConfig(Section):
    enabled: bool = Field(True, description="False leaves out ATC, and all of its compute.")
    offset: Width = Field(4, description="Steps from an anchor to its positive: the paper's K.")
    weight: Weight = Field(1.0, description="Weight of the ATC loss.")
    shift: Whole = Field(4, description="Pixels of the shift augmentation. 0: none.")
    shift_share: Unit = Field(1.0, description="Share of the frames that are shifted.")
    target_rate: Rate = Field(
        0.01, description="Rate of the target encoder's moving average. 1: no lag."
    )
    projection: Width | None = Field(256, description="Width of the projection. Null: none.")
    predictor: Width | None = Field(512, description="Hidden width of the predictor. Null: none.")
    standardise: bool = Field(
        False, description="Centre and scale embeddings over the batch before they are projected."
    )
    bilinear: bool = Field(
        True, description="Learn a bilinear similarity. False: a plain dot product."
    )
    negatives: Literal["all", "sequence", "time"] = Field(
        "all", description="Which other frames compete with the right one."
    )
    mask_ends: bool = Field(True, description="Drop pairs that straddle an episode's end.")
    act_with: Literal["target", "online"] = Field("target", description="The encoder that acts.")


class PolicyConfig(Section):
    horizon: Annotated[int, Field(ge=1, le=1024)] = Field(15, description="Imagined steps.")
    starts: Width | None = Field(
        None, description="Imagine from the last so many steps of each sequence. Null: from all."
    )
    discount: Rate = Field(0.997, description="Discount per agent step.")
    return_lambda: Unit = Field(0.95, description="Lambda of the returns.")
    entropy: Weight = Field(3e-4, description="Weight of the entropy bonus.")
    continuous_gradient: Literal["dynamics", "reinforce"] = Field(
        "dynamics",
        description="Gradient estimator for continuous actions. Discrete ones use REINFORCE.",
    )
    scale_decay: Share = Field(0.99, description="Decay of the percentiles that scale the returns.")
    slow_rate: Rate = Field(0.02, description="Rate of the slow critic's moving average.")
    slow_weight: Weight = Field(1.0, description="Pull of the critic toward the slow one.")
    replay_weight: Weight = Field(
        0.0, description="Weight of the critic's loss on replayed rewards."
    )
    learning_rate: Positive = Field(3e-5, description="Learning rate of the actor and the critic.")
    clip: Positive = Field(100.0, description="Their largest gradient norm.")


class TrainConfig(Section):
    steps: Count = Field(100_000, description="Agent steps, prefill included. More extend a run.")
    prefill: Count = Field(1088, description="First agent steps, taken at random.")
    batch: Width = Field(16, description="Sequences per update, over all learners together.")
    length: Annotated[int, Field(ge=2, le=4096)] = Field(64, description="Steps per sequence.")
    ratio: Positive = Field(1024.0, description="Replayed steps per agent step.")
    capacity: Count = Field(1_000_000, description="Steps that the replay keeps.")
    recency: Weight = Field(
        0.0,
        description="Favours newer steps: the n-th oldest is drawn with weight n to this power.",
    )
    envs: Annotated[int, Field(ge=1, le=1024)] = Field(1, description="Environments per runner.")
    collect: Width = Field(1, description="Steps of each environment between updates.")
    log_every: Count = Field(500, description="Agent steps between points of the curves.")
    evaluate_every: Count = Field(10_000, description="Agent steps between evaluations.")
    evaluate_episodes: Whole = Field(10, description="Episodes per evaluation during training.")


class ReplayDataConfig(Section):
    path: Places = Field(None, description="An imported data set, or several, to fill the replay.")
    pretrain: Whole = Field(
        1000, description="Updates on the imported data before the first agent step."
    )

    @property
    def paths(self) -> tuple[str, ...]:
        return listed_paths(self.path)


class DreamerInitConfig(InitConfig):
    frozen: Annotated[
        tuple[Literal["encoder", "rssm", "decoder", "reward", "continues", "actor", "critic"], ...],
        AS_LIST,
    ] = Field((), description="The networks that keep that run's weights.")


class DreamerRuntimeConfig(MachineConfig):
    trainer_keys = ("learners",)
    cpu_keys = ("workers", "threads")

    env_runners: Annotated[int, Field(ge=0, le=4096)] = Field(
        0, description="Remote env runners. 0: environments step beside the learner."
    )
    learners: Width = Field(1, description="Learners that split each batch.")
    threads: Width | None = Field(None, description="CPUs per learner. Null: up to 8 of a node's.")
    compile: bool = Field(True, description="Train through `torch.compile` on a GPU.")
    cuda_graph: bool = Field(True, description="Replay a single GPU's update as one CUDA graph.")


class DreamerAnalysisConfig(Section):
    after_training: Annotated[
        tuple[Literal["ball"], ...],
        BeforeValidator(lambda given: named_parts("dreamer", ["ball"], given)),
    ] = Field((), description="Analyses that `train` and each trial of a sweep end with.")
    steps: Count = Field(
        8000, description="Steps of play for the analysis `ball`, which probes for a small object."
    )


class AgentConfig(Section):
    """All that the networks and their losses depend on."""

    model: ModelConfig = ModelConfig()
    atc: AtcConfig = AtcConfig()
    policy: PolicyConfig = PolicyConfig()


class DreamerConfig(RunConfig):
    added: ClassVar = {
        **RunConfig.added,
        "data.path": None,
        "data.pretrain": 1000,
        "env.eval_clips": None,
        "init.frozen": [],
        "init.run": None,
        "model.losses": {},
        "model.motion_weight": 0.2,
        "model.reward_weight": 1.0,
        "model.small_objects": False,
        "model.stored_states": False,
        "model.thumbnail_weight": 1.0,
        "policy.replay_weight": 0.0,
        "policy.starts": None,
        "train.recency": 0.0,
    }

    method: Literal["dreamer"] = Field("dreamer", description="The method.")
    seed: Seed = Field(0, description="Seeds the environments, the networks and the evaluation.")
    env: DreamerEnvConfig
    data: ReplayDataConfig = ReplayDataConfig()
    init: DreamerInitConfig = DreamerInitConfig()
    model: ModelConfig = ModelConfig()
    atc: AtcConfig = AtcConfig()
    policy: PolicyConfig = PolicyConfig()
    train: TrainConfig = TrainConfig()
    eval: ReturnEvalConfig = ReturnEvalConfig()
    analysis: DreamerAnalysisConfig = DreamerAnalysisConfig()
    runtime: DreamerRuntimeConfig = DreamerRuntimeConfig()

    @property
    def agent(self) -> AgentConfig:
        return AgentConfig(**{name: getattr(self, name) for name in AgentConfig.model_fields})

    @property
    def total_envs(self) -> int:
        return self.train.envs * max(1, self.runtime.env_runners)

    def warnings(self, given: Iterable[str]) -> Iterator[str]:
        for key in given:
            if key == "init.frozen" and not self.init.run:
                yield f"{key} has no effect without --init"
            if key == "data.pretrain" and not self.data.path:
                yield f"{key} has no effect without --data"
            weighs = key in ("model.thumbnail_weight", "model.motion_weight")
            if weighs and not self.model.small_objects and self.flat()[key] != self.added[key]:
                yield f"{key} has no effect without model.small_objects=true"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        train, atc = self.train, self.atc
        require(bool(self.env.entry_point), "Dreamer needs an env.entry_point")
        require(
            not atc.enabled or atc.offset < train.length,
            f"atc.offset ({atc.offset}) leaves no pairs in a sequence of train.length "
            f"({train.length}). Lower the first, or raise the second",
        )
        candidates = {"sequence": train.length - atc.offset, "time": train.batch}
        require(
            not atc.enabled or candidates.get(atc.negatives, max(candidates.values())) > 1,
            f"atc.negatives={atc.negatives} leaves no negatives. Raise train.batch or train.length",
        )
        require(
            self.policy.starts != 1 or not self.policy.replay_weight,
            "policy.starts=1 leaves no replayed reward for policy.replay_weight. Raise the "
            "first, or set the second to 0",
        )
        needed = self.total_envs * train.length
        for key, steps in (("prefill", train.prefill), ("capacity", train.capacity)):
            require(
                steps >= needed,
                f"train.{key} ({steps}) must hold one sequence of train.length from each of "
                f"{self.total_envs} environments. Raise it to {needed}",
            )
        require(
            train.batch >= self.runtime.learners,
            f"train.batch ({train.batch}) is less than runtime.learners ({self.runtime.learners})",
        )
        return self
