"""What the settings of `swm-ray analyse` have in common. No trained model depends on them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from swm_ray.errors import suggest

if TYPE_CHECKING:
    from swm_ray.config.run import RunConfig

SECTIONS = ("analysis", "decoder")
PREFIXES = tuple(f"{section}." for section in SECTIONS)


def named_parts(method: str, known: Sequence[str], given: Any) -> tuple[str, ...]:
    """From a list or from words with commas between them, in the order in which they run."""
    words = given if isinstance(given, list | tuple) else str(given or "").split(",")
    names = {name for word in words if (name := str(word).strip().lower())}
    for name in sorted(names - {*known}):
        raise ValueError(f"{method} has no analysis '{name}'. {suggest(name, known)}")
    return tuple(part for part in known if part in names)


def settings_under(config: "RunConfig", *prefixes: str) -> dict[str, Any]:
    flat = config.hashed_settings() | {"eval.seed": config.eval_seed}
    return {key: value for key, value in flat.items() if key.startswith(prefixes)}
