"""How far to trust a serving design's numbers: was its like measured, and how large are typical errors?"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import get_args

from moosearch.design.deployment import Deployment
from moosearch.design.engines import engines, load_engine
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.fitted import (
    WHOLE_EXPERTS,
    Calibration,
    Case,
    ErrorKey,
    Grade,
    Misses,
    Quantity,
    case_of,
)
from moosearch.simulators.serving.parameters import ModelKind, kind_of, scope_of

GRADES: tuple[Grade, ...] = get_args(Grade)

#: A batch up to this many times the largest measured is inferred from it, unless only single requests were.
_BATCH_REACH = 4
#: For a calibration that states no error: about that of a plain roofline.
_UNKNOWN = Misses.around(0.5)
_CASE_NAMES = {
    "dense": "dense model",
    "experts": "experts",
    "hybrid": "recurrent blocks",
    "offloaded": "offload",
}
_QUANTITIES: dict[str, Quantity] = {
    "tpot_ms": "decode",
    "ttft_ms": "prefill",
    "power": "power",
    "memory": "memory",
}


@dataclass(frozen=True)
class Confidence:
    #: The grade of the engine, the device, the format and the batch, and of experts, recurrent blocks, an
    #: offload, a split or a narrow KV cache.
    parts: dict[str, Grade]
    #: Each metric's typical relative error. Half of all designs are off by more.
    errors: dict[str, float]
    #: For ``tpot_ms``, ``ttft_ms``, ``power`` and ``memory``: the 10th and the 90th percentile of the real
    #: value over the predicted one.
    ratios: dict[str, tuple[float, float]]

    @property
    def grade(self) -> Grade:
        """That of the least certain part."""
        return max(self.parts.values(), key=GRADES.index)

    def describe(self) -> str:
        named = {grade: [part for part, its in self.parts.items() if its == grade] for grade in GRADES}
        words = {"inferred": "inferred from relatives"}
        groups = [f"{words.get(grade, grade)}: {', '.join(parts)}" for grade, parts in named.items() if parts]
        percent = {name: f"{100 * self.errors[name]:.0f} %" for name in ("tpot_ms", "ttft_ms", "power")}
        text = "; ".join(groups)
        return (
            f"{text[0].upper()}{text[1:]}. Typical error: {percent['tpot_ms']} on time per token, "
            f"{percent['ttft_ms']} on time to the first token, {percent['power']} on power."
        )


def confidences(
    calibration: Calibration,
    engine: str,
    model: LanguageModel,
    deployment: Deployment,
    format_sets: Iterable[frozenset[str]],
) -> list[Confidence]:
    """The confidence in designs on one deployment, each of which uses one of ``format_sets``."""
    grades = [_format_grade(calibration, engine, deployment.device.vendor, own) for own in format_sets]
    kind, case = kind_of(model), case_of(model, deployment)
    by_grade = {
        grade: _confidence(calibration, engine, kind, case, deployment, grade) for grade in set(grades)
    }
    return [by_grade[grade] for grade in grades]


def confidence(
    calibration: Calibration,
    engine: str,
    model: LanguageModel,
    deployment: Deployment,
    formats: Iterable[str],
) -> Confidence:
    """The confidence in a design that uses ``formats``."""
    return confidences(calibration, engine, model, deployment, [frozenset(formats)])[0]


@lru_cache(maxsize=8192)
def _confidence(
    calibration: Calibration,
    engine: str,
    kind: ModelKind,
    case: Case,
    deployment: Deployment,
    format_grade: Grade,
) -> Confidence:
    device = deployment.device
    of_engine = [entry for entry in calibration.coverage if entry.engine == engine]
    relatives = [entry for entry in of_engine if entry.vendor == device.vendor]
    own = [entry for entry in relatives if entry.device == device.calibration_id]
    largest_batch = max((entry.largest_batch for entry in relatives), default=0)
    parts = {
        "engine": _grade(bool(of_engine), False),
        "device": _grade(bool(own), bool(relatives)),
        "format": format_grade,
        "batch": _grade(
            deployment.batch <= largest_batch,
            deployment.batch <= _BATCH_REACH * largest_batch and largest_batch > 1,
        ),
    }
    kin = [name for name, other in engines().items() if other.family == load_engine(engine).family]
    of_kin = [entry for entry in calibration.coverage if entry.engine in kin]
    if any(entry.cases for entry in of_engine):
        for one in (kind, case):
            is_measured = any(one in entry.cases for entry in own)
            # A device that was measured on none is already graded for that.
            if one != "dense" or (own and not is_measured):
                parts[_CASE_NAMES[one]] = _grade(is_measured, any(one in entry.cases for entry in of_kin))
    if deployment.ranks > 1:
        split = deployment.simplified().split
        in_one_node = deployment.ranks <= deployment.fabric.devices_per_node
        alike = {split, WHOLE_EXPERTS} if split == "expert" else {split}
        parts["split"] = _grade(
            in_one_node and any(split in entry.splits for entry in own),
            in_one_node and any(alike.intersection(entry.splits) for entry in of_kin),
        )
    if deployment.kv_cache != "F16":
        measured = any(deployment.kv_cache in entry.kv_caches for entry in relatives)
        parts["KV cache"] = _grade(measured, bool(relatives))
    grade = max(parts.values(), key=GRADES.index)

    scope = scope_of(engine, device)
    misses = {
        name: calibration.misses(ErrorKey(scope, case, grade, quantity)) or _UNKNOWN
        for name, quantity in _QUANTITIES.items()
    }
    errors = {name: its.typical for name, its in misses.items()}
    errors |= dict.fromkeys(("latency", "throughput", "cost", "replicas", "usd_per_month"), errors["tpot_ms"])
    errors["energy"] = (errors["tpot_ms"] ** 2 + errors["power"] ** 2) ** 0.5
    return Confidence(parts, errors, {name: (its.low, its.high) for name, its in misses.items()})


def _grade(is_measured: bool, is_inferred: bool) -> Grade:
    return "measured" if is_measured else "inferred" if is_inferred else "uncalibrated"


@lru_cache(maxsize=8192)
def _format_grade(calibration: Calibration, engine: str, vendor: str, formats: frozenset[str]) -> Grade:
    """16-bit formats count as one. A quantised format is inferred from any other on the same engine."""
    known = load_engine(engine).format_spellings

    def kinds(names: Iterable[str]) -> set[str]:
        return {"16-bit" if name in known and known[name].bits == 16 else name for name in names}

    of_engine = [entry for entry in calibration.coverage if entry.engine == engine]
    measured = kinds({name for entry in of_engine if entry.vendor == vendor for name in entry.formats})
    anywhere = kinds({name for entry in of_engine for name in entry.formats})
    wanted = kinds(formats)
    return _grade(wanted <= measured, wanted <= anywhere or bool(anywhere - {"16-bit"}))
