"""The one place where settings are merged."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from swm_ray.config.cards import PRESETS, read_card, shipped_cards
from swm_ray.config.layers import COMMAND_LINE, Layer, make_layer, merge
from swm_ray.config.swm import SwmConfig
from swm_ray.config.yaml_text import dump_yaml, read_yaml
from swm_ray.errors import InputError, suggest

Settings = Iterable[tuple[str, Any]]

_PRESET_FILES = Path(__file__).with_name("presets")
_FREE_AFTER_TRAINING = ("planner", "eval", "runtime")


def resolve(env: str | None = None, file: Path | None = None, settings: Settings = ()) -> SwmConfig:
    """Defaults, card, preset, the card's section for that preset, file, then `settings`."""
    tree = read_yaml(file) if file else {}
    named = [key for key in tree if key.strip().lower() == "env" and isinstance(tree[key], str)]
    if named:
        card_name = tree.pop(named[0])
        beside = file and file.parent / card_name
        env = env or (str(beside) if beside and beside.is_file() else card_name)
    saved = make_layer(SwmConfig, str(file), tree.items())
    given = make_layer(SwmConfig, COMMAND_LINE, settings)

    asked = [layer for layer in (given, saved) if ("preset",) in layer.values]
    preset = str(asked[0].get("preset")).strip().lower() if asked else "cpu"
    if preset not in PRESETS:
        raise InputError(
            f"{asked[0].source}: unknown preset '{preset}'. {suggest(preset, PRESETS)}"
        )
    path = _PRESET_FILES / "swm" / f"{preset}.yaml"
    layers = [make_layer(SwmConfig, f"preset {preset}", read_yaml(path).items())]

    entry_point = given.get("env.entry_point") or saved.get("env.entry_point")
    name = str(given.get("env.name") or saved.get("env.name") or "")
    if env or not entry_point or name in shipped_cards():
        card = read_card(env or name or "wall", SwmConfig, "swm", preset)
        layers = [card.below_preset, *layers, card.above_preset]
        in_file = saved.get("env.entry_point")
        if env and in_file not in (None, card.below_preset.get("env.entry_point")):
            raise InputError(f"{file}: is for {in_file}, but --env names '{env}'. Drop one of them")
    return merge(SwmConfig, [*layers, saved, given])


def read_config(path: Path) -> SwmConfig:
    """A run's stored config. Presets and cards play no part, so later ones cannot change it."""
    return merge(SwmConfig, [_stored_layer(path)])


def revise(config: SwmConfig, *sources: tuple[str, Settings]) -> SwmConfig:
    """A trained run's config, with other values for keys that no weights depend on.

    The devices and worker counts of the cluster that trained it are left behind.
    """
    stored = config.model_dump(mode="json", exclude={"runtime"})
    layers, current = [make_layer(SwmConfig, "the run", stored.items())], config.flat()
    for source, settings in sources:
        layers.append(make_layer(SwmConfig, source, settings))
        for key, value in layers[-1].values.items():
            dotted = ".".join(key)
            if key[0] not in _FREE_AFTER_TRAINING and value != current.get(dotted):
                raise InputError(
                    f"{source}: '{dotted}' was fixed when the run was trained. Only planner.*, "
                    "eval.* and runtime.* can change. Train another run to change the rest"
                )
    return merge(SwmConfig, layers)


def config_text(config: SwmConfig) -> str:
    return dump_yaml(config.model_dump(mode="json"))


def _stored_layer(path: Path) -> Layer:
    tree = read_yaml(path)
    version = tree.get("format")
    if isinstance(version, int) and version > 1:
        raise InputError(f"{path}: has format {version}, from a later release. Upgrade swm_ray")
    return make_layer(SwmConfig, str(path), tree.items())
