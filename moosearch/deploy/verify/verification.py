"""The result of `verify`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from moosearch.runs.shown import Shown

#: llama-perplexity cannot tell a smaller KL from none.
NO_LOSS = 1e-5
#: A smaller change rounds to 0%.
_LEAST_CHANGE = 0.005


@dataclass(frozen=True, repr=False)
class Verification(Shown):
    """Predictions beside measurements, for a design and for the preset nearest to it in size."""

    document: dict[str, Any]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each ``subject`` and ``quantity``: ``predicted``, ``measured`` and ``standard_error``."""
        return pd.DataFrame(self.document["rows"]).astype({"predicted": float, "standard_error": float})

    def measured(self, subject: str, quantity: str) -> float:
        """One reading. ``subject`` is ``design``, or the preset's name."""
        rows = self.document["rows"]
        return float(
            next(row for row in rows if (row["subject"], row["quantity"]) == (subject, quantity))["measured"]
        )

    @property
    def verdict(self) -> str:
        """The sentence that compares the design with the preset."""
        return str(self.document["notes"][0])

    @property
    def warnings(self) -> list[str]:
        return list(self.document["warnings"])

    @property
    def title(self) -> str:
        on = "{tokens:,} tokens of {text}"
        if "requests" in self.document:
            on = "{requests:,} requests, at {requests_per_second:.3g} a second"
        return ("{design}, measured by {measured_by} on " + on).format(**self.document)

    def remarks(self) -> list[str]:
        """The sentences that go under the table."""
        return [*(f"Warning: {warning}" for warning in self.warnings), *self.document["notes"]]

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints, and the run keeps."""
        return dict(self.document)

    def _shown(self) -> tuple[list[str], pd.DataFrame, list[str]]:
        return [self.title], self.table, self.remarks()


def change_text(ours: float, theirs: float) -> str:
    """
    >>> change_text(1.0, 4.0), change_text(5.0, 4.0), change_text(4.0, 4.001)
    ('75% lower', '25% higher', 'the same')
    """
    change = ours / theirs - 1
    if abs(change) < _LEAST_CHANGE:
        return "the same"
    return f"{abs(change):.0%} {'lower' if change < 0 else 'higher'}"


def is_worse(our_kl: float, their_kl: float) -> bool:
    return our_kl >= max(their_kl * (1 + _LEAST_CHANGE), NO_LOSS)
