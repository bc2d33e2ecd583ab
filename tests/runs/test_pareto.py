import math
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moosearch as ms

TABLE = "name,accuracy,size\nsmall,90.5,1\ntwin-a,95,2\ntwin-b,95,2\nbeaten,94,3\nblank,,0.5\n007,99,8\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    return tmp_path / "t.csv"


def badness(value, maximize):
    """A key under which less is better, and a blank is worse than any number."""
    if math.isnan(value):
        return (1, 0)
    return (0, -value if maximize else value)


def beats(first, second):
    return first != second and all(a <= b for a, b in zip(first, second, strict=True))


CELLS = st.sampled_from([-2.0, 0.0, 1.0, 3.0, math.inf, math.nan])


@given(
    rows=st.lists(st.lists(CELLS, min_size=4, max_size=4), max_size=14),
    directions=st.lists(st.booleans(), min_size=1, max_size=4),
    missing=st.sampled_from(["drop", "worst"]),
)
def test_equals_the_definition(rows, directions, missing):
    frame = pd.DataFrame(rows, columns=list("abcd"), dtype=float)
    is_maximized = dict(zip("abcd", directions, strict=False))
    competing = {}
    for index, row in frame[list(is_maximized)].iterrows():
        if missing == "worst" or row.notna().all():
            competing[index] = [badness(row[name], maximize) for name, maximize in is_maximized.items()]
    expected = []
    for index, row in competing.items():
        if not any(beats(other, row) for other in competing.values()):
            expected.append(index)

    maximized = [name for name in is_maximized if is_maximized[name]]
    minimized = [name for name in is_maximized if not is_maximized[name]]
    with warnings.catch_warnings(action="ignore"):
        assert ms.pareto_front(frame, maximized, minimized, missing=missing).index.tolist() == expected


def test_keeps_the_index_and_other_columns_and_warns_of_blanks():
    frame = pd.DataFrame(
        {"Top 1": pd.array([1, None, 2], "Int64"), "note": list("xyz")}, index=["a", "b", "a"]
    )
    with pytest.warns(UserWarning, match="missing value: row b"):
        assert ms.pareto_front(frame, maximize="top_1")["note"].to_dict() == {"a": "z"}


def test_whole_numbers_past_a_float_keep_their_order():
    frame = pd.DataFrame({"n": np.array([2**60 + 1, 2**60])})
    assert ms.pareto_front(frame, minimize="n").index.tolist() == [1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "at least one column"),
        ({"minimize": "sise"}, 'Did you mean "size"'),
        ({"minimize": "size", "maximize": "Size"}, "appears twice"),
        ({"minimize": "name"}, 'row "0", column "name": "a" is not a number'),
        ({"minimize": "size", "missing": "skip"}, "drop, worst"),
        ({"minimize": ["size"] * 33}, "limit of 32"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(ms.InputError, match=message):
        ms.pareto_front(pd.DataFrame({"name": ["a"], "size": [1]}), **keys)


def test_verb(cli, table, tmp_path):
    outcome = cli(
        "front", table, "--maximize", "Accuracy", "--minimize", "size", "--json", "--out", tmp_path / "f.csv"
    )
    assert [row["name"] for row in outcome.json] == ["small", "twin-a", "twin-b", "007"]
    assert outcome.json[0] == {"name": "small", "accuracy": 90.5, "size": 1}
    assert "4 of 6 rows" in outcome.err
    assert "line 6" in outcome.err
    assert (tmp_path / "f.csv").read_text().splitlines()[-1] == "007,99.0,8.0"
    assert (
        "blank"
        in cli("front", table, "--maximize", "accuracy", "--minimize", "size", "--missing", "worst").out
    )


def test_verb_reads_a_spreadsheet_as_the_clean_file(cli, table, tmp_path):
    saved = tmp_path / "saved.csv"
    saved.write_text("My results\r\n\r\n" + TABLE.replace(",", ";").replace(".", ","), encoding="utf-16")
    arguments = ("--maximize", "accuracy", "--minimize", "size", "--json")
    assert cli("front", saved, *arguments).json == cli("front", table, *arguments).json


def test_verb_names_a_bad_cell_and_spares_its_input(cli, table):
    assert "this is an input" in cli("front", table, "--minimize", "size", "--out", table).err
    assert table.read_text() == TABLE
    table.write_text(TABLE.replace(",3\n", ",big\n"))
    outcome = cli("front", table, "--minimize", "size")
    assert outcome.status == 2
    assert 'line 5, column "size"' in outcome.err


def test_a_row_of_totals_is_refused(table):
    table.write_text(TABLE + "Total,473.5,16.5\n")
    with pytest.raises(ms.InputError, match=r"line 8: .Total. looks like a summary"):
        ms.pareto_front(table, "accuracy", "size")


def test_conditions_choose_the_rows_that_compete_and_infinity_ranks_last(cli, tmp_path):
    rows = [
        '0,1,5,"(0.7, -1.0)",ok',
        '1,2,6,"(-0.2,)",ok',
        "2,inf,1,(0.0),OK",
        "3,inf,7,-1,ok",
        "4,0,0,,failed",
    ]
    (tmp_path / "t.csv").write_text("\n".join(["trial,a,b,constraints,state", *rows]))
    command = ["front", tmp_path / "t.csv", "--minimize", "a", "--minimize", "b", "--json"]
    assert '--where "constraints <= 0"' in cli(*command).err
    front_under = {"constraints <= 0": [1, 2], "State == ok": [0, 2], "b>5,5": [1], "a > 9": [2]}
    for where, trials in front_under.items():
        assert [row["trial"] for row in cli(*command, "--where", where).json] == trials
    for where in ("state < 3", "a <= many", "c < 1", "a"):
        assert cli(*command, "--where", where).status == 2


def test_a_long_front_prints_a_screenful(cli, tmp_path):
    pd.DataFrame({"a": range(500), "b": range(500)}).to_csv(tmp_path / "t.csv", index=False)
    outcome = cli(
        "front", tmp_path / "t.csv", "--minimize", "a", "--maximize", "b", "--out", tmp_path / "f.csv"
    )
    assert outcome.out.count("\n") < 50
    assert "first 40" in outcome.err
    assert len(pd.read_csv(tmp_path / "f.csv")) == 500
