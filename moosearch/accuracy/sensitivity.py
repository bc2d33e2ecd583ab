"""What each choice costs in accuracy, as KL divergence per token."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

import numpy as np

from moosearch.accuracy.kl_errors import KlErrors, KlParts
from moosearch.arrays import Floats
from moosearch.design.choices import LayerChoices
from moosearch.design.formats import Format
from moosearch.design.plan import Plan
from moosearch.design.pruning import NONE, pruned_shape
from moosearch.models.language import Narrowing
from moosearch.models.tensors import Tensor
from moosearch.uncertainty import Ratio


@dataclass(frozen=True)
class MeasuredNarrowing:
    """The KL of a model that was narrowed and repaired, and not rounded, on text held out from the repair."""

    #: As the narrowed model states it, so with the shares that were really kept.
    narrowing: Narrowing
    kl: float
    #: The same on text unlike the profile's, if that was measured.
    unlike_kl: float | None = None

    def __post_init__(self) -> None:
        if not (0 <= self.kl < math.inf and 0 <= (self.unlike_kl or 0.0) < math.inf):
            raise ValueError("a KL must be finite and not negative")


@dataclass(frozen=True)
class NarrowingCost:
    """The KL that a model's narrowing adds, on text like that which it is fitted to and on unlike text."""

    kl: float
    unlike_kl: float
    #: Whether that is from a profile, and not from other models.
    is_measured: bool


@dataclass(frozen=True)
class Sensitivity:
    """A design's KL is the sum of these over its tensors, its blocks, its KV cache and its narrowing."""

    #: ``prior``, ``profile``, or ``published`` for the figures that others have measured on this model.
    basis: str
    #: Tensor name -> `Format.key` -> KL. A format counts as it is stored, after any fallback.
    tensors: dict[str, dict[str, float]]
    #: For each block, pruning level -> KL.
    blocks: list[dict[str, float]] = field(default_factory=list)
    #: KV format -> KL.
    kv_cache: dict[str, float] = field(default_factory=dict)
    #: The typical error of a predicted KL, as a share of it.
    error: float = 0.0
    #: Where the figures come from and which quantiser they assume, as sentences.
    notes: list[str] = field(default_factory=list)
    #: Whatever else a profile records, such as the fingerprint of its text.
    details: dict[str, Any] = field(default_factory=dict)
    #: The real KL of a plain 4-bit format over the predicted one. Older files state only ``error``.
    ratio: Ratio | None = None
    #: What other designs add to that. A profile gets these when it is `completed`.
    errors: KlErrors = field(default_factory=KlErrors)
    #: Like `tensors`, for compensated rounding, where a profile has measured that.
    compensated: dict[str, dict[str, float]] = field(default_factory=dict)
    #: What a profile has measured of narrower MLPs and fewer experts.
    narrowings: list[MeasuredNarrowing] = field(default_factory=list)
    #: Set where the figures are for a narrowed model.
    narrowing: NarrowingCost | None = None

    @property
    def narrowing_kl(self) -> float:
        return self.narrowing.kl if self.narrowing else 0.0

    @property
    def kl_ratio(self) -> Ratio:
        return self.ratio or Ratio.from_typical_error(self.error)

    def tensor_kl(self, tensor: Tensor, fmt: Format, level: str = NONE) -> float:
        """The cost of rounding what pruning leaves of ``tensor``."""
        shape = pruned_shape(tensor.shape, level)
        if shape is None or (stored := fmt.stored_as(shape)).is_lossless:
            return 0.0
        return self.tensors[tensor.name][stored.key] * shape.parameters / tensor.shape.parameters

    def block_kl(self, block: int, level: str) -> float:
        return 0.0 if level == NONE else self.blocks[block][level]

    def kv_kl(self, kv_format: str) -> float:
        return 0.0 if kv_format == "F16" else self.kv_cache[kv_format]

    def plan_kl(self, plan: Plan) -> float:
        return self._rounding_kl(plan) + self._pruning_kl(plan) + self.narrowing_kl

    def mix_factor(self, plan: Plan, kv_format: str) -> float:
        """`KlErrors.mix_factor` of one design."""
        parts = [self._rounding_kl(plan), self.kv_kl(kv_format), self._pruning_kl(plan), self.narrowing_kl]
        return float(self.errors.mix_factor(KlParts(*np.array(parts)[:, None]))[0])

    def _rounding_kl(self, plan: Plan) -> float:
        return sum(self.tensor_kl(tensor, fmt, plan.level(tensor)) for tensor, fmt in plan.stored())

    def _pruning_kl(self, plan: Plan) -> float:
        return sum(self.block_kl(block, level) for block, level in enumerate(plan.levels))

    def kl_table(self, choices: LayerChoices) -> Floats:
        """[unit, option, level], with the cost of pruning a block on its first unit."""
        kinds, kind_of_unit = choices.kinds
        table = np.zeros((len(choices.units), *choices.stored_bytes.shape[1:]))
        for index, (unit, options) in enumerate(zip(choices.units, choices.options, strict=True)):
            tensors = [choices.model.tensors[number] for number in unit]
            leads_block = kinds[kind_of_unit[index]].block is not None
            for column, level in zip(table[index].T, choices.levels, strict=True):
                pruning = self.block_kl(choices.block_of_unit[index], level) if leads_block else 0.0
                sums = [sum(self.tensor_kl(tensor, fmt, level) for tensor in tensors) for fmt in options]
                column[: len(sums)] = np.array(sums) + pruning
        return table

    def completed(
        self, prior: "Sensitivity", needed: Mapping[str, Iterable[str]] | None = None
    ) -> "Sensitivity":
        """This profile, with whatever ``prior`` has and it lacks filled in, and a note that says so.

        A missing format is scaled by how its tensor's measured formats compare with the prior. ``needed``
        narrows the formats to each tensor's own keys. Pruning or a cache that comes from the prior keeps the
        prior's wide interval.
        """
        tensors, filled = {}, dict[str, None]()
        for name, expected in prior.tensors.items():
            measured = self.tensors.get(name, {})
            ratios = [kl / expected[key] for key, kl in measured.items() if expected.get(key)]
            scale = median(ratios) if ratios else 1.0
            missing = [key for key in (needed or prior.tensors)[name] if key not in measured]
            tensors[name] = measured | {key: scale * expected[key] for key in missing}
            filled |= dict.fromkeys(key.split("/")[1] for key in missing)
        blocks = self.blocks or [{} for _ in prior.blocks]
        pairs = list(zip(prior.blocks, blocks, strict=True))
        lacking_levels = [level for ours, theirs in pairs for level in ours if level not in theirs]
        lacking_caches = [name for name in prior.kv_cache if name not in self.kv_cache]
        filled |= dict.fromkeys(f"pruning ({level})" for level in lacking_levels)
        filled |= dict.fromkeys(f"a {name} KV cache" for name in lacking_caches)
        errors = KlErrors.of_profile(self.kl_ratio)
        if lacking_levels:
            errors = replace(errors, pruning=prior.errors.pruning)
        if lacking_caches:
            errors = replace(errors, cache=prior.errors.cache)
        gaps = (
            [f"Where the profile has no figure, the prior stands in: {', '.join(filled)}."] if filled else []
        )
        return replace(
            self,
            tensors=tensors,
            blocks=[expected | measured for expected, measured in pairs],
            kv_cache=prior.kv_cache | self.kv_cache,
            errors=errors,
            notes=[*self.notes, *gaps],
        )
