"""A run folder is data. Code that it names runs only if it is shipped, or this user named it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from swm_ray.buckets.path import AnyPath
from swm_ray.config.cards import shipped_cards
from swm_ray.config.components import import_from
from swm_ray.config.methods import method_component
from swm_ray.config.run import Config, RunConfig
from swm_ray.config.user_state import recall, remember
from swm_ray.config.variables import ARGUMENT, keep_secrets, leaves, variables_in
from swm_ray.config.yaml_text import read_yaml
from swm_ray.errors import InputError
from swm_ray.hashing import digest

_IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w./-]*")
_granted = ContextVar("trust_code", default=False)


@contextmanager
def trusting(trust_code: bool) -> Iterator[None]:
    """Goes round all that one command or call does."""
    token = _granted.set(trust_code or _granted.get())
    try:
        yield
    finally:
        _granted.reset(token)


def record_as_own(config: RunConfig) -> None:
    """Remember what a config that this user trains with names."""
    for name in filter(None, [config.env.path, *_named(config).values()]):
        remember("trusted", digest(name), name)
    keep_secrets(config.flat())


def require_known_method(name: str, stored: AnyPath | None) -> None:
    """Reading a config imports its method, so this comes before all else."""
    if stored and _is_a_runs(stored) and not method_component(name).is_shipped:
        _refuse_unknown(stored, [("method", name)])
        folder = (read_yaml(stored).get("env") or {}).get("path")
        import_from(folder if _is_own(str(folder)) else None)


def require_trust(config: Config, stored: AnyPath | None, keys: tuple[str, ...] = ("",)) -> Config:
    """Refuse whatever `config` takes from a run's config.yaml and this user never named.

    `keys` are the beginnings of those whose code will run. A folder of modules that is not the
    user's is left out, since it could supply a trusted name.
    """
    from swm_ray.config.resolve import read_config

    if stored and _is_a_runs(stored):
        named = _named(theirs := read_config(stored))
        inherited = sorted(named.keys() & _named(config).keys())
        _refuse_unknown(stored, [(k, named[k, n]) for k, n in inherited if k.startswith(keys)])
        if (folder := config.env.path) and folder == theirs.env.path and not _is_own(folder):
            env = config.env.model_copy(update={"path": None})
            config = config.model_copy(update={"env": env})
    import_from(config.env.path)
    return config


def _is_a_runs(config: AnyPath) -> bool:
    return config.with_name("state.json").exists()


def _refuse_unknown(stored: AnyPath, named: Iterable[tuple[str, str]]) -> None:
    if listed := "".join(f"  {key}: {name}\n" for key, name in named if not _is_own(name)):
        raise InputError(
            f"{stored}: names code or variables that you have not used here before:\n{listed}"
            "If you trust that run, pass --trust-code, or trust_code=True in Python"
        )


def _is_own(name: str) -> bool:
    return _granted.get() or recall("trusted", digest(name)) == name


def _named(config: RunConfig) -> dict[tuple[str, str], str]:
    """What has to be trusted, for each key and the code or variable that it names."""
    code = [(one.key, one.name) for one in config.plug_ins() if not one.is_shipped]
    entry = config.env.entry_point or ""
    if ":" in entry.removeprefix("gym:") and entry not in _shipped_envs():
        code.append(("env.entry_point", entry))
    arguments = [(key, value) for key, value in leaves(config.flat()) if ARGUMENT.search(key)]
    code += [(key, value) for key, value in arguments if _IMPORT_PATH.fullmatch(str(value))]
    named = {(key, name): name for key, name in code}
    for key, value in arguments:
        # Trusted code sends a variable wherever its other arguments say.
        section = key.partition(".")[0] + "."
        beside = digest(sorted(str(one) for one in code + arguments if one[0].startswith(section)))
        for name in variables_in(value):
            named[key, f"${{{name}}}"] = f"${{{name}}} among these arguments ({beside})"
    return named


@cache
def _shipped_envs() -> set[str]:
    return {read_yaml(card)["env"]["entry_point"] for card in shipped_cards().values()}
