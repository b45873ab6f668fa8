"""A table for a paper. It needs the booktabs and graphicx packages."""

import re
import textwrap

from swm_ray.report.table import Table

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
    columns = "".join("rl"[index in table.text_columns] for index in range(len(table.header)))
    header = " & ".join(map(_text, table.header))
    rows = [
        " & ".join(
            _text(cell) if index in table.text_columns else _numbers(cell)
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
            r"\smallskip",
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


def _text(cell: str) -> str:
    if len(cell) <= _LONGEST_NAME:
        return _escape(cell)
    # A long word, such as a path, would run over the numbers beside it.
    words = (textwrap.wrap(word, _LONGEST_NAME, break_on_hyphens=False) for word in cell.split())
    text = " ".join(r"\allowbreak{}".join(map(_escape, pieces)) for pieces in words)
    return rf"\parbox[t]{{0.5\linewidth}}{{\raggedright {text}\strut}}"


def _numbers(cell: str) -> str:
    return re.sub(r"(?<!e)-(?=[0-9])", "$-$", _escape(cell))
