"""The presets. Under `cpu` the settings depend on the dynamics model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swm_ray.config.cards import is_foreign
from swm_ray.config.section import flatten
from swm_ray.config.yaml_text import read_yaml
from swm_ray.swm.settings import FITTED, VIT_KEYS

_ONLY_THE_VITS = ("dynamics.proprio", "planner.proprio_weight")
# Until the first key is fitted it takes the second one's value, which it is checked against.
_UNTIL_FITTED = (("data.steps", "data.frame_stride"), ("planner.horizon", "planner.mpc.execute"))


def preset(name: str) -> dict[str, Any]:
    return flatten(read_yaml(Path(__file__).with_name("presets") / f"{name}.yaml"))


def implied_settings(name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """`chosen` is what the card and the user have set."""
    crops = (
        str(chosen.get("backbone.aspect") or preset(name).get("backbone.aspect")).lower() == "crop"
    )
    own = {"env.goal_keys": True, "env.keep_aspect": crops} if is_foreign(chosen) else {}
    return _model_settings(name, chosen) | own


def _model_settings(name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """A key of the ViT chooses that model."""
    if name != "cpu":
        return {}
    needs_vit = chosen.keys() & VIT_KEYS or any(chosen.get(key) for key in _ONLY_THE_VITS)
    needs_vit = needs_vit or chosen.get("dynamics.regime") == "full"
    model = chosen.get("dynamics.model") or ("vit" if needs_vit else "compact")
    if str(model).strip().lower() != "compact":
        return preset("cpu-vit")
    settings = preset("cpu-compact") | {"dynamics.model": "compact"}
    if ":" in str(chosen.get("backbone.name")):  # a user's module has no blocks to choose from
        del settings["backbone.layer"]
    if str(chosen.get("env.entry_point")).startswith("gym:"):
        settings["env.fine_render"] = False
    if str(chosen.get("env.entry_point")).startswith("swm_ray."):
        # Both rest on the learned distance, which few or wandering episodes make far too long.
        settings |= {"planner.subgoals": True, "planner.lengthen": True}
    if "fit" not in chosen:
        unused = {"data.steps"} if chosen.get("data.path") else set()
        settings["fit"] = [key for key in FITTED if key not in chosen.keys() | unused]
        for key, given in _UNTIL_FITTED:
            if key in settings["fit"] and chosen.get(given):
                settings[key] = chosen[given]
    return settings
