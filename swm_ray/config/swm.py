"""Settings of Sparse World Models. The defaults are the published values, where there are any."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from swm_ray.config.analysis import AnalysisConfig, DecoderConfig
from swm_ray.config.common import EnvConfig, RuntimeConfig, TrainingConfig
from swm_ray.config.section import (
    Count,
    Format,
    Function,
    Place,
    Positive,
    Section,
    Seed,
    Share,
    Text,
    Weight,
    Whole,
    Width,
    require,
)
from swm_ray.errors import InputError


class DataConfig(Section):
    path: Place | None = Field(
        None, description="An imported data set, which takes the place of collecting."
    )
    collector: Text = Field(
        "uniform_legs", description="The policy that gathers episodes, or `module:function`."
    )
    episodes: Annotated[int, Field(ge=2, le=10**7)] = Field(
        1920, description="Episodes to use, held-out ones included."
    )
    steps: Width = Field(50, description="Environment steps of a collected episode.")
    frame_stride: Width = Field(1, description="Keep every n-th frame. Must divide the frameskip.")
    holdout: Annotated[float, Field(gt=0, le=0.5)] = Field(
        0.1, description="Share of the episodes that no model trains on."
    )
    shard_episodes: Width = Field(16, description="Episodes a shard, which is the unit of work.")

    @property
    def frames_per_episode(self) -> int:
        return self.steps // self.frame_stride + 1

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.steps % self.frame_stride == 0 or self.path is not None,
            f"data.steps ({self.steps}) must be a multiple of data.frame_stride "
            f"({self.frame_stride})",
        )
        require(
            self.episodes * self.holdout >= 1,
            f"data.holdout ({self.holdout}) of data.episodes ({self.episodes}) is less than one "
            "episode. Raise either",
        )
        return self


class BackboneConfig(Section):
    name: Text = Field("vit_small_patch14_dinov2", description="A vision transformer of timm.")
    weights: Text = Field(
        "facebook/dinov2-small",
        description="A Hugging Face repository, or a `.safetensors` or `.pth` file.",
    )
    image_size: Annotated[int, Field(ge=1, le=4096)] = Field(
        196, description="Frames are resized to this square, a multiple of the patch size."
    )
    pixel_mean: tuple[float, float, float] = Field(
        (0.5, 0.5, 0.5), description="Subtracted from RGB values in [0, 1]."
    )
    pixel_std: tuple[Positive, Positive, Positive] = Field(
        (0.5, 0.5, 0.5), description="Divides them. The defaults give DINO-WM's [-1, 1]."
    )


class SaeConfig(TrainingConfig):
    batch: Width = Field(4096, description="Patches an update, over all workers together.")
    learning_rate: Positive = Field(4e-4, description="Constant after the warm-up.")
    latents: Width = Field(1536, description="Units of the dictionary.")
    top_k: Width = Field(128, description="Active units a patch: the paper's k.")
    patches: Count | None = Field(
        None, description="Size of the training set, rounded up to whole frames. Null: all."
    )
    aux_k: Width = Field(512, description="Dead units that AuxK decodes, at most.")
    aux_weight: Weight = Field(1 / 32, description="Weight of AuxK.")
    dead_after: Count = Field(10, description="Updates without firing that make a unit dead.")
    contrastive_weight: Weight = Field(0.1, description="Weight of Eq. 4. 0 encodes no views.")
    temperature: Positive = Field(0.2, description="Divides the cosine similarities of Eq. 4.")
    view_frames: Count | None = Field(
        None, description="Frames of the training set that get two views. Null: all."
    )
    view_batch: Width | None = Field(
        None, description="Pairs of views an update. Null: `sae.batch`."
    )
    colour_jitter: Annotated[float, Field(ge=0, le=0.5)] = Field(
        0.2, description="Range of a view's brightness, contrast, saturation and tint."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.top_k <= self.latents,
            f"sae.top_k ({self.top_k}) cannot exceed sae.latents ({self.latents})",
        )
        return self


class RouteConfig(Section):
    transitions: Annotated[int, Field(ge=1, le=10**6)] = Field(
        12_000, description="Training transitions that are sampled, at most."
    )
    components: Annotated[int, Field(ge=1, le=4096)] = Field(
        128, description="Principal components of the codes, among which the slow ones are sought."
    )
    width: Width = Field(16, description="Slow directions in which nearness is measured.")
    landmarks: Annotated[int, Field(ge=2, le=8192)] = Field(
        512, description="Frames of the graph, at most."
    )
    neighbours: Width = Field(16, description="Nearest landmarks that a frame is joined to.")


class DynamicsConfig(TrainingConfig):
    batch: Width = Field(32, description="Windows an update, over all workers together.")
    regime: Literal["dense", "full", "topk"] = Field(
        "topk", description="Predict tokens, whole codes, or codes under the active-set loss."
    )
    history: Annotated[int, Field(ge=1, le=256)] = Field(
        3, description="Frames that the predictor sees."
    )
    frameskip: Width = Field(5, description="Environment steps in one model step.")
    width: Width | None = Field(
        None, description="Visual width of a token. Null: 128 for `topk`, else the input's own."
    )
    depth: Annotated[int, Field(ge=1, le=256)] = Field(6, description="Transformer blocks.")
    heads: Width = Field(16, description="Attention heads.")
    head_width: Width = Field(64, description="Width of one head.")
    mlp_width: Width = Field(2048, description="Hidden width of a block's MLP.")
    dropout: Share = Field(0.1, description="Dropout in attention and MLPs.")
    action_width: Width = Field(10, description="Width of the action's embedding.")
    proprio: bool = Field(True, description="Feed and predict proprioception.")
    proprio_width: Width = Field(10, description="Width of its embedding.")
    standardise: bool = Field(
        False, description="Centre inputs and outputs on each patch's mean, and scale them."
    )
    carry: bool = Field(
        False, description="Add a learned share of each input patch to its prediction."
    )
    inactive_weight: Weight = Field(
        1.0, description="`topk`: penalty on positive inactive units. 0: the printed loss."
    )
    rollout_steps: Annotated[int, Field(ge=1, le=256)] = Field(
        1, description="Steps of the loss. Those after the first start from predictions."
    )
    optimiser: Literal["adamw", "muon"] = Field(
        "adamw", description="`muon` moves the weight matrices, and leaves the rest to AdamW."
    )
    weight_decay: Weight = Field(0.01, description="Decoupled weight decay.")

    @property
    def sparse(self) -> bool:
        return self.regime != "dense"

    @property
    def window_frames(self) -> int:
        return self.history + self.rollout_steps


class NoiseConfig(Section):
    """How a search's random actions hang together in time."""

    hold: bool = Field(False, description="Hold each random draw for a whole model step.")
    correlation: Annotated[float, Field(ge=0, le=1)] = Field(
        0.0, description="Correlation between consecutive draws."
    )


class CemConfig(NoiseConfig):
    samples: Width = Field(300, description="Candidates an iteration.")
    elites: Width = Field(30, description="Candidates that the proposal is refitted to.")
    iterations: Width = Field(30, description="Refits.")
    spread: Positive = Field(1.0, description="First standard deviation, in units of the data's.")
    keep: Whole = Field(0, description="Elites that compete again in the next iteration.")
    result: Literal["mean", "best"] = Field("mean", description="Of the last elites, as the plan.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.elites <= self.samples,
            f"planner.cem.elites ({self.elites}) cannot exceed planner.cem.samples "
            f"({self.samples})",
        )
        return self


class MppiConfig(NoiseConfig):
    samples: Width = Field(300, description="Candidates an iteration.")
    iterations: Width = Field(10, description="Moves of the mean.")
    spread: Positive = Field(1.0, description="First standard deviation, in units of the data's.")
    shrink: Annotated[float, Field(gt=0, le=1)] = Field(
        0.8, description="Multiplies the standard deviation at each iteration."
    )
    temperature: Positive = Field(
        0.1, description="In units of the gap between the median cost and the lowest."
    )


class GdConfig(NoiseConfig):
    steps: Width = Field(1000, description="Gradient steps.")
    optimiser: Literal["sgd", "adam"] = Field("sgd", description="`sgd` is plain descent.")
    learning_rate: Positive = Field(1.0, description="Step size, in units of the data's spread.")
    noise: Weight = Field(0.003, description="Standard deviation of the noise added each step.")
    starts: Width = Field(1, description="Random starts. The cheapest result is the plan.")


class MpcConfig(Section):
    inner: Literal["cem", "gd", "mppi"] = Field("cem", description="The planner that MPC calls.")
    execute: Width | None = Field(
        None, description="Model steps executed before replanning. Null: the whole horizon."
    )
    cem_iterations: Width | None = Field(
        10, description="CEM's refits inside MPC. Null: `planner.cem.iterations`."
    )


class PlannerConfig(Section):
    name: Literal["cem", "gd", "mppi", "mpc"] = Field(
        "mpc", description="`cem`, `gd` and `mppi` make one open-loop plan. `mpc` replans."
    )
    cost: Literal["terminal", "route"] = Field(
        "terminal", description="`terminal` is Eq. 8. `route` goes by the ways in the data."
    )
    horizon: Annotated[int, Field(ge=1, le=4096)] = Field(5, description="Model steps a plan.")
    max_replans: Width = Field(5, description="MPC's plans an episode, the first included.")
    proprio_weight: Weight = Field(0.0, description="Weight of proprioception in the cost.")
    effort_weight: Weight = Field(
        0.0, description="Weight of the actions' squared distance from the data's mean action."
    )
    action_limit: Positive | None = Field(
        None, description="Furthest that an action goes from the data's mean, in its deviations."
    )
    feedback: Literal["topk", "relu"] = Field(
        "topk", description="What makes a predicted code the next input."
    )
    chunk: Width = Field(32, description="Candidates rolled out at once. Bounds the memory.")
    cem: CemConfig = CemConfig()
    gd: GdConfig = GdConfig()
    mppi: MppiConfig = MppiConfig()
    mpc: MpcConfig = MpcConfig()

    def unread(self, key: str) -> str | None:
        """Why a key of this section has no effect, if it has none."""
        section, in_mpc = key.partition(".")[0], self.name == "mpc"
        if section in ("mpc", "max_replans") and not in_mpc:
            return f"planner.name is {self.name}"
        if section in ("cem", "gd", "mppi") and section != self.search:
            return (
                f"planner.mpc.inner is {self.mpc.inner}"
                if in_mpc
                else f"planner.name is {self.name}"
            )
        if key == "cem.iterations" and in_mpc and self.mpc.cem_iterations:
            return "MPC reads planner.mpc.cem_iterations"
        return None

    def check_actions(self, discrete: bool) -> None:
        if discrete and self.search != "cem":
            key = "planner.mpc.inner" if self.name == "mpc" else "planner.name"
            raise InputError(f"{key}: {self.search} cannot plan over discrete actions. Use cem")

    @property
    def search(self) -> str:
        """The planner that makes each single plan."""
        return self.mpc.inner if self.name == "mpc" else self.name

    @property
    def plans(self) -> int:
        return self.max_replans if self.name == "mpc" else 1

    @property
    def executed_steps(self) -> int:
        """Model steps of each plan that reach the environment."""
        return (self.name == "mpc" and self.mpc.execute) or self.horizon

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.executed_steps <= self.horizon,
            f"planner.mpc.execute ({self.mpc.execute}) cannot exceed planner.horizon "
            f"({self.horizon})",
        )
        return self


class EvalConfig(Section):
    episodes: Width = Field(50, description="Held-out tasks. A larger value extends a run.")
    seed: Seed | None = Field(None, description="Seeds tasks and planners. Null: the run's seed.")
    animations: Whole = Field(8, description="Episodes that the report animates.")
    terminal_baseline: bool = Field(
        False, description="Under the route cost, also plan each task with the terminal cost."
    )
    goal_steps: Width = Field(
        25, description="Held-out actions between a start and its goal, where goals are replayed."
    )
    success_distance: Positive | None = Field(
        None, description="A task is solved nearer to its goal than this."
    )
    success_rule: Function | None = Field(
        None, description="`module:function` that takes a state and the goal's, and judges."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            not (self.success_distance and self.success_rule),
            "eval.success_distance and eval.success_rule are both set. Make one of them null",
        )
        return self


class SwmConfig(Section):
    format: Format = Field(1, description="Version of this layout of keys.")
    method: Literal["swm"] = Field("swm", description="The method.")
    preset: Literal["smoke", "cpu", "paper"] = Field("cpu", description="The preset underneath.")
    seed: Seed = Field(0, description="Seeds the data, the models and the evaluation.")
    env: EnvConfig
    data: DataConfig = DataConfig()
    backbone: BackboneConfig = BackboneConfig()
    sae: SaeConfig = SaeConfig()
    route: RouteConfig = RouteConfig()
    dynamics: DynamicsConfig = DynamicsConfig()
    planner: PlannerConfig = PlannerConfig()
    eval: EvalConfig = EvalConfig()
    analysis: AnalysisConfig = AnalysisConfig()
    decoder: DecoderConfig = DecoderConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    @property
    def eval_seed(self) -> int:
        return self.seed if self.eval.seed is None else self.eval.seed

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        data, dynamics = self.data, self.dynamics
        require(bool(self.env.entry_point or data.path), "A run needs --env, --data or both")
        require(
            dynamics.frameskip % data.frame_stride == 0,
            f"dynamics.frameskip ({dynamics.frameskip}) must be a multiple of data.frame_stride "
            f"({data.frame_stride})",
        )
        needed = (dynamics.window_frames - 1) * dynamics.frameskip
        require(
            data.steps >= needed or data.path is not None,
            f"data.steps ({data.steps}) is shorter than one training window of {needed} steps. "
            "Raise it, or lower dynamics.history, dynamics.rollout_steps or dynamics.frameskip",
        )
        require(
            dynamics.proprio or self.planner.proprio_weight == 0,
            "planner.proprio_weight needs a model trained with dynamics.proprio=true. "
            "Set the weight to 0, or train with proprioception",
        )
        return self
