"""How far to trust a serving design's numbers: was its like measured, and how large are typical errors?"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import get_args

from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.simulators.serving.fitted import Calibration, Grade, Quantity
from moosearch.simulators.serving.parameters import scope_of

GRADES: tuple[Grade, ...] = get_args(Grade)

#: A batch up to this many times the largest measured is inferred from it, unless only single requests were.
_BATCH_REACH = 4
#: For a calibration that states no error: about that of a plain roofline.
_UNKNOWN_ERROR = 0.5


@dataclass(frozen=True)
class Confidence:
    #: The grade of the engine, the device, the format and the batch, and of a split or a narrow KV cache.
    parts: dict[str, Grade]
    #: Each metric's typical relative error. Half of all designs are off by more.
    errors: dict[str, float]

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


def confidence(
    calibration: Calibration, engine: str, deployment: Deployment, formats: Iterable[str]
) -> Confidence:
    """The confidence in a design that uses ``formats``."""
    format_grade = _format_grade(calibration, engine, deployment.device.vendor, frozenset(formats))
    return _confidence(calibration, engine, deployment, format_grade)


@lru_cache(maxsize=8192)
def _confidence(
    calibration: Calibration, engine: str, deployment: Deployment, format_grade: Grade
) -> Confidence:
    device = deployment.device
    of_engine = [entry for entry in calibration.coverage if entry.engine == engine]
    relatives = [entry for entry in of_engine if entry.vendor == device.vendor]
    own = [entry for entry in relatives if entry.device == device.id]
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
    if deployment.ranks > 1:
        split = "tensor" if deployment.stages == 1 else deployment.split
        in_one_node = deployment.ranks <= deployment.fabric.devices_per_node
        parts["split"] = _grade(
            in_one_node and any(split in entry.splits for entry in own),
            in_one_node and any(split in entry.splits for entry in of_engine),
        )
    if deployment.kv_cache != "F16":
        measured = any(deployment.kv_cache in entry.kv_caches for entry in relatives)
        parts["KV cache"] = _grade(measured, bool(relatives))
    grade = max(parts.values(), key=GRADES.index)

    def error(quantity: Quantity) -> float:
        found = calibration.error(scope_of(engine, device), grade, quantity)
        return _UNKNOWN_ERROR if found is None else found

    decode, power = error("decode"), error("power")
    errors = dict.fromkeys(("tpot_ms", "latency", "throughput", "cost", "replicas", "usd_per_month"), decode)
    errors |= {"ttft_ms": error("prefill"), "power": power, "memory": error("memory")}
    return Confidence(parts, errors | {"energy": (decode**2 + power**2) ** 0.5})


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
