"""The text that a model writes, and how it is mixed with the user's and divided."""

import re
import subprocess
import sys

import pytest

import moosearch as ms
from moosearch.deploy.export.gguf_conversion import convert_checkpoint
from moosearch.deploy.text import standalone_writer
from moosearch.deploy.text.own_text import own_text
from moosearch.deploy.text.samples import Amounts, draw_samples, unlike_text
from moosearch.deploy.text.standalone_writer import OPENINGS, mixed, pieces
from moosearch.errors import InputError
from moosearch.models.load import load_language_model

AMOUNTS = Amounts(calibration=16_000, profile=2000, like=4000)


def numbered(letter, count):
    """Words of five bytes with their space, of which no two are alike."""
    return "".join(f"{letter}{base36(number)} " for number in range(count))


def base36(number):
    digits = "0123456789abcdefghijklmnopqrstuvwxyz"
    return "".join(digits[number // 36**place % 36] for place in (2, 1, 0))


def written(tokens):
    return numbered("M", tokens)


def words(text, letter):
    return set(re.findall(rf"\b{letter}\w{{3}}\b", text))


@pytest.mark.parametrize("text", ["word " * 2000, "line\n" * 2000, "字" * 9000, "short", ""])
def test_pieces_lose_nothing(text):
    assert "".join(pieces(text)) == text
    assert all(len(piece) <= 2000 for piece in pieces(text))


def test_any_opening_of_a_mix_has_both_texts_in_equal_parts():
    opening = mixed(numbered("U", 40_000), numbered("M", 4000))[:20_000]
    assert len(words(opening, "U")) == pytest.approx(len(words(opening, "M")), rel=0.05)


def test_a_long_text_is_half_of_the_calibration_and_all_that_is_kept_back():
    samples = draw_samples(numbered("U", 40_000), AMOUNTS, written)
    calibration, profile, like = (
        words(text, "U") for text in (samples.calibration, samples.profile, samples.like)
    )
    assert not calibration & profile and not calibration & like and not profile & like
    assert len(words(samples.calibration, "M")) == 8000
    assert (words(samples.profile + samples.like, "M"), samples.is_like_the_users) == (set(), True)
    # What is measured on is drawn from the whole file, which may hold one kind of text after another.
    places = sorted(int(word[1:], 36) for word in words(samples.like[:20_000], "U"))
    assert places[0] < 10_000 and places[-1] > 30_000


@pytest.mark.parametrize("users_text", ["", numbered("U", 500), "The same line again.\n" * 5000])
def test_the_model_makes_up_for_a_text_that_is_missing_short_or_repeats_itself(users_text):
    samples = draw_samples(users_text, AMOUNTS, written)
    calibration, profile, like = (
        words(text, "M") for text in (samples.calibration, samples.profile, samples.like)
    )
    assert not calibration & profile and not calibration & like and not profile & like
    assert (len(like) >= 4000, len(profile) >= 2000, samples.is_like_the_users) == (True, True, False)
    assert words(samples.calibration, "U") == words(users_text, "U")


def test_the_unlike_text_fills_eight_windows_and_has_none_of_the_openings():
    assert len(unlike_text()) > 8 * 512 * 3.8
    assert [opening for opening in OPENINGS if opening in unlike_text()] == []


def test_the_writer_keeps_a_file_that_is_there(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    command = [
        sys.executable,
        standalone_writer.__file__,
        "model.gguf",
        tmp_path / "mine.txt",
        "--tokens",
        "9",
    ]
    assert "is kept" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (tmp_path / "mine.txt").read_text() == "mine"


@pytest.mark.real
def test_llama_server_writes_the_same_text_again_whatever_the_users_server_settings(
    make_llama, tmp_path, monkeypatch
):
    folder, steps = make_llama(num_hidden_layers=1), []
    convert_checkpoint(load_language_model(folder), folder, tmp_path / "model.gguf")
    first = own_text(tmp_path / "model.gguf", 1024, tmp_path / "first.txt", lambda *step: steps.append(step))
    monkeypatch.setenv("LLAMA_API_KEY", "the user's own")
    assert own_text(tmp_path / "model.gguf", 1024, tmp_path / "second.txt") == first
    assert all(opening in first for opening in OPENINGS[:32])
    assert {total for _, total in steps} == {1024}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first.txt", "model.gguf", "second.txt"]


@pytest.mark.real
def test_a_model_that_cannot_write_is_named_with_the_cause(tmp_path):
    (tmp_path / "broken.gguf").write_text("not a model")
    with pytest.raises(InputError, match=r"could not write text.*llama-quantize failed"):
        own_text(tmp_path / "broken.gguf", 1024, tmp_path / "text.txt")


@pytest.mark.real
def test_a_profile_needs_no_text(make_llama, tmp_path):
    model = make_llama(num_hidden_layers=1)
    summary = ms.profile(model, out=tmp_path / "profile.json", engine="vllm", tokens=512, pruning=False)
    assert "512 tokens of the model's own text" in summary["notes"][0]
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["profile.json"]
