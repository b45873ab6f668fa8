"""A run folder is data. Code that it names runs only if it is shipped, or this user named it."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import cast

from swm_ray.config.cards import shipped_cards
from swm_ray.config.methods import Config, RunConfig
from swm_ray.config.resolve import read_config
from swm_ray.config.stages import digest
from swm_ray.config.user_state import recall, remember
from swm_ray.config.variables import ARGUMENT, keep_secrets, leaves, variables_in
from swm_ray.config.yaml_text import read_yaml
from swm_ray.envs.collectors import COLLECTORS
from swm_ray.errors import InputError

_COMPONENTS = ("env.entry_point", "data.collector", "eval.success_rule")
_IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w./-]*")


def record_as_own(config: RunConfig) -> None:
    """Remember what a config that this user trains with names."""
    for _, name in _named(config):
        remember("trusted", digest(name), name)
    if config.env.path:
        remember("trusted", digest(config.env.path), config.env.path)
    keep_secrets(config.flat())


def require_trust(config: Config, stored: Path | None, trust_code: bool) -> Config:
    """Refuse whatever `config` takes from a run's config.yaml and this user never named.

    A folder of modules that is not theirs is left out, since it could supply a trusted name.
    """
    if trust_code or stored is None or not stored.with_name("state.json").exists():
        return config
    theirs = read_config(stored)
    inherited = set(_named(theirs))
    if unknown := [(k, n) for k, n in _named(config) if (k, n) in inherited and not _is_own(n)]:
        listed = "".join(f"  {key}: {name}\n" for key, name in unknown)
        raise InputError(
            f"{stored}: names code or variables that you have not used here before:\n{listed}"
            "If you trust that run, pass --trust-code, or trust_code=True in Python"
        )
    if (folder := config.env.path) and folder == theirs.env.path and not _is_own(folder):
        env = config.env.model_copy(update={"path": None})
        return cast(Config, config.model_copy(update={"env": env}))
    return config


def _is_own(name: str) -> bool:
    return recall("trusted", digest(name)) == name


def _named(config: RunConfig) -> Iterator[tuple[str, str]]:
    for key, value in leaves(config.flat()):
        if not isinstance(value, str):
            continue
        if key in _COMPONENTS and ":" in value.removeprefix("gym:") and value not in _shipped():
            yield key, value
        elif ARGUMENT.match(key):  # which a trusted class may import, or send to a server
            yield from ((key, f"${{{name}}}") for name in variables_in(value))
            yield from [(key, value)] if _IMPORT_PATH.fullmatch(value) else []


@cache
def _shipped() -> set[str]:
    cards = map(read_yaml, shipped_cards().values())
    return {card["env"]["entry_point"] for card in cards} | {*COLLECTORS.values()}
