import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swm_ray import InputError
from swm_ray.compare.score_tables import LIMITS, read_scores
from swm_ray.compare.score_tables.header import TableHints

HEADER = "method,task,seed,score\n"


def read(tmp_path, content):
    path = tmp_path / "my scores.CSV"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row[1:5] for row in read_scores(path, TableHints()).scores]


@pytest.mark.parametrize(
    "content",
    [
        "Results, May\n\n Score , SEED,Game,Algorithm,notes\n1234.5,0,Pong,é,\n-0.25,1,Pong,é,x\n",
        "sep=;\nmethod;task;seed;score;\né;Pong;0,0;1.234,5;\n;;;;\né;Pong;1,0;-0,25;\n",
        "method;task;seed;score\né;Pong;00;1\xa0234,5\ne\u0301;Pong;01;\u22120,25",
        f'```csv\n{HEADER}é, Pong, 0, "1,234.5"\n\ufeff{HEADER}\x1b[1mé\x1b[0m,Pong,1,-25e-2\n```',
    ],
)
def test_a_table_is_read_however_it_was_typed(tmp_path, content):
    assert read(tmp_path, content) == [("é", "Pong", "0", 1234.5), ("é", "Pong", "1", -0.25)]


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["1.234", "2"], [1.234, 2]),
        (",", ['"1,234"', "0.5"], [1234, 0.5]),
        (",", ['"1,234"', '"0,5"'], [1.234, 0.5]),
        (";", ["1,234", "2"], [1.234, 2]),
        (";", ["1.234", "0,5"], [1234, 0.5]),
        (";", ["1.234", "0.125"], [1.234, 0.125]),
        (",", ["0", "", "NaN", "n/a"], [0, None, None, None]),
    ],
)
def test_one_decimal_mark_holds_for_the_whole_column(tmp_path, separator, cells, expected):
    rows = [separator.join(["a", "t", str(seed), cell]) for seed, cell in enumerate(cells)]
    content = HEADER.replace(",", separator) + "\n".join(rows)
    assert [row[-1] for row in read(tmp_path, content)] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "has no score below"),
        ("method,task,x,y\na,t,1,2", "no column named score. .* 'x', 'y'"),
        ("method,task,seed,score,Score\na,t,0,1,2", "columns 4 and 5 both give the score"),
        (f"{HEADER}a,t,0,12,5", "line 2: has 5 cells"),
        ("method,task,seed,score,\na,t,0,12,5", "line 2: has 5 cells"),
        (f'{HEADER}"a\nb",t,0,1\na,t,0', "line 4: has 3 cells"),
        (f'{HEADER}a,t,0,"1,234"', "line 2, column 4: .* a comma .* Write 1,2340 or 1234"),
        ("method;task;seed;score\na;t;0;1.234", "line 2, column 4: .* a point"),
        (f'{HEADER}a,t,0,0.5\na,t,1,"0,5"', "line 2, .* a decimal point, but line 3"),
        (f"{HEADER}a,t,0,85%\na,t,1,90", "line 3: the score '90' has no %"),
        (f"{HEADER}a,t,0,inf", "'inf' is beyond the limit"),
        (f"{HEADER}a,t,0,1e999", "beyond the limit"),
        (f"{HEADER}a,t,0,1\n,t,1,2", "line 3: the method is empty"),
        (f"{HEADER}a,t,0,1\na,t,Mean,1", "line 3: the seed 'Mean' marks a summary"),
        (f'{HEADER}"a,t,0,1\nb,t,0,1', "line 2: is not CSV"),
        (f"{HEADER}{'a' * 501},t,0,1", "limit of 500 characters"),
        (b"PK\x03\x04\x00", "is a damaged workbook"),
    ],
    ids=lambda value: value[:30],
)
def test_a_table_that_could_be_misread_is_refused_by_line(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"my scores.CSV: .*{cause}"):
        read(tmp_path, content)


def test_tables_past_the_limits_are_refused(tmp_path):
    with pytest.raises(InputError, match="limit of 20,000 lines"):
        read(tmp_path, HEADER + "a,t,0,1\n" * LIMITS.lines)
    with pytest.raises(InputError, match="limit of 8 MB"):
        read(tmp_path, HEADER + " " * LIMITS.size)


NAMES = st.from_regex(r"[xyzé独][xyz,;\"'=<&%. ]{0,8}[xyz\"]", fullmatch=True).map(
    lambda name: re.sub(" +", " ", name)
)
SCORES = st.floats(-1e12, 1e12) | st.none()


@given(
    rows=st.lists(st.tuples(NAMES, NAMES, st.integers(0, 999).map(str), SCORES), max_size=5),
    order=st.permutations(range(4)),
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    grouped=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_table_comes_back_from_any_dialect(
    tmp_path_factory, rows, order, separator, mark, grouped, ending, encoding, quoting
):
    rows = [*rows, ("x", "y", "0", 0.5)]
    marks = str.maketrans(".,", ",." if mark == "," else ".,")
    lines = [("Method", "TASK", "seed", "Score")]
    for *names, score in rows:
        text = "" if score is None else f"{score:,}" if grouped else repr(score)
        lines.append((*names, text.translate(marks)))
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([line[column] for column in order] for line in lines)
    assert read(tmp_path_factory.getbasetemp(), file.getvalue().encode(encoding)) == rows


@given(st.text('0123456789.,;"e- \n\ta\x00', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        rows = read(tmp_path_factory.getbasetemp(), f"{HEADER}a,t,0,{text}")
    except InputError:
        return
    assert rows[0][:3] == ("a", "t", "0")
