"""One forward sweep over calibration text, which gathers the statistics that compensated rounding needs.

One block is in memory at a time. The hidden states are saved after each block, and an interrupted sweep goes
on from them to the same result.
"""

import hashlib
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from moosearch.accuracy.compensation.arithmetic import product_precision
from moosearch.accuracy.compensation.moments import MomentSums
from moosearch.accuracy.compensation.statistics import (
    KEPT_STATE_TOKENS,
    Statistics,
    calibration_tokens,
    open_arrays,
    part_file,
    save_arrays,
    save_part,
)
from moosearch.accuracy.profile_file import shape_fingerprint
from moosearch.accuracy.profiling.mixtures import watching_experts
from moosearch.accuracy.profiling.sample_text import Sample, draw_sample, require_token_count
from moosearch.accuracy.profiling.taps import Tap
from moosearch.accuracy.profiling.torch_model import TorchModel, device_memory_explained, open_network
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.storage import PARTIAL_SUFFIX
from moosearch.models.language import LanguageModel
from moosearch.models.readers.checkpoint import weights_checksum
from moosearch.models.tensors import Tensor

#: Raise this when the statistics or the rounding change, so that older work is not mixed with new.
_METHOD_VERSION = 2
_STATES_FILE = "hidden-states.safetensors"


def calibration_sample(
    model: LanguageModel, checkpoint: Path, texts: Mapping[str, str], tokens: int | None
) -> Sample:
    """An equal share of ``tokens`` from the start of each of ``texts``, which go by their names."""
    if not texts:
        raise InputError("Compensated rounding needs text to calibrate on.")
    tokens = calibration_tokens(model.unpruned) if tokens is None else tokens
    require_token_count(tokens, len(texts))
    return draw_sample(texts, checkpoint, tokens, model.max_context)


@device_memory_explained()
def gather_statistics(
    model: LanguageModel,
    checkpoint: Path,
    sample: Sample,
    work: Path,
    advance: Callable[[float], None] = lambda _: None,
) -> Statistics:
    """The statistics of ``sample``, from the folder ``work`` as far as they are already there.

    They are those of the unpruned model. ``advance`` is told each share of the sweep that is done. The shares
    add up to 1.
    """
    torch, model = require("torch", "profile"), model.unpruned
    windows = [window.tolist() for window in sample.windows]
    identity = (_METHOD_VERSION, shape_fingerprint(model), weights_checksum(checkpoint), windows)
    folder = work / f"calibration-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    # A process that was killed leaves what it was writing.
    for unfinished in folder.rglob(f".*{PARTIAL_SUFFIX}"):
        unfinished.unlink()
    if part_file(folder, None).exists():
        advance(1.0)
    else:
        with torch.no_grad():
            _sweep(model, open_network(checkpoint, len(model.blocks)), sample.windows, folder, advance)
    (folder / _STATES_FILE).unlink(missing_ok=True)
    return Statistics(model, folder, sample.tokens)


def _sweep(
    model: LanguageModel,
    network: TorchModel,
    windows: Sequence[Any],
    folder: Path,
    advance: Callable[[float], None],
) -> None:
    # Embedding also notes what the model passes its blocks, so a resumed sweep needs it too.
    states = [network.embed(window) for window in windows]
    first = 0
    if (folder / _STATES_FILE).exists():
        with open_arrays(folder / _STATES_FILE) as file:
            first = int(file.metadata()["next_block"])
            for place in range(len(states)):
                states[place].copy_(file.get_tensor(str(place)))
    share = 1 / network.depth
    advance(first * share)
    for index in range(first, network.depth):
        _sweep_block(model, network, index, states, folder, lambda: advance(share / len(states)))
        saved = {str(place): hidden.cpu().contiguous() for place, hidden in enumerate(states)}
        save_arrays(folder / _STATES_FILE, saved, {"next_block": str(index + 1)})

    ends = _Recorder(weights_of(model, None, network.module), states)
    for hidden in states:
        # Only the head's input is wanted, so a stand-in for its product spares computing the logits.
        stand_in = itertools.repeat(hidden[..., :1])
        with Tap(ends.weights, replay=stand_in, on_input=ends.record).watching():
            network.logits(hidden)
        ends.end_window()
    ends.save(folder, None)


def _sweep_block(
    model: LanguageModel,
    network: TorchModel,
    index: int,
    states: list[Any],
    folder: Path,
    after_window: Callable[[], None],
) -> None:
    """Take ``states`` through one block, and save what its tensors were given."""
    block = network.block(index)
    recorder = _Recorder(weights_of(model, index, block), states)
    precision = product_precision(states[0].device.type)
    watching = Tap(recorder.weights, on_input=recorder.record, precision=precision).watching()
    for place, hidden in enumerate(states):
        with watching, watching_experts(block, recorder.record_experts):
            states[place] = network.run_block(index, block, hidden)
        recorder.end_window()
        after_window()
    recorder.save(folder, index)


class _Recorder:
    """Sums the inputs of one block's tensors, once for all the tensors that are given the same array."""

    def __init__(self, weights: list[Weight], states: Sequence[Any]) -> None:
        """``states`` are what enters the block."""
        self.weights = weights
        self._device = states[0].device
        kept_windows = math.ceil(KEPT_STATE_TOKENS / states[0].shape[1])
        self._states = [hidden.bfloat16().cpu().contiguous() for hidden in states[:kept_windows]]
        self._saliences: Any = None
        self._sums: dict[str, MomentSums] = {}
        #: Tensor -> the first tensor that was given its input.
        self._input_names: dict[str, str] = {}
        #: This window's inputs, each with that first tensor and its expert.
        self._seen: list[tuple[Any, Tensor, int]] = []

    def record(self, weight: Weight, expert: int, inputs: Any) -> None:
        tensor = weight.tensor
        if tensor.name not in self._input_names:
            sharing = (
                other.name
                for seen, other, _ in self._seen
                if seen is inputs and other.shape.experts == tensor.shape.experts
            )
            self._input_names[tensor.name] = next(sharing, tensor.name)
        if self._input_names[tensor.name] == tensor.name:
            self._seen.append((inputs, tensor, expert))

    def record_experts(self, experts: Any, weighted_outputs: Any) -> None:
        if self._saliences is None:
            count = max(weight.tensor.shape.experts for weight in self.weights)
            self._saliences = require("torch", "profile").zeros(count)
        self._saliences.index_add_(0, experts.flatten().cpu(), weighted_outputs.norm(dim=2).flatten().cpu())

    def end_window(self) -> None:
        for inputs, tensor, expert in self._seen:
            shape = tensor.shape
            if tensor.name not in self._sums:
                self._sums[tensor.name] = MomentSums(shape.experts, shape.columns, self._device)
            self._sums[tensor.name].add(expert, inputs.reshape(-1, shape.columns))
        self._seen = []

    def save(self, folder: Path, block: int | None) -> None:
        matrices = {weight.tensor.name: weight.matrices for weight in self.weights}
        moments = {name: sums.finished() for name, sums in self._sums.items()}
        save_part(
            part_file(folder, block), matrices, moments, self._input_names, self._states, self._saliences
        )
