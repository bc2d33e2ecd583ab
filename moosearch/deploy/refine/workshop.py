"""Blocks that are pruned, repaired and rounded as an export would, and are ready to run.

Pruning gives a block its *shape*, and each shape is built once. What stays of it in memory is a *frame*: the
module with its norms and biases, but without its matrices. Those are in the `TensorStore`, unrounded and in
each format that has been asked for. A matrix is known there by a digest of its unrounded values, so the
shapes of a block share all that pruning has left alone.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from moosearch.accuracy.compensation.rounder import Rounder
from moosearch.accuracy.compensation.statistics import Statistics
from moosearch.accuracy.profiling.calibration_sweep import gather_statistics
from moosearch.accuracy.profiling.channels import remove_channels
from moosearch.accuracy.profiling.repairer import Repairer
from moosearch.accuracy.profiling.sample_text import Sample
from moosearch.accuracy.profiling.torch_model import TorchModel
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.accuracy.quantisers.imatrix import Importance, read_imatrix
from moosearch.accuracy.rounding_methods import is_rounded_by_gptq
from moosearch.deploy.export.pytorch_build import round_inputs, round_matrices
from moosearch.deploy.refine.tensor_store import TensorStore
from moosearch.design.formats import Format, family_formats
from moosearch.design.plan import Plan
from moosearch.design.pruning import DROP, NONE, pruned_shape
from moosearch.inputs.extras import require
from moosearch.inputs.names import slug
from moosearch.models.language import LanguageModel, Narrowing

#: bfloat16 keeps 8 bits of a weight, so it stores the formats of up to this many with no error to speak of.
_MOST_BITS_IN_BFLOAT16 = 5


@dataclass(frozen=True)
class Checkpoint:
    """The weights, and what their pruning and rounding learn from. It is sent to each worker."""

    folder: Path
    #: The model before any pruning.
    model: LanguageModel
    #: The details of its profile, which rank its channels and experts.
    profile: Mapping[str, Any]
    imatrix: Path | None
    #: The windows of tokens that compensated rounding, repair and an importance matrix learn from.
    calibration: Sequence[Sequence[int]]


class PlanToBuild(NamedTuple):
    """A plan, and how its export goes about it."""

    plan: Plan
    #: Whether it is rounded by GPTQ, and else whether llama.cpp's formats get an importance matrix.
    is_compensated: bool = False
    is_weighted: bool = False
    #: Whether the block before a dropped one makes up for it.
    bridges: bool = False

    @staticmethod
    def original(model: LanguageModel) -> "PlanToBuild":
        """The build that leaves ``model`` as it is."""
        lossless = family_formats("ggml")["F32"]
        return PlanToBuild(Plan.unpruned(model, [lossless] * len(model.tensors)))


class BlockShape(NamedTuple):
    """What pruning makes of one block. The tensors outside the blocks have the ``block`` None."""

    block: int | None
    narrowing: Narrowing
    level: str
    #: How many dropped blocks after it it bridges.
    bridged: int


class BlockVariant(NamedTuple):
    """What a build makes of one block, or of the tensors outside the blocks."""

    shape: BlockShape
    #: The name and the format of each tensor that is rounded.
    formats: tuple[tuple[str, Format], ...]
    is_compensated: bool
    is_weighted: bool


def variants_of(build: PlanToBuild) -> list[BlockVariant]:
    """The variant of the tensors outside the blocks, and then that of each block that stays."""
    return [variant_of(build, index) for index in (None, *build.plan.new_numbers)]


def variant_of(build: PlanToBuild, index: int | None) -> BlockVariant:
    plan = build.plan
    formats = []
    for tensor, planned in zip(plan.model.tensors, plan.formats, strict=True):
        shape = pruned_shape(tensor.shape, plan.level(tensor)) if tensor.block == index else None
        # A tensor whose shape does not suit the planned format is stored in another.
        if shape and not planned.stored_as(shape).is_lossless:
            formats.append((tensor.name, planned.stored_as(shape)))
    if index is None:
        block_shape = BlockShape(None, plan.model.unpruned.narrowing, NONE, 0)
    else:
        bridged = 0
        while build.bridges and plan.levels[index + 1 + bridged :][:1] == (DROP,):
            bridged += 1
        block_shape = BlockShape(index, plan.model.narrowing, plan.levels[index], bridged)
    return BlockVariant(block_shape, tuple(formats), build.is_compensated, build.is_weighted)


@dataclass(frozen=True)
class _Frame:
    module: Any
    model: LanguageModel
    #: These three are by the tensor's name. The last has the size of the parameter that holds it.
    weights: dict[str, Weight]
    digests: dict[str, str]
    sizes: dict[str, Any]


class Workshop:
    """Builds the blocks of ``network``, the model of ``checkpoint``, with its files under ``work``."""

    def __init__(self, checkpoint: Checkpoint, network: TorchModel, work: Path) -> None:
        self._torch = require("torch", "profile")
        self._checkpoint, self._network, self._work = checkpoint, network, work
        self.store = TensorStore(work / "tensors")
        self._frames: dict[BlockShape, _Frame] = {}
        self._importances: dict[Narrowing, Importance] = {}
        #: A rounder holds large factorisations, so only the latest is kept.
        self._latest_rounder: tuple[Narrowing, Rounder] | None = None
        #: The embedding and the head. The network's own are never changed.
        self.ends = weights_of(checkpoint.model, None, network.module)

    def prepare(self, model: LanguageModel, variant: BlockVariant) -> None:
        """Round what ``variant`` lacks, but for what another worker is rounding."""
        for name, fmt in variant.formats:
            self.store.prepare(*self._recipe(model, variant, name, fmt))

    def matrices(self, model: LanguageModel, variant: BlockVariant, name: str, precision: Any) -> Any:
        """One tensor of ``variant``, for products in ``precision``. The ends are `centred`."""
        key, make = self._recipe(model, variant, name, dict(variant.formats).get(name))
        stored = self.store.get(key, make)
        if precision == self._torch.bfloat16 and stored.dtype != precision:
            # Converting it each time would take about as long as multiplying by it.
            return self.store.get(f"{key}-bfloat16", partial(stored.to, precision))
        return stored

    @contextmanager
    def block(self, model: LanguageModel, variant: BlockVariant, precision: Any) -> Iterator[Any]:
        """The module of ``variant``, with its matrices in ``precision``."""
        frame = self._frame(model, variant.shape)
        matrices = {name: self.matrices(model, variant, name, precision) for name in frame.weights}
        hooks = round_inputs([(frame.weights[name], fmt) for name, fmt in variant.formats])
        try:
            for name, weight in frame.weights.items():
                _put(weight, frame.sizes[name], matrices[name].to(self._network.device, precision))
            yield frame.module
        finally:
            for hook in hooks:
                hook.remove()
            _empty(frame.weights.values())

    def _frame(self, model: LanguageModel, shape: BlockShape) -> _Frame:
        if shape not in self._frames:
            module, weights = self._pruned(model, shape)
            digests, sizes = {}, {}
            for name, weight in weights.items():
                values = weight.matrices.cpu().contiguous()
                digests[name] = hashlib.sha256(values.numpy()).hexdigest()[:16]
                sizes[name] = weight.parameter.shape
                self.store.prepare(_key(name, digests[name]), partial(self._compact, values))
            _empty(weights.values())
            self._frames[shape] = _Frame(module, model, weights, digests, sizes)
        return self._frames[shape]

    def _pruned(self, model: LanguageModel, shape: BlockShape) -> tuple[Any, dict[str, Weight]]:
        """A new module in ``shape``, and its weights by name."""
        index = shape.block
        assert index is not None
        if model.is_narrowed or shape.bridged:
            module = self._repairer.block(index, model, range(index + 1, index + 1 + shape.bridged))
        else:
            module = self._network.block(index)
        weights = weights_of(model, index, module)
        if shape.level != NONE:
            # A profile ranks the channels of the whole model, and not those of a narrowed one.
            rankings = {} if model.is_narrowed else self._checkpoint.profile.get("channels", {})
            remove_channels(weights, shape.level, rankings)
        return module, {weight.tensor.name: weight for weight in weights}

    def _recipe(
        self, model: LanguageModel, variant: BlockVariant, name: str, fmt: Format | None
    ) -> tuple[str, Any]:
        """The key of one tensor in the store, and the function that makes it. None leaves it unrounded."""
        method = []
        if fmt is not None:
            is_compensated = variant.is_compensated and is_rounded_by_gptq(fmt)
            is_weighted = variant.is_weighted and variant.shape.block is not None
            method = [fmt.key, "gptq" if is_compensated else "weighted" if is_weighted else "plain"]
        if variant.shape.block is None:
            return _key(name, *method), partial(self._rounded_end, variant, name, fmt)
        frame = self._frame(model, variant.shape)
        key = _key(name, frame.digests[name], *method)
        if fmt is None:
            return key, lambda: self._compact(self._pruned(model, variant.shape)[1][name].matrices)
        return key, partial(self._rounded_in_block, frame, variant, name, fmt)

    def _rounded_in_block(self, frame: _Frame, variant: BlockVariant, name: str, fmt: Format) -> Any:
        unrounded = self.matrices(frame.model, variant._replace(formats=()), name, self._torch.float32)
        matrices = self._rounded(frame.model, variant, frame.weights[name], unrounded, fmt)
        return matrices.to(self._stored_precision(fmt))

    def _rounded_end(self, variant: BlockVariant, name: str, fmt: Format | None) -> Any:
        weight = next(end for end in self.ends if end.tensor.name == name)
        matrices = weight.matrices
        if fmt is not None:
            matrices = self._rounded(self._checkpoint.model, variant, weight, matrices, fmt)
        return centred(matrices[0], self._stored_precision(fmt))

    def _rounded(
        self, model: LanguageModel, variant: BlockVariant, weight: Weight, unrounded: Any, fmt: Format
    ) -> Any:
        matrices = unrounded.to("cpu", self._torch.float32, copy=True)
        if variant.is_compensated and is_rounded_by_gptq(fmt):
            rounder = self._rounder(model)
            for expert, matrix in enumerate(matrices):
                matrix.copy_(rounder.round(weight.tensor, expert, matrix.to(self._network.device), fmt))
        else:
            importance = self._importance(model) if variant.is_weighted else {}
            round_matrices(matrices, fmt, importance.get(weight.tensor.name))
        return matrices

    def _stored_precision(self, fmt: Format | None) -> Any:
        is_coarse = fmt is not None and fmt.bits <= _MOST_BITS_IN_BFLOAT16
        return self._torch.bfloat16 if is_coarse else self._torch.float16

    def _compact(self, values: Any) -> Any:
        """Unrounded ``values`` in half the room, if that changes none of them."""
        halved = values.to(self._torch.bfloat16)
        return halved if self._torch.equal(halved.float(), values) else values

    @cached_property
    def _statistics(self) -> Statistics:
        checkpoint = self._checkpoint
        windows = [self._torch.tensor(window) for window in checkpoint.calibration]
        sample = Sample(windows, text_of_window=[0] * len(windows), fingerprint=[])
        # The first worker gathers them, and the others then find them there.
        with filelock.FileLock(self._work / "statistics.lock"):
            return gather_statistics(checkpoint.model, checkpoint.folder, sample, self._work)

    @cached_property
    def _repairer(self) -> Repairer:
        return Repairer(self._statistics, self._network, self._checkpoint.profile)

    def _rounder(self, model: LanguageModel) -> Rounder:
        if self._latest_rounder is None or self._latest_rounder[0] != model.narrowing:
            self._latest_rounder = model.narrowing, Rounder(self._repairer.statistics_of(model))
        return self._latest_rounder[1]

    def _importance(self, model: LanguageModel) -> Importance:
        """The user's matrix is of the whole model, so a narrowed one gets its own from the text."""
        if model.narrowing not in self._importances:
            if self._checkpoint.imatrix and not model.is_narrowed:
                importance = read_imatrix(self._checkpoint.imatrix, model)
            else:
                importance = self._repairer.statistics_of(model).importance()
            self._importances[model.narrowing] = importance
        return self._importances[model.narrowing]


def centred(matrix: Any, precision: Any) -> Any:
    """The rows of ``matrix`` less their mean, and that mean as one more row.

    The rows of a head may share a large part, which adds the same to all logits. In bfloat16 it would drown
    their differences.
    """
    torch = require("torch", "profile")
    mean = matrix.mean(dim=0, keepdim=True).to(precision)
    return torch.cat([(matrix - mean).to(precision), mean])


def _key(*parts: str) -> str:
    return "-".join(map(slug, parts))


def _put(weight: Weight, size: Any, matrices: Any) -> None:
    """Give an emptied weight its ``matrices``. Where it has its parameter to itself, nothing is copied."""
    if len(size) == 2:
        # The view of a single matrix at most transposes it, so it also leads back.
        weight.parameter.data = weight.view(matrices[0])[0]
        return
    if not weight.parameter.numel():
        weight.parameter.data = matrices.new_empty(size)
    weight.matrices.copy_(matrices)


def _empty(weights: Any) -> None:
    for weight in weights:
        weight.parameter.data = weight.parameter.data.new_empty(0)
