"""Cards: one YAML file an environment, with the settings that suit it.

env: {name: ..., entry_point: module:Class, kwargs: {...}}
swm: {...}                 # under every preset
presets: {cpu: {swm: ...}} # on top of one preset
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from swm_ray.config.layers import Layer, make_layer
from swm_ray.config.section import Section
from swm_ray.config.yaml_text import read_yaml
from swm_ray.errors import InputError, suggest

METHODS = ("swm",)
PRESETS = ("smoke", "cpu", "paper")

_PACKAGED = Path(__file__).with_name("shipped_cards")
_SHIPPED = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "envs"


class Card(NamedTuple):
    below_preset: Layer
    above_preset: Layer


def shipped_cards() -> dict[str, Path]:
    return {path.stem: path for path in _SHIPPED.glob("*.yaml")}


def find_card(name: str) -> Path:
    shipped = shipped_cards()
    if card := shipped.get(name.strip().lower()):
        return card
    path = Path(name).expanduser()
    if path.suffix.lower() in (".yaml", ".yml") or path.is_file():
        return path
    raise InputError(
        f"unknown environment '{name}'. {suggest(name, shipped)} A card's path works too."
    )


def read_card(name: str, schema: type[Section], method: str, preset: str) -> Card:
    path = find_card(name)
    top = _parts(read_yaml(path), ("env", "presets", *METHODS), path, "")
    chosen = {}
    for key, section in _parts(top.get("presets"), PRESETS, path, "presets.").items():
        settings = _parts(section, METHODS, path, f"presets.{key}.").get(method)
        chosen[key] = make_layer(schema, str(path), _mapping(settings, path, method).items())
    pairs = [("env", top.get("env")), *_mapping(top.get(method), path, method).items()]
    base = make_layer(schema, str(path), pairs)
    if base.get("env.entry_point") is None:
        raise InputError(f"{path}: a card needs 'env.entry_point', written as module:Class")
    base.values.setdefault(("env", "name"), path.stem)
    return Card(base, chosen.get(preset, Layer(str(path), {})))


def _mapping(value: Any, path: Path, key: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{path}: '{key}' is a section, so it cannot be {value!r}")
    return value or {}


def _parts(value: Any, known: Collection[str], path: Path, prefix: str) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for written, part in _mapping(value, path, prefix.rstrip(".")).items():
        name = written.strip().lower()
        if name not in known:
            raise InputError(f"{path}: unknown key '{prefix}{written}'. {suggest(name, known)}")
        if name in parts:
            raise InputError(f"{path}: the key '{prefix}{name}' is given twice. Keep one")
        parts[name] = part
    return parts
