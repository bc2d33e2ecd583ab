"""Which text goes where: to calibrate the rounding, to profile, and to test on. No two of them share any.

Rounding that is fitted to one kind of text gains up to four times as much there as elsewhere. So the user's
text is mixed half and half with the model's own, which is varied, and every gain is measured twice: on *like*
text, which was kept back from the calibration, and on *unlike* text.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from moosearch.accuracy.profiling.sample_text import MAX_TEXT_BYTES
from moosearch.deploy.text.standalone_writer import mixed, pieces
from moosearch.errors import InputError
from moosearch.inputs.text import PathLike, read_text

OWN_TEXT_NAME = "the model's own text"
PROFILED_TEXT_NAME = "the profile's text"
UNLIKE_TEXT_NOTE = (
    "The unlike text comes with moosearch. It has kinds that the model is not asked to write, such as a "
    "contract, a ship's log, a recipe, verse and a knitting pattern."
)

#: English prose takes 4 to 5 bytes of UTF-8 for a token, and code and other scripts fewer.
_BYTES_PER_TOKEN = 4.5
#: With less than this, what is kept back of the user's text would not fill two short windows.
_FEWEST_BYTES_TO_KEEP_BACK = 10_000
#: The part that each of the user's pieces goes to, in turn.
_DEAL = ("like", "calibration", "profile", "calibration", "like", "calibration")
#: The model's text is divided by characters, and is split into other tokens than those that it drew.
_SPARE = 1.15


@dataclass(frozen=True)
class Amounts:
    """How many tokens each use of text takes."""

    calibration: int
    profile: int = 0
    like: int = 0


@dataclass(frozen=True)
class Samples:
    """Each text is read from its start, and may be longer than is needed."""

    calibration: str
    profile: str
    like: str
    #: Whether ``like`` is of the user's text, and not of the model's.
    is_like_the_users: bool


def read_sample(path: PathLike) -> str:
    """The content of the user's file of text."""
    text = read_text(Path(path).expanduser(), MAX_TEXT_BYTES)
    if not text.strip():
        raise InputError(f"{path}: holds no text.")
    return text


def unlike_text() -> str:
    """About 4,500 tokens in narrow styles. A language model wrote them for this project."""
    return resources.files(__package__).joinpath("data", "unlike.txt").read_text(encoding="utf-8")


def tokens_to_write(users_text: str, amounts: Amounts) -> Amounts:
    """How much of each use the model must write itself."""
    given = _users_parts(users_text, amounts)
    from_the_user = min(_tokens_in(given.calibration), amounts.calibration // 2)
    return Amounts(
        calibration=amounts.calibration - from_the_user,
        profile=max(amounts.profile - _tokens_in(given.profile), 0),
        like=0 if given.is_like_the_users else amounts.like,
    )


def total_to_write(users_text: str, amounts: Amounts) -> int:
    wanted = tokens_to_write(users_text, amounts)
    return wanted.calibration + round(_SPARE * (wanted.profile + wanted.like))


def draw_samples(users_text: str, amounts: Amounts, write: Callable[[int], str]) -> Samples:
    """Divide the user's text, which may be empty, and fill each part up with the model's own.

    Args:
        users_text: The content of the user's file.
        amounts: The tokens that are wanted.
        write: Gives so many tokens of the model's own text.
    """
    given, wanted = _users_parts(users_text, amounts), tokens_to_write(users_text, amounts)
    total = total_to_write(users_text, amounts)
    written = write(total)
    like_end = round(len(written) * _SPARE * wanted.like / total)
    profile_end = round(len(written) * (total - wanted.calibration) / total)
    return Samples(
        calibration=mixed(given.calibration, written[profile_end:]),
        profile=given.profile + written[like_end:profile_end],
        like=given.like + written[:like_end],
        is_like_the_users=given.is_like_the_users,
    )


def _users_parts(text: str, amounts: Amounts) -> Samples:
    """Pieces are dealt in a seeded random order, so that each part is drawn from the whole file."""
    if not amounts.like:
        return Samples(text, "", "", is_like_the_users=False)
    # A piece that recurs could be both calibrated and tested on.
    distinct = list(dict.fromkeys(pieces(text)))
    random.Random(0).shuffle(distinct)
    keeps_back = sum(len(piece.encode()) for piece in distinct) >= _FEWEST_BYTES_TO_KEEP_BACK
    dealt: dict[str, list[str]] = {part: [] for part in _DEAL}
    for number, piece in enumerate(distinct):
        dealt[_DEAL[number % len(_DEAL)] if keeps_back else "calibration"].append(piece)
    return Samples(
        "".join(dealt["calibration"]), "".join(dealt["profile"]), "".join(dealt["like"]), keeps_back
    )


def _tokens_in(text: str) -> int:
    return int(len(text.encode()) / _BYTES_PER_TOKEN)
