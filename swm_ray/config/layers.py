"""Settings from one source, and the merging of several into a checked config."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, get_origin

from pydantic import ValidationError

from swm_ray.config.losses import Label, LossConfig
from swm_ray.config.methods import SHIPPED_METHODS, find_method
from swm_ray.config.section import Section
from swm_ray.config.yaml_text import parse_yaml, plain_scalar
from swm_ray.errors import InputError, nearest, suggest

Key = tuple[str, ...]
Config = TypeVar("Config", bound=Section)

COMMAND_LINE = "command line"
_FAULTS_SHOWN = 5
_FORMS = {
    "entry_point": "module:Class, gym:id or gym:module:id",
    "success_rule": "module:function",
}


class Layer(NamedTuple):
    source: str
    values: dict[Key, Any]

    def get(self, dotted: str) -> Any:
        return self.values.get(tuple(dotted.split(".")))


def make_layer(schema: type[Section], source: str, pairs: Iterable[tuple[str, Any]]) -> Layer:
    """Check keys, which may be nested or dotted, in any letter case, and with dashes."""
    values: dict[Key, Any] = {}
    for key, value in _leaves(schema, schema, source, (), pairs):
        if key in values:
            raise InputError(f"{source}: the key '{'.'.join(key)}' is given twice. Keep one")
        values[key] = value
    return Layer(source, values)


def parse_overrides(words: Sequence[str]) -> list[tuple[str, Any]]:
    pairs = []
    for word in words:
        key, equals, text = word.partition("=")
        if not (equals and key.strip() and text.strip()):
            raise InputError(
                f"{COMMAND_LINE}: '{word}' is not a setting. "
                "Write key=value with no spaces, as in sae.top_k=64"
            )
        # A shell has removed the quotes, so `#` and `: ` in a path or a name are plain text.
        if text.lstrip().startswith(("[", "{", "'", '"')):
            pairs.append((key, parse_yaml(text, f"{COMMAND_LINE}: {key}")))
        else:
            pairs.append((key, plain_scalar(text.strip())))
    return pairs


def merge(schema: type[Config], layers: Iterable[Layer]) -> Config:
    """Later layers win. An error names the layer that gave the value at fault."""
    tree: dict[str, Any] = {}
    sources: dict[Key, str] = {}
    for layer in layers:
        for key, value in layer.values.items():
            branch = tree
            for name in key[:-1]:
                if not isinstance(branch.get(name), dict):
                    branch[name] = {}
                branch = branch[name]
            branch[key[-1]] = value
            sources[key] = layer.source
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        faults = dict.fromkeys(explain_fault(fault, sources) for fault in error.errors())
        raise InputError("\n".join(list(faults)[:_FAULTS_SHOWN])) from None


def subsection(schema: type[Section], name: str) -> type[Section] | None:
    kind: Any = schema.model_fields[name].annotation
    is_class = get_origin(kind) is None and isinstance(kind, type)
    return kind if is_class and issubclass(kind, Section) else None


def all_keys(schema: type[Section]) -> Iterator[str]:
    for name in schema.model_fields:
        yield name
        if inner := subsection(schema, name):
            yield from (f"{name}.{key}" for key in all_keys(inner))


def _leaves(
    root: type[Section],
    schema: type[Section],
    source: str,
    prefix: Key,
    pairs: Iterable[tuple[str, Any]],
) -> Iterator[tuple[Key, Any]]:
    for written, value in pairs:
        head, dot, rest = str(written).partition(".")
        name = head.strip().lower().replace("-", "_")
        key = (*prefix, name)
        if dot:
            value = {rest: value}
        if name not in schema.model_fields:
            while isinstance(value, Mapping) and value:
                name, value = next(iter(value.items()))
                key = (*key, name)
            raise _unknown(root, source, ".".join(key))
        if (kind := schema.model_fields[name].annotation) == dict[Label, LossConfig]:
            for label, entry in _labelled(source, key, value):
                yield from _leaves(root, LossConfig, source, (*key, label), entry.items())
            continue
        inner = subsection(schema, name)
        free_form = get_origin(kind) is dict
        if not (inner or free_form):
            if dot:
                raise _unknown(root, source, ".".join((*key, rest)))
            yield key, os.fspath(value) if isinstance(value, os.PathLike) else value
        elif not isinstance(value, Mapping | None):
            example = next(iter(inner.model_fields)) if inner else "size"
            raise InputError(
                f"{source}: '{'.'.join(key)}' is a section, so it cannot be {value!r}. "
                f"Set a key in it, such as '{'.'.join((*key, example))}'"
            )
        elif inner:
            yield from _leaves(root, inner, source, key, (value or {}).items())
        else:
            yield from (((*key, str(entry)), given) for entry, given in (value or {}).items())


def _labelled(source: str, key: Key, value: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Components under labels. One that is only named gets its own name as its label."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        names = value if isinstance(value, list | tuple) else [value] * (value is not None)
        pairs = [(str(name).rpartition(":")[2], name) for name in names]
    for written, entry in pairs:
        label, dot, rest = str(written).strip().partition(".")
        if not (dot or isinstance(entry, str | Mapping)) or not label.isidentifier():
            raise InputError(
                f"{source}: '{'.'.join(key)}' takes module:name, a list of those, or labels that "
                f"each have a name, as in {'.'.join(key)}.mine.name=module:name"
            )
        entry = {rest: entry} if dot else entry
        yield label.lower(), {"name": entry} if isinstance(entry, str) else entry


def _unknown(root: type[Section], source: str, dotted: str) -> InputError:
    known = list(all_keys(root))
    listed = dotted.partition(".losses.")[0] + ".losses" if ".losses." in dotted else dotted
    if listed in known and listed != dotted:
        known = [f"{dotted.rpartition('.')[0]}.{name}" for name in LossConfig.model_fields]
    for name in SHIPPED_METHODS if {"method", "runtime"} <= {*known} else ():
        if listed in all_keys(find_method(name).schema):
            return InputError(f"{source}: unknown key '{dotted}'. It is for `train {name}`")
    tail = "." + dotted.rpartition(".")[2].lower().replace("-", "_")
    misplaced = [key for key in known if f".{key}".endswith(tail)]
    word = dotted if nearest(dotted, known) else dotted.partition(".")[0]
    hint = f"Did you mean '{misplaced[0]}'?" if len(misplaced) == 1 else suggest(word, known)
    return InputError(f"{source}: unknown key '{dotted}'. {hint}")


def explain_fault(fault: Mapping[str, Any], sources: Mapping[Key, str]) -> str:
    key = tuple(part for part in fault["loc"] if isinstance(part, str))
    dotted, given = ".".join(key), fault["input"]
    where = f"{sources[key]}: " if key in sources else ""
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
        return f"{where}{dotted}: {cause}" if cause.startswith("'") and key else where + cause
    if fault["type"] == "missing":
        return f"{where}'{dotted}' is missing" + ("" if key == fault["loc"] else " an item")
    if fault["type"] == "string_pattern_mismatch":
        is_code = key[-1] == "name" and {"losses", "wrappers"} & {*key}
        usual = "module:name" if is_code else "a plain name"
        need = f"should look like {_FORMS.get(key[-1], usual)}"
    elif fault["type"] == "string_type" and isinstance(given, int | float):
        need = "should be text. Put it in quotes"
    elif fault["type"] == "tuple_type":
        need = "should be a valid list, in square brackets"
    else:
        need = fault["msg"].removeprefix("Input ").replace("tuple", "list")
    shown = "empty" if given is None else repr(given)[:80]
    return f"{where}'{dotted}' is {shown}, but {need[0].lower()}{need[1:]}"
