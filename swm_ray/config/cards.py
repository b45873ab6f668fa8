"""Cards: one YAML file an environment or suite, with the settings that suit it."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from swm_ray.config.layers import Layer, make_layer
from swm_ray.config.methods import SHIPPED_METHODS, find_method
from swm_ray.config.section import plain_name
from swm_ray.config.yaml_text import read_yaml
from swm_ray.errors import InputError, nearest, suggest

PRESETS = ("smoke", "cpu", "paper")


def shipped_folder(name: str) -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    packaged = Path(__file__).with_name(f"shipped_{name}")
    return (packaged if packaged.is_dir() else Path(__file__).parents[2] / name).absolute()


def shipped_cards() -> dict[str, Path]:
    return {path.stem: path for path in shipped_folder("envs").glob("*.yaml")}


def is_shipped(name: str) -> bool:
    return name.strip().lower().partition("/")[0] in shipped_cards()


def is_foreign(settings: Mapping[str, Any]) -> bool:
    """Whether they name an environment from outside this package."""
    return not str(settings.get("env.entry_point") or "swm_ray.").startswith("swm_ray.")


def _hint(name: str) -> str:
    if re.fullmatch(r"\S+-v\d+", name):
        return f"Did you mean 'gym:{name}'?"
    forms = {}
    for stem, path in shipped_cards().items():
        card = read_yaml(path)
        if member := nearest(name, map(str, card.get("spellings", ())), cutoff=0.8):
            return f"Did you mean '{stem}/{member}'?"
        forms[stem] = f"{stem}/<{card['member']}>" if "member" in card else stem
    if close := nearest(name.partition("/")[0], forms):
        return f"Did you mean '{forms[close]}'?"
    return f"Choose from: {', '.join(sorted(forms.values()))}."


class Card:
    """In a suite's card, `member` names the argument that takes what follows the slash.

    `spellings` lists members that get one name, however they were typed.
    """

    def __init__(self, name: str) -> None:
        suite, _, self._member = name.strip().partition("/")
        self.path = Path(name).expanduser()
        self._top: dict[str, Any]
        if name.strip().lower().startswith("gym:"):
            named = name.strip()[4:]
            words = map(plain_name, named.rpartition(":")[2].split("/"))
            module = named.rpartition(":")[0].partition(".")[0]
            is_here = module and (Path(module).is_dir() or Path(f"{module}.py").is_file())
            self._member, self._folder = "", Path.cwd() if is_here else None
            self._top = {"env": {"name": "/".join(words), "entry_point": f"gym:{named}"}}
            return
        if self.path.suffix.lower() in (".yaml", ".yml"):
            self._member = ""
        elif is_shipped(name):
            self.path = shipped_cards()[suite.lower()]
        elif self.path.suffix.lower() == ".py":
            raise InputError(
                f"{name}: is code, not a card. Name an id that it registers, as "
                f"gym:{self.path.stem}:<id>, or write a card whose env.entry_point is "
                f"{self.path.stem}:<Class>"
            )
        elif self.path.is_file():
            self._member = ""
        else:
            raise InputError(
                f"unknown environment '{name}'. {_hint(name.strip())} "
                "A card's path works too, and so do gym:<id> and gym:<module>:<id>"
            )
        self._top = self._parts(
            read_yaml(self.path), ("env", "member", "spellings", "presets", *SHIPPED_METHODS), ""
        )
        beside = self.path.absolute().parent
        self._folder = None if beside == shipped_folder("envs") else beside
        if bool(self._member) != ("member" in self._top):
            form = f"{self.path.stem}/<{self._top['member']}>" if not self._member else suite
            raise InputError(f"unknown environment '{name}'. Write it as {form}")

    @property
    def methods(self) -> list[str]:
        """Those that it has a section for, or all if it has none. The first is the default."""
        return [method for method in SHIPPED_METHODS if method in self._top] or list(
            SHIPPED_METHODS
        )

    @property
    def member_key(self) -> str | None:
        return f"env.kwargs.{self._top['member']}" if self._member else None

    def layers(self, method: str, preset: str) -> tuple[Layer, Layer]:
        """The settings below the preset, and those above it."""
        unserved = method in SHIPPED_METHODS and method not in self.methods
        if unserved and self.path.parent == shipped_folder("envs"):
            raise InputError(
                f"'{self.path.stem}' is for `train {self.methods[0]}`: its card has no '{method}' "
                "section. Choose another --env"
            )
        schema, source, chosen = find_method(method).schema, str(self.path), {}
        for key, section in self._parts(self._top.get("presets"), PRESETS, "presets.").items():
            settings = self._parts(section, SHIPPED_METHODS, f"presets.{key}.").get(method)
            chosen[key] = make_layer(schema, source, self._mapping(settings, method).items())
        own = self._mapping(self._top.get(method), method).items()
        base = make_layer(schema, source, [("env", self._top.get("env")), *own])
        if base.get("env.entry_point") is None:
            raise InputError(f"{source}: a card needs 'env.entry_point', written as module:Class")
        if self._folder:
            base.values.setdefault(("env", "path"), str(self._folder))
        name = base.values.setdefault(("env", "name"), self.path.stem)
        if self._member:
            member = re.sub("[- ]", "_", self._member.lower())
            known = {str(word).replace("_", ""): word for word in self._top.get("spellings") or ()}
            member = known.get(member.replace("_", ""), member)
            base.values["env", "name"] = f"{name}/{member}"
            base.values["env", "kwargs", str(self._top["member"])] = member
        return base, chosen.get(preset, Layer(source, {}))

    def _mapping(self, value: Any, key: str) -> dict[str, Any]:
        if not isinstance(value, dict | None):
            raise InputError(f"{self.path}: '{key}' is a section, so it cannot be {value!r}")
        return value or {}

    def _parts(self, value: Any, known: Collection[str], prefix: str) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        for written, part in self._mapping(value, prefix.rstrip(".")).items():
            name = written.strip().lower()
            if name not in known:
                hint = suggest(name, known)
                raise InputError(f"{self.path}: unknown key '{prefix}{written}'. {hint}")
            if name in parts:
                raise InputError(f"{self.path}: the key '{prefix}{name}' is given twice. Keep one")
            parts[name] = part
        return parts
