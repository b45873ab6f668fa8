import zipfile

import numpy as np
import pandas as pd
import pytest

from swm_ray import InputError
from swm_ray.data.numbers import read_numbers
from swm_ray.data.tables import Limits, read_sheets

LIMITS = Limits(2**16, "Shorten it", lines=100)


def read_table(path, limits):
    (table,) = read_sheets(path, limits).values()
    return table


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "a.csv", LIMITS)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("é,b\n0.5,-1\n1e-1,3", "utf-8"),
        ("é,b\r\n+.5,-1\r\n\r\n.1,3.\r\n,\r\n\x1a", "utf-8-sig"),
        ("sep=;\ré;b;\r0,5;-1;\r0,1;3;\r", "cp1252"),
        ("é\tb\n0.5\t\N{MINUS SIGN}1\n0.1\t3\n", "utf-16"),
        ("é   b\n 5.0e-01 -1.0e+00 \n 1.0e-01  3.0e+00\n", "utf-8"),
        ('"é", "b"\n"0,5", -1\n"0,1", 3\n', "utf-8"),
        ("| é | b |\n|---|--:|\n| 0.5 | -1 |\n| 0.1 | 3 |\n", "utf-8"),
    ],
)
def test_every_dialect_gives_the_same_cells(tmp_path, text, encoding):
    table = read(tmp_path, text, encoding)
    assert table.row(table.cells.index[0]) == ["é", "b"]
    assert read_numbers(table.cells.iloc[1:], ".", "").tolist() == [[0.5, -1], [0.1, 3]]


def test_rows_keep_their_lines_and_their_lengths(tmp_path):
    cells = read(tmp_path, '\na,"b\nc"\n\n1,\n2\n').cells
    assert cells[1].fillna("absent").to_dict() == {2: "b\nc", 5: "", 6: "absent"}


def test_floats_come_back_to_the_last_bit(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 3))
    np.savetxt(tmp_path / "a.txt", values)
    cells = read_table(tmp_path / "a.txt", LIMITS).cells
    np.testing.assert_array_equal(read_numbers(cells, ".", ""), values)


def test_a_workbooks_numbers_are_not_reread_by_the_text_beside_them(tmp_path):
    pd.DataFrame([[1.234], ["0,5"]]).to_excel(tmp_path / "a.xlsx", header=False, index=False)
    with pytest.raises(InputError, match=r"line 1, .* decimal point, but line 2"):
        read_numbers(read_table(tmp_path / "a.xlsx", LIMITS).cells, ".", "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n,,\n", "is empty"),
        ('a,"b\nc"\n1,2\n"3,4\n5,6', "line 4: is not CSV"),
        ("a\0b", "is not text"),
        ("1\n" * 101, "limit of 100 lines"),
        ("," * 20_000, "limit of 16,384 columns"),
        ("," * 1000 + "\n1" * 99, "limit of 65,536 cells"),
    ],
    ids=range(6),
)
def test_refusals_name_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_workbook_is_measured_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("xl/sharedStrings.xml", " " * 2**20)
    with pytest.raises(InputError, match="unpacked"):
        read_table(tmp_path / "a.xlsx", LIMITS)
