"""The KL that narrower MLPs or fewer experts cost after repair, and how sure that figure is.

Along each kind of narrowing the KL follows a power law in the *depth* of the cut, which is -ln(share kept).
A profile measures a few shares, and the law joins them. Without one, ``data/narrowing.yaml`` has the law of
other models. The costs of the two kinds add.

What goes is chosen, and what stays is refitted, on one kind of text. So a narrowed model loses several times
as much on text unlike that. Real traffic may be of either kind, and the interval therefore reaches from the
like text up to the unlike.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import geometric_mean

import numpy as np

from moosearch.accuracy.sensitivity import MeasuredNarrowing, NarrowingCost, Sensitivity
from moosearch.inputs.documents import read_package_data
from moosearch.models.language import Narrowing
from moosearch.uncertainty import Z_90, Ratio

#: The spread of a profile's figure on other text of the same kind. It rests on a few hundred tokens.
_SPREAD_OF_A_PROFILE = 0.2
#: Assumed: what each factor of e in the depth, beyond the measured shares, adds to that.
_SPREAD_OF_EXTRAPOLATION = 0.4
#: The law takes logarithms, so a measured KL counts as at least this.
_LEAST_KL = 1e-6


@dataclass(frozen=True)
class NarrowingLaw:
    """How the KL grows along one kind of narrowing, in a typical model."""

    kl_at_three_quarters: float
    exponent: float
    #: From model to model, on like text.
    spread: float
    #: The KL on unlike text over that on like text.
    unlike_factor: float

    def kl(self, share: float) -> float:
        """On like text, when ``share`` is kept.

        >>> round(NarrowingLaw(0.1, 2.0, 1.0, 5.0).kl(0.75**2), 6)
        0.4
        """
        return float(self.kl_at_three_quarters * (depth(share) / depth(0.75)) ** self.exponent)


def depth(share: float) -> float:
    return -math.log(share)


def narrowing_laws() -> dict[str, NarrowingLaw]:
    """The law of ``mlp_kept`` and that of ``experts_kept``."""
    entries = read_package_data(__package__, "narrowing.yaml")
    return {key: NarrowingLaw(**entry) for key, entry in entries.items()}


def with_narrowing(sensitivity: Sensitivity, narrowing: Narrowing) -> Sensitivity:
    """The ``sensitivity`` of a whole model, for that model after ``narrowing``.

    Rounding a tensor costs what it did, since the channels and experts that stay now carry the whole signal.
    """
    if not narrowing.cuts:
        return sensitivity
    cost, ratio = narrowing_cost(narrowing, sensitivity.narrowings, narrowing_laws())
    return replace(sensitivity, narrowing=cost, errors=replace(sensitivity.errors, narrowing=ratio))


def narrowing_cost(
    narrowing: Narrowing, measured: Sequence[MeasuredNarrowing], laws: Mapping[str, NarrowingLaw]
) -> tuple[NarrowingCost, Ratio]:
    """The cost of ``narrowing``, and the ratio of the real KL to it. ``measured`` may be empty."""
    parts = [_cost_of_one_cut(key, share, measured, laws[key]) for key, share in narrowing.cuts.items()]
    kl = sum(cost.kl for cost, _ in parts)
    unlike_kl = sum(cost.unlike_kl for cost, _ in parts)
    ratio = Ratio(
        sum(cost.kl * ends.low for cost, ends in parts) / kl,
        sum(cost.kl * ends.high for cost, ends in parts) / kl,
    )
    is_measured = all(cost.is_measured for cost, _ in parts)
    factor = _joint_factor(narrowing, measured, laws) if len(parts) > 1 else 1.0
    return NarrowingCost(factor * kl, factor * unlike_kl, is_measured), ratio


def ratio_once_profiled(cost: NarrowingCost) -> Ratio:
    """The ratio that a profile would leave, if it confirmed ``cost``."""
    return _up_to_unlike_text(_SPREAD_OF_A_PROFILE, cost.unlike_kl / cost.kl)


def measured_keys(measured: Sequence[MeasuredNarrowing]) -> set[str]:
    """Which of ``mlp_kept`` and ``experts_kept`` a profile has figures for."""
    return {key for key in asdict(Narrowing()) if _along(key, measured)}


def _along(key: str, measured: Sequence[MeasuredNarrowing]) -> list[MeasuredNarrowing]:
    """The measurements that cut only ``key``, from the lightest cut to the deepest."""
    points = [point for point in measured if list(point.narrowing.cuts) == [key]]
    return sorted(points, key=lambda point: -point.narrowing.cuts[key])


def _cost_of_one_cut(
    key: str, share: float, measured: Sequence[MeasuredNarrowing], law: NarrowingLaw
) -> tuple[NarrowingCost, Ratio]:
    points = _along(key, measured)
    if not points:
        cost = NarrowingCost(law.kl(share), law.unlike_factor * law.kl(share), is_measured=False)
        return cost, _up_to_unlike_text(law.spread, law.unlike_factor)

    log_depths = np.log([depth(point.narrowing.cuts[key]) for point in points])
    wanted = math.log(depth(share))
    beyond = wanted - float(np.clip(wanted, log_depths[0], log_depths[-1]))

    def at_the_share(kls: list[float]) -> float:
        within = np.interp(wanted, log_depths, np.log(np.maximum(kls, _LEAST_KL)))
        return math.exp(within + law.exponent * beyond)

    kl = at_the_share([point.kl for point in points])
    unlike_kl = at_the_share([point.unlike_kl or law.unlike_factor * point.kl for point in points])
    spread = math.hypot(_SPREAD_OF_A_PROFILE, _SPREAD_OF_EXTRAPOLATION * beyond)
    return NarrowingCost(kl, unlike_kl, is_measured=True), _up_to_unlike_text(spread, unlike_kl / kl)


def _up_to_unlike_text(spread: float, unlike_factor: float) -> Ratio:
    """The error of the figure and the kind of text are independent, so their logarithms add in squares."""
    of_the_figure, of_the_text = Z_90 * spread, math.log(max(unlike_factor, 1.0))
    return Ratio(math.exp(-of_the_figure), math.exp(math.hypot(of_the_figure, of_the_text)))


def _joint_factor(
    narrowing: Narrowing, measured: Sequence[MeasuredNarrowing], laws: Mapping[str, NarrowingLaw]
) -> float:
    """The KL of both cuts together over the sum of each one's, as far as a profile has measured that."""
    joint = [point for point in measured if len(point.narrowing.cuts) > 1]
    same = [point for point in joint if point.narrowing == narrowing]
    factors = []
    for point in same or joint:
        cuts = point.narrowing.cuts.items()
        summed = sum(_cost_of_one_cut(key, share, measured, laws[key])[0].kl for key, share in cuts)
        factors.append(max(point.kl, _LEAST_KL) / summed)
    return geometric_mean(factors) if factors else 1.0
