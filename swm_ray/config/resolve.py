"""The one place where settings are merged."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from swm_ray.config.added import ADDED
from swm_ray.config.cards import PRESETS, Card, is_shipped
from swm_ray.config.datasets import dataset_layer
from swm_ray.config.layers import COMMAND_LINE, Layer, make_layer, merge
from swm_ray.config.methods import METHODS, Config, RunConfig
from swm_ray.config.swm import DataConfig, SwmConfig
from swm_ray.config.yaml_text import dump_yaml, read_yaml
from swm_ray.errors import InputError, suggest
from swm_ray.log import notice

Settings = Iterable[tuple[str, Any]]
Sources = Mapping[str, list[tuple[str, Any]]]

_PRESET_FILES = Path(__file__).with_name("presets")
_FREE_AFTER_TRAINING = ("planner", "eval", "runtime")
_FREE_IN_ENV = ("path", "difficulty", "dynamic", "backgrounds", "p_shift", "noise")


def resolve(
    env: str | None = None,
    file: Path | None = None,
    settings: Settings = (),
    origin: str = COMMAND_LINE,
    swept: Collection[str] | None = None,
) -> RunConfig:
    """Defaults, card, preset, the card's section for that preset, file, then `settings`.

    Unless it is given, the method is the first one that the card serves. In a sweep, a
    planner's key may be meant for other trials, so only a `swept` one is warned of if unread.
    """
    tree = read_yaml(file) if file else {}
    if file and not tree:
        notice(f"warning: {file} holds no settings")
    if "env" in tree and tree.keys() & {"member", "presets", *METHODS}:
        raise InputError(f"{file}: is an environment's card. Name it with --env")
    for key in [k for k, v in tree.items() if k.strip().lower() == "env" and isinstance(v, str)]:
        named = tree.pop(key)
        env = env or (
            str(file.parent / named) if file and (file.parent / named).is_file() else named
        )
    sources = {origin: list(settings), str(file): list(tree.items())}
    card = Card(env) if env else None
    method = _choice("method", METHODS, sources) or (card.methods[0] if card else "swm")
    preset = _choice("preset", PRESETS, sources) or "cpu"
    schema = METHODS[method].schema
    given, saved = (make_layer(schema, source, pairs) for source, pairs in sources.items())

    entry_point = given.get("env.entry_point") or saved.get("env.entry_point")
    name = str(given.get("env.name") or saved.get("env.name") or "")
    data = given.get("data.path") or saved.get("data.path")
    if not card and (is_shipped(name) if entry_point else not data):
        card = Card(name or METHODS[method].default_env)
    path = _PRESET_FILES / method / f"{preset}.yaml"
    layers = [make_layer(schema, f"preset {preset}", read_yaml(path).items())]
    if card:
        below, above = card.layers(method, preset)
        layers = [below, *layers, above]
        for layer in (saved, given):
            if (member := card.member_key) and layer.get(member) not in (None, below.get(member)):
                raise InputError(
                    f"{layer.source}: {member} contradicts '{below.get('env.name')}'. Use --env"
                )
        for key in ("env.entry_point", "env.name") if env and saved.get("env.entry_point") else ():
            if saved.get(key) not in (None, below.get(key)):
                raise InputError(
                    f"{file}: is for {saved.get(key)}, but --env names '{env}'. Drop one"
                )
    if data and (given.get("data.path") or not saved.get("format")):
        holdout = DataConfig().holdout
        for layer in layers:
            holdout = layer.get("data.holdout") or holdout
        asked = given.get("data.episodes") or saved.get("data.episodes")
        layers.append(dataset_layer(str(data), asked, holdout, simulated=bool(card or entry_point)))
    if saved.get("format") and saved.get("preset") not in (None, preset):
        raise InputError(
            f"{file}: sets every key as under the {saved.get('preset')} preset, so '{preset}' "
            "would change nothing. Drop one of them"
        )
    if saved.get("format"):  # a stored config lacks the keys of later releases
        layers.append(make_layer(schema, str(file), ADDED[method].items()))
    config = merge(schema, [*layers, saved, given, make_layer(schema, "", [("method", method)])])
    if swept is not None:
        given = Layer(origin, {k: v for k, v in given.values.items() if ".".join(k) in swept})
    return _with_warnings(config, given)


def read_config(path: Path) -> RunConfig:
    """A run's stored config. Presets and cards play no part, so later ones cannot change it."""
    tree = read_yaml(path)
    version = tree.get("format")
    if isinstance(version, int) and version > 1:
        raise InputError(f"{path}: has format {version}, from a later release. Upgrade swm_ray")
    schema = METHODS[_choice("method", METHODS, {str(path): list(tree.items())}) or "swm"].schema
    return merge(schema, [make_layer(schema, str(path), tree.items())])


def revise(config: Config, *sources: tuple[str, Settings], also: Sequence[str] = ()) -> Config:
    """A trained run's config, with other values for keys that no weights depend on.

    The devices and worker counts of the cluster that trained it are left behind. `also` names
    further sections that may change.
    """
    schema, stored = type(config), config.model_dump(mode="json", exclude={"runtime"})
    layers, current = [make_layer(schema, "the run", stored.items())], config.flat()
    free = [section for section in (*also, *_FREE_AFTER_TRAINING) if section in schema.model_fields]
    for source, settings in sources:
        layers.append(make_layer(schema, source, settings))
        for key, value in layers[-1].values.items():
            dotted = ".".join(key)
            restyles = key[0] == "env" and key[1] in _FREE_IN_ENV
            if key[0] not in free and not restyles and value != current.get(dotted):
                raise InputError(
                    f"{source}: '{dotted}' was fixed when the run was trained. Only "
                    f"{'.*, '.join(free)}.* can change. Train another run to change the rest"
                )
    return _with_warnings(merge(schema, layers), layers[-1])


def config_text(config: RunConfig) -> str:
    return dump_yaml(config.model_dump(mode="json"))


def _with_warnings(config: Config, given: Layer) -> Config:
    if isinstance(config, SwmConfig):
        for section, *rest in given.values:
            if section == "planner" and (cause := config.planner.unread(".".join(rest))):
                notice(f"warning: planner.{'.'.join(rest)} has no effect, because {cause}")
    return config


def _choice(key: str, known: Collection[str], sources: Sources) -> str | None:
    """A key that decides which other keys there are, from the first source that gives it."""
    for source, pairs in sources.items():
        for written, value in pairs:
            if written.strip().lower() == key:
                if (name := str(value).strip().lower()) not in known:
                    raise InputError(f"{source}: unknown {key} '{value}'. {suggest(name, known)}")
                return name
    return None
