"""One block of a model on its way into the compressed file, and the steps that work on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moosearch.accuracy.compensation.moments import Moments
from moosearch.design.formats import Format
from moosearch.models.tensors import Tensor


@dataclass(frozen=True)
class Stored:
    """One tensor's finished bytes: a stretch of some file."""

    path: Path
    offset: int
    size_bytes: int
    type_name: str
    #: In PyTorch's order, and in weights.
    shape: tuple[int, ...]


@dataclass
class Array:
    """One tensor of the GGUF file: a matrix, a stack of experts, a norm or a bias."""

    #: A PyTorch tensor on the host, with the file's shape and order of rows and columns.
    values: Any
    #: What it is wanted in. There are several where several plans are built together.
    formats: list[Format]
    #: What it is in the model, if it is one of the tensors that a plan has a format for.
    tensor: Tensor | None = None
    #: Those of its inputs, where they are known. Tensors that have the same input hold the same object.
    moments: Moments | None = None
    #: Filled by the last pass.
    stored: dict[Format, Stored] = field(default_factory=dict)


@dataclass
class Block:
    #: None for all that lies outside the blocks: the embedding, the last norm and the head.
    index: int | None
    #: By their names in the 16-bit file, such as ``blk.0.attn_q.weight``.
    arrays: dict[str, Array]
    #: Whether `arrays` has every matrix of the model's block, each with its columns in the checkpoint's
    #: order.
    is_whole: bool = True


class Pass(ABC):
    """One step of compression on one block.

    A pass sees only that block, and the statistics of the original model. So blocks can go in any order, and
    what was made of a tensor for one plan serves every other plan that treats it alike.
    """

    @abstractmethod
    def apply(self, block: Block) -> None:
        """Change ``block`` in place. A pass that changes a matrix's inputs changes its moments to match."""
