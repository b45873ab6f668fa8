"""Values and lists, as names and warnings spell them."""

import json
from collections.abc import Iterable
from typing import Any


def spelled(value: Any) -> str:
    """A setting's value, as the command line takes it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def some(names: Iterable[str], most: int = 4, separator: str = ", ") -> str:
    """The first few distinct names, and how many follow."""
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return separator.join(distinct[:most]) + rest


def quoted(methods: Iterable[str]) -> str:
    return some(f"'{method}'" for method in methods)
