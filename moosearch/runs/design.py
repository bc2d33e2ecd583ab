"""One design, as plain data."""

import html
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import pandas as pd

from moosearch.inputs.names import printable
from moosearch.inputs.storage import plain
from moosearch.runs.specification import GraphSpecification, Specification
from moosearch.search.metrics import Metric


class Advising(Protocol):
    """What `advice.Advice` gives a pick."""

    @property
    def plain(self) -> "Design | None": ...
    @property
    def alternatives(self) -> pd.DataFrame: ...
    @property
    def runner_up_designs(self) -> "list[Design]": ...
    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True, repr=False)
class Design:
    """A choice for every layer on one deployment, with its numbers.

    Each key of `to_dict` can also be read as ``design.cost`` or ``design["cost"]``.
    """

    #: What it is: ``name``, ``model``, ``engine``, ``hardware``, ``devices``, ``batch`` and more.
    labels: dict[str, Any]
    #: Its numbers. NaN is a blank.
    values: dict[str, float]
    #: The unit and direction of each number.
    metrics: dict[str, Metric]
    #: The rows of `layers`.
    plan: list[dict[str, Any]] = field(default_factory=list)
    #: What else its problem reports, and for a pick also ``need``, ``gap``, ``gap_note`` and ``chance``.
    details: dict[str, Any] = field(default_factory=dict)
    #: Why it cannot run.
    reasons: list[str] = field(default_factory=list)
    #: The typical error of a number, as a share of it.
    errors: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    #: The assumptions behind its numbers.
    notes: list[str] = field(default_factory=list)
    #: What `export` and `verify` build from, if it can be built.
    specification: Specification | GraphSpecification | None = field(default=None, compare=False)
    advice: Advising | None = field(default=None, compare=False)
    #: The 10th and the 90th percentile of each real number, where they are known.
    intervals: dict[str, list[float]] = field(default_factory=dict)

    @property
    def plain(self) -> "Design | None":
        """For a pick, the best off-the-shelf format, preset or checkpoint for the same need, or None."""
        return self.advice.plain if self.advice else None

    @property
    def alternatives(self) -> pd.DataFrame:
        """For a pick, the best design of each model, engine and hardware, from the best down."""
        return self.advice.alternatives if self.advice else pd.DataFrame([self.labels | self.values])

    @property
    def name(self) -> str:
        return str(self.labels["name"])

    @property
    def feasible(self) -> bool:
        return not self.reasons

    @property
    def layers(self) -> pd.DataFrame:
        """Each layer's choices and shares. Saved as CSV, it is a plan."""
        return pd.DataFrame(self.plan)

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        verdict = {"feasible": self.feasible, "reasons": self.reasons, "warnings": self.warnings}
        rest = {"errors": self.errors, "intervals": self.intervals, "notes": self.notes, "layers": self.plan}
        advice = self.advice.to_dict() if self.advice else {}
        return dict(plain(self.labels | self.values | self.details | advice | verdict | rest))

    def __getitem__(self, key: str) -> Any:
        for source in (self.values, self.labels, self.details):
            if key in source:
                return source[key]
        return self.to_dict()[key]

    def __getattr__(self, key: str) -> Any:
        # Copying and unpickling look attributes up before any field exists.
        for source in ("values", "labels", "details"):
            if key in self.__dict__.get(source, ()):
                return self.__dict__[source][key]
        raise AttributeError(f"This design has no {key!r}.")

    def rows(self) -> list[tuple[str, str]]:
        """Its labels and numbers as text for a two-column table."""
        forms = {int: "{:,}", float: "{:.4g}"}
        labels = {key: value for key, value in self.labels.items() if value is not None}
        rows = [(key, forms.get(type(value), "{}").format(value)) for key, value in labels.items()]
        return rows + [(key, self.number_text(key)) for key in self.values]

    def number_text(self, key: str) -> str:
        metric, (low, high) = self.metrics[key], self.intervals.get(key, (0.0, 0.0))
        ends = [replace(metric, unit="").format(end, 3) for end in (low, high)]
        return metric.format(self.values[key]) + f" (likely {ends[0]} to {ends[1]})" * (ends[0] != ends[1])

    def remarks(self) -> list[str]:
        """The sentences that go with that table, starting with one for each of the ``reasons``."""
        keys = ("headroom_note", "gap_note", "chance_note")
        gap = [self.details[key] for key in keys if self.details.get(key)]
        return [*(f"Cannot run: {reason}" for reason in self.reasons), *gap, *self.warnings, *self.notes]

    def __repr__(self) -> str:
        width = max(len(key) for key, _ in self.rows())
        lines = [f"{key:<{width}}  {text}" for key, text in self.rows()]
        return "\n".join(map(printable, [*lines, *self.remarks()]))

    def _repr_html_(self) -> str:
        table = pd.DataFrame(self.rows()).to_html(header=False, index=False)
        return table + "".join(f"<p>{html.escape(remark)}</p>" for remark in self.remarks())
