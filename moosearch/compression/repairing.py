"""The pass that prunes a block's MLPs and experts, and puts their repaired down projections in place."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from moosearch.accuracy.compensation.moments import Moments
from moosearch.accuracy.profiling.channels import is_down_projection
from moosearch.accuracy.profiling.repairer import Repairer
from moosearch.accuracy.profiling.weights import weights_of
from moosearch.accuracy.repair.selection import Selection
from moosearch.compression.passes import Block, Pass
from moosearch.errors import InputError
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import purpose_of

#: Beside the experts themselves, these have an entry for each: the router, and the corrections to its scores.
_ROUTER_ROLES = ("ffn_gate_inp", "exp_probs_b")


@dataclass(frozen=True)
class Repairing(Pass):
    """See `moosearch.accuracy.profiling.repairer`, which works on the checkpoint's copy of the block."""

    repairer: Repairer
    #: What the result is to be, which may be narrowed.
    model: LanguageModel
    #: The dropped blocks that the block before them makes up for.
    bridged: Collection[int] = ()

    def apply(self, block: Block) -> None:
        index = block.index
        if index is None or not (self.model.is_narrowed or index + 1 in self.bridged):
            return
        self._cut(block, self.repairer.selection(index, self.model))
        repaired = self.repairer.block(index, self.model, self.bridged)
        for weight in weights_of(self.model, index, repaired):
            if is_down_projection(weight.tensor.shape):
                _replace_down(block, weight.tensor.name, weight.matrices, weight.bias)

    def _cut(self, block: Block, selection: Selection) -> None:
        widths = {
            tensor.shape.role: tensor.shape.columns
            for tensor in self.model.unpruned.tensors
            if tensor.block == block.index
        }
        # Tensors that shared their moments go on sharing them.
        cut_moments: dict[int, Moments] = {}
        whole_moments = [array.moments for array in block.arrays.values()]
        for (name, array), moments in zip(block.arrays.items(), whole_moments, strict=True):
            role, _, kind = name.removeprefix(f"blk.{block.index}.").rpartition(".")
            if selection.experts is not None and (role.endswith("_exps") or role in _ROUTER_ROLES):
                array.values = array.values[selection.experts]
            down = purpose_of(role).feeds or ""
            if down in selection.channels and kind in ("weight", "bias"):
                kept = selection.channels[down]
                array.values = _kept_rows(array.values, kept, widths[down], is_bias=kind == "bias")
            if moments and array.tensor:
                if id(moments) not in cut_moments:
                    cut_moments[id(moments)] = selection.moments(array.tensor.shape, moments)
                array.moments = cut_moments[id(moments)]


def _kept_rows(values: Any, kept: Any, width: int, *, is_bias: bool) -> Any:
    """The rows of the [expert, place] channels ``kept``. A matrix may hold the gate's and then the up's."""
    row_length = 1 if is_bias else values.shape[-1]
    by_channel = values.reshape(len(kept), -1, width, row_length)
    rows = by_channel.take_along_dim(kept[:, None, :, None], dim=2)
    return (
        rows.reshape(*values.shape[:-1], -1) if is_bias else rows.reshape(*values.shape[:-2], -1, row_length)
    )


def _replace_down(block: Block, name: str, matrices: Any, bias: Any) -> None:
    array = block.arrays.get(f"{name}.weight")
    # Only a matrix that holds the checkpoint's own weights has been given moments.
    if array is None or array.moments is None:
        raise InputError(
            f"{name} is not in the 16-bit file as it is in the checkpoint, so it cannot be repaired."
        )
    array.values = matrices.to("cpu", copy=True).reshape(*array.values.shape[:-1], -1).contiguous()
    if bias is not None and (stored := block.arrays.get(f"{name}.bias")):
        stored.values = bias.to("cpu", copy=True).reshape(stored.values.shape)
