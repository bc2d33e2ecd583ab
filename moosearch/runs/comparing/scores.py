"""Judging every cell of one hardware by one scale, one reference front and one set of needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.runs.comparing.cell import Outcome
from moosearch.search.archive import thin
from moosearch.search.batch import nondominated
from moosearch.search.metrics import BLANK_RANK, Metric
from moosearch.search.need import Limit
from moosearch.search.quality.indicators import hypervolume, igd_plus, limited_scale, regret
from moosearch.search.scale import Scale

NEEDS = 100
REFERENCE_POINTS = 1000
_NEEDS_SEED = 0
_MOST_LIMITS_IN_A_NEED = 2
_MOST_SLACK = 0.1
_CURVE_SAMPLES = 2048


@dataclass(frozen=True)
class Needs:
    """Each is one objective to make least under ceilings on others."""

    objectives: Indices
    #: [need, objective]; infinite where there is no limit.
    ceilings: Floats
    #: The best answer that any cell found.
    optima: Floats


@dataclass(frozen=True)
class Score:
    #: The columns of ``results.csv``.
    indicators: dict[str, float]
    #: [moment, (seconds, evaluations, hypervolume)]
    curve: Floats


@dataclass(frozen=True)
class Yardstick:
    """What all the cells of one hardware are measured against. It has no points if none found a design."""

    scale: Scale
    reference_front: Floats
    needs: Needs

    def score(self, outcome: Outcome) -> Score:
        needs = zip(self.needs.objectives, self.needs.ceilings, self.needs.optima, strict=True)
        regrets = np.array([regret(outcome.losses, *need) for need in needs] or [np.inf])
        is_answered = [(outcome.losses <= ceilings).all(axis=1).any() for ceilings in self.needs.ceilings]
        seconds, evaluations = outcome.moments[-1]
        indicators = {
            "hypervolume": hypervolume(outcome.scores, self.scale),
            "igd_plus": igd_plus(outcome.scores, self.reference_front, self.scale),
            "regret": float(np.median(regrets)),
            "evaluations": evaluations,
            "seconds": seconds,
            "regret_p90": float(np.quantile(regrets, 0.9, method="inverted_cdf")),
            "unanswered": 1 - float(np.mean(is_answered or [False])),
            "front_size": len(outcome.scores),
            "seed_evaluations": outcome.seed_evaluations,
        }
        fronts = [*(front.astype(float) for front in outcome.snapshots), outcome.scores]
        volumes = [hypervolume(front, self.scale, _CURVE_SAMPLES) for front in fronts]
        return Score(indicators, np.column_stack([outcome.moments, volumes]))


def yardstick(
    outcomes: Sequence[Outcome], objectives: Sequence[Metric], limits: Sequence[Limit]
) -> Yardstick:
    """From the best known front: the designs of all ``outcomes`` that no other beats."""
    scores = np.vstack([outcome.scores for outcome in outcomes])
    losses = np.vstack([outcome.losses for outcome in outcomes])
    if not len(scores):
        ends = np.zeros(len(objectives))
        return Yardstick(Scale(ends, ends), scores, Needs(np.zeros(0, dtype=np.intp), scores, np.zeros(0)))
    # Sorted, so that nothing depends on the order of the cells.
    rows = np.lexsort(scores.T[::-1])
    rows = rows[nondominated(scores[rows])]
    best, best_losses = scores[rows], losses[rows]
    spread = np.arange(len(best))
    if len(best) > REFERENCE_POINTS:
        spread = thin(best, np.zeros(len(best), dtype=np.intp), REFERENCE_POINTS)
    needs = draw_needs(best_losses[spread], best_losses, regret_objectives(objectives))
    return Yardstick(_scale(best, scores, objectives, limits), best[spread], needs)


def _scale(best: Floats, scores: Floats, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Scale:
    """The best known front's range. Where that is a single value, the range of all fronts has to do."""
    scale = limited_scale(best, objectives, limits)
    return Scale(scale.best, np.where(scale.worst > scale.best, scale.worst, Scale.of(scores).worst))


def regret_objectives(objectives: Sequence[Metric]) -> list[int]:
    """The objective that has a loss, such as accuracy, or without one all of them."""
    with_loss = [column for column, metric in enumerate(objectives) if metric.loss]
    return with_loss or list(range(len(objectives)))


def draw_needs(anchors: Floats, best_known: Floats, wanted: Sequence[int]) -> Needs:
    """`NEEDS` needs, each with one or two limits, that some known design meets.

    The limits start from one of the ``anchors``, and are loosened by a small random share of its distance to
    another. Limits exactly at a design would favour whichever algorithm found it.
    """
    random = np.random.default_rng(_NEEDS_SEED)
    count = anchors.shape[1]
    objectives = np.resize(wanted, NEEDS)
    ceilings = np.full((NEEDS, count), np.inf)
    for row, objective in enumerate(objectives):
        others = random.permutation(np.delete(np.arange(count), objective))
        limited = others[: random.integers(1, _MOST_LIMITS_IN_A_NEED + 1)]
        anchor, other = anchors[(random.random(2) * len(anchors)).astype(int)][:, limited]
        slack = np.where(other < BLANK_RANK, np.abs(other - anchor), 0.0)
        ceilings[row, limited] = anchor + random.uniform(0, _MOST_SLACK) * slack
    optima = [
        best_known[(best_known <= row).all(axis=1), o].min()
        for row, o in zip(ceilings, objectives, strict=True)
    ]
    return Needs(objectives, ceilings, np.array(optima))
