"""Files as people paste and type them."""

import unicodedata

import pytest

from moosearch.errors import InputError
from moosearch.inputs.documents import read_document
from moosearch.inputs.names import match, slug
from moosearch.inputs.tables import read_table


@pytest.mark.parametrize(("name", "text"), [("a.yaml", "batch: 8"), ("a.json", '{"batch": 8}')])
def test_a_document_may_keep_its_code_fence(tmp_path, name, text):
    (tmp_path / name).write_text(f"```{name[2:]}\n{text}\n```\n")
    assert read_document(tmp_path / name).data == {"batch": 8}


def test_a_table_in_a_code_fence_keeps_its_line_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("\n```csv\nlayer,precision\nstem,INT8\n```\n")
    table = read_table(tmp_path / "a.csv")
    assert (table.rows, table.lines) == ([["stem", "INT8"]], [4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [('// May\n{"a": 1}', "line 1: .*no comments"), ('{"a": [1,\n]}', "line [12]: .*comma")],
)
def test_the_common_slips_in_json_are_named(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_document(tmp_path / "a.json")


@pytest.mark.parametrize("typed", ["caf\u00e9\u2013card", "cafe\u0301-card", "\uff43af\u00e9 card"])
def test_other_forms_of_a_letter_or_a_dash_spell_the_same_name(typed):
    assert match(typed, ["caf\u00e9-card"], "device") == "caf\u00e9-card"


def test_an_accent_stays_on_its_letter_in_a_file_name():
    assert slug(unicodedata.normalize("NFD", "Gr\u00f6\u00dfe")) == "Gr\u00f6\u00dfe"
