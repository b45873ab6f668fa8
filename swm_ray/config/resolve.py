"""The one place where settings are merged."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from swm_ray.buckets.path import AnyPath, reached
from swm_ray.config.cards import PRESETS, Card, is_shipped
from swm_ray.config.data import DataConfig, listed_paths
from swm_ray.config.datasets import dataset_layer
from swm_ray.config.init import inherited
from swm_ray.config.layers import COMMAND_LINE, Layer, all_keys, make_layer, merge
from swm_ray.config.methods import SHIPPED_METHODS, find_method
from swm_ray.config.run import Config, RunConfig
from swm_ray.config.section import Section, flatten
from swm_ray.config.trust import require_known_method
from swm_ray.config.yaml_text import dump_yaml, read_yaml
from swm_ray.errors import InputError, suggest
from swm_ray.log import notice

Part = TypeVar("Part", bound=Section)
Settings = Iterable[tuple[str, Any]]
Sources = Mapping[str, list[tuple[str, Any]]]


def resolve(
    env: str | None = None,
    file: AnyPath | None = None,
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
    if "env" in tree and tree.keys() & {"member", "presets", *SHIPPED_METHODS}:
        raise InputError(f"{file}: is an environment's card. Name it with --env")
    for key in [k for k, v in tree.items() if k.strip().lower() == "env" and isinstance(v, str)]:
        named = tree.pop(key)
        env = env or (
            str(file.parent / named) if file and (file.parent / named).is_file() else named
        )
    sources = {origin: list(settings), str(file): list(tree.items())}
    card = Card(env) if env else None
    start = _starting_config(sources)
    chosen = _choice("method", SHIPPED_METHODS, sources) or (start.method if start else None)
    chosen = chosen or next(iter(card.methods if card else SHIPPED_METHODS))
    if not _choice("method", SHIPPED_METHODS, {origin: sources[origin]}):
        require_known_method(chosen, file)
    if start and start.method != chosen:
        raise InputError(f"--init: that run's method is {start.method}, and this one's {chosen}")
    preset = _choice("preset", PRESETS, sources) or (start.preset if start else "cpu")
    schema = (method := find_method(chosen)).schema
    given, saved = (make_layer(schema, source, pairs) for source, pairs in sources.items())

    entry_point = given.get("env.entry_point") or saved.get("env.entry_point")
    name = str(given.get("env.name") or saved.get("env.name") or "")
    data = given.get("data.path") or saved.get("data.path")
    weighs = "data.holdout" in all_keys(schema)  # whether the data takes a simulator's place
    same_task = bool(start) and not (card or entry_point or name or (data and weighs))
    if not (card or same_task) and (is_shipped(name) if entry_point else not data):
        card = Card(name or method.default_env)
    layers = [usual := make_layer(schema, f"preset {preset}", method.preset(preset).items())]
    if card:
        below, above = card.layers(chosen, preset)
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
    if start:
        keys = *method.shaping_keys, *method.inherited_keys, *["env.camera"] * (not card)
        taken = inherited(start, keys, same_task)
        layers.append(make_layer(schema, "the run of --init", taken.items()))
    if data and not weighs and not (card or entry_point or same_task):
        raise InputError(f"{chosen} needs an environment beside --data. Name it with --env")
    if data and weighs and (given.get("data.path") or not saved.get("format")):
        holdout = DataConfig().holdout
        for layer in layers:
            holdout = layer.get("data.holdout") or holdout
        asked = given.get("data.episodes") or saved.get("data.episodes")
        facts = bool(card or entry_point), any(layer.get("env.camera") for layer in layers)
        layers.insert(
            len(layers) - bool(start), dataset_layer(listed_paths(data), asked, holdout, *facts)
        )
    if saved.get("format") and saved.get("preset") not in (None, preset):
        raise InputError(
            f"{file}: sets every key as under the {saved.get('preset')} preset, so '{preset}' "
            "would change nothing. Drop one of them"
        )
    if saved.get("format"):  # a stored config lacks the keys of later releases
        layers.append(make_layer(schema, str(file), schema.added.items()))
    others = (one.values for one in (*layers, saved, given) if one is not usual)
    set_keys = {".".join(key): value for values in others for key, value in values.items()}
    more = make_layer(schema, usual.source, method.preset_given(preset, set_keys).items())
    usual.values.update(more.values)
    layers += [make_layer(schema, "", [("method", chosen)])]
    saved, given = (
        Layer(one.source, {k: v for k, v in one.values.items() if k != ("method",)})
        for one in (saved, given)
    )
    config = _with_module_folder(_merged_over(schema, [*layers, saved], [given]))
    if swept is not None:
        given = Layer(origin, {k: v for k, v in given.values.items() if ".".join(k) in swept})
    return _with_warnings(config, given)


def keys_in(file: AnyPath | None, schema: type[Section]) -> list[str]:
    """Those that a `--config` file sets."""
    tree = read_yaml(file) if file else {}
    pairs = [
        (k, v) for k, v in tree.items() if k.strip().lower() != "env" or isinstance(v, Mapping)
    ]
    return [*map(".".join, make_layer(schema, str(file), pairs).values)]


def _starting_config(sources: Sources) -> RunConfig | None:
    """Of the run that `init.run` names. A stored config has all that it took from there already."""
    given, saved = (
        {k.strip().lower(): v for k, v in flatten(dict(p)).items()} for p in sources.values()
    )
    if not (name := given.get("init.run") or ("format" not in saved and saved.get("init.run"))):
        return None
    if not ((folder := reached(str(name))) / "state.json").is_file():
        raise InputError(f"--init: {name} is not a run. Name the --out of a `train`")
    return None if "format" in saved else read_config(folder / "config.yaml")


def read_config(path: AnyPath) -> RunConfig:
    """A run's stored config. Presets and cards play no part, so later ones cannot change it."""
    tree = read_yaml(path)
    version = tree.get("format")
    if isinstance(version, int) and version > 1:
        raise InputError(f"{path}: has format {version}, from a later release. Upgrade swm_ray")
    name = _choice("method", SHIPPED_METHODS, {str(path): list(tree.items())})
    require_known_method(name := name or next(iter(SHIPPED_METHODS)), path)
    schema = find_method(name).schema
    return merge(schema, [make_layer(schema, str(path), tree.items())])


def revise(config: Config, *sources: tuple[str, Settings], also: Sequence[str] = ()) -> Config:
    """A trained run's config, with other values for keys that no weights depend on.

    The devices and worker counts of the cluster that trained it are left behind. `also` names
    further sections that may change, and `env.kwargs` counts as one.
    """
    schema, stored = type(config), config.model_dump(mode="json", exclude={"runtime"})
    layers, current = [make_layer(schema, "the run", stored.items())], config.flat()
    free = [one for one in (*also, *schema.revisable) if one.split(".")[0] in schema.model_fields]
    for source, settings in sources:
        layers.append(make_layer(schema, source, settings))
        for key, value in layers[-1].values.items():
            dotted = ".".join(key)
            restyles = key[0] == "env" and key[1] in config.env.revisable
            is_free = key[0] in free or ".".join(key[:2]) in free
            if not (is_free or restyles) and value != current.get(dotted):
                raise InputError(
                    f"{source}: '{dotted}' was fixed when the run was trained. Only "
                    f"{'.*, '.join(free)}.* can change. Train another run to change the rest"
                )
    return _with_warnings(
        _with_module_folder(_merged_over(schema, layers[:1], layers[1:])), layers[-1]
    )


def revised_section(section: Part, source: str, settings: Settings) -> Part:
    schema = type(section)
    own = make_layer(schema, "the run", section.model_dump(mode="json").items())
    return _merged_over(schema, [own], [make_layer(schema, source, settings)])


def config_text(config: RunConfig) -> str:
    return dump_yaml(config.model_dump(mode="json"))


def _merged_over(schema: type[Part], below: list[Layer], above: list[Layer]) -> Part:
    """A component that is replaced takes its options with it."""
    config = merge(schema, [*below, *above])
    if not any(part.endswith("options") for key in below[-1].values for part in key[:-1]):
        return config
    try:
        before = {one.options_key: one.name for one in merge(schema, below).plug_ins()}
    except InputError:  # the lower layers need not be whole
        return config
    now = {one.options_key: one.name for one in config.plug_ins()}
    gone = [key for key, name in before.items() if key and now.get(key) != name]
    source, values = below[-1]
    # A section's keys lack the section's own name, with which those of its components begin.
    kept = {
        key: value
        for key, value in values.items()
        if not any(".".join(key[:-1]) in (one, one.partition(".")[2]) for one in gone)
    }
    return merge(schema, [*below[:-1], Layer(source, kept), *above])


def named_here(section: Section) -> bool:
    """Whether one of its plug-ins is in the current folder."""
    named = (one.name.partition(":")[0] for one in section.plug_ins() if not one.is_shipped)
    tops = {module.partition(".")[0] for module in named}
    return any(Path(top).is_dir() or Path(f"{top}.py").is_file() for top in tops)


def _with_module_folder(config: Config) -> Config:
    """Workers, and commands in other folders, find a module of the current one by `env.path`."""
    stored = config.env.path
    if (stored and Path(stored).is_dir()) or not named_here(config):  # a job's folder is deleted
        return config
    env = config.env.model_copy(update={"path": str(Path.cwd())})
    return config.model_copy(update={"env": env})


def _with_warnings(config: Config, given: Layer) -> Config:
    for warning in config.warnings(map(".".join, given.values)):
        notice(f"warning: {warning}")
    return config


def _choice(key: str, known: Collection[str], sources: Sources) -> str | None:
    """A key that decides which other keys there are, from the first source that gives it."""
    for source, pairs in sources.items():
        for written, value in pairs:
            if written.strip().lower() == key:
                if key == "method" and ":" in str(value):
                    return str(value).strip()
                if (name := str(value).strip().lower()) not in known:
                    raise InputError(f"{source}: unknown {key} '{value}'. {suggest(name, known)}")
                return name
    return None
