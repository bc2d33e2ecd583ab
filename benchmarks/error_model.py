"""The fit of the errors that designs state, to the outcomes of predictions that had not seen their rows.

`moosearch.simulators.confidence` has the model: a regime's error, widened by each cause. The fit minimises
the pinball loss of five percentiles, which is least where each is passed as often as it claims. Each size is
also drawn towards a starting value, and keeps it where no row tells anything of it.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple, get_args

import numpy as np
from held_out import Outcome
from published import median_error, memory_ratios
from scipy.optimize import minimize
from scipy.special import expit

from moosearch.simulators.calibration.solver import MOST_INDEPENDENT_ROWS, sibling_key
from moosearch.simulators.confidence import LogError, typical_size
from moosearch.simulators.distances import Distances, format_standing
from moosearch.simulators.serving.fitted import (
    Calibration,
    Cause,
    CauseAfterCalibrating,
    ErrorKey,
    Misses,
    Widening,
)
from moosearch.simulators.serving.parameters import enclosing
from moosearch.uncertainty import Z_90


class Term(NamedTuple):
    """A regime or a cause, before the fit."""

    #: Its starting distance from the median to the 10th and to the 90th percentile, as a logarithm.
    width: float
    #: Whether it may move the median. That takes rows from more than a few machines.
    may_shift: bool = False
    #: For a regime, the scopes and the cases that it holds for.
    places: Sequence[tuple[tuple[str, ...], str]] = ()
    is_fitted: bool = True
    #: Whether both sides have one width. The side to which two or three machines miss is luck.
    is_symmetric: bool = False


_SERVERS = [("vllm",), ("sglang",), ("tensorrt-llm",)]
_ON_A_CPU = Term(0.8, places=[(("llama.cpp", "cpu"), "any"), (("generic", "cpu"), "any")], is_symmetric=True)
_OFFLOADED = Term(0.4, places=[((), "offloaded"), (("llama.cpp",), "offloaded")], is_symmetric=True)
REGIMES = {
    "decode": {
        "llama.cpp, dense": Term(0.2, places=[(("llama.cpp",), "dense")]),
        "llama.cpp, experts or hybrid": Term(0.2, places=[(("llama.cpp",), "any")]),
        "server, dense": Term(0.2, places=[(server, "dense") for server in _SERVERS]),
        "server, experts or hybrid": Term(0.2, True, [(server, "any") for server in _SERVERS]),
        "offload": _OFFLOADED,
        "CPU": _ON_A_CPU,
        "any other": Term(0.2, places=[((), "any")]),
    },
    # No current release of a server was timed on a prompt alone, so these hold for every engine.
    "prefill": {
        "dense": Term(0.2, places=[((), "dense")]),
        "experts or hybrid": Term(0.2, places=[((), "any")]),
        "offload": _OFFLOADED,
        "CPU": _ON_A_CPU,
    },
    # Power was measured on one kind of device. Elsewhere it is taken to err as the plain roofline does.
    "power": {
        "server, HBM": Term(0.2, places=[((*server, "nvidia", "hbm"), "any") for server in _SERVERS]),
        "any other": Term(0.75, places=[((), "any")]),
    },
}
#: No row can show the error where nothing alike was measured. This is about that of a plain roofline.
_UNCALIBRATED = Term(0.65, is_fitted=False)
_USUAL_CAUSES = dict.fromkeys(get_args(Cause), Term(0.08)) | {"uncalibrated": _UNCALIBRATED}
_SHIFTING = ("batch", "routed batch", "large routed batch", "large dense batch", "new to a dense server")
#: A batch of prompts is cut into the same passes as one prompt.
_NOT_OF_PREFILL = (*_SHIFTING, "larger batch", "longer context")
CAUSES = {
    "decode": {
        cause: term._replace(may_shift=cause in _SHIFTING)
        for cause, term in _USUAL_CAUSES.items()
        if cause != "longer prompt"
    },
    "prefill": {cause: term for cause, term in _USUAL_CAUSES.items() if cause not in _NOT_OF_PREFILL},
    "power": {cause: _USUAL_CAUSES[cause] for cause in ("device", "model", "uncalibrated")},
}
_CALIBRATED = Term(0.08, is_symmetric=True)
AFTER_CALIBRATING = dict.fromkeys(get_args(CauseAfterCalibrating), Term(0.4)) | {"calibrated": _CALIBRATED}

_SHARES = np.array([0.1, 0.2, 0.5, 0.8, 0.9])
_DEVIATIONS = np.array([NormalDist().inv_cdf(share) for share in _SHARES])
#: The pinball loss that counts as one unit of a log likelihood, and the miss over which its kink is rounded.
_LOSS_SCALE, _ROUNDING = 0.4, 0.01
#: How far the fit is expected to move a median, and the logarithm of a width.
_SHIFT_SPREAD, _WIDTH_SPREAD = 0.05, 0.7


class Evidence(NamedTuple):
    """An outcome, with the amount of each term in it."""

    outcome: Outcome
    amounts: Mapping[str, float]
    #: Its distances from a user's rows, if there are any.
    from_user: Mapping[str, float]

    @classmethod
    def of(cls, outcome: Outcome) -> "Evidence":
        row, situation = outcome.row, outcome.situation()
        distances = Distances(situation, format_standing(situation, frozenset(row.subject.formats)))
        batch = np.array([float(row.deployment.batch)])
        amounts, from_user = distances.amounts(batch) | {regime_of(outcome): 1}, {}
        for rows in situation.user_rows:
            if rows.quantity == row.error_quantity:
                from_user = distances.amounts_after_calibrating(rows, batch)
        return cls(outcome, _as_numbers(amounts), _as_numbers(from_user))


def _as_numbers(amounts: Mapping[str, np.ndarray | float]) -> dict[str, float]:
    return {name: float(np.squeeze(amount)) for name, amount in amounts.items()}


def regime_of(outcome: Outcome) -> str:
    """The narrowest that holds, as `Calibration.misses` finds it."""
    row = outcome.row
    named = {place: name for name, term in REGIMES[row.error_quantity].items() for place in term.places}
    places = ((scope, case) for scope in enclosing(row.scope)[::-1] for case in (row.case, "any"))
    return next(named[place] for place in places if place in named)


def with_errors(
    calibration: Calibration, evidence: Sequence[Evidence], of_users: Sequence[Evidence]
) -> Calibration:
    """``calibration`` with the errors that the ``evidence`` shows, and that ``of_users`` who calibrated."""
    # Many runs with separate pools capped their decoding at a figure that they do not state, and so seem
    # faster than predicted. They test the errors, and do not narrow them.
    evidence = [one for one in evidence if not one.outcome.row.deployment.prefill]
    errors, widening, on_servers, after_calibrating = {}, {}, {}, {}
    for quantity, regimes in REGIMES.items():
        terms, of_quantity = regimes | CAUSES[quantity], _of_quantity(evidence, quantity)
        if quantity == "decode":
            # The same distance, such as another architecture, means another error on a server.
            sizes = fit_terms(terms, [one for one in of_quantity if not _is_on_a_server(one)])
            server_sizes = fit_terms(terms, [one for one in of_quantity if _is_on_a_server(one)])
            on_servers[quantity] = {cause: server_sizes[cause] for cause in CAUSES[quantity]}
        else:
            sizes = server_sizes = fit_terms(terms, of_quantity)
        for name, regime in regimes.items():
            size = server_sizes[name] if name.startswith("server") else sizes[name]
            errors |= {ErrorKey(*place, "any", quantity): _as_misses(size) for place in regime.places}
        widening[quantity] = {cause: sizes[cause] for cause in CAUSES[quantity]}
        from_users = [
            _from_user(one, server_sizes if _is_on_a_server(one) else sizes)
            for one in _of_quantity(of_users, quantity)
        ]
        after_calibrating[quantity] = fit_terms(AFTER_CALIBRATING, from_users)
    return replace(
        calibration,
        errors=errors,
        widening=widening,
        widening_on_servers=on_servers,
        after_calibrating=after_calibrating,
    )


def _is_on_a_server(evidence: Evidence) -> bool:
    return evidence.outcome.row.subject.engine.scheduler.paged_cache


def _from_user(evidence: Evidence, sizes: Mapping[str, Widening]) -> Evidence:
    """``evidence`` with the amounts of the distances from the user's rows, in units of its other error."""
    nothing = LogError(*np.zeros((4, 1)))
    variance = nothing.widened(evidence.amounts, sizes).width.item() ** 2
    amounts = {cause: amount * variance for cause, amount in evidence.from_user.items()}
    return evidence._replace(amounts=amounts | {"calibrated": 1.0})


def with_memory_error(calibration: Calibration) -> Calibration:
    """``calibration`` with the error of a total of memory, which the phones' graphs state."""
    found = memory_ratios()
    low, median, high = np.quantile(1 / found, [0.1, 0.5, 0.9]).round(3).tolist()
    memory = {ErrorKey((), "any", "any", "memory"): Misses(round(median_error(found), 3), low, high, median)}
    return replace(calibration, errors={**calibration.errors, **memory})


def fit_terms(terms: Mapping[str, Term], evidence: Sequence[Evidence]) -> dict[str, Widening]:
    """The size of each term. The unknowns are [shift or width below or width above, term], in spreads."""
    amounts = np.array([[one.amounts.get(name, 0.0) for name in terms] for one in evidence])
    amounts = amounts.reshape(len(evidence), len(terms))
    misses, weights = np.array([one.outcome.miss for one in evidence]), _weights(evidence)
    start = np.array([term.width for term in terms.values()])
    shift_spread = _SHIFT_SPREAD * np.array([term.may_shift for term in terms.values()])
    width_spread = _WIDTH_SPREAD * np.array([term.is_fitted for term in terms.values()])
    # [side, percentile]: how many widths of that side each percentile lies from the median.
    reach = np.array([np.minimum(_DEVIATIONS, 0), np.maximum(_DEVIATIONS, 0)]) / Z_90

    def sizes(unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        unknowns = unknowns.reshape(3, -1)
        return shift_spread * unknowns[0], start * np.exp(width_spread * unknowns[1:])

    def loss_and_slope(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        shifts, widths = sizes(unknowns)
        row_widths = np.sqrt(amounts @ (widths**2).T)
        excess = misses[:, None] - (amounts @ shifts)[:, None] - row_widths @ reach
        pinball = _SHARES * excess + _ROUNDING * np.logaddexp(0, -excess / _ROUNDING)
        # [row, percentile]: the slope of the loss by that percentile.
        slope = weights[:, None] * (expit(-excess / _ROUNDING) - _SHARES)
        by_shift = shift_spread * (slope.sum(axis=1) @ amounts)
        by_width = width_spread * widths**2 * ((slope @ reach.T / row_widths).T @ amounts)
        loss = weights @ pinball.sum(axis=1) + unknowns @ unknowns / 2
        return loss, np.vstack([by_shift, by_width]).ravel() + unknowns

    best = minimize(loss_and_slope, np.zeros(3 * len(terms)), jac=True, method="L-BFGS-B", tol=1e-6)
    shifts, widths = sizes(best.x)
    is_symmetric = [term.is_symmetric for term in terms.values()]
    widths = np.where(is_symmetric, np.sqrt(np.mean(widths**2, axis=0)), widths)
    # Adding zero turns -0.0 into 0.0.
    table = np.vstack([shifts, widths]).round(3) + 0.0
    return {name: Widening(*column) for name, column in zip(terms, table.T.tolist(), strict=True)}


def _weights(evidence: Sequence[Evidence]) -> np.ndarray:
    """A row's outcomes share its weight, and sibling rows share theirs as in the fit of the speeds."""
    rows = [one.outcome.row for one in evidence]
    clusters = list(map(sibling_key, rows))
    outcomes_of_row = Counter(rows)
    rows_of_cluster = Counter(dict(zip(rows, clusters, strict=True)).values())
    weights = [
        min(MOST_INDEPENDENT_ROWS / rows_of_cluster[cluster], 1) / outcomes_of_row[row]
        for row, cluster in zip(rows, clusters, strict=True)
    ]
    return np.array(weights) / _LOSS_SCALE


def _of_quantity(evidence: Sequence[Evidence], quantity: str) -> list[Evidence]:
    return [one for one in evidence if one.outcome.row.error_quantity == quantity]


def _as_misses(size: Widening) -> Misses:
    typical = math.expm1(typical_size(*size))
    ratios = np.exp([size.shift - size.below, size.shift + size.above, size.shift])
    return Misses(round(typical, 3), *ratios.round(3).tolist())
