"""How far a serving design lies from the measurements behind a calibration.

Each part of a design, such as its device or the length of its prompt, gets a *grade*: it was ``measured``,
it is ``inferred`` from relatives that were, or nothing like it was and it is ``uncalibrated``. Each distance
is also an *amount* of a cause of error. A part that is new counts 1, and a size counts the doublings by which
it passes those that were measured.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, get_args

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import engines, load_engine
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.fitted import (
    AttentionKind,
    Calibration,
    Case,
    Cause,
    CauseAfterCalibrating,
    Coverage,
    Grade,
    UserRows,
    case_of,
)
from moosearch.simulators.serving.parameters import ModelKind, kind_of

GRADES: tuple[Grade, ...] = get_args(Grade)

#: A batch or a length of up to this many times the largest measured is inferred from it.
_REACH = 4
#: A model within this factor of the sizes that were measured counts as one of them.
_ALIKE_IN_SIZE = 2
#: Most benchmarks of servers stop at this batch. Beyond it, models often run slower than predicted.
_LARGE_BATCH = 128
_CASE_NAMES = {
    "dense": "dense model",
    "experts": "experts",
    "hybrid": "recurrent blocks",
    "offloaded": "offload",
}


class ModelTraits(NamedTuple):
    """What a model's errors depend on."""

    kind: ModelKind
    has_experts: bool
    parameters: int
    attentions: frozenset[AttentionKind]


class Situation(NamedTuple):
    """All that a design's errors depend on, but for its batch and its formats."""

    calibration: Calibration
    engine: str
    model: ModelTraits
    case: Case
    #: Its batch is ignored.
    deployment: Deployment
    workload: Workload

    @classmethod
    def of(
        cls,
        calibration: Calibration,
        engine: str,
        model: LanguageModel,
        deployment: Deployment,
        workload: Workload,
    ) -> "Situation":
        return cls(calibration, engine, traits_of(model), case_of(model, deployment), deployment, workload)

    @property
    def is_on_a_server(self) -> bool:
        """Whether its engine is made for large batches, as one that pages its cache is."""
        return load_engine(self.engine).scheduler.paged_cache

    @property
    def user_rows(self) -> list[UserRows]:
        """What the user has measured of this case, on this engine and device."""
        here = (self.engine, self.deployment.device.calibration_id, self.case)
        return [rows for rows in self.calibration.user_rows if (rows.engine, rows.device, rows.case) == here]


class FormatStanding(NamedTuple):
    """How well a design's formats are known. That of several formats is the worst of theirs."""

    grade: Grade
    #: Whether some are not among the user's rows. It is false where there are no such rows.
    is_new_to_user: bool


def traits_of(model: LanguageModel) -> ModelTraits:
    attentions: set[AttentionKind] = set()
    for block in model.distinct_blocks:
        mixer = block.mixer
        has: dict[AttentionKind, object] = {
            "window": mixer.window,
            "latent": str(mixer.kind) == "latent",
            "sparse": mixer.index.picked_tokens,
            "recurrent": mixer.state.recurrent_values,
        }
        attentions.update(kind for kind, is_there in has.items() if is_there)
    return ModelTraits(kind_of(model), model.has_experts, model.parameters, frozenset(attentions))


def prompt_length(workload: Workload) -> int:
    """How far into the context its prompt reaches, in tokens. It is 0 for decoding alone."""
    return workload.cached_tokens + workload.prompt_tokens if workload.prompt_tokens else 0


def context_length(workload: Workload) -> int:
    """The tokens that a request has at its end."""
    return workload.cached_tokens + workload.prompt_tokens + workload.output_tokens


def split_of(deployment: Deployment) -> str:
    """Its split, as the measured ones are named. One that crosses the network counts as another."""
    split = deployment.simplified().split
    return split if deployment.ranks <= deployment.fabric.devices_per_node else f"{split} across nodes"


def format_standing(situation: Situation, formats: frozenset[str]) -> FormatStanding:
    calibration, engine = situation.calibration, situation.engine
    grade = _format_grade(calibration, engine, situation.deployment.device.vendor, formats)
    of_user = {name for rows in situation.user_rows for name in rows.formats}
    is_new = bool(of_user) and not _format_kinds(engine, formats) <= _format_kinds(engine, of_user)
    return FormatStanding(grade, is_new)


class Distances:
    """The distances of the designs in one situation, at any batch."""

    def __init__(self, situation: Situation, formats: FormatStanding) -> None:
        self._situation, self._formats = situation, formats
        device = situation.deployment.device
        self._near = _neighbours(
            situation.calibration, situation.engine, device.vendor, device.architecture, device.calibration_id
        )
        #: The grades of the parts that are either known or not, unlike a size.
        self._kinds = self._graded_kinds()
        workload, sizes = situation.workload, self._near.model_sizes
        #: Each of these three is in doublings.
        self._longer_prompt = _doublings_past(prompt_length(workload), self._near.longest_prompt)
        self._longer_context = _doublings_past(context_length(workload), self._near.longest_context)
        self._other_size = 0.0
        if sizes:
            self._other_size = float(_doublings_outside(situation.model.parameters, min(sizes), max(sizes)))
        self._sizes = self._graded_sizes()

    def parts(self, batch: int) -> dict[str, Grade]:
        """The grade of each part. Those that every design has come first, and are always named."""
        largest = self._near.largest_batch
        # Single requests say nothing of a batch.
        of_batch = _grade(batch <= largest, largest > 1 and batch <= _REACH * largest)
        first = {name: self._kinds[name] for name in ("engine", "device", "format")}
        return first | {"batch": of_batch} | self._kinds | self._sizes

    def amounts(self, batches: Floats) -> dict[Cause, Floats | float]:
        """The amount of each cause of error. One that depends on the batch is [batch]."""
        situation, near, kinds = self._situation, self._near, self._kinds
        within_reach = np.minimum(batches, max(near.largest_batch, 1))
        # Servers were measured at a batch. The other engines were fitted mostly to single requests.
        is_server = situation.is_on_a_server
        batch_doublings = np.zeros(len(batches)) if is_server else np.log2(within_reach)
        large_doublings = np.log2(np.maximum(within_reach / _LARGE_BATCH, 1.0))
        # Expert splits were measured with thousands of requests, and ran no slower than predicted.
        may_slow_down = situation.model.has_experts and situation.deployment.data_parallel == 1
        on_architecture = near.on_architecture
        cases_on_architecture = {case for entry in on_architecture for case in entry.cases}
        is_new_model = not any(situation.model.parameters in entry.model_sizes for entry in on_architecture)
        is_dense_server = is_server and situation.case == "dense"
        amounts: dict[Cause, Floats | float] = {
            "batch": batch_doublings,
            "routed batch": batch_doublings if situation.model.has_experts else 0.0,
            "large routed batch": large_doublings if may_slow_down else 0.0,
            "large dense batch": large_doublings if is_dense_server else 0.0,
            "device": not near.on_device,
            "architecture": not on_architecture,
            "kind of model": situation.case not in ("dense", *cases_on_architecture),
            "model": is_new_model,
            # Such designs ran a little faster than predicted, and those that the fit had seen did not.
            "new to a dense server": is_dense_server and (is_new_model or not near.on_device),
            "model size": self._other_size,
            "larger batch": np.log2(batches / within_reach),
            "longer prompt": self._longer_prompt,
            "longer context": self._longer_context,
            # A batch far past those measured is priced by its doublings alone, as rows bear out.
            "uncalibrated": "uncalibrated" in (*kinds.values(), *self._sizes.values()),
        }
        graded: tuple[Cause, ...] = ("attention", "format", "KV cache", "split")
        return amounts | {cause: kinds.get(cause) == "inferred" for cause in graded}

    def amounts_after_calibrating(
        self, rows: UserRows, batches: Floats
    ) -> dict[CauseAfterCalibrating, Floats | float]:
        """The same, measured from a user's ``rows``. Another cache or split counts as another format."""
        situation, deployment = self._situation, self._situation.deployment
        others = (
            self._formats.is_new_to_user,
            deployment.kv_cache not in rows.kv_caches,
            deployment.devices not in rows.devices,
        )
        length = float(context_length(situation.workload))
        return {
            "other model": situation.model.parameters not in rows.model_sizes,
            "other format": sum(others),
            "other batch": _doublings_outside(batches, *rows.batches),
            "other length": _doublings_outside(length, *rows.context_tokens),
        }

    def _graded_sizes(self) -> dict[str, Grade]:
        lengths = {"prompt length": self._longer_prompt, "context length": self._longer_context}
        parts = {
            name: _grade(False, 2**doublings <= _REACH) for name, doublings in lengths.items() if doublings
        }
        if 2**self._other_size > _ALIKE_IN_SIZE:
            parts["model size"] = "inferred"
        return parts

    def _graded_kinds(self) -> dict[str, Grade]:
        situation, near, deployment = self._situation, self._near, self._situation.deployment
        parts = {
            "engine": _grade(bool(near.of_engine), False),
            "device": _grade(bool(near.on_device), bool(near.of_vendor)),
            "format": self._formats.grade,
        }
        if any(entry.cases for entry in near.of_engine):
            for case in (situation.model.kind, situation.case):
                is_measured = any(case in entry.cases for entry in near.on_device)
                # A device that was measured on none is already graded for that.
                if case != "dense" or (near.on_device and not is_measured):
                    is_inferred = any(case in entry.cases for entry in near.of_family)
                    parts[_CASE_NAMES[case]] = _grade(is_measured, is_inferred)
        attentions = situation.model.attentions
        if near.model_sizes and not attentions <= near.attentions_of_vendor:
            parts["attention"] = _grade(False, attentions <= near.attentions)
        if deployment.ranks > 1:
            split = split_of(deployment)
            parts["split"] = _grade(
                any(split in entry.splits for entry in near.on_device),
                any(split in entry.splits for entry in near.of_family),
            )
        if deployment.kv_cache != "F16":
            is_measured = any(deployment.kv_cache in entry.kv_caches for entry in near.of_vendor)
            parts["KV cache"] = _grade(is_measured, bool(near.of_vendor))
        return parts


class _Neighbours(NamedTuple):
    """What was measured around one engine and device. A *family* of engines shares most of its kernels."""

    of_family: list[Coverage]
    of_engine: list[Coverage]
    #: On this engine.
    of_vendor: list[Coverage]
    on_device: list[Coverage]
    largest_batch: int
    #: On any engine of the family.
    on_architecture: list[Coverage]
    model_sizes: frozenset[int]
    attentions: frozenset[AttentionKind]
    attentions_of_vendor: frozenset[AttentionKind]
    #: On the vendor's devices, or on any if there is none. Each is 0 where that is not known.
    longest_prompt: float
    longest_context: float


@lru_cache(maxsize=1024)
def _neighbours(
    calibration: Calibration, engine: str, vendor: str, architecture: str, device: str
) -> _Neighbours:
    kin = [name for name, other in engines().items() if other.family == load_engine(engine).family]
    of_family = [entry for entry in calibration.coverage if entry.engine in kin]
    of_engine = [entry for entry in of_family if entry.engine == engine]
    of_vendor = [entry for entry in of_engine if entry.vendor == vendor]
    nearest = [entry for entry in of_family if entry.vendor == vendor] or of_family
    # What some entries do not record may have been measured, so then nothing counts as outside it.
    if any(entry.longest_context is None for entry in of_family):
        recorded, nearest = [], []
    else:
        recorded = of_family
    return _Neighbours(
        of_family=of_family,
        of_engine=of_engine,
        of_vendor=of_vendor,
        on_device=[entry for entry in of_vendor if entry.device == device],
        largest_batch=max((entry.largest_batch for entry in of_vendor), default=0),
        on_architecture=[
            entry
            for entry in of_family
            if entry.device == device or (architecture and entry.architecture == architecture)
        ],
        model_sizes=frozenset(size for entry in recorded for size in entry.model_sizes),
        attentions=_attentions_in(recorded),
        attentions_of_vendor=_attentions_in(nearest),
        longest_prompt=max((entry.longest_prompt or 0 for entry in nearest), default=0),
        longest_context=max((entry.longest_context or 0 for entry in nearest), default=0),
    )


def _attentions_in(entries: Sequence[Coverage]) -> frozenset[AttentionKind]:
    return frozenset(kind for entry in entries for kind in entry.attentions)


def _doublings_past(size: float, largest: float) -> float:
    """It is 0 where the largest is not known."""
    return math.log2(size / largest) if size > largest > 0 else 0.0


def _doublings_outside(sizes: Floats | float, least: float, most: float) -> Floats:
    """How many doublings each size lies below ``least`` or above ``most``.

    >>> _doublings_outside(np.array([1, 6, 32]), 4, 8).tolist()
    [2.0, 0.0, 2.0]
    """
    return np.asarray(np.abs(np.log2(sizes / np.clip(sizes, least, most))))


def _grade(is_measured: bool, is_inferred: bool) -> Grade:
    if is_measured:
        return "measured"
    return "inferred" if is_inferred else "uncalibrated"


def _format_kinds(engine: str, names: Iterable[str]) -> set[str]:
    """16-bit formats count as one."""
    known = load_engine(engine).format_spellings
    return {"16-bit" if name in known and known[name].bits == 16 else name for name in names}


@lru_cache(maxsize=8192)
def _format_grade(calibration: Calibration, engine: str, vendor: str, formats: frozenset[str]) -> Grade:
    """A quantised format is inferred from any other on the same engine."""
    of_engine = [entry for entry in calibration.coverage if entry.engine == engine]
    of_vendor = [entry for entry in of_engine if entry.vendor == vendor]
    measured = _format_kinds(engine, {name for entry in of_vendor for name in entry.formats})
    anywhere = _format_kinds(engine, {name for entry in of_engine for name in entry.formats})
    wanted = _format_kinds(engine, formats)
    return _grade(wanted <= measured, wanted <= anywhere or bool(anywhere - {"16-bit"}))
