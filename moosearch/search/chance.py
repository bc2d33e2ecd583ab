"""The probability that real designs meet all their limits, and bounds for needs that ask for one."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist

import numpy as np

from moosearch.arrays import Floats, Genes, Values
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.uncertainty import Ratio, Uncertainty

_MOST_SPLITS = 6
_CLOSE_ENOUGH = 0.005
_normal_cdf = np.vectorize(NormalDist().cdf, otypes=[float])


def chances(values: Values, uncertainties: Mapping[str, Uncertainty], limits: Sequence[Limit]) -> Floats:
    """For each design. The limits of one source leave it a range, and the sources' probabilities multiply.

    >>> time = Uncertainty("time", np.array([0.5]), np.array([2.0]))
    >>> chances({"ms": np.array([10.0])}, {"ms": time}, [Limit(Metric("ms"), "<=", 20.0)]).round(3).tolist()
    [0.9]
    """
    chance = np.ones(len(next(iter(values.values()))))
    ranges: dict[str, Floats] = {}
    for limit in limits:
        predicted, own = values[limit.metric.name], uncertainties.get(limit.metric.name)
        if own is None:
            chance *= limit.excess(predicted) <= 0
            continue
        chance *= ~np.isnan(predicted)
        ends = ranges.setdefault(own.source, np.outer([-np.inf, np.inf], np.ones(len(chance))))
        deviations = own.deviations_to(predicted, limit.value)
        if is_at_risk(limit, own):
            ends[1] = np.minimum(ends[1], deviations)
        else:
            ends[0] = np.maximum(ends[0], deviations)
    for low, high in ranges.values():
        chance *= np.maximum(_normal_cdf(high) - _normal_cdf(low), 0)
    return chance


def is_at_risk(limit: Limit, uncertainty: Uncertainty) -> bool:
    """Whether it is a worse outcome that breaks the limit, as it is for nearly all."""
    return limit.is_upper == (uncertainty.acts == "times")


def from_errors(
    metrics: Mapping[str, Metric], errors: Sequence[Mapping[str, float]]
) -> dict[str, Uncertainty]:
    """For a problem that states only each design's typical errors. All but those of the loss err together."""
    losses = {metric.loss for metric in metrics.values()}
    found = {}
    for name, metric in metrics.items():
        basis = metric.loss if metric.loss and any(metric.loss in own for own in errors) else name
        if any(basis in own for own in errors):
            ratios = [Ratio.from_typical_error(own.get(basis, 0.0)) for own in errors]
            low, high = np.array([(ratio.low, ratio.high) for ratio in ratios]).T
            most = metric.ideal if metric.maximize and metric.ideal else math.inf
            source = "loss" if basis in losses else "simulator"
            if basis != name and most < math.inf:
                found[name] = Uncertainty(source, low, high, "kept", most)
            else:
                found[name] = Uncertainty(source, low, high, "over" if metric.maximize else "times", most)
    return found


def share_risk(
    chance: float,
    sources: int,
    solve: Callable[[Sequence[float], bool], tuple[float, Genes]],
    best_rank: Callable[[Genes], float],
) -> tuple[float, Genes]:
    """A bound on the rank of designs that meet their limits with ``chance``, and the designs found.

    A design gives each source a share t of its risk, so that it holds with probability chance ^ t, and the
    shares sum to at most 1. This is a branch and bound over boxes of shares: no design in a box beats the
    best one that is allowed the box's largest shares all at once.

    ``solve(deviations, cautiously)`` gives a bound and designs for limits that must hold that far above each
    source's median. ``best_rank`` is that of the best among some designs that truly has the chance.
    """
    found: list[Genes] = []

    def solved(shares: Floats, *, cautiously: bool = False) -> float:
        bound, genes = solve(deviations_for(chance, shares.tolist()), cautiously)
        found.append(genes)
        return bound

    def is_settled() -> bool:
        best, bound = best_rank(np.vstack(found)), boxes[0][0]
        return bound == math.inf or (best < math.inf and best - bound <= _CLOSE_ENOUGH * abs(best))

    boxes = [(solved(np.ones(sources)), [0.0] * sources, [1.0] * sources)]
    for _ in range(_MOST_SPLITS if sources > 1 else 1):
        if is_settled():
            break
        bound, (low, high) = boxes[0][0], np.array(boxes[0][1:])
        inside = low + (high - low) * (1 - low.sum()) / (high - low).sum()
        solved(inside, cautiously=True)
        if sources == 1 or is_settled():
            break
        heapq.heappop(boxes)
        widest = np.arange(sources) == np.argmax(high - low)
        middle = (low + high) / 2
        for least, most in ((low, np.where(widest, middle, high)), (np.where(widest, middle, low), high)):
            if least.sum() < 1:
                allowed = np.minimum(most, 1 - (least.sum() - least))
                own = bound if (allowed == high).all() else max(bound, solved(allowed))
                heapq.heappush(boxes, (own, least.tolist(), allowed.tolist()))
    return boxes[0][0], np.vstack(found)


def deviations_for(chance: float, shares: Sequence[float]) -> list[float]:
    return [NormalDist().inv_cdf(min(chance**share, 1 - 1e-15)) for share in shares]
