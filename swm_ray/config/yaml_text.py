"""YAML 1.2 through ruamel.yaml, within limits, and with only the values that JSON has."""

import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from swm_ray.buckets.path import AnyPath
from swm_ray.config.text import as_text, read_limited
from swm_ray.errors import InputError

MAX_BYTES = 128 * 1024
MAX_DEPTH = 32
MAX_VALUES = 10_000  # with every alias expanded

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_REAL = re.compile(rf"[-+]?(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_LONGEST_NUMBER = 400
_TAG = "tag:yaml.org,2002:"
_UNTAGGED = re.compile(f"{_TAG}(map|seq|str|int|float|bool|null|timestamp|merge|value|yaml)")
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH}"
# What a reader of YAML 1.1 or 1.2 might take for anything but text.
_NEEDS_QUOTES = re.compile(r"[-+.0-9]|(y|n|yes|no|on|off|true|false|null)$", re.IGNORECASE)


def read_yaml(path: AnyPath) -> dict[str, Any]:
    """The mapping in a file. A file of comments alone is an empty one."""
    try:
        text = as_text(read_limited(path, MAX_BYTES, "Is it the right file?"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    tree = parse_yaml(text, str(path))
    if not isinstance(tree, dict | None):
        raise InputError(f"{path}: must hold `key: value` lines, with a space after each colon")
    return tree or {}


def parse_yaml(text: str, source: str) -> Any:
    # Text pasted from a web page is often indented with no-break spaces.
    text = re.sub(r"(?m)^[ \xa0]*([\w.-]+:\xa0)?", lambda lead: lead[0].replace("\xa0", " "), text)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _Constructor, MAX_DEPTH + 1
    try:
        with warnings.catch_warnings(action="ignore"):  # of an anchor that is set twice
            filled = [document for document in yaml.load_all(text) if document is not None]
    except MarkedYAMLError as error:
        cause = f"not valid YAML: {error.problem}"
        if isinstance(error, ConstructorError | MaxDepthExceededError):
            cause = error.problem if isinstance(error, ConstructorError) else _TOO_DEEP
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = ". Indent with spaces" if r"'\t'" in cause else ""
        raise InputError(f"{source}: {where}{cause}{hint}") from None
    except (YAMLError, AssertionError, ValueError) as error:  # a bad %YAML line, or escape
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    if len(filled) > 1:
        raise InputError(f"{source}: holds {len(filled)} YAML documents. Remove the `---` between")
    return filled[0] if filled else None


def dump_yaml(tree: Any) -> str:
    """Block YAML that `parse_yaml`, and any other reader, takes back unchanged."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, False, MAX_BYTES
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(tree, text)
    return text.getvalue()


def plain_scalar(text: str) -> Any:
    """An unquoted value, in a file or on the command line. Dates and `.inf` stay text."""
    if len(text) <= _LONGEST_NUMBER:
        if _INTEGER.fullmatch(text):
            return int(text)
        if _REAL.fullmatch(text):
            return float(text)
    return _WORDS.get(text.lower(), text)


class _Constructor(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        for count, _ in enumerate(_checked(node, 0)):
            if count == MAX_VALUES:
                raise _refusal(node, f"over the limit of {MAX_VALUES} values, aliases expanded")
        return super().construct_document(node)

    def construct_object(self, node: Node, deep: bool = False) -> Any:
        if isinstance(node, ScalarNode):
            return node.value if node.style else plain_scalar(node.value)
        return super().construct_object(node, deep)


def _checked(node: Node, depth: int) -> Iterator[Node]:
    """Every value, with aliases expanded. Keys become text, as in JSON."""
    if depth > MAX_DEPTH:
        raise _refusal(node, _TOO_DEEP)
    if node.ctag.handle or not _UNTAGGED.fullmatch(str(node.tag)):
        raise _refusal(node, f"the tag '{node.tag}' is not read. Write a plain value")
    yield node
    if isinstance(node, SequenceNode):
        for item in node.value:
            yield from _checked(item, depth + 1)
    elif isinstance(node, MappingNode):
        seen = set()  # ruamel.yaml lets a repeated key pass in a mapping that has `<<`
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise _refusal(key, "a key must be plain text")
            if key.value in seen:
                raise _refusal(key, f"the key '{key.value}' is given twice. Keep one")
            seen.add(key.value)
            key.style = "'"
            yield from _checked(value, depth + 1)


def _refusal(node: Node, cause: str) -> ConstructorError:
    return ConstructorError(problem=cause, problem_mark=node.start_mark)


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> ScalarNode:
        style = '"' if not text.isprintable() else "'" if _NEEDS_QUOTES.match(text) else None
        return self.represent_scalar(f"{_TAG}str", text, style)

    def represent_real(self, number: float) -> ScalarNode:
        """YAML 1.1 takes 1e-05 for text, and 1.0e-05 for a number."""
        node = self.represent_float(number)
        node.value = re.sub(r"^(-?[0-9]+)e", r"\1.0e", node.value)
        return node


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(float, _Representer.represent_real)
