"""The text that a model is profiled or tested on, and how to tell that two texts overlap."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moosearch.accuracy.profiling.torch_model import load_pretrained
from moosearch.errors import InputError
from moosearch.inputs.extras import require

MAX_TEXT_BYTES = 200_000_000
MAX_TOKENS = 1_000_000
#: The length of one forward pass, and llama-perplexity's default.
WINDOW_TOKENS = 512
FEWEST_TOKENS = 32

# No tokenizer averages this many characters a token, so the rest of a long file need not be tokenised.
_MOST_CHARACTERS_PER_TOKEN = 16
_PHRASE_WORDS = 12
_PHRASES_KEPT = 64


@dataclass(frozen=True)
class Sample:
    """Windows of tokens, taken from each text in turn."""

    windows: list[Any]
    text_of_window: list[int]
    fingerprint: list[int]

    @property
    def tokens(self) -> int:
        return sum(map(len, self.windows))

    @property
    def texts(self) -> int:
        return len(set(self.text_of_window))


def draw_sample(texts: Mapping[str, str], folder: Path, tokens: int, context: int) -> Sample:
    """An equal share of ``tokens`` from each of ``texts``, which go by their places."""
    drawn = [tokenise(text, place, folder, tokens // len(texts), context) for place, text in texts.items()]
    order = sorted((row, number) for number, (windows, _) in enumerate(drawn) for row in range(len(windows)))
    return Sample(
        [drawn[number][0][row] for row, number in order],
        [number for _, number in order],
        sorted(phrase for _, covered in drawn for phrase in fingerprint(covered)),
    )


def require_token_count(tokens: int, texts: int = 1) -> None:
    if not FEWEST_TOKENS * texts <= tokens <= MAX_TOKENS:
        raise InputError(f"tokens: must be from {FEWEST_TOKENS * texts} to {MAX_TOKENS:,}, not {tokens}.")


def opening(text: str, tokens: int) -> str:
    """The start of ``text``, long enough for ``tokens`` tokens if the text is."""
    return text[: tokens * _MOST_CHARACTERS_PER_TOKEN]


def tokenise(text: str, place: str, folder: Path, tokens: int, context: int) -> tuple[Any, str]:
    """The first ``tokens`` tokens of ``text`` at most, as rows of equal length, and the text they cover."""
    torch = require("torch", "profile")
    tokenizer = load_pretrained(folder, "AutoTokenizer")
    ids = tokenizer(opening(text, tokens), add_special_tokens=False, verbose=False)["input_ids"][:tokens]
    if len(ids) < FEWEST_TOKENS:
        raise InputError(
            f"{place}: the tokenizer in {folder} finds {len(ids)} tokens in it, and at least {FEWEST_TOKENS} "
            "are needed. A few thousand give steady figures."
        )
    length = min(WINDOW_TOKENS, context, len(ids))
    windows = torch.tensor(ids[: len(ids) // length * length]).reshape(-1, length)
    covered = tokenizer.decode(windows.flatten(), clean_up_tokenization_spaces=False)
    # As llama-perplexity does: a model that was trained with an opening token is lost without it.
    if tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id:
        windows[:, 0] = tokenizer.bos_token_id
    return windows, covered


def fingerprint(text: str) -> list[int]:
    """The checksums of a few of the text's phrases. They give away no text."""
    return sorted(_phrases(text))[:_PHRASES_KEPT]


def share_seen(known: Iterable[int], text: str) -> float:
    """How much of a fingerprinted text recurs in ``text``, whatever its spacing and case.

    >>> words = [f"word{number}" for number in range(500)]
    >>> known = fingerprint(" ".join(words[:200]))
    >>> share_seen(known, "\\n".join(words)), share_seen(known, " ".join(words[200:]))
    (1.0, 0.0)
    """
    known = set(known)
    return len(known & _phrases(text)) / max(len(known), 1)


def _phrases(text: str) -> set[int]:
    words = text.casefold().split()
    starts = range(max(len(words) - _PHRASE_WORDS, 0) + 1)
    return {zlib.crc32(" ".join(words[start : start + _PHRASE_WORDS]).encode()) for start in starts}
