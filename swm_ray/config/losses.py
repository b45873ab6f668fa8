"""Auxiliary losses, which a section lists under labels of the user's choice."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field

from swm_ray.config.common import Arguments
from swm_ray.config.components import Component
from swm_ray.config.section import Function, Section, Weight

Label = Annotated[str, Field(pattern=r"^[a-z_]\w*$")]


class LossConfig(Section):
    name: Function
    weight: Weight = 1.0
    options: Arguments = Field({})


def losses_field() -> Any:
    return Field({}, description="Your losses, each with a `name`, `weight` and `options`.")


def loss_components(key: str, losses: Mapping[str, LossConfig]) -> Iterator[Component]:
    for label, loss in losses.items():
        own = f"{key}.{label}"
        yield Component(f"{own}.name", loss.name, {}, loss.options, f"{own}.options", 2, 1)
