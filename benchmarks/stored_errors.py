"""The errors and the 80 % intervals that designs display, from predictions of rows that a fit did not see."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import product
from typing import get_args

import numpy as np
from published import CURRENT, device_of, median_error, memory_ratios, model_series

from moosearch.simulators.calibration.measurements import Measurement, plain_roofline_ratios
from moosearch.simulators.confidence import GRADES
from moosearch.simulators.serving.fitted import Case, ErrorKey, Misses

#: Percentiles are taken from no fewer rows than this.
_LEAST_ROWS = 15
#: Each prediction over its measurement.
Ratios = dict[Measurement, float]


def misses_of(predicted_over_measured: Iterable[float]) -> Misses:
    found = np.array(list(predicted_over_measured))
    low, high = np.quantile(1 / found, [0.1, 0.9]).round(3).tolist()
    return Misses(round(median_error(found), 3), min(low, 1.0), max(high, 1.0))


def _for_one_more(
    found: Ratios, rows: list[Measurement], fold_of: Callable[[Measurement], Hashable]
) -> Misses:
    """Rows of one fold err together, and a few folds understate how far the next one can lie.

    Its variance about their mean is (n + 1) / (n - 1) times theirs, so the interval is widened to match.
    """
    misses, folds = misses_of(found[entry] for entry in rows), max(len(set(map(fold_of, rows))), 3)
    power = ((folds + 1) / (folds - 1)) ** 0.5
    return misses._replace(low=round(misses.low**power, 3), high=round(misses.high**power, 3))


def stored_errors(by_model: Ratios, by_device: Ratios) -> dict[ErrorKey, Misses]:
    """An unseen model stands for the grade ``measured``, and an unseen device for ``inferred``."""
    rows, errors = list(by_model), {}
    for quantity in ("decode", "prefill", "power"):
        of_kind = [entry for entry in rows if entry.error_quantity == quantity]
        errors |= {ErrorKey((), "any", grade, quantity): _unknown(tuple(of_kind)) for grade in GRADES}
    errors |= {ErrorKey((), "any", grade, "memory"): _memory() for grade in GRADES}
    return errors | fitted_errors(by_model, by_device)


def fitted_errors(by_model: Ratios, by_device: Ratios) -> dict[ErrorKey, Misses]:
    """Those of the engines and the quantities that were measured. CPUs have errors of their own."""
    errors = {}
    for quantity in ("decode", "prefill", "power"):
        pools = defaultdict(list)
        for entry in by_model:
            pools[entry.subject.engine.family, entry.scope[1] == "cpu"].append(entry)
        for (_, is_cpu), pool in pools.items():
            rows = [entry for entry in pool if entry.error_quantity == quantity]
            # Power was measured on one kind of device, and speaks only for that.
            scopes = (
                {e.scope[:3] for e in rows} if quantity == "power" else {e.scope[: 1 + is_cpu] for e in pool}
            )
            for scope, case in product(sorted(scopes), get_args(Case)[:-1]):
                like, is_alike = _most_like(rows, scope[0], case)
                measured = _for_one_more(by_model, like, model_series)
                inferred = measured.widened(_for_one_more(by_device, like, device_of))
                if not is_alike:
                    # What is borrowed is no surer than the engine's time per token, in this case or in any.
                    own = [
                        entry for entry in pool if entry.scope[0] == scope[0] and entry.quantity != "power"
                    ]
                    own = [entry for entry in own if entry.case == case] or own
                    measured = inferred = inferred.widened(misses_of(by_model[entry] for entry in own))
                errors[ErrorKey(scope, case, "measured", quantity)] = measured
                errors[ErrorKey(scope, case, "inferred", quantity)] = inferred
    return errors


def _most_like(rows: list[Measurement], engine: str, case: Case) -> tuple[list[Measurement], bool]:
    """The engine's own rows of a case if they are enough, else its relatives' too, else those of any case.

    It also says whether the engine itself was measured in that case.
    """
    of_case = [entry for entry in rows if entry.case == case]
    current = [entry for entry in of_case if entry.dataset in CURRENT]
    for like in ([entry for entry in current if entry.scope[0] == engine], current, of_case):
        is_varied = len(set(map(model_series, like))) > 1 and len(set(map(device_of, like))) > 1
        if len(like) >= _LEAST_ROWS and is_varied:
            return like, any(entry.scope[0] == engine for entry in of_case)
    return rows, False


def _unknown(rows: tuple[Measurement, ...]) -> Misses:
    """Where nothing like a design was measured, no better than the plain roofline is claimed."""
    datasets, plain = np.array([entry.dataset for entry in rows]), plain_roofline_ratios(rows)
    return Misses.around(round(np.mean([median_error(plain[datasets == name]) for name in set(datasets)]), 3))


@cache
def _memory() -> Misses:
    return misses_of(memory_ratios())
