"""How far to trust a serving design's speed and power: was its like measured, and how far off may it be?

The error is the logarithm of the real value over the predicted one. It has a median, and a distance from
there to its 10th and to its 90th percentile. These start from the design's *regime*, such as a mixture of
experts on a server. Each cause in `distances` then adds to them, and independent causes add in squares::

    above ** 2 = regime's above ** 2 + sum over causes of amount * cause's above ** 2

Where the user has measured the device, a second error is worked out in the same way, from what the
calibration left on the user's rows and from the design's distance to those. Each such distance brings back a
share of the first error. The narrower of the two errors holds.

Speculation adds two errors to decoding, which no calibration removes: that of its speed-up at a known
accepted length, and that of the length itself where it comes from published runs.

``benchmarks/error_model.py`` fits the sizes to predictions of rows that the fit of the speeds had not seen.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.speculation import Speculation
from moosearch.models.language import LanguageModel
from moosearch.simulators.distances import GRADES, Distances, FormatStanding, Situation, format_standing
from moosearch.simulators.serving.fitted import Calibration, ErrorKey, Grade, Misses, Quantity, Widening
from moosearch.simulators.serving.parameters import scope_of
from moosearch.uncertainty import Z_75, Z_90, Uncertainty

#: For a calibration that states no error: about that of a plain roofline.
_UNKNOWN = Misses.around(0.5)
#: The metrics whose errors are known, in the order of the axis "metric" of an array of ratios.
ERRING = ("tpot_ms", "ttft_ms", "latency", "power")
#: Reading a model's weights once takes about as long as the arithmetic of a prompt with this many tokens, for
#: each of the device's operations per byte. It is for weights of about 6 bits and the usual shares of the
#: peaks, and only weighs one error against another.
_PROMPT_TOKENS_PER_RIDGE_POINT = 0.3
#: Between the errors of a prompt and of decoding. On llama.cpp's sweeps that were left out of the fit it is
#: 0.5 on GPUs, and 0.7 with CPUs among them.
_PHASE_CORRELATION = 0.6
#: From the median to the 90th percentile of the logarithm of a speculative speed-up over its prediction, on
#: models that were left out of the fit. ``benchmarks/speculation.py`` measures it.
SPEED_UP_ERROR = 0.2


@dataclass(frozen=True)
class Confidence:
    #: The grade of the engine, the device, the format and the batch, and of any other part that is unusual.
    parts: dict[str, Grade]
    #: The typical relative error of each of `ERRING`, and of ``memory``. Half of all designs are off by more.
    errors: dict[str, float]
    #: For each of `ERRING`: the 10th, the 50th and the 90th percentile of the real value over the predicted.
    ratios: dict[str, tuple[float, float, float]]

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


class LogError(NamedTuple):
    """The logarithm of a real value over its prediction. Each field is [batch]."""

    median: Floats
    #: From the median to the 10th and to the 90th percentile.
    below: Floats
    above: Floats
    #: The median of its size.
    typical: Floats

    def widened(self, amounts: Mapping[Any, Floats | float], sizes: Mapping[Any, Widening]) -> "LogError":
        """This error with the ``amounts`` of some causes added, where one unit of each has its ``sizes``."""
        shift, below, above = np.zeros((3, len(self.median)))
        for cause, size in sizes.items():
            amount = amounts.get(cause, 0.0)
            if isinstance(amount, np.ndarray) or amount:
                shift += amount * size.shift
                below += amount * size.below**2
                above += amount * size.above**2
        added = typical_size(shift, np.sqrt(below), np.sqrt(above))
        return LogError(
            self.median + shift,
            np.sqrt(self.below**2 + below),
            np.sqrt(self.above**2 + above),
            np.hypot(self.typical, added),
        )

    def mixed(self, other: "LogError", share: Floats) -> "LogError":
        """The error of a sum of two times, of which ``other`` makes up ``share``."""
        first, second = (1 - share) * np.array(self), share * np.array(other)
        _, below, above, typical = np.sqrt(first**2 + second**2 + 2 * _PHASE_CORRELATION * first * second)
        return LogError(first[0] + second[0], below, above, typical)

    @property
    def width(self) -> Floats:
        """How far the 10th and the 90th percentile lie from the prediction, as one figure."""
        return np.hypot(self.median, (self.below + self.above) / 2)

    @property
    def ratios(self) -> Floats:
        """[batch, percentile]: the 10th, the 50th and the 90th of the real value over the predicted one."""
        logarithms = np.column_stack([self.median - self.below, self.median, self.median + self.above])
        return np.asarray(np.exp(logarithms))


def typical_size(median: Floats, below: Floats, above: Floats) -> Floats:
    """About the median size of a `LogError`. It is exact where there is no bias, or nothing else."""
    return np.asarray(np.hypot(median, Z_75 / Z_90 * (below + above) / 2))


def as_uncertainty(source: str, ratios: Floats) -> Uncertainty:
    """The distribution whose 10th, 50th and 90th percentile are along the last axis of ``ratios``."""
    return Uncertainty(source, ratios[..., 0], ratios[..., 2], middle=ratios[..., 1])


class ErrorsByBatch:
    """The errors of the designs in one situation, at each of some batches.

    With ``as_if_calibrated``, the times have at most the error that is left where a user has measured just
    these designs.
    """

    def __init__(
        self, situation: Situation, formats: FormatStanding, batches: Iterable[int], as_if_calibrated: bool
    ) -> None:
        self._situation, self._as_if_calibrated = situation, as_if_calibrated
        self._distances = Distances(situation, formats)
        self._batches = np.array(list(batches), dtype=float)
        self._parts = [self._distances.parts(int(batch)) for batch in self._batches]
        self._grades = [max(parts.values(), key=GRADES.index) for parts in self._parts]
        self._amounts = self._distances.amounts(self._batches)
        decode, prefill = self._error("decode"), self._error("prefill")
        tpot, latency = (decode.mixed(prefill, share) for share in self._prompt_shares())
        if situation.deployment.speculation:
            tpot, latency = self._with_speculation(situation.deployment.speculation, tpot, latency)
        self._errors = dict(zip(ERRING, (tpot, prefill, latency, self._error("power")), strict=True))
        #: [batch, metric, percentile], as `Confidence.ratios`.
        self.ratios = np.stack([error.ratios for error in self._errors.values()], axis=1)
        self._confidences: dict[int, Confidence] = {}

    def confidence(self, place: int) -> Confidence:
        """That of the batch at ``place``."""
        if place not in self._confidences:
            errors = {name: math.expm1(error.typical[place]) for name, error in self._errors.items()}
            errors["memory"] = self._regime("memory", self._grades[place]).typical
            ratios = dict(zip(ERRING, map(tuple, self.ratios[place].tolist()), strict=True))
            self._confidences[place] = Confidence(self._parts[place], errors, ratios)
        return self._confidences[place]

    def _regime(self, quantity: Quantity, grade: Grade) -> Misses:
        situation = self._situation
        scope = scope_of(situation.engine, situation.deployment.device)
        return _misses(situation.calibration, ErrorKey(scope, situation.case, grade, quantity))

    def _error(self, quantity: Quantity) -> LogError:
        calibration = self._situation.calibration
        by_grade = {grade: self._regime(quantity, grade) for grade in set(self._grades)}
        typical, low, high, median = np.array([by_grade[grade] for grade in self._grades]).T
        regime = LogError(np.log(median), np.log(median / low), np.log(high / median), np.log1p(typical))
        causes = calibration.sizes_of_causes(quantity, on_a_server=self._situation.is_on_a_server)
        error = regime.widened(self._amounts, causes)

        sizes = calibration.after_calibrating.get(quantity, {})
        for rows in self._situation.user_rows:
            if rows.quantity == quantity:
                left = self._unbiased(rows.width)
                amounts = self._distances.amounts_after_calibrating(rows, self._batches)
                near = left.widened({cause: amounts[cause] * error.width**2 for cause in amounts}, sizes)
                # Rows that scatter more than the built-in error allows show that this machine is harder.
                error = _narrower(near, _wider(error, left))
        if self._as_if_calibrated and quantity != "power" and "calibrated" in sizes:
            error = _narrower(self._unbiased(sizes["calibrated"].above), error)
        return error

    def _unbiased(self, width: float) -> LogError:
        median, widths = np.zeros(len(self._batches)), np.full(len(self._batches), width)
        return LogError(median, widths, widths, typical_size(median, widths, widths))

    def _with_speculation(
        self, speculation: Speculation, tpot: LogError, latency: LogError
    ) -> tuple[LogError, LogError]:
        """The errors of the time per token and of the latency, where tokens are drafted."""
        length = speculation.accepted_length
        shortest, longest = speculation.accepted_range or (length, length)
        decode_shares = [1 - share for share in self._prompt_shares()]
        widened = []
        for error, share in zip((tpot, latency), decode_shares, strict=True):
            # A shorter accepted length stretches only the time that goes to decoding.
            below = np.hypot(-np.log1p(share * (length / longest - 1)), share * SPEED_UP_ERROR)
            above = np.hypot(np.log1p(share * (length / shortest - 1)), share * SPEED_UP_ERROR)
            typical = np.hypot(error.typical, typical_size(np.zeros_like(share), below, above))
            widened.append(
                LogError(error.median, np.hypot(error.below, below), np.hypot(error.above, above), typical)
            )
        return widened[0], widened[1]

    def _prompt_shares(self) -> tuple[Floats, Floats]:
        """[batch]: about how much of the time per token, and of the latency, errs as a prompt does.

        The shares come from the device's peaks and not from the plan, so that all plans have the same error.
        """
        situation, batches = self._situation, self._batches
        workload, device = situation.workload, situation.deployment.device
        if workload.output_tokens <= 1:
            return np.zeros(len(batches)), np.ones(len(batches))
        # Each time is in units of one prompt token's arithmetic.
        operations_per_byte = 1e3 * device.fp16_tflops / device.bandwidth_gb_s
        decoding = (workload.output_tokens - 1) * _PROMPT_TOKENS_PER_RIDGE_POINT * operations_per_byte
        other_prompts = (batches - 1) * workload.prompt_tokens
        reply = decoding + other_prompts
        if situation.is_on_a_server:
            # A server's time per token was measured with the other requests' prompts in it.
            other_prompts = np.zeros(len(batches))
        prompts = workload.prompt_tokens + other_prompts
        return other_prompts / reply, prompts / (workload.prompt_tokens + reply)


def _narrower(first: LogError, second: LogError) -> LogError:
    return LogError(*np.where(first.width <= second.width, first, second))


def _wider(first: LogError, second: LogError) -> LogError:
    return LogError(*np.where(first.width <= second.width, second, first))


@lru_cache(maxsize=8192)
def _misses(calibration: Calibration, key: ErrorKey) -> Misses:
    return calibration.misses(key) or _UNKNOWN


def confidence(
    calibration: Calibration,
    engine: str,
    model: LanguageModel,
    deployment: Deployment,
    formats: Iterable[str],
    workload: Workload | None = None,
) -> Confidence:
    """The confidence in one design, which uses ``formats``. Without a ``workload`` it has the usual one."""
    situation = Situation.of(calibration, engine, model, deployment, workload or Workload())
    standing = format_standing(situation, frozenset(formats))
    return ErrorsByBatch(situation, standing, [deployment.batch], as_if_calibrated=False).confidence(0)
