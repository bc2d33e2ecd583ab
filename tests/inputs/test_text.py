"""Turning a file's bytes into text."""

import codecs
from types import SimpleNamespace

import bs4.dammit
import pytest

from moosearch.errors import InputError
from moosearch.inputs.text import decode

TEXT = "name: Größe ± 5 €\nnote: “café”\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    ],
)
def test_each_encoding_gives_the_same_text(content):
    assert decode(content, "a.yaml") == TEXT


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_is_refused_by_name(encoding):
    with pytest.raises(InputError, match=r"a\.yaml: .*UTF-16 with a byte order mark"):
        decode(TEXT.encode(encoding), "a.yaml")


def test_an_installed_guessing_library_does_not_change_the_result(monkeypatch):
    guesser = SimpleNamespace(detect=lambda content: {"encoding": "shift_jis"})
    monkeypatch.setattr(bs4.dammit, "chardet_module", guesser, raising=False)
    with pytest.raises(InputError, match="not a text file"):
        decode("name: 模型、層".encode("shift_jis"), "a.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_is_empty_text_without_a_warning(encoding, caplog):
    assert decode("".encode(encoding), "a.yaml") == ""
    assert not caplog.records
