"""Where a model's tensors lie in its PyTorch module, whichever way the module stores them."""

from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor


class Weight:
    """Where one `Tensor` lies among the parameters of ``owner``: its block, or else the whole model."""

    def __init__(self, owner: Any, tensor: Tensor) -> None:
        self.tensor = tensor
        shape = tensor.shape
        path = tensor.module.partition(f".{tensor.block}.")[2]
        try:
            if tensor.block is None:
                # A tied embedding shares its parameter with the head, where it has an input to round.
                self.module: Any = (
                    owner.get_output_embeddings() if shape.multiplied else owner.get_input_embeddings()
                )
                self.parameter = self.module.weight
            elif shape.experts > 1:
                # Whatever the checkpoint's layout, transformers stacks the experts and joins gate and up.
                self.module = expert_stack(owner)
                first = "gate_up_proj" if self._is_joined else "up_proj"
                self.parameter = getattr(self.module, "down_proj" if shape.is_split_by_input else first)
            else:
                self.module = owner.get_submodule(path)
                self.parameter = self.module.weight
            found = tuple(self.view(self.parameter).shape)
        except AttributeError:
            found = None
        if found != (shape.experts, shape.rows, shape.columns):
            raise InputError(
                f"the checkpoint has no {shape.rows} x {shape.columns} matrix at {quoted(tensor.module)}, "
                f"where {tensor.name} should be."
            )

    def view(self, values: Any) -> Any:
        """The tensor's part of the parameter, or of its gradient, as [expert, output, input]."""
        shape = self.tensor.shape
        if shape.experts == 1:
            return (values.T if self._is_input_first else values)[None]
        values = values.transpose(1, 2) if self._is_input_first else values
        return self.outputs(values)

    def outputs(self, values: Any) -> Any:
        """The tensor's part of ``values``, whose second axis runs over its parameter's outputs."""
        shape = self.tensor.shape
        if shape.is_split_by_input or not self._is_joined:
            return values
        half = int(not shape.purpose.is_gate)
        return values[:, half::2] if self._is_input_first else values.chunk(2, dim=1)[half]

    @property
    def matrices(self) -> Any:
        """The weights themselves: writing to them changes the model."""
        return self.view(self.parameter.data)

    @property
    def bias(self) -> Any:
        """A down projection's bias as [expert, output], or None. Writing to it changes the model."""
        bias = getattr(self.module, "down_proj_bias" if self.tensor.shape.experts > 1 else "bias", None)
        return None if bias is None else bias.data.view(-1, bias.shape[-1])

    def set_matrices(self, values: Any) -> None:
        """Give a down projection new weights of its own, and leave the array that it had as it was."""
        self.parameter.data = self.parameter.data.clone()
        self.matrices.copy_(values)

    def keep_channels(self, kept: Any, channels: int) -> None:
        """Cut an MLP tensor down to the [expert, place] channels ``kept``, out of ``channels``."""
        torch = require("torch", "profile")
        shape, is_stacked = self.tensor.shape, self.tensor.shape.experts > 1
        if is_stacked and shape.purpose.is_gate:
            return  # It is cut along with the up projection, whose parameter it shares.
        kept = torch.as_tensor(kept, device=self.parameter.device)
        if not shape.is_split_by_input and is_stacked and self._is_input_first:
            kept = torch.stack([2 * kept, 2 * kept + 1], dim=2).flatten(1)
        elif not shape.is_split_by_input and (self._is_joined or shape.rows == 2 * channels):
            kept = torch.cat([kept, kept + channels], dim=1)
        stack = self.parameter.data if is_stacked else self.parameter.data[None]
        axis = int(shape.is_split_by_input != self._is_input_first)
        cut = torch.stack([matrix.index_select(axis, own) for matrix, own in zip(stack, kept, strict=True)])
        self.parameter.data = cut if is_stacked else cut[0]
        bias = getattr(self.module, "gate_up_proj_bias" if is_stacked else "bias", None)
        if bias is not None and not shape.is_split_by_input:
            bias.data = bias.data.gather(1, kept) if is_stacked else bias.data[kept[0]]
        if hasattr(self.module, "nf"):
            self.module.nx, self.module.nf = self.parameter.shape

    @property
    def _is_joined(self) -> bool:
        return _is_stack(self.module) and hasattr(self.module, "gate_up_proj")

    @property
    def _is_input_first(self) -> bool:
        """GPT-2's layers are. So are gpt-oss's experts, which also interleave gate and up."""
        return hasattr(self.module, "nf") or hasattr(self.module, "gate_up_proj_bias")


def _is_stack(module: Any) -> bool:
    return getattr(getattr(module, "down_proj", None), "ndim", 0) == 3


def expert_stack(block: Any) -> Any:
    """The module that holds a block's routed experts, or None."""
    return next((part for part in block.modules() if _is_stack(part)), None)


def weights_of(model: LanguageModel, block: int | None, owner: Any) -> list[Weight]:
    """The tensors of one block in its module ``owner``, or with None those outside, in the whole module."""
    return [Weight(owner, tensor) for tensor in model.tensors if tensor.block == block]
