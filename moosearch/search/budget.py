"""How much a search may spend, and what is left of it."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.schema import Positive, Schema, Text, validate
from moosearch.inputs.units import parse_duration_seconds, parse_quantity

_EVALUATION_COUNT = re.compile(r"\s*(?P<number>[\d_.,eE+-]+)\s*(evals?|evaluations?)\s*", re.IGNORECASE)
_THOUSANDS_SEPARATOR = re.compile(r"[,_](?=\d{3})")
_BARE_NUMBER = re.compile(r"[\d.]+")


@dataclass(frozen=True)
class Budget:
    """A limit on seconds, on evaluations or on both. Whichever runs out first ends the search."""

    seconds: float = math.inf
    evaluations: float = math.inf

    def to_config(self) -> dict[str, Any]:
        """The keys that `parse_budget` reads back."""
        keys: dict[str, Any] = {}
        if self.seconds < math.inf:
            keys["time"] = f"{self.seconds:.12g}s"
        if self.evaluations < math.inf:
            keys["evaluations"] = int(self.evaluations)
        return keys


class _BudgetKeys(Schema):
    time: Text | None = None
    evaluations: Positive | None = None


def parse_budget(value: Any) -> Budget:
    """Read a duration, a count such as ``1e6evals``, or the keys ``time`` and ``evaluations``.

    >>> parse_budget({"time": "2h", "evaluations": 1e6})
    Budget(seconds=7200.0, evaluations=1000000.0)
    """
    if isinstance(value, Budget):
        return value
    budget = _budget_from_keys(value) if isinstance(value, Mapping) else _budget_from_text(value)
    if budget.seconds == math.inf and budget.evaluations == math.inf:
        raise InputError("needs a time, a number of evaluations, or both.")
    if budget.seconds <= 0 or budget.evaluations <= 0:
        raise InputError(f"must be more than 0, not {quoted(value)}.")
    if budget.evaluations < math.inf and budget.evaluations % 1 != 0:
        raise InputError(f"evaluations must be a whole number, not {budget.evaluations:g}.")
    return budget


def _budget_from_keys(value: Mapping[str, Any]) -> Budget:
    keys = validate(_BudgetKeys, value)
    seconds = parse_duration_seconds(keys.time) if keys.time else math.inf
    return Budget(seconds, keys.evaluations or math.inf)


def _budget_from_text(value: Any) -> Budget:
    text = str(value)
    count = _EVALUATION_COUNT.fullmatch(text)
    if count:
        number = _THOUSANDS_SEPARATOR.sub("", count["number"])
        return Budget(evaluations=parse_quantity(number, ""))
    if _BARE_NUMBER.fullmatch(text.strip()):
        raise InputError(f"{quoted(value)} needs a unit: write {value}s for time, or {value}evals.")
    return Budget(seconds=parse_duration_seconds(text))


class Allowance:
    """A budget while it is being spent, as a rule during one epoch. Its clock starts when it is made.

    Args:
        grants_first: Whether the first request is granted even after the time is up, so that a search has
            some result.
    """

    def __init__(self, budget: Budget, *, grants_first: bool = False) -> None:
        self._grants_first = grants_first
        self._deadline = time.monotonic() + budget.seconds
        self._evaluations = budget.evaluations
        #: The number of evaluations granted so far.
        self.spent = 0
        #: Whether some work was left undone, for want of budget or after an interrupt.
        self.is_cut = False
        #: Whether the user has interrupted the work. Nothing more is then granted.
        self.is_interrupted = False

    @property
    def left(self) -> Budget:
        """What may still be spent. The seconds are negative once the time is up."""
        return Budget(self._deadline - time.monotonic(), self._evaluations - self.spent)

    def take(self, wanted: int) -> int:
        """Spend up to ``wanted`` evaluations, and return how many were granted."""
        left = self.left
        ignores_time = self._grants_first and self.spent == 0
        is_late = left.seconds <= 0 and not ignores_time
        granted = 0 if is_late or self.is_interrupted else int(min(wanted, left.evaluations))
        self.spent += granted
        if granted < wanted:
            self.is_cut = True
        return granted

    def charge(self, share: "Allowance") -> None:
        """Account for a ``share`` of this allowance that was spent in another process."""
        self.spent += share.spent
        if share.is_cut:
            self.is_cut = True

    def give_back(self, unused: int) -> None:
        """Take back evaluations that were granted, but that the time did not suffice for."""
        self.spent -= unused
        if unused > 0:
            self.is_cut = True

    def interrupt(self, unused: int) -> None:
        """Grant nothing more, and take back the ``unused`` evaluations that were granted but not made."""
        self.spent -= unused
        self.is_interrupted = True
        self.is_cut = True
