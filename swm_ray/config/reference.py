"""The tables of keys in docs/config.md. `python -m swm_ray.config.reference` prints the page."""

import json
from collections.abc import Iterator

from swm_ray.config.cards import PRESETS
from swm_ray.config.layers import subsection
from swm_ray.config.resolve import resolve
from swm_ray.config.section import Section
from swm_ray.config.swm import SwmConfig

_INTRODUCTION = """\
# Config keys

Every key of `train swm`, with its value on Wall under each preset. `=` repeats the cell to its
left. [Commands](commands.md) says how to set them.
`python -m swm_ray.config.reference > docs/config.md` generates this page.
"""


def reference_page() -> str:
    configs = [resolve(settings=[("preset", preset)]) for preset in PRESETS]
    return "\n".join([_INTRODUCTION, *_tables(configs, "")])


def _tables(sections: list[Section] | list[SwmConfig], prefix: str) -> Iterator[str]:
    schema = type(sections[0])
    yield f"## {prefix.rstrip('.') or 'Top level'}\n"
    yield f"| Key | {' | '.join(PRESETS)} | Meaning |\n|{'---|' * (len(PRESETS) + 2)}"
    for name, field in schema.model_fields.items():
        if not subsection(schema, name):
            values = [json.dumps(getattr(section, name)).strip('"') for section in sections]
            cells = values if len(set(values)) > 1 else [values[0], *["="] * (len(values) - 1)]
            yield f"| `{prefix}{name}` | {' | '.join(cells)} | {field.description} |"
    yield ""
    for name in schema.model_fields:
        if subsection(schema, name):
            yield from _tables([getattr(part, name) for part in sections], f"{prefix}{name}.")


if __name__ == "__main__":
    print(reference_page(), end="")
