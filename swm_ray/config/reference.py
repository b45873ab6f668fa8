"""The tables of keys in docs/config.md. `python -m swm_ray.config.reference` prints the page."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from swm_ray.config.cards import PRESETS
from swm_ray.config.layers import subsection
from swm_ray.config.resolve import resolve
from swm_ray.config.section import Section

_INTRODUCTION = """\
# Config keys

This page lists every setting and its default. Set one as `key=value` after a command, or
[in a file](commands.md#settings). `--dry-run` prints the values that a command would use:

```sh
swm-ray train --env gym:Reacher-v5 sae.top_k=64 --dry-run
```

Defaults depend on the preset and the environment. The first three columns of values are the three
presets, on the environment that the heading names. The next is the `cpu` preset on any `gym:`
environment, such as your own. `=` means the same as the cell to its left. *Fitted* means that
`train` [chooses the value](compact.md#settings-that-are-fitted-to-the-episodes) from the episodes.

`python -m swm_ray.config.reference > docs/config.md` generates this page.
"""
_EXAMPLES = {"swm": "wall", "dreamer": "atari/breakout"}
_OWN = "gym:ID"


def reference_page() -> str:
    parts = [_INTRODUCTION]
    for method, env in _EXAMPLES.items():
        configs = {preset: resolve(env, settings=[("preset", preset)]) for preset in PRESETS}
        configs[f"cpu on `{_OWN}`"] = own = resolve(_OWN, settings=[("method", method)])
        tables = _tables(configs, "", own.flat().get("fit", ()))
        parts += [f"## `train {method} --env {env}`\n", *tables]
    return "\n".join(parts)


def _tables(columns: Mapping[str, Section], prefix: str, fitted: Sequence[str]) -> Iterator[str]:
    sections = [*columns.values()]
    schema = type(sections[0])
    if prefix:
        yield f"### {prefix.rstrip('.')}\n"
    yield f"| Key | {' | '.join(columns)} | Meaning |\n|{'---|' * (len(columns) + 2)}"
    for name, field in schema.model_fields.items():
        if not subsection(schema, name):
            values = [json.dumps(getattr(section, name)).strip('"') for section in sections]
            if prefix + name in fitted or (name == "fit" and fitted):
                values[-1] = "*fitted*" if prefix else "the fitted keys"
            cells = [values[0], *("=" if a == b else b for a, b in pairwise(values))]
            cells = [_cell(cell) for cell in cells]
            yield f"| `{prefix}{name}` | {' | '.join(cells)} | {_meaning(field)} |"
    yield ""
    for name in schema.model_fields:
        if subsection(schema, name):
            parts = {heading: getattr(section, name) for heading, section in columns.items()}
            yield from _tables(parts, f"{prefix}{name}.", fitted)


def _meaning(field: FieldInfo) -> str:
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    listed = f" One of {', '.join(f'`{one}`' for one in choices)}." if len(choices) > 1 else ""
    return f"{field.description}{listed}"


def _cell(value: str) -> str:
    """As code where Markdown would read a list as a link."""
    return f"`{value}`" if value.startswith(("[", "{")) else value


if __name__ == "__main__":
    print(reference_page(), end="")
