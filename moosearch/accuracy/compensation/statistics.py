"""What calibration text shows of each tensor's inputs, measured in one forward sweep and kept in a folder.

The inputs are those of the original model. So any tensor can then be rounded to any format, alone and in any
order, and a design's KL stays a sum over its tensors. One block is in memory at a time. The hidden states are
saved after each block, and an interrupted sweep goes on from them to the same result.
"""

import hashlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moosearch.accuracy.compensation.arithmetic import product_precision
from moosearch.accuracy.compensation.moments import Moments, MomentSums, panel_spans
from moosearch.accuracy.profile_file import shape_fingerprint
from moosearch.accuracy.profiling.sample_text import Sample, draw_sample, require_token_count
from moosearch.accuracy.profiling.taps import Tap
from moosearch.accuracy.profiling.torch_model import TorchModel, device_memory_explained, open_network
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.accuracy.quantisers.imatrix import Importance
from moosearch.errors import InputError, StorageError
from moosearch.inputs.extras import require
from moosearch.inputs.storage import PARTIAL_SUFFIX, replacing
from moosearch.models.language import LanguageModel
from moosearch.models.readers.checkpoint import weights_checksum
from moosearch.models.tensors import Tensor

#: Raise this when the statistics or the rounding change, so that older work is not mixed with new.
_METHOD_VERSION = 1
_FEWEST_TOKENS, _MOST_TOKENS, _TOKENS_A_COLUMN = 2**14, 2**16, 2
_ROWS_AT_A_TIME = 1024
_STATES_FILE = "hidden-states.safetensors"


def calibration_tokens(model: LanguageModel) -> int:
    """How much text to calibrate on: enough for each matrix, or expert, to see twice its width in tokens."""
    wanted = max(
        _TOKENS_A_COLUMN * shape.columns * shape.experts // shape.active_experts
        for shape in model.tensor_shapes
    )
    return min(max(wanted, _FEWEST_TOKENS), _MOST_TOKENS)


def calibration_sample(
    model: LanguageModel, checkpoint: Path, texts: Mapping[str, str], tokens: int | None
) -> Sample:
    """An equal share of ``tokens`` from the start of each of ``texts``, which go by their names."""
    if not texts:
        raise InputError("Compensated rounding needs text to calibrate on.")
    tokens = calibration_tokens(model) if tokens is None else tokens
    require_token_count(tokens, len(texts))
    return draw_sample(texts, checkpoint, tokens, model.max_context)


def column_marks(matrices: Any) -> Any:
    """[column, 3]: numbers that tell the columns of [expert, row, column] apart, whatever the rows' order."""
    torch = require("torch", "profile")
    sums, squares, largest = [], [], []
    for stored in matrices[0].split(_ROWS_AT_A_TIME):
        rows = stored.float()
        sums.append(rows.sum(0))
        squares.append(rows.square().sum(0))
        largest.append(rows.amax(0))
    marks = [torch.stack(sums).sum(0), torch.stack(squares).sum(0).sqrt(), torch.stack(largest).amax(0)]
    return torch.stack(marks, dim=1).cpu()


@dataclass(frozen=True)
class Statistics:
    """A finished sweep. Its folder's name identifies the weights and the text."""

    model: LanguageModel
    folder: Path
    tokens: int

    def input_name(self, tensor: Tensor) -> str | None:
        """Tensors with the same input, such as q, k and v, have one name here. None if nothing was seen."""
        with self._open(tensor.block) as file:
            name: str | None = json.loads(file.metadata()["inputs"]).get(tensor.name)
        return name

    def moments(self, tensor: Tensor) -> Moments | None:
        """None for a tensor that is not applied as a product, such as an embedding that is only looked up."""
        if (name := self.input_name(tensor)) is None:
            return None
        with self._open(tensor.block) as file:
            panels = range(len(panel_spans(tensor.shape.columns)))
            return Moments(
                file.get_tensor(f"{name}/tokens"),
                file.get_tensor(f"{name}/mean_squares"),
                file.get_tensor(f"{name}/diagonal"),
                [file.get_tensor(f"{name}/correlations/{panel}") for panel in panels],
            )

    def marks(self, tensor: Tensor) -> Any:
        """The `column_marks` of the tensor in the checkpoint."""
        with self._open(tensor.block) as file:
            return file.get_tensor(f"{tensor.name}/marks")

    def column_norms(self, tensor: Tensor) -> Any:
        """[expert, column], of the tensor's weights in the checkpoint."""
        with self._open(tensor.block) as file:
            return file.get_tensor(f"{tensor.name}/column_norms")

    def importance(self) -> Importance:
        """What ``llama-imatrix`` finds on the same text. Like it, this leaves out the ends of the model."""
        importance = {}
        for tensor in self.model.tensors:
            if tensor.block is not None and (moments := self.moments(tensor)):
                importance[tensor.name] = moments.mean_squares.where(moments.tokens[:, None] > 0, 1.0).numpy()
        return importance

    def _open(self, block: int | None) -> Any:
        return _opened(_part_file(self.folder, block))


@device_memory_explained()
def gather_statistics(
    model: LanguageModel,
    checkpoint: Path,
    sample: Sample,
    work: Path,
    advance: Callable[[float], None] = lambda _: None,
) -> Statistics:
    """The statistics of ``sample``, from the folder ``work`` as far as they are already there.

    ``advance`` is told each share of the sweep that is done. The shares add up to 1.
    """
    torch = require("torch", "profile")
    windows = [window.tolist() for window in sample.windows]
    identity = (_METHOD_VERSION, shape_fingerprint(model), weights_checksum(checkpoint), windows)
    folder = work / f"calibration-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    # A process that was killed leaves what it was writing.
    for unfinished in folder.rglob(f".*{PARTIAL_SUFFIX}"):
        unfinished.unlink()
    if _part_file(folder, None).exists():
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
        with _opened(folder / _STATES_FILE) as file:
            first = int(file.metadata()["next_block"])
            for place in range(len(states)):
                states[place].copy_(file.get_tensor(str(place)))
    share = 1 / network.depth
    advance(first * share)
    for index in range(first, network.depth):
        _sweep_block(model, network, index, states, folder, lambda: advance(share / len(states)))
        saved = {str(place): hidden.cpu().contiguous() for place, hidden in enumerate(states)}
        _save(folder / _STATES_FILE, saved, {"next_block": str(index + 1)})

    ends = _Recorder(weights_of(model, None, network.module), network.device)
    for hidden in states:
        # Only the head's input is wanted, so a stand-in for its product spares computing the logits.
        stand_in = itertools.repeat(hidden[..., :1])
        with Tap(ends.weights, replay=stand_in, on_input=ends.record).watching():
            network.logits(hidden)
        ends.end_window()
    ends.save(_part_file(folder, None))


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
    recorder = _Recorder(weights_of(model, index, block), network.device)
    precision = product_precision(states[0].device.type)
    watching = Tap(recorder.weights, on_input=recorder.record, precision=precision).watching()
    for place, hidden in enumerate(states):
        with watching:
            states[place] = network.run_block(index, block, hidden)
        recorder.end_window()
        after_window()
    recorder.save(_part_file(folder, index))


class _Recorder:
    """Sums the inputs of one block's tensors, once for all the tensors that are given the same array."""

    def __init__(self, weights: list[Weight], device: Any) -> None:
        self.weights = weights
        self._device = device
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

    def end_window(self) -> None:
        for inputs, tensor, expert in self._seen:
            shape = tensor.shape
            if tensor.name not in self._sums:
                self._sums[tensor.name] = MomentSums(shape.experts, shape.columns, self._device)
            self._sums[tensor.name].add(expert, inputs.reshape(-1, shape.columns))
        self._seen = []

    def save(self, path: Path) -> None:
        arrays = {f"{weight.tensor.name}/marks": column_marks(weight.matrices) for weight in self.weights}
        for weight in self.weights:
            arrays[f"{weight.tensor.name}/column_norms"] = _column_norms(weight.matrices)
        for name, sums in self._sums.items():
            moments = sums.finished()
            if not moments.mean_squares.isfinite().all():
                raise InputError(f"the inputs of {name} are not finite. Are the model's weights?")
            arrays[f"{name}/tokens"] = moments.tokens
            arrays[f"{name}/mean_squares"] = moments.mean_squares
            arrays[f"{name}/diagonal"] = moments.diagonal
            for number, panel in enumerate(moments.correlations):
                arrays[f"{name}/correlations/{number}"] = panel
        _save(path, arrays, {"inputs": json.dumps(self._input_names)})


def _column_norms(matrices: Any) -> Any:
    squares = [rows.square().sum(1) for rows in matrices.split(_ROWS_AT_A_TIME, dim=1)]
    return require("torch", "profile").stack(squares).sum(0).sqrt().cpu()


def _part_file(folder: Path, block: int | None) -> Path:
    return folder / ("ends.safetensors" if block is None else f"blk.{block}.safetensors")


def _save(path: Path, arrays: dict[str, Any], metadata: dict[str, str]) -> None:
    safetensors = require("safetensors", "profile")
    with replacing(path) as partial:
        try:
            require("safetensors.torch", "profile").save_file(arrays, partial, metadata)
        except safetensors.SafetensorError as error:
            raise StorageError(f"{path}: cannot be written: {error}. Is the disk full?") from None


def _opened(path: Path) -> Any:
    safetensors = require("safetensors", "profile")
    try:
        return safetensors.safe_open(path, framework="pt")
    except (OSError, safetensors.SafetensorError):
        raise InputError(
            f"{path}: missing or damaged. Remove the folder {path.parent}, and try again."
        ) from None
