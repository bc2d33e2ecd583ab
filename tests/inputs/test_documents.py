import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from moosearch.errors import InputError
from moosearch.inputs.documents import parse_json, parse_yaml, read_document

words = st.text("abcé xyz", min_size=1, max_size=6)
data = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-1e30, 1e30) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=10,
)


@given(
    st.dictionaries(words, data, min_size=1, max_size=3), st.sampled_from(["utf-8-sig", "utf-16", "cp1252"])
)
def test_what_the_libraries_write_reads_back(tmp_path_factory, value, encoding):
    texts = {
        "d.yaml": yaml.safe_dump(value, allow_unicode=True),
        "d.json": json.dumps(value, ensure_ascii=False),
    }
    for name, text in texts.items():
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert read_document(path).data == value


@given(st.text("a1:,-[]{}&*!<\"' \n\t.", max_size=25))
def test_no_text_crashes_the_readers(text):
    for parse in (parse_yaml, parse_json):
        try:
            assert parse(text, "d").source == "d"
        except InputError as error:
            assert str(error).startswith("d")


def test_yaml_has_none_of_its_old_traps():
    text = "a: 1e6\nb: 99:00:00\nc: 010\nd: 2026-01-02\ne: '7'\ng: &g {x: 1}\nf: {<<: *g, y: 2}"
    assert parse_yaml(text, "d").data == {
        "a": 1e6,
        "b": "99:00:00",
        "c": 10,
        "d": "2026-01-02",
        "e": "7",
        "g": {"x": 1},
        "f": {"x": 1, "y": 2},
    }


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_yaml, "a: 1\nb: 2\na: 3", 'line 3: the key "a" appears twice'),
        (parse_yaml, "a: 1\nb: .nan", "line 2: .* not a finite"),
        (parse_yaml, "a:\n\t- 1", "Indent with spaces"),
        (parse_yaml, "a: !!python/object/apply:os.getcwd []", "tag .* is not allowed"),
        (parse_yaml, "a: &a [*a]", "nested more than"),
        pytest.param(parse_yaml, "[" * 100_000, "nest", id="deep-yaml"),
        pytest.param(parse_yaml, BOMB, "once aliases are expanded", id="aliases"),
        (parse_json, '{"a": 1,\n"a": 2}', 'line 2: the key "a" appears twice'),
        (parse_json, '{"a": NaN}', "not a finite"),
        (parse_json, '{"a": 1e999}', "not a finite"),
        (parse_json, '{"a": 1', "line 1: not valid JSON"),
        pytest.param(parse_json, "[" * 100_000, "nested more than", id="deep-json"),
        pytest.param(parse_json, "[" * 50 + "]" * 50, "nested more than", id="nested-json"),
    ],
)
def test_a_fault_is_refused_with_its_place(parse, text, message):
    with pytest.raises(InputError, match=message):
        parse(text, "d")


def test_yaml_from_a_web_page_keeps_its_nesting():
    text = "traffic:\n  prompt_tokens: {min: 1, max: 9}\nmodel:\n  - a\n".replace(" ", "\xa0")
    assert parse_yaml(text, "d").data == {"traffic": {"prompt_tokens": {"min": 1, "max": 9}}, "model": ["a"]}


def test_a_models_config_may_hold_infinity():
    assert parse_json('{"limit": Infinity}', "d", allow_infinity=True).data == {"limit": float("inf")}
