"""Settings of the compressor and of the learned proposal. The paper has neither."""

from typing import Annotated

from pydantic import Field

from swm_ray.config.common import TrainingConfig
from swm_ray.config.section import Count, Positive, Share, Weight, Whole, Width

Blocks = Annotated[int, Field(ge=1, le=256)]


class _SmallTraining(TrainingConfig):
    learning_rate: Positive = Field(4e-3, description="Constant after the warm-up.")
    warmup: Whole = Field(100, description="Updates over which the rate rises from zero.")
    averaging: Share = Field(
        0.995, description="Decay of the moving average of weights that is exported. 0: none."
    )
    clip: Positive | None = Field(1.0, description="Largest gradient norm. Null: no clipping.")
    weight_decay: Weight = Field(0.01, description="Decoupled weight decay.")
    validate_every: Count = Field(500, description="Updates between held-out measurements.")


class CompressConfig(_SmallTraining):
    steps: Count = Field(4000, description="Updates. A larger value extends a run.")
    batch: Width = Field(192, description="Pairs of frames an update, over all workers together.")
    width: Annotated[int, Field(ge=1, le=1024)] = Field(
        24, description="Numbers a frame, of each camera."
    )
    components: Annotated[int, Field(ge=1, le=4096)] = Field(
        96, description="Principal components that are kept of each patch."
    )
    patch_width: Width = Field(64, description="Width of the network that reads one patch.")
    points: Width = Field(16, description="Places in the frame that it learns to point at.")
    hidden: Width = Field(128, description="Width of the networks that work on a whole frame.")
    forward_weight: Weight = Field(0.5, description="Weight of predicting the next latent.")
    inverse_weight: Weight = Field(2.0, description="Weight of inferring the actions.")


class ProposalConfig(_SmallTraining):
    steps: Count = Field(6000, description="Updates. A larger value extends a run.")
    batch: Width = Field(384, description="Goals an update, over all workers together.")
    weight_decay: Weight = Field(0.05, description="Decoupled weight decay.")
    horizon: Annotated[int, Field(ge=1, le=256)] = Field(
        8, description="Model steps to the furthest goal that it trains on."
    )
    hidden: Width = Field(128, description="Width of its network.")
    blocks: Blocks = Field(2, description="Its residual blocks.")
