"""Starting from another run's weights: its settings, and those that the new run takes over."""

from typing import TYPE_CHECKING, Any

from pydantic import BeforeValidator, Field

from swm_ray.config.common import TrainingConfig
from swm_ray.config.section import AnyPlace, Section

if TYPE_CHECKING:
    from swm_ray.config.run import RunConfig


def _as_list(given: Any) -> Any:
    """Also from `sae,compress`, or `none`."""
    names = given.split(",") if isinstance(given, str) else given or ()
    if not isinstance(names, list | tuple):
        return given
    return tuple(sorted({str(name).strip().lower() for name in names} - {"none"}))


AS_LIST = BeforeValidator(_as_list)


class InitConfig(Section):
    """A method adds `frozen`, which lists the parts that keep their weights."""

    run: AnyPlace | None = Field(None, description="The run whose weights training starts from.")
    if TYPE_CHECKING:
        frozen: tuple[str, ...] = ()


def inherited(start: "RunConfig", keys: tuple[str, ...], with_task: bool) -> dict[str, Any]:
    """The model's settings, and perhaps the task's. How long and fast to train is the preset's."""
    keys += ("env.", "eval.", "data.", "analysis.") if with_task else ()
    training = TrainingConfig.model_fields

    def is_taken(section: str, name: str) -> bool:
        trains = name in training and section != "data"
        return f"{section}.{name}".startswith(keys) and not trains

    sections = start.model_dump(mode="json").items()
    return {
        f"{section}.{name}": value
        for section, values in sections
        for name, value in (values.items() if isinstance(values, dict) else ())
        if is_taken(section, name)
    }
