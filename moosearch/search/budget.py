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


@dataclass(frozen=True)
class Budget:
    """Seconds, evaluations or both; whichever runs out first ends the search."""

    seconds: float = math.inf
    evaluations: float = math.inf

    def to_config(self) -> dict[str, Any]:
        """The form that `parse_budget` reads back."""
        time_limit = {"time": f"{self.seconds:.12g}s"} if self.seconds < math.inf else {}
        return time_limit | ({"evaluations": int(self.evaluations)} if self.evaluations < math.inf else {})


class _BudgetKeys(Schema):
    time: Text | None = None
    evaluations: Positive | None = None


def parse_budget(value: Any) -> Budget:
    """Read a duration, a count such as ``1e6evals``, or keys ``time`` and ``evaluations``.

    >>> parse_budget({"time": "2h", "evaluations": 1e6})
    Budget(seconds=7200.0, evaluations=1000000.0)
    """
    if isinstance(value, Budget):
        return value
    if isinstance(value, Mapping):
        keys = validate(_BudgetKeys, value)
        budget = Budget(
            parse_duration_seconds(keys.time) if keys.time else math.inf, keys.evaluations or math.inf
        )
    elif count := re.fullmatch(r"\s*([\d_.,eE+-]+)\s*(evals?|evaluations?)\s*", str(value), re.IGNORECASE):
        budget = Budget(evaluations=parse_quantity(re.sub(r"[,_](?=\d{3})", "", count[1]), ""))
    elif re.fullmatch(r"[\d.]+", str(value).strip()):
        raise InputError(f"{quoted(value)} needs a unit: write {value}s for time, or {value}evals.")
    else:
        budget = Budget(seconds=parse_duration_seconds(str(value)))
    if budget == Budget():
        raise InputError("needs a time, a number of evaluations, or both.")
    if budget.seconds <= 0 or budget.evaluations <= 0:
        raise InputError(f"must be more than 0, not {quoted(value)}.")
    if budget.evaluations < math.inf and budget.evaluations % 1:
        raise InputError(f"evaluations must be a whole number, not {budget.evaluations:g}.")
    return budget


class Allowance:
    """What one epoch of a search may still spend.

    With ``grants_first`` the first request is granted however late it comes, so that a search has a result.
    """

    def __init__(self, budget: Budget, *, grants_first: bool = False) -> None:
        self._grants_first = grants_first
        self._deadline = time.monotonic() + budget.seconds
        self._evaluations = budget.evaluations
        self.spent = 0
        #: Whether some work was left undone for want of budget.
        self.is_cut = False
        self.is_interrupted = False

    @property
    def left(self) -> Budget:
        return Budget(self._deadline - time.monotonic(), self._evaluations - self.spent)

    def take(self, wanted: int) -> int:
        """Spend up to ``wanted`` evaluations, and return how many were granted."""
        left = self.left
        is_late = left.seconds <= 0 and (self.spent > 0 or not self._grants_first)
        granted = 0 if is_late or self.is_interrupted else int(min(wanted, left.evaluations))
        self.spent += granted
        self.is_cut |= granted < wanted
        return granted
