"""The sites of a language model, and the activations that flow between them.

A block's own site holds the hidden state, the norms and attention. It sends the hidden state to the tensors
that read it. Each tensor sends its result to the tensor that it feeds, as the gate and the up projection feed
the down projection, or else back to the block.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from moosearch.models.language import LanguageModel
from moosearch.models.tensors import TensorShape
from moosearch.simulators.placement.costs import NO_GROUP

#: The site of the embedding, which is a model's first tensor.
EMBEDDING = 0
#: A token goes to a table as one number, its id.
_TOKEN_ID_WIDTH = 1


class Activation(NamedTuple):
    sender: int
    receivers: list[int]
    #: How many numbers it holds for each token.
    width: int
    #: Whether it holds only the tokens that are sampled, and not all those of a pass.
    is_sampled: bool = False


def input_width(shape: TensorShape) -> int:
    """How many numbers go into a tensor for each token. Each expert of a down projection has its own."""
    return shape.columns * (shape.active_experts if shape.is_split_by_input else 1)


def output_width(shape: TensorShape) -> int:
    """How many numbers come out of a tensor for each token."""
    return shape.rows * shape.active_experts


class Sites:
    """Numbers the tensors of a model, then its blocks, and last the program on the host."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.first_block = len(model.tensors)
        self.program = self.first_block + len(model.blocks)
        #: For each block, the site of the tensor that has each role.
        self._tensor_of_role: list[dict[str, int]] = [{} for _ in model.blocks]
        for site, tensor in enumerate(model.tensors):
            if tensor.block is not None:
                self._tensor_of_role[tensor.block][tensor.shape.role] = site
            elif tensor.shape.multiplied:
                #: The tensor that gives the logits. If the model ties its embedding, this is the embedding.
                self.head = site
        block_of_tensor = [NO_GROUP if tensor.block is None else tensor.block for tensor in model.tensors]
        #: [site]: the block that it belongs to, or `NO_GROUP`.
        self.block = np.array([*block_of_tensor, *range(len(model.blocks)), NO_GROUP])

    def __len__(self) -> int:
        return len(self.block)

    def anchor(self, block: int) -> int:
        """The tensor whose device a block's cache and norms share: its mixer's output, or else its first."""
        tensor_of_role = self._tensor_of_role[block]
        for shape in self.model.blocks[block].mixer.tensors:
            if shape.is_split_by_input:
                return tensor_of_role[shape.role]
        return min(tensor_of_role.values())

    def activations(self, embedding_on_host: bool) -> Iterator[Activation]:
        """Every activation of one pass, in order. The first is the input, and the last is the logits.

        Args:
            embedding_on_host: Whether the engine looks tokens up on the host, wherever the embedding's
                tensor is. A tied embedding is then placed only in its role as the head.
        """
        model = self.model
        if embedding_on_host:
            previous = self.program
        else:
            previous = EMBEDDING
            yield Activation(self.program, [EMBEDDING], _TOKEN_ID_WIDTH)
        for block in range(len(model.blocks)):
            block_site = self.first_block + block
            yield Activation(previous, [block_site], model.hidden_size)
            yield from self._within_block(block)
            previous = block_site
        # Some models have a further table that is looked up, whose rows enter with the first block.
        for site, tensor in enumerate(model.tensors):
            if site != EMBEDDING and tensor.shape.looked_up:
                yield Activation(self.program, [site], _TOKEN_ID_WIDTH)
                yield Activation(site, [self.first_block], tensor.shape.columns)
        yield Activation(previous, [self.head], model.hidden_size, is_sampled=True)
        yield Activation(self.head, [self.program], model.vocabulary, is_sampled=True)

    def _within_block(self, block: int) -> Iterator[Activation]:
        block_site, tensor_of_role = self.first_block + block, self._tensor_of_role[block]
        shapes = {site: self.model.tensors[site].shape for site in tensor_of_role.values()}
        fed_roles = {shape.purpose.feeds for shape in shapes.values()}
        mixer_readers: list[int] = []
        mlp_readers: list[int] = []
        for site, shape in shapes.items():
            if shape.is_split_by_input:
                if not shape.is_mlp:
                    # The mixer's output projection reads what the block's attention gives.
                    yield Activation(block_site, [site], shape.columns)
            elif shape.role not in fed_roles:
                readers = mlp_readers if shape.is_mlp else mixer_readers
                readers.append(site)
            receiver = tensor_of_role.get(shape.purpose.feeds or "", block_site)
            yield Activation(site, [receiver], output_width(shape))
        yield Activation(block_site, mixer_readers, self.model.hidden_size)
        yield Activation(block_site, mlp_readers, self.model.hidden_size)
