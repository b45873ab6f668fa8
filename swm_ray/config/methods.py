"""Finding a method by its name."""

from functools import cache
from typing import TYPE_CHECKING

from swm_ray.config.components import Component
from swm_ray.errors import InputError

if TYPE_CHECKING:
    from swm_ray.engine.method import Method

# The first is the default.
SHIPPED_METHODS = {
    "swm": "swm_ray.swm.method:SparseWorldModel",
    "dreamer": "swm_ray.dreamer.method:DreamerWithAtc",
}


def method_component(name: str) -> Component:
    return Component("method", name, SHIPPED_METHODS)


@cache
def find_method(name: str) -> "Method":
    kind = method_component(name).find()
    fields = getattr(getattr(kind, "schema", None), "model_fields", {})
    if not (hasattr(kind, "stages") and {"method", "eval", "runtime"} <= fields.keys()):
        raise InputError(
            f"method: '{name}' is no swm_ray.protocols.Method. It needs `stages`, and a `schema` "
            "that adds `eval` and `runtime` to RunConfig"
        )
    return kind()
