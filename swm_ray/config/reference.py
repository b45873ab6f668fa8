"""The tables of keys in docs/config.md. `python -m swm_ray.config.reference` prints the page."""

import json
from collections.abc import Iterator, Mapping
from itertools import pairwise

from swm_ray.config.cards import PRESETS
from swm_ray.config.layers import subsection
from swm_ray.config.resolve import resolve
from swm_ray.config.section import Section

_INTRODUCTION = """\
# Config keys

Every key, with its value under each preset. `=` repeats the cell to its left.
The last SWM column has the compact model, whose settings a `gym:` task or imported data gets too.
[Commands](commands.md) says how to set them.
`python -m swm_ray.config.reference > docs/config.md` generates this page.
"""
_EXAMPLES = {"swm": ["wall", "pusht"], "dreamer": ["atari/breakout"]}  # the first under each preset


def reference_page() -> str:
    parts = [_INTRODUCTION]
    for method, (env, *others) in _EXAMPLES.items():
        configs = {preset: resolve(env, settings=[("preset", preset)]) for preset in PRESETS}
        configs |= {f"cpu on {other}": resolve(other) for other in others}
        parts += [f"## `train {method} --env {env}`\n", *_tables(configs, "")]
    return "\n".join(parts)


def _tables(columns: Mapping[str, Section], prefix: str) -> Iterator[str]:
    sections = [*columns.values()]
    schema = type(sections[0])
    if prefix:
        yield f"### {prefix.rstrip('.')}\n"
    yield f"| Key | {' | '.join(columns)} | Meaning |\n|{'---|' * (len(columns) + 2)}"
    for name, field in schema.model_fields.items():
        if not subsection(schema, name):
            values = [json.dumps(getattr(section, name)).strip('"') for section in sections]
            cells = [values[0], *("=" if a == b else b for a, b in pairwise(values))]
            yield f"| `{prefix}{name}` | {' | '.join(cells)} | {field.description} |"
    yield ""
    for name in schema.model_fields:
        if subsection(schema, name):
            parts = {heading: getattr(section, name) for heading, section in columns.items()}
            yield from _tables(parts, f"{prefix}{name}.")


if __name__ == "__main__":
    print(reference_page(), end="")
