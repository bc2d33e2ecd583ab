"""The KL of many plans of one model in PyTorch, without building any of them whole.

All plans go through the model together, a block at a time. Each *variant* of a block, which is a level of
pruning with a format for each tensor, is built once from the original weights, run for the plans that have
it, and thrown away. So a plan needs memory only for its hidden states, and plans share those for as long
as they agree.
"""

import tempfile
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from moosearch.accuracy.compensation.rounder import Rounder
from moosearch.accuracy.profiling.calibration_sweep import gather_statistics
from moosearch.accuracy.profiling.channels import remove_channels
from moosearch.accuracy.profiling.sample_text import Sample
from moosearch.accuracy.profiling.torch_model import TorchModel, device_memory_explained, load_module
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.accuracy.rounding_methods import is_rounded_by_gptq
from moosearch.deploy.export.pytorch_build import round_inputs, round_tensor
from moosearch.design.formats import Format
from moosearch.design.plan import Plan
from moosearch.design.pruning import DROP, NONE, pruned_shape
from moosearch.inputs.extras import require
from moosearch.models.language import LanguageModel

# Rounding a tensor takes far longer than using it, so rounded ones are kept in this share of the free memory.
# The share is a choice, which leaves the rest to the hidden states and to other programs.
_CACHED_SHARE_OF_MEMORY = 0.25

#: The name and the format of each tensor that is rounded. Tensors that stay as they are do not appear.
_Formats = tuple[tuple[str, Format], ...]


class _Variant(NamedTuple):
    """What a plan makes of one block."""

    level: str
    formats: _Formats


@dataclass(frozen=True)
class Checkpoint:
    """What a `Meter` is made from. It is small, so that it can be sent to a worker."""

    folder: Path
    model: LanguageModel
    #: The profile's ranking of each MLP's channels.
    channels: Mapping[str, str]
    imatrix: Path | None
    #: The windows of tokens that the rounding learns from, if it needs any, and whether it is GPTQ.
    calibration: Sequence[Sequence[int]]
    is_compensated: bool
    #: How many meters share the machine.
    jobs: int
    #: Tells one call of `refine` from another, in a worker that outlives it.
    call: str


class Meter:
    """One loaded model. Its *ends* are the tensors outside the blocks: the embedding and the head."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._torch = require("torch", "profile")
        self._model = checkpoint.model
        self._channels = checkpoint.channels
        self._importance = read_imatrix(checkpoint.imatrix, self._model) if checkpoint.imatrix else {}
        self._rounder: Rounder | None = None
        if checkpoint.calibration:
            self._calibrate(checkpoint)
        self._runner = TorchModel(load_module(checkpoint.folder), len(self._model.blocks))

        self._ends = weights_of(self._model, None, self._runner.module)
        self._original_ends = [end.matrices.to("cpu", copy=True) for end in self._ends]
        #: The formats that the ends are in now, and the hooks that round their inputs.
        self._end_formats: _Formats = ()
        self._end_hooks: list[Any] = []

        #: Rounded tensors by their name, format and level, with the least recently used first.
        self._cache: OrderedDict[tuple[str, str, str], Any] = OrderedDict()
        self._cached_bytes = 0
        self._most_cached_bytes = (
            _CACHED_SHARE_OF_MEMORY * psutil.virtual_memory().available / checkpoint.jobs
        )

    def _calibrate(self, checkpoint: Checkpoint) -> None:
        # The folder goes when this meter does.
        self._work = tempfile.TemporaryDirectory(prefix="moosearch-")
        windows = [self._torch.tensor(window) for window in checkpoint.calibration]
        sample = Sample(windows, text_of_window=[0] * len(windows), fingerprint=[])
        statistics = gather_statistics(self._model, checkpoint.folder, sample, Path(self._work.name))
        if checkpoint.is_compensated:
            self._rounder = Rounder(statistics)
        else:
            self._importance = statistics.importance()
            self._work.cleanup()

    def divergences(self, plans: Sequence[Plan], window: Sequence[int]) -> list[float]:
        """Each plan's mean KL from the original model, in nats, over the tokens of ``window``."""
        runner = self._runner
        tokens = self._torch.tensor(window)
        # The lists below have an entry for the original model, and then one for each plan.
        end_formats: list[_Formats] = [()]
        end_formats += [_lossy_formats(plan, None) for plan in plans]
        with device_memory_explained(), self._torch.no_grad():
            embedded = {}
            for formats in dict.fromkeys(end_formats):
                self._set_ends(formats)
                embedded[formats] = runner.embed(tokens)
            states = [embedded[formats] for formats in end_formats]

            for index in range(runner.depth):
                variants = [_Variant(NONE, ())]
                variants += [_Variant(plan.levels[index], _lossy_formats(plan, index)) for plan in plans]
                states = self._through_block(index, variants, states)

            original_logits = self._logits(end_formats[0], states[0])
            return [
                float(runner.divergences(original_logits, self._logits(formats, state)).mean())
                for formats, state in zip(end_formats[1:], states[1:], strict=True)
            ]

    def _through_block(self, index: int, variants: list[_Variant], states: list[Any]) -> list[Any]:
        """The hidden states after block ``index``, where each has gone through its variant of the block."""
        after = list(states)
        for variant in dict.fromkeys(variants):
            if variant.level == DROP:
                continue
            block = self._built_block(index, variant)
            # Plans that have agreed so far hold the very same tensor, and it is run once for them all.
            outputs = {}
            for row, state in enumerate(states):
                if variants[row] != variant:
                    continue
                if id(state) not in outputs:
                    outputs[id(state)] = self._runner.run_block(index, block, state)
                after[row] = outputs[id(state)]
        return after

    def _built_block(self, index: int, variant: _Variant) -> Any:
        """A copy of block ``index``, pruned and rounded."""
        block = self._runner.block(index)
        weights = weights_of(self._model, index, block)
        if variant.level != NONE:
            remove_channels(weights, variant.level, self._channels)
        self._apply_formats(weights, variant.formats, variant.level)
        return block

    def _logits(self, end_formats: _Formats, hidden: Any) -> Any:
        self._set_ends(end_formats)
        return self._runner.logits(hidden)

    def _set_ends(self, formats: _Formats) -> None:
        """Put the embedding and the head, of which there is only one copy, in these formats."""
        if formats == self._end_formats:
            return
        for hook in self._end_hooks:
            hook.remove()
        for end, original in zip(self._ends, self._original_ends, strict=True):
            end.matrices.copy_(original)
        self._end_hooks = self._apply_formats(self._ends, formats, NONE)
        self._end_formats = formats

    def _apply_formats(self, weights: Sequence[Weight], formats: _Formats, level: str) -> list[Any]:
        """Round the weights in place, and give the hooks that round their inputs where a format does so."""
        by_name = {weight.tensor.name: weight for weight in weights}
        rounded = [(by_name[name], fmt) for name, fmt in formats]
        for weight, fmt in rounded:
            self._round(weight, fmt, level)
        return round_inputs(rounded)

    def _round(self, weight: Weight, fmt: Format, level: str) -> None:
        """Round one weight in place, which has been pruned to ``level``."""
        key = (weight.tensor.name, fmt.key, level)
        if key not in self._cache:
            if self._rounder and is_rounded_by_gptq(fmt):
                for expert, matrix in enumerate(weight.matrices):
                    matrix.copy_(self._rounder.round(weight.tensor, expert, matrix, fmt))
            else:
                round_tensor(weight, fmt, self._importance)
            # Half precision moves a rounded weight far less than any format here, and halves the cache.
            self._cache[key] = weight.matrices.to("cpu", self._torch.float16)
            self._cached_bytes += self._cache[key].nbytes
        self._cache.move_to_end(key)
        # A fresh weight is read back as well, so that no result depends on what the cache held.
        weight.matrices.copy_(self._cache[key])
        while self._cached_bytes > self._most_cached_bytes:
            _, evicted = self._cache.popitem(last=False)
            self._cached_bytes -= evicted.nbytes


def _lossy_formats(plan: Plan, block: int | None) -> _Formats:
    """The tensors that ``plan`` rounds in one block, or with None outside the blocks."""
    formats = []
    for tensor, planned in zip(plan.model.tensors, plan.formats, strict=True):
        if tensor.block != block:
            continue
        shape = pruned_shape(tensor.shape, plan.level(tensor))
        if not shape:
            continue
        # A tensor whose shape does not suit the planned format is stored in another.
        stored = planned.stored_as(shape)
        if not stored.is_lossless:
            formats.append((tensor.name, stored))
    return tuple(formats)


#: This process's meter, by the call of `refine` that it serves. There is at most one.
_METERS: dict[str, Meter] = {}


def measure(task: tuple[Checkpoint, Sequence[Plan], Sequence[int]]) -> list[float]:
    """`Meter.divergences` of some plans on a window, in a worker that keeps its model between rounds."""
    checkpoint, plans, window = task
    if checkpoint.call not in _METERS:
        forget_meters()
        _METERS[checkpoint.call] = Meter(checkpoint)
    return _METERS[checkpoint.call].divergences(plans, window)


def forget_meters() -> None:
    """Free the model that this process holds."""
    _METERS.clear()
