"""The KL of many plans of one model in PyTorch, without building any of them whole."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from moosearch.accuracy.profiling.channels import remove_channels
from moosearch.accuracy.profiling.torch_model import TorchModel, device_memory_explained, load_module
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.deploy.export.pytorch_build import round_inputs, round_tensor
from moosearch.design.formats import Format
from moosearch.design.plan import Plan
from moosearch.design.pruning import DROP, NONE, pruned_shape
from moosearch.inputs.extras import require
from moosearch.models.language import LanguageModel

# Rounding a tensor takes far longer than using it, so rounded ones are kept in this share of the free memory.
_CACHED_SHARE_OF_MEMORY = 0.25

_Formats = tuple[tuple[str, Format], ...]


@dataclass(frozen=True)
class Checkpoint:
    """What a `Meter` is made from."""

    folder: Path
    model: LanguageModel
    #: The profile's ranking of each MLP's channels.
    channels: Mapping[str, str]
    imatrix: Path | None
    #: How many meters share the machine.
    jobs: int
    #: Tells one call of `refine` from another, in a worker that outlives it.
    call: str


class Meter:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._torch = require("torch", "profile")
        self._model, self._channels = checkpoint.model, checkpoint.channels
        self._importance = read_imatrix(checkpoint.imatrix, self._model) if checkpoint.imatrix else {}
        self._runner = TorchModel(load_module(checkpoint.folder), len(self._model.blocks))
        self._ends = weights_of(self._model, None, self._runner.module)
        self._original_ends = [end.matrices.to("cpu", copy=True) for end in self._ends]
        self._end_formats: _Formats = ()
        self._end_hooks: list[Any] = []
        self._room = _CACHED_SHARE_OF_MEMORY * psutil.virtual_memory().available / checkpoint.jobs
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()
        self._cached_bytes = 0

    def divergences(self, plans: Sequence[Plan], window: Sequence[int]) -> list[float]:
        """Each plan's mean KL from the original model, over the tokens of ``window``.

        The plans go through the model together. Each variant of a block is built once, and plans share their
        work for as long as they agree.
        """
        runner, tokens = self._runner, self._torch.tensor(window)
        # The original comes first.
        ends: list[_Formats] = [(), *(_lossy_formats(plan, None) for plan in plans)]
        with device_memory_explained(), self._torch.no_grad():
            embedded = {}
            for formats in dict.fromkeys(ends):
                self._set_ends(formats)
                embedded[formats] = runner.embed(tokens)
            states = [embedded[formats] for formats in ends]
            for index in range(runner.depth):
                variants = [(NONE, ()), *((own.levels[index], _lossy_formats(own, index)) for own in plans)]
                states = self._through_block(index, variants, states)
            expected = self._logits(ends[0], states[0])
            return [
                float(runner.divergences(expected, self._logits(formats, state)).mean())
                for formats, state in zip(ends[1:], states[1:], strict=True)
            ]

    def _through_block(
        self, index: int, variants: list[tuple[str, _Formats]], states: list[Any]
    ) -> list[Any]:
        after = list(states)
        for level, formats in dict.fromkeys(own for own in variants if own[0] != DROP):
            block = self._runner.block(index)
            weights = weights_of(self._model, index, block)
            if level != NONE:
                remove_channels(weights, level, self._channels)
            round_inputs(self._rounded(weights, formats, level))
            rows = [row for row, own in enumerate(variants) if own == (level, formats)]
            inputs = {id(states[row]): states[row] for row in rows}
            outputs = {key: self._runner.run_block(index, block, hidden) for key, hidden in inputs.items()}
            for row in rows:
                after[row] = outputs[id(states[row])]
        return after

    def _logits(self, formats: _Formats, hidden: Any) -> Any:
        self._set_ends(formats)
        return self._runner.logits(hidden)

    def _set_ends(self, formats: _Formats) -> None:
        """Put the embedding and the head, of which there is only one copy, in these formats."""
        if formats != self._end_formats:
            for hook in self._end_hooks:
                hook.remove()
            for end, original in zip(self._ends, self._original_ends, strict=True):
                end.matrices.copy_(original)
            self._end_formats, self._end_hooks = (
                formats,
                round_inputs(self._rounded(self._ends, formats, NONE)),
            )

    def _rounded(
        self, weights: Sequence[Weight], formats: _Formats, level: str
    ) -> list[tuple[Weight, Format]]:
        by_name = {weight.tensor.name: weight for weight in weights}
        for name, fmt in formats:
            self._round((name, fmt.key, level), by_name[name], fmt)
        return [(by_name[name], fmt) for name, fmt in formats]

    def _round(self, key: Hashable, weight: Weight, fmt: Format) -> None:
        if key not in self._cache:
            round_tensor(weight, fmt, self._importance)
            # Half precision moves a rounded weight far less than any format here, and halves the cache.
            self._cache[key] = weight.matrices.to("cpu", self._torch.float16)
            self._cached_bytes += self._cache[key].nbytes
        self._cache.move_to_end(key)
        weight.matrices.copy_(self._cache[key])
        while self._cached_bytes > self._room:
            self._cached_bytes -= self._cache.popitem(last=False)[1].nbytes


def _lossy_formats(plan: Plan, block: int | None) -> _Formats:
    """The tensors that ``plan`` rounds in one block, or with None outside the blocks."""
    shapes = (
        (tensor.name, fmt, pruned_shape(tensor.shape, plan.level(tensor)))
        for tensor, fmt in zip(plan.model.tensors, plan.formats, strict=True)
        if tensor.block == block
    )
    stored = ((name, fmt.stored_as(shape)) for name, fmt, shape in shapes if shape)
    return tuple((name, fmt) for name, fmt in stored if not fmt.is_lossless)


_METERS: dict[str, Meter] = {}


def measure(task: tuple[Checkpoint, Sequence[Plan], Sequence[int]]) -> list[float]:
    """`Meter.divergences`, in a worker that keeps its model from one round to the next."""
    checkpoint, plans, window = task
    if checkpoint.call not in _METERS:
        forget_meters()
        _METERS[checkpoint.call] = Meter(checkpoint)
    return _METERS[checkpoint.call].divergences(plans, window)


def forget_meters() -> None:
    _METERS.clear()
