"""All that has been measured of one problem's plans on one text, and what follows from it.

There are two kinds of measurement. A *sample* is one plan's loss on one of the windows that plans are
selected on. Samples correct the tables, but they are never reported: they come from unlike windows, and the
plans that look best in them have been lucky. The *held-out* losses are of a few chosen plans, all on the same
windows, which no choice has rested on.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.measured.corrections import Corrections
from moosearch.search.measured.error_factors import SMALLEST_LOSS, ErrorFactors
from moosearch.search.measured.terms import LossTerms, Plans


@dataclass(frozen=True)
class WindowLoss:
    #: One design that has the plan.
    genes: Genes
    window: int
    loss: float


@dataclass(frozen=True)
class HeldOut:
    #: One design that has the plan.
    genes: Genes
    #: [window]
    losses: Floats


class Findings:
    """The measurements of the plans of ``terms``, whose genes have these numbers of ``options``."""

    def __init__(self, terms: LossTerms, options: Genes) -> None:
        self.terms = terms
        self._options = options
        self._factors = ErrorFactors(terms)
        self.samples: list[WindowLoss] = []
        #: By the key of the plan.
        self.held_out: dict[bytes, HeldOut] = {}
        #: The number of rounds of samples so far, and the time that they took with all that led up to them.
        self.rounds = 0
        self.sampling_seconds = 0.0
        self.held_out_seconds = 0.0
        #: The time of one sample in the quickest round, which as a rule had nothing new to round.
        self.seconds_per_sample = 0.0
        self._corrections: Corrections | None = None

    def add_samples(self, genes: Genes, window: int, losses: Floats) -> None:
        """Note a round. What was held out is forgotten, since other plans may now be chosen."""
        self.rounds += 1
        if len(genes):
            self.samples += [
                WindowLoss(row, window, loss) for row, loss in zip(genes, losses.tolist(), strict=True)
            ]
            self.held_out, self.held_out_seconds = {}, 0.0
            self._corrections = None

    def add_held_out(self, genes: Genes, losses: Floats) -> None:
        """``losses`` is [design, window]."""
        for key, row, of_row in zip(self.terms.keys(genes), genes, losses, strict=True):
            self.held_out[key] = HeldOut(row, of_row)

    @property
    def sampled_genes(self) -> Genes:
        """[sample, gene]"""
        return self._stacked([sample.genes for sample in self.samples])

    @property
    def sampled_plan_count(self) -> int:
        return len(set(self.terms.keys(self.sampled_genes)))

    @property
    def held_out_genes(self) -> Genes:
        return self._stacked([entry.genes for entry in self.held_out.values()])

    @property
    def corrections(self) -> Corrections:
        if self._corrections is None:
            windows = np.array([sample.window for sample in self.samples], dtype=np.intp)
            losses = np.array([sample.loss for sample in self.samples])
            plans = self.terms.plans(self.sampled_genes)
            self._corrections = Corrections(self._factors, plans, windows, losses)
        return self._corrections

    def expected(self, plans: Plans) -> Floats:
        """[plan]: the logarithm of the loss that the samples so far let one expect."""
        return self.corrections.expected(plans)

    def held_out_loss(self, genes: Genes) -> tuple[Floats, Floats]:
        """[design]: the mean held-out loss of each design's plan and its standard error, or else NaN."""
        means, errors = np.full((2, len(genes)), np.nan)
        rows_by_key: dict[bytes, list[int]] = {}
        for row, key in enumerate(self.terms.keys(genes) if self.held_out else ()):
            if key in self.held_out:
                rows_by_key.setdefault(key, []).append(row)
        for key, rows in rows_by_key.items():
            losses = self.held_out[key].losses
            means[rows], errors[rows] = losses.mean(), losses.std(ddof=1) / np.sqrt(len(losses))
        return means, errors

    def held_out_difficulty(self) -> float:
        """The usual logarithm of a plan's held-out loss over its corrected loss. It is 0 without any."""
        genes = self.held_out_genes
        genes = genes[self.terms.plan_loss(genes) > 0]
        if not len(genes):
            return 0.0
        measured, _ = self.held_out_loss(genes)
        corrected = self.corrections.mean.log_loss(self.terms.plans(genes))
        return float(np.median(np.log(measured + SMALLEST_LOSS) - corrected))

    def to_record(self) -> dict[str, Any]:
        """What `restore` needs, as data for JSON. Each row of genes is one string, for a short file."""
        return {
            "rounds": self.rounds,
            "sampling_seconds": self.sampling_seconds,
            "held_out_seconds": self.held_out_seconds,
            "seconds_per_sample": self.seconds_per_sample,
            "samples": [[_as_text(sample.genes), sample.window, sample.loss] for sample in self.samples],
            "held_out": [[_as_text(entry.genes), entry.losses.tolist()] for entry in self.held_out.values()],
        }

    def restore(self, record: dict[str, Any]) -> None:
        """Go back to a record. A damaged one raises a KeyError, IndexError, TypeError or ValueError."""
        self.rounds = int(record["rounds"])
        self.sampling_seconds = _amount(record["sampling_seconds"])
        self.held_out_seconds = _amount(record["held_out_seconds"])
        self.seconds_per_sample = _amount(record["seconds_per_sample"])
        self.samples = [
            WindowLoss(self._from_text(genes), int(window), _amount(loss))
            for genes, window, loss in record["samples"]
        ]
        self.held_out, self._corrections = {}, None
        if record["held_out"]:
            genes = self._stacked([self._from_text(text) for text, _ in record["held_out"]])
            losses = np.array([[_amount(loss) for loss in losses] for _, losses in record["held_out"]])
            if losses.shape[1] < 2:
                raise ValueError("a plan has fewer than two held-out losses")
            self.add_held_out(genes, losses)

    def _stacked(self, rows: list[Genes]) -> Genes:
        return np.array(rows, dtype=np.int16).reshape(len(rows), len(self._options))

    def _from_text(self, text: str) -> Genes:
        genes = np.array([int(gene) for gene in str(text).split()])
        if genes.shape != self._options.shape or (genes < 0).any() or (genes >= self._options).any():
            raise ValueError("a design is not one of this problem")
        return genes.astype(np.int16)


def _as_text(genes: Genes) -> str:
    return " ".join(map(str, genes.tolist()))


def _amount(value: Any) -> float:
    amount = float(value)
    if not 0 <= amount < np.inf:
        raise ValueError("a loss or a time is negative or not finite")
    return amount
