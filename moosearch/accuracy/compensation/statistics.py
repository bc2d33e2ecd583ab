"""What calibration text has shown of each tensor's inputs, kept in a folder with a file for each block.

The inputs are those of the original model. So any tensor can be rounded to any format, alone and in any
order, and a design's KL stays a sum over its tensors. `profiling.calibration_sweep` measures them.

The repair of a pruned model reads the same moments. For it the files also hold what each expert adds to its
block's output, and a sample of the hidden states between the blocks.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moosearch.accuracy.compensation.moments import Moments, panel_spans
from moosearch.accuracy.quantisers.imatrix import Importance
from moosearch.errors import InputError, StorageError
from moosearch.inputs.extras import require
from moosearch.inputs.storage import replacing
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor

_FEWEST_TOKENS, _MOST_TOKENS, _TOKENS_A_COLUMN = 2**14, 2**16, 2
_ROWS_AT_A_TIME = 1024
#: The hidden states of about this many tokens are kept, in 16 bits.
KEPT_STATE_TOKENS = 8192


def calibration_tokens(model: LanguageModel) -> int:
    """How much text to calibrate on: enough for each matrix, or expert, to see twice its width in tokens."""
    wanted = max(
        _TOKENS_A_COLUMN * shape.columns * shape.experts // shape.active_experts
        for shape in model.tensor_shapes
    )
    return min(max(wanted, _FEWEST_TOKENS), _MOST_TOKENS)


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
                file.get_tensor(f"{name}/means"),
            )

    def marks(self, tensor: Tensor) -> Any:
        """The `column_marks` of the tensor in the checkpoint."""
        with self._open(tensor.block) as file:
            return file.get_tensor(f"{tensor.name}/marks")

    def column_norms(self, tensor: Tensor) -> Any:
        """[expert, column], of the tensor's weights in the checkpoint."""
        with self._open(tensor.block) as file:
            return file.get_tensor(f"{tensor.name}/column_norms")

    def expert_saliences(self, block: int | None) -> Any:
        """[expert]: the sum over its tokens of its router weight times its output's norm, or None.

        REAP (Lasby et al., arXiv:2510.13999) takes the mean. The sum also counts how often an expert is used.
        """
        with self._open(block) as file:
            return file.get_tensor("expert_saliences") if "expert_saliences" in file.keys() else None  # noqa: SIM118

    def states(self, block: int) -> list[Any]:
        """What enters a block in the first few windows. The block after the last is the head."""
        with self._open(block if block < len(self.model.blocks) else None) as file:
            count = sum(name.startswith("states/") for name in file.keys())  # noqa: SIM118
            return [file.get_tensor(f"states/{window}") for window in range(count)]

    def importance(self) -> Importance:
        """What ``llama-imatrix`` finds on the same text. Like it, this leaves out the ends of the model."""
        importance = {}
        for tensor in self.model.tensors:
            if tensor.block is not None and (moments := self.moments(tensor)):
                importance[tensor.name] = moments.mean_squares.where(moments.tokens[:, None] > 0, 1.0).numpy()
        return importance

    def _open(self, block: int | None) -> Any:
        return open_arrays(part_file(self.folder, block))


def save_part(
    path: Path,
    matrices: Mapping[str, Any],
    moments: Mapping[str, Moments],
    input_names: Mapping[str, str],
    states: Sequence[Any],
    expert_saliences: Any,
) -> None:
    """Store what `Statistics` reads of one block, or of the model's ends.

    Args:
        path: Its `part_file`.
        matrices: Each tensor's weights, as [expert, row, column].
        moments: Those of each distinct input, by the input's name.
        input_names: The name of each tensor's input.
        states: What enters it, for each window that is kept.
        expert_saliences: Those of its experts, or None.
    """
    arrays = {f"states/{window}": hidden for window, hidden in enumerate(states)}
    if expert_saliences is not None:
        arrays["expert_saliences"] = expert_saliences
    for name, values in matrices.items():
        arrays[f"{name}/marks"] = column_marks(values)
        arrays[f"{name}/column_norms"] = _column_norms(values)
    for name, of_input in moments.items():
        if not of_input.mean_squares.isfinite().all():
            raise InputError(f"the inputs of {name} are not finite. Are the model's weights?")
        arrays[f"{name}/tokens"] = of_input.tokens
        arrays[f"{name}/mean_squares"] = of_input.mean_squares
        arrays[f"{name}/diagonal"] = of_input.diagonal
        arrays[f"{name}/means"] = of_input.means
        for number, panel in enumerate(of_input.correlations):
            arrays[f"{name}/correlations/{number}"] = panel
    save_arrays(path, arrays, {"inputs": json.dumps(dict(input_names))})


def _column_norms(matrices: Any) -> Any:
    squares = [rows.square().sum(1) for rows in matrices.split(_ROWS_AT_A_TIME, dim=1)]
    return require("torch", "profile").stack(squares).sum(0).sqrt().cpu()


def part_file(folder: Path, block: int | None) -> Path:
    return folder / ("ends.safetensors" if block is None else f"blk.{block}.safetensors")


def save_arrays(path: Path, arrays: dict[str, Any], metadata: dict[str, str]) -> None:
    safetensors = require("safetensors", "profile")
    with replacing(path) as partial:
        try:
            require("safetensors.torch", "profile").save_file(arrays, partial, metadata)
        except safetensors.SafetensorError as error:
            raise StorageError(f"{path}: cannot be written: {error}. Is the disk full?") from None


def open_arrays(path: Path) -> Any:
    safetensors = require("safetensors", "profile")
    try:
        return safetensors.safe_open(path, framework="pt")
    except (OSError, safetensors.SafetensorError):
        raise InputError(
            f"{path}: missing or damaged. Remove the folder {path.parent}, and try again."
        ) from None
