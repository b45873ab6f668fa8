"""YAML as people save it, with the scalar rules of YAML 1.2.

PyYAML's own loader reads `1e-4` as text, `010` as 8 and `off` as false, and keeps the last of
two equal keys. Only its parser is used here.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from swm_ray.config.text import decode, read_limited
from swm_ray.errors import InputError

MAX_BYTES = 128 * 1024
MAX_DEPTH = 32
MAX_VALUES = 10_000  # with every alias expanded

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_REAL = re.compile(rf"[-+]?(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_LONGEST_NUMBER = 400


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a file. A file of comments alone is an empty one."""
    try:
        text = decode(read_limited(path, MAX_BYTES, "Is it the right file?"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    tree = parse_yaml(text, str(path))
    if not isinstance(tree, dict | None):
        raise InputError(f"{path}: must hold `key: value` lines, with a space after each colon")
    return tree or {}


def parse_yaml(text: str, source: str) -> Any:
    # Text pasted from a web page is often indented with no-break spaces.
    text = re.sub(r"(?m)^[ \xa0]*([\w.-]+:\xa0)?", lambda lead: lead[0].replace("\xa0", " "), text)
    try:
        documents = _Reader(text, source).documents()
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = ". Indent with spaces" if r"'\t'" in str(error.problem) else ""
        raise InputError(f"{source}: {where}not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    filled = [document for document in documents if document is not None]
    if len(filled) > 1:
        raise InputError(f"{source}: holds {len(filled)} YAML documents. Remove the `---` between")
    return filled[0] if filled else None


def dump_yaml(tree: Any) -> str:
    """Block YAML that `parse_yaml`, and any other reader, takes back unchanged."""
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=MAX_BYTES)


def plain_scalar(text: str) -> Any:
    if len(text) <= _LONGEST_NUMBER:
        if _INTEGER.fullmatch(text):
            return int(text)
        if _REAL.fullmatch(text):
            return float(text)
    return _WORDS.get(text.lower(), text)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if isinstance(plain_scalar(text), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


class _Reader:
    """Builds values from the parser's events, and stops as soon as a limit is passed."""

    def __init__(self, text: str, source: str) -> None:
        self.events, self.source = yaml.parse(text, Loader=yaml.SafeLoader), source
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def documents(self) -> list[Any]:
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        return [self._value(next(self.events), 0) for _ in starts]

    def _refuse(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self.source}: line {event.start_mark.line + 1}: {cause}")

    def _count(self, event: Any, values: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise self._refuse(event, f"over the limit of {MAX_VALUES} values, aliases expanded")

    def _value(self, event: Any, depth: int) -> Any:
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._refuse(event, f"the alias *{event.anchor} has no anchor before it")
            value, size = self.anchors[event.anchor]
            self._count(event, size)
            return value
        if depth > MAX_DEPTH:
            raise self._refuse(event, f"nested deeper than the limit of {MAX_DEPTH}")
        if event.tag is not None:
            raise self._refuse(event, f"the tag '{event.tag}' is not read. Write a plain value")
        before = self.values
        self._count(event, 1)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else plain_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.append(self._value(item, depth + 1))
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        while not isinstance(key := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refuse(key, "a key must be plain text")
            if key.value in own:
                raise self._refuse(key, f"the key '{key.value}' is given twice. Keep one")
            value = self._value(next(self.events), depth)
            if key.value != "<<":
                own[key.value] = value
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise self._refuse(key, "`<<` must name a mapping")
                inherited = base | inherited
        return inherited | own
