"""How far the real KL, accuracy and score of a serving design may lie from the predicted ones.

The three share one source of error, since the accuracy and the score follow from the KL.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from moosearch.accuracy.recovery import RecoveryCurve
from moosearch.arrays import Floats, Genes
from moosearch.uncertainty import Ratio, Uncertainty

from .candidate import Candidate
from .space import ServingSpace

#: The real KL over that which a profile predicts.
_PROFILED = Ratio.from_typical_error(0.1)


@dataclass(frozen=True, eq=False)
class AccuracyErrors:
    candidates: Sequence[Candidate]
    recovery: RecoveryCurve
    #: Whether to give the errors as they would be after `moosearch profile`, with the predictions unchanged.
    is_measured: bool = False

    def uncertainties(self, space: ServingSpace, genes: Genes) -> dict[str, Uncertainty]:
        """The distributions of ``kl``, ``accuracy`` and ``score`` for each design."""
        kl_ratios, full_score = np.empty((2, len(genes))), np.empty(len(genes))
        for candidate, rows, _ in space.by_candidate(genes):
            kl_ratios[:, rows] = self._kl_ratio(candidate)[:, None]
            full_score[rows] = candidate.score
        return self._from_kl(kl_ratios, full_score)

    @cached_property
    def possible(self) -> dict[str, Uncertainty]:
        """The distributions between which every design's lies, as [case, deployment]."""
        of_deployment = [candidate for candidate in self.candidates for _ in candidate.deployments]
        kl_ratios = np.array([self._kl_ratio(candidate) for candidate in of_deployment]).T
        return self._from_kl(kl_ratios[:, None], np.array([candidate.score for candidate in of_deployment]))

    def _kl_ratio(self, candidate: Candidate) -> Floats:
        sensitivity = candidate.sensitivity
        ratio = _PROFILED if self.is_measured and sensitivity.basis != "profile" else sensitivity.kl_ratio
        return np.array([ratio.low, ratio.high])

    def _from_kl(self, kl_ratios: Floats, full_score: Floats) -> dict[str, Uncertainty]:
        """``kl_ratios`` has the 10th and the 90th percentile on its first axis."""
        low, high = kl_ratios
        score_low, score_high = low, high
        if self.recovery.ratio is not None:
            score_low = np.full_like(low, self.recovery.ratio.low)
            score_high = np.full_like(high, self.recovery.ratio.high)
        return {
            "kl": Uncertainty("kl", low, high),
            "accuracy": Uncertainty("kl", low, high, "kept", 100.0),
            "score": Uncertainty("kl", score_low, score_high, "kept", full_score),
        }
