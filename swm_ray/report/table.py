"""A table of text cells, and its form for the terminal."""

import textwrap
from typing import NamedTuple

from rich.cells import cell_len

ABSENT = "-"

_WIDTH = 100
_LONGEST_NAME = 32


class Table(NamedTuple):
    title: str
    rule: str
    header: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)  # the others hold numbers

    def as_text(self) -> str:
        lines = [self.header, *self.rows] if self.rows else []
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        # Long text goes last, where a line that wraps leaves the numbers in their columns.
        order = sorted(
            range(len(widths)), key=lambda c: c in self.text_columns and widths[c] > _LONGEST_NAME
        )
        rows = [
            "  ".join(line[c] + " " * (widths[c] - cell_len(line[c])) for c in order).rstrip()
            for line in lines
        ]
        rule = textwrap.wrap(self.rule, _WIDTH, break_on_hyphens=False, break_long_words=False)
        return "\n".join([self.title, *rows, *rule])
