"""Settings of Sparse World Models. The defaults are the published values, where there are any."""

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from swm_ray.config.common import Arguments, RuntimeConfig, TrainingConfig
from swm_ray.config.components import Component
from swm_ray.config.init import AS_LIST, InitConfig
from swm_ray.config.losses import Label, LossConfig, loss_components, losses_field
from swm_ray.config.run import RunConfig
from swm_ray.config.section import (
    Count,
    Positive,
    Share,
    Weight,
    Width,
    flatten,
    require,
    shipped_or_own,
)
from swm_ray.evaluation.settings import GoalEvalConfig
from swm_ray.planning.settings import PlannerConfig, RouteConfig
from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.compact.settings import (
    CompressConfig,
    ProposalConfig,
    RobustConfig,
    RoundsConfig,
    SubgoalConfig,
    SwmDataConfig,
)
from swm_ray.swm.interpret.settings import AnalysisConfig, DecoderConfig

DYNAMICS = {
    "vit": "swm_ray.swm.dynamics.vit:VitDynamics",
    "compact": "swm_ray.swm.dynamics.compact:CompactDynamics",
}

_VIT_SIZES = ("heads", "head_width", "mlp_width", "action_width", "proprio_width")
VIT_KEYS = {f"dynamics.{key}" for key in (*_VIT_SIZES, "dropout", "carry", "inactive_weight")}
SHIPPED_MODEL_KEYS = {"dynamics.width", "dynamics.depth"}
SHAPING_KEYS = (
    *(f"backbone.{key}" for key in ("name", "options", "layer", "image_size")),
    *("sae.latents", "sae.top_k", "proposal.horizon", "proposal.hidden", "proposal.blocks"),
    *("subgoals.hidden", "subgoals.blocks"),
    *(f"robust.{key}" for key in ("left_out", "components", "patch_width", "blocks")),
    *(f"compress.{key}" for key in ("width", "components", "patch_width", "points", "hidden")),
    *(f"dynamics.{key}" for key in ("model", "regime", "history", "frameskip", "width", "depth")),
    *(f"dynamics.{key}" for key in (*_VIT_SIZES, "proprio", "standardise", "carry")),
)
FITTED = (
    "backbone.crop",
    "dynamics.frameskip",
    "dynamics.history",
    "planner.horizon",
    "planner.max_replans",
    "proposal.horizon",
    "data.frame_stride",
    "data.steps",
    "data.episodes",
)
_ADDED_SECTIONS = {
    "compress": CompressConfig(),
    "proposal": ProposalConfig(),
    "subgoals": SubgoalConfig(),
    "robust": RobustConfig(),
    "rounds": RoundsConfig(),
}


class SaeConfig(TrainingConfig):
    batch: Width = Field(4096, description="Patches per update, over all workers together.")
    learning_rate: Positive = Field(4e-4, description="Constant after the warm-up.")
    latents: Width = Field(1536, description="Units in a code.")
    top_k: Width = Field(128, description="Active units per patch: the paper's k.")
    patches: Count | None = Field(
        None, description="Size of the training set, rounded up to whole frames. Null: all."
    )
    aux_k: Width = Field(
        512, description="Most dead units that the reviving loss (AuxK) trains at once."
    )
    aux_weight: Weight = Field(
        1 / 32, description="Weight of AuxK, the loss that revives dead units."
    )
    dead_after: Count = Field(10, description="Updates without firing that make a unit dead.")
    contrastive_weight: Weight = Field(
        0.1,
        description="Weight of the contrastive loss between two views, which are "
        "recolourings of one frame.",
    )
    temperature: Positive = Field(0.2, description="Temperature of the contrastive loss.")
    view_frames: Count | None = Field(
        None, description="Frames of the training set that get two views. Null: all."
    )
    view_batch: Width | None = Field(
        None, description="Pairs of views an update. Null: `sae.batch`."
    )
    colour_jitter: Annotated[float, Field(ge=0, le=0.5)] = Field(
        0.2, description="Range of a view's brightness, contrast, saturation and tint."
    )
    losses: dict[Label, LossConfig] = losses_field()

    def plug_ins(self) -> Iterator[Component]:
        return loss_components("sae.losses", self.losses)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.top_k <= self.latents,
            f"sae.top_k ({self.top_k}) cannot exceed sae.latents ({self.latents})",
        )
        return self


class DynamicsConfig(TrainingConfig):
    batch: Width = Field(32, description="Windows per update, over all workers together.")
    model: Annotated[str, shipped_or_own(DYNAMICS)] = Field(
        "vit", description="`vit` (the paper's transformer), `compact` or `module:Class`."
    )
    options: Arguments = Field({}, description="Keyword arguments of your model.")
    losses: dict[Label, LossConfig] = losses_field()
    regime: Literal["dense", "full", "topk"] = Field(
        "topk",
        description="Predict tokens (`dense`), all units of the codes (`full`), or mainly "
        "their active units (`topk`).",
    )
    history: Annotated[int, Field(ge=1, le=256)] = Field(
        3, description="Frames that the predictor sees."
    )
    frameskip: Width = Field(5, description="Environment steps in one model step.")
    width: Width | None = Field(
        None,
        description="Visual width of a token, or of `compact`'s network. Null: 128, but the "
        "input's own for a `dense` or `full` ViT.",
    )
    depth: Annotated[int, Field(ge=1, le=256)] = Field(6, description="Blocks of the network.")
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
        1.0,
        description="Under `topk`, the penalty on predicting inactive units. 0: the paper's loss.",
    )
    rollout_steps: Annotated[int, Field(ge=1, le=256)] = Field(
        1, description="Model steps that the loss predicts ahead, each from the last prediction."
    )
    optimiser: Literal["adamw", "muon"] = Field(
        "adamw", description="`muon` moves the weight matrices, and leaves the rest to AdamW."
    )
    weight_decay: Weight = Field(0.01, description="Decoupled weight decay.")

    @property
    def component(self) -> Component:
        return Component(
            "dynamics.model", self.model, DYNAMICS, self.options, "dynamics.options", 2
        )

    def plug_ins(self) -> Iterator[Component]:
        yield self.component
        yield from loss_components("dynamics.losses", self.losses)

    @property
    def sparse(self) -> bool:
        return self.regime != "dense"

    @property
    def window_frames(self) -> int:
        return self.history + self.rollout_steps


class SwmInitConfig(InitConfig):
    frozen: Annotated[tuple[Literal["sae", "compress", "proposal"], ...], AS_LIST] = Field(
        ("sae",), description="Stages whose weights stay as in that run. `[]` trains them all."
    )


class SwmConfig(RunConfig):
    added: ClassVar = {
        **RunConfig.added,
        "backbone.aspect": "stretch",
        "backbone.crop": None,
        "backbone.layer": None,
        "backbone.options": {},
        "data.collector_options": {},
        "data.rounds": 0,
        "data.weights": [],
        "dynamics.losses": {},
        "dynamics.model": "vit",
        "dynamics.options": {},
        "eval.budget": None,
        "eval.collector": None,
        "eval.state_entries": None,
        "init.frozen": ["sae"],
        "init.run": None,
        "planner.cost_options": {},
        "planner.lengthen": False,
        "planner.mpc.on_time": False,
        "planner.options": {},
        "planner.proposal": "none",
        "planner.proposal_options": {},
        "planner.subgoal_candidates": 64,
        "planner.subgoals": False,
        "sae.losses": {},
        "fit": [],
        **flatten({name: section.model_dump() for name, section in _ADDED_SECTIONS.items()}),
    }
    revisable = ("planner", *RunConfig.revisable)
    incidental = (*RunConfig.incidental, "planner.chunk")

    method: Literal["swm"] = Field("swm", description="The method.")
    fit: tuple[str, ...] = Field(
        (), description="Keys whose values `train` chooses from the episodes. The preset sets this."
    )
    data: SwmDataConfig = SwmDataConfig()
    rounds: RoundsConfig = RoundsConfig()
    init: SwmInitConfig = SwmInitConfig()
    backbone: BackboneConfig = BackboneConfig()
    sae: SaeConfig = SaeConfig()
    route: RouteConfig = RouteConfig()
    compress: CompressConfig = CompressConfig()
    robust: RobustConfig = RobustConfig()
    dynamics: DynamicsConfig = DynamicsConfig()
    proposal: ProposalConfig = ProposalConfig()
    subgoals: SubgoalConfig = SubgoalConfig()
    planner: PlannerConfig = PlannerConfig()
    eval: GoalEvalConfig = GoalEvalConfig()
    analysis: AnalysisConfig = AnalysisConfig()
    decoder: DecoderConfig = DecoderConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    @property
    def schedule(self) -> list[int]:
        return self.planner.schedule(self.dynamics.frameskip, self.eval.budget)

    @property
    def window_steps(self) -> int:
        """Environment steps of the longest stretch that a stage trains on."""
        segment = self.subgoals.ahead * self.planner.subgoals
        return max(self.dynamics.window_frames - 1, segment) * self.dynamics.frameskip

    @property
    def window_keys(self) -> str:
        """Those that shorten it."""
        is_segment = self.planner.subgoals and self.subgoals.ahead >= self.dynamics.window_frames
        return "subgoals.ahead" if is_segment else "dynamics.history, dynamics.rollout_steps"

    @property
    def compact(self) -> bool:
        return self.dynamics.model == "compact"

    @property
    def proposes(self) -> bool:
        return self.planner.proposal == "learned"

    def warnings(self, given: Iterable[str]) -> Iterator[str]:
        for key in given:
            if key.startswith("planner.") and (cause := self.planner.unread(key.partition(".")[2])):
                yield f"{key} has no effect, because {cause}"
            elif key == "planner.max_replans" and self.eval.budget:
                yield f"{key} has no effect, because MPC goes on until eval.budget is spent"
            if key in VIT_KEYS and self.compact:
                yield f"{key} has no effect, because dynamics.model is compact"
            elif key in VIT_KEYS | SHIPPED_MODEL_KEYS and self.dynamics.model not in DYNAMICS:
                yield f"{key} is for `vit`. Your model's own settings go in dynamics.options"
            if key == "dynamics.regime" and self.compact and self.dynamics.regime == "full":
                yield f"{key}=full is the same as topk, because dynamics.model is compact"
            if key == "eval.budget" and (self.eval.budget or 0) > (steps := sum(self.schedule)):
                yield f"{key} is not used up: one plan has {steps} steps. Set planner.name=mpc"
            if key == "eval.state_entries" and not self.eval.success_distance:
                yield f"{key} changes the distance alone. Add eval.success_distance to judge by it"
            if key == "init.frozen" and not self.init.run:
                yield f"{key} has no effect without --init"
            if key.startswith("rounds.") and not self.data.rounds:
                yield f"{key} has no effect without data.rounds"
            if key.startswith("robust.") and key != "robust.enabled" and not self.robust.enabled:
                yield f"{key} has no effect without robust.enabled=true"
            if key.startswith("proposal.") and not self.proposes:
                yield f"{key} has no effect without planner.proposal=learned"
            if key.startswith("subgoals.") and not self.planner.subgoals:
                yield f"{key} has no effect without planner.subgoals=true"
            if key.startswith("compress.") and not (self.compact or self.proposes):
                yield f"{key} has no effect without dynamics.model=compact or a learned proposal"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        dynamics = self.dynamics
        require(bool(self.env.entry_point or self.data.path), "A run needs --env, --data or both")
        for stage, earlier in (("proposal", "compress"), ("compress", dynamics.sparse and "sae")):
            require(
                stage not in self.init.frozen or not earlier or earlier in self.init.frozen,
                f"init.frozen: '{stage}' reads what '{earlier}' gives, so freeze that too",
            )
        for key, used in (
            ("planner.subgoals", self.planner.subgoals),
            ("robust.enabled", self.robust.enabled),
            ("data.rounds", self.data.rounds),
        ):
            require(self.compact or not used, f"{key} needs dynamics.model=compact. Add that")
        entries = self.eval.state_entries or ()
        require(len({*entries}) == len(entries), "eval.state_entries: names an entry twice")
        require({*self.fit} <= {*FITTED}, f"fit: takes some of {', '.join(FITTED)}")
        require(
            not (self.compact and dynamics.proprio),
            "dynamics.proprio needs dynamics.model=vit. The compact model reads images alone, so "
            "for that set dynamics.proprio=false planner.proprio_weight=0",
        )
        require(
            dynamics.proprio or self.planner.proprio_weight == 0,
            "planner.proprio_weight needs a model trained with dynamics.proprio=true. "
            "Set the weight to 0, or train with proprioception",
        )
        require(
            dynamics.model == "vit" or self.planner.proprio_weight == 0,
            "planner.proprio_weight needs dynamics.model=vit, which alone predicts proprioception. "
            "Set the weight to 0",
        )
        return self

    @model_validator(mode="after")
    def _timed(self) -> Self:
        if self.fit:  # these keys are not settled yet
            return self
        data, dynamics = self.data, self.dynamics
        require(
            dynamics.frameskip % data.frame_stride == 0,
            f"dynamics.frameskip ({dynamics.frameskip}) must be a multiple of data.frame_stride "
            f"({data.frame_stride})",
        )
        needed = self.window_steps
        require(
            data.steps >= needed or data.path is not None,
            f"data.steps ({data.steps}) is shorter than one training window of {needed} steps. "
            f"Raise it, or lower {self.window_keys} or dynamics.frameskip",
        )
        return self
