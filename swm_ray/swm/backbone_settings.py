"""Settings of the frozen image encoder, and of the part of a frame that it sees."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from swm_ray.config.common import Arguments
from swm_ray.config.components import Component
from swm_ray.config.section import Positive, Section, Text, require
from swm_ray.errors import InputError

_DINOV2 = "facebook/dinov2-small"

Edge = Annotated[float, Field(ge=0, le=1)]


class BackboneConfig(Section):
    name: Text = Field(
        "vit_small_patch14_dinov2", description="A vision transformer of timm, or `module:Class`."
    )
    options: Arguments = Field({}, description="Keyword arguments of your module.")
    weights: Text | None = Field(
        _DINOV2,
        description="A Hugging Face repository, or a `.safetensors` or `.pth` file. For your own "
        "module the default is null, which keeps the weights that it is built with.",
    )
    layer: Annotated[int, Field(ge=1, le=256)] | None = Field(
        None,
        description="The block, counted from 1, whose normalised tokens are used. Later blocks are "
        "never built or run. Null: the last.",
    )
    crop: tuple[Edge, Edge, Edge, Edge] | None = Field(
        None,
        description="The left, top, right and bottom edge of the part that is looked at, as "
        "shares of the frame. Null: all of it.",
    )
    aspect: Literal["stretch", "crop"] = Field(
        "stretch",
        description="How the cropped frame is made square. `crop` keeps its middle.",
    )
    image_size: Annotated[int, Field(ge=1, le=4096)] = Field(
        196, description="Side of the backbone's input in pixels. A multiple of the patch size."
    )
    pixel_mean: tuple[float, float, float] = Field(
        (0.5, 0.5, 0.5), description="Subtracted from RGB values in [0, 1]."
    )
    pixel_std: tuple[Positive, Positive, Positive] = Field(
        (0.5, 0.5, 0.5), description="Then divides the RGB values. The defaults give [-1, 1]."
    )

    @property
    def component(self) -> Component:
        """Every name without a module is one of timm's."""
        shipped = {} if ":" in self.name else {self.name: "swm_ray.swm.timm_vit:TimmVit"}
        options = self.options, "backbone.options"
        return Component("backbone.name", self.name, shipped, *options, given=len(shipped))

    def plug_ins(self) -> Iterator[Component]:
        yield self.component

    def part(self, height: int, width: int) -> tuple[slice, slice]:
        """The rows and columns of a frame that `crop` and `aspect` keep."""
        left, top, right, bottom = self.crop or (0, 0, 1, 1)
        rows = slice(math.floor(top * height), math.ceil(bottom * height))
        columns = slice(math.floor(left * width), math.ceil(right * width))
        if self.aspect == "stretch":
            return rows, columns
        side = min(part.stop - part.start for part in (rows, columns))
        top, left = ((part.start + part.stop - side) // 2 for part in (rows, columns))
        return slice(top, top + side), slice(left, left + side)

    def check_layer(self, blocks: int) -> None:
        if self.layer and self.layer > blocks:
            raise InputError(
                f"backbone.layer is {self.layer}, and '{self.name}' has {blocks} blocks"
            )

    @model_validator(mode="before")
    @classmethod
    def _own_weights(cls, given: Any) -> Any:
        own = isinstance(given, dict) and ":" in str(given.get("name"))
        return (
            given | {"weights": None} if own and given.get("weights", _DINOV2) == _DINOV2 else given
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            bool(self.weights) or ":" in self.name, "backbone.weights: a ViT of timm needs some"
        )
        require(
            not (self.layer and ":" in self.name),
            "backbone.layer is for a ViT of timm. Have your own module return the layer you want",
        )
        left, top, right, bottom = self.crop or (0, 0, 1, 1)
        require(
            left < right and top < bottom,
            "backbone.crop is [left, top, right, bottom], and needs left < right and top < bottom",
        )
        return self
