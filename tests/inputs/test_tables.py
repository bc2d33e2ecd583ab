import csv
import io
import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moosearch.errors import InputError
from moosearch.inputs import tables
from moosearch.inputs.storage import to_csv
from moosearch.inputs.tables import parse_table, read_table

names = st.text("abcé€ ,;\"'=+@<$/", min_size=1, max_size=8).map(lambda text: f"{text}x".strip().lstrip("'"))
rows = st.lists(
    st.tuples(names, st.integers(0, 10**7).map(lambda cents: cents / 100)), min_size=1, max_size=6
)


@given(
    rows,
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([["layer_id", "size_gb"], [" Layer ID ", "SIZE-GB"]]),
    st.sampled_from([[], [["Layers, as of May"], []], [["Layers", ""], ["", ""]]]),
    st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, rows, marks, encoding, newline, header, title, name_the_columns
):
    separator, decimal = marks
    text = io.StringIO()
    cells = [[name, f"{size:.2f}".replace(".", decimal)] for name, size in rows]
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows(
        [*title, header, *cells[:1], ["", ""], *cells[1:], []]
    )
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    table = read_table(path, ["layer_id", "size_gb"] if name_the_columns else [])
    assert list(zip(table.texts("layer_id"), table.numbers("size_gb"), strict=True)) == rows


@given(st.text('ab1,.;\t"\n -=#', max_size=40))
def test_no_text_crashes_the_reader(text):
    try:
        table = parse_table(text, "t.csv")
        numbers = table.numbers(table.columns[0], optional=True)
    except InputError as error:
        assert str(error).startswith("t.csv")
    else:
        assert len(numbers) == len(table) > 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\nx,"1,234,567"\ny,1e6', [1_234_567, 1e6]),
        ("a;b\nx;1.234,5\ny;2.000", [1234.5, 2000]),
        ("a;b;c\nx;1,234;0,5", [1.234]),
        ("sep=;\na;b\nx;1 234", [1234]),
        (",a,b\n0,x,1.234", [1.234]),
    ],
)
def test_numbers_as_spreadsheets_write_them(text, expected):
    assert parse_table(text, "t.csv").numbers("b") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\nx;1,234", 'line 2, column "b": "1,234" could have decimals'),
        ("a;b\nx;0,5\ny;0.5", 'line 3, column "b": "0.5" does not use ","'),
        ("a,b\nx,NaN", 'line 2, column "b": "NaN" is not a finite'),
        ("a,b\n\nx,inf", 'line 3, column "b": "inf" is not a finite'),
        ("a,b\nx,-1", "must be at least 0"),
        ("a,b\nx,", "the cell is empty"),
        ("a,b\nx,1,5", "line 2: more cells than the header"),
        ("a,b\nx,1\nX,2", 'line 3, column "a": "X" already appears on line 2'),
        ("a,b,B\nx,1,2", "appears twice"),
        ("a,bb\nx,1", 'no column "b". Did you mean "bb"'),
        ('a,b\n"x,1\ny,2', "line 3"),
        ("a,b\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_fault_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        table = parse_table(text, "t.csv", ["a", "b"])
        table.texts("a", unique=True)
        table.numbers("b")


def test_blanks_in_an_optional_column_are_nan():
    table = parse_table("a,b\nx,\ny,N/A\nz,2", "t.csv")
    assert [math.isnan(number) for number in table.numbers("b", optional=True)] == [True, True, False]


def test_a_formula_is_written_as_text_and_read_back_whole():
    text = to_csv(pd.DataFrame({"name": ["=cmd()", "@x", "plain"], "gain": [-1.5, 2.0, 3.0]}))
    assert text == "name,gain\n'=cmd(),-1.5\n'@x,2.0\nplain,3.0\n"
    assert parse_table(text, "t.csv").texts("name") == ["=cmd()", "@x", "plain"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"PK\x03\x04....", "Save it as CSV"), (b"\x00\x01\x02\x81" * 9, "not a text file")],
)
def test_a_binary_file_is_named_as_such(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv")


def test_a_huge_table_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(100 * tables.MAX_TABLE_BYTES)
    with pytest.raises(InputError, match="limit of 50 MB"):
        read_table(tmp_path / "t.csv")
    with pytest.raises(InputError, match="cells"):
        parse_table("," * 3 * tables.MAX_TABLE_CELLS, "t.csv")


def test_a_comment_is_skipped_but_a_full_row_is_not():
    assert parse_table("# by hand\na,b\n# a note\n# 5,2\nx,1", "t.csv").texts("a") == ["# 5", "x"]
