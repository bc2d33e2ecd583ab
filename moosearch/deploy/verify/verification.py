"""The result of `verify`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from moosearch.runs.shown import Shown


@dataclass(frozen=True, repr=False)
class Verification(Shown):
    """Predictions beside measurements, for a design and for the preset nearest to it in size."""

    document: dict[str, Any]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each ``subject`` and ``quantity``: ``predicted``, ``measured`` and ``standard_error``."""
        return pd.DataFrame(self.document["rows"]).astype({"predicted": float, "standard_error": float})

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
