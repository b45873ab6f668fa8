"""A table for a paper. It needs the booktabs and graphicx packages."""

import re

from swm_ray.report.comparison.tables import Table

_ESCAPES = str.maketrans(
    {
        **{character: rf"\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        # At the start of a row, these would be read as arguments of the `\\` before it.
        "[": "{[}",
        "*": "{*}",
    }
)
_LONGEST_NAME = 40


def as_latex(table: Table) -> str:
    lines = [table.header, *table.rows]
    columns = "".join(
        "r"
        if index not in table.text_columns
        else "l"
        if max(map(len, cells)) <= _LONGEST_NAME
        else r"p{0.45\linewidth}"
        for index, cells in enumerate(zip(*lines, strict=True))
    )
    header = " & ".join(map(_escape, table.header))
    rows = [
        " & ".join(
            _escape(cell) if index in table.text_columns else _numbers(cell)
            for index, cell in enumerate(row)
        )
        for row in table.rows
    ]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_escape(table.title)}. {_escape(table.rule)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            rf"{header} \\",
            r"\midrule",
            *(rf"{row} \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    )


def _escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))


def _numbers(cell: str) -> str:
    return re.sub(r"(?<!e)-(?=[0-9])", "$-$", _escape(cell))
