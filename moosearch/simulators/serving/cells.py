"""The cells of the simulator's tables: every tensor shape in every format, and every block, at each level."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.plan import Plan
from moosearch.design.pruning import DROP, pruned_shape
from moosearch.models.blocks import Mixer
from moosearch.models.language import LanguageModel


def stage_evenness(model: LanguageModel, stages: int) -> float:
    """The mean stage's load as a share of the fullest one's. The embedding and the head count as blocks."""
    units = len(model.blocks) + 2
    return units / (stages * math.ceil(units / stages))


class Parts(NamedTuple):
    """A figure for each cell: [tensor shape, format, level], [block, level], and the fixed one.

    For several batch sizes at once, each of the three has the batch as a further, first axis.
    """

    tensors: Floats
    blocks: Floats
    fixed: Any

    def at(self, batch: int) -> "Parts":
        """The figures of one of the batch sizes, by its position."""
        return Parts(self.tensors[batch], self.blocks[batch], float(self.fixed[batch]))

    def flat(self) -> Floats:
        """In the order of the cells' numbers."""
        return np.concatenate([self.tensors.ravel(), self.blocks.ravel(), [self.fixed]])

    def total(self, uses: "Parts") -> float:
        return float(self.flat() @ uses.flat())


class Cells:
    """What each cell holds, for one model on one engine. None of it depends on the deployment."""

    def __init__(
        self, model: LanguageModel, engine: Engine, formats: Sequence[Format], levels: Sequence[str]
    ) -> None:
        self.model, self.engine, self.traits = model, engine, engine.traits
        shapes, self._formats, self._levels = model.tensor_shapes, list(formats), list(levels)
        self.tensor_axes = (len(shapes), len(formats), len(levels))
        #: [block, level]: 1 where the block is still there.
        self.kept = np.array([[level != DROP for level in levels]] * len(model.distinct_blocks), dtype=float)
        #: Tensors are numbered first, then blocks, then the one cell for what no choice changes.
        self.first_block = math.prod(self.tensor_axes)
        self.fixed = self.first_block + self.kept.size
        mixers = {shape: block.mixer for block in model.distinct_blocks for shape in block.mixer.tensors}
        self._mixers = [mixers.get(shape, Mixer()) for shape in shapes]
        #: [shape, format, level], as are the arrays after it. A tensor that is gone has zeros.
        self.stored_bytes = np.zeros(self.tensor_axes)
        self._loaded: dict[int, Floats] = {}
        #: Of one expert: its weights, and its inputs and outputs together.
        self.weights, self.widths = np.zeros((2, *self.tensor_axes))
        #: Which of `stored_formats` it is really stored in, once any fallback is taken.
        self.stored_index = np.zeros(self.tensor_axes, dtype=np.intp)
        stored_formats: dict[Format, int] = {formats[0]: 0}
        for at, option, level in np.ndindex(self.tensor_axes):
            if shape := pruned_shape(shapes[at], levels[level]):
                stored, cell = formats[option].stored_as(shape), (at, option, level)
                self.stored_bytes[cell] = stored.stored_bytes(shape)
                self.weights[cell], self.widths[cell] = shape.rows * shape.columns, shape.rows + shape.columns
                self.stored_index[cell] = stored_formats.setdefault(stored, len(stored_formats))
        self.stored_formats = list(stored_formats)
        self.is_routed = self.by_shape([shape.experts > 1 for shape in shapes]) > 0
        self._copies: dict[tuple[int, int], Floats] = {}

    @staticmethod
    def by_shape(values: Sequence[float]) -> Floats:
        """One value for each tensor shape, ready to multiply a table."""
        return np.array(values, dtype=float)[:, None, None]

    def loaded_bytes(self, tensor_parallel: int) -> Floats:
        """`stored_bytes`, with the padding that the engine adds on a tensor group of this size."""
        if tensor_parallel not in self._loaded:
            loaded = self._loaded[tensor_parallel] = self.stored_bytes.copy()
            for at, option, level in np.ndindex(self.tensor_axes if self.engine.expert_padding else 0):
                if shape := pruned_shape(self.model.tensor_shapes[at], self._levels[level]):
                    fmt = self._formats[option]
                    loaded[at, option, level] = self.engine.loaded_bytes(shape, fmt, tensor_parallel)
        return self._loaded[tensor_parallel]

    def copies(self, tensor_parallel: int, data_parallel: int = 1) -> Floats:
        """How many times over the devices hold each tensor: more than once, where it is not cut."""
        key = tensor_parallel, data_parallel
        if key not in self._copies:
            pairs = zip(self._mixers, self.model.tensor_shapes, strict=True)
            in_group = self.by_shape([mixer.copies(shape, tensor_parallel) for mixer, shape in pairs])
            self._copies[key] = in_group * np.where(self.is_routed, 1, data_parallel)
        return self._copies[key]

    def split(self, figures: Floats) -> Parts:
        """Figures [batch, cell] as tables."""
        return Parts(
            figures[:, : self.first_block].reshape(-1, *self.tensor_axes),
            figures[:, self.first_block : self.fixed].reshape(-1, *self.kept.shape),
            figures[:, self.fixed],
        )

    def filled(self, batches: int, tensors: Any = 0.0, blocks: Any = 0.0, fixed: Any = 0.0) -> Parts:
        """Tables for so many batch sizes, from figures that broadcast to them."""
        parts = self.split(np.empty((batches, self.fixed + 1)))
        parts.tensors[...], parts.blocks[...], parts.fixed[...] = tensors, blocks, fixed
        return parts

    def uses(self, plan: Plan, tensors: Any = 1.0, blocks: Any = 1.0) -> Parts:
        """How often a plan uses each cell. ``tensors`` and ``blocks`` can weigh each of them."""
        model, levels = self.model, self._levels
        uses = Parts(np.zeros(self.tensor_axes), np.zeros(self.kept.shape), 1.0)
        shapes = {shape: at for at, shape in enumerate(model.tensor_shapes)}
        options = {fmt.name: at for at, fmt in enumerate(self._formats)}
        of_tensors = [
            (shapes[tensor.shape], options[fmt.name], levels.index(plan.level(tensor)))
            for tensor, fmt in zip(model.tensors, plan.formats, strict=True)
        ]
        of_blocks = [
            (model.distinct_blocks.index(block), levels.index(level))
            for block, level in zip(model.blocks, plan.levels, strict=True)
        ]
        np.add.at(uses.tensors, tuple(np.transpose(of_tensors)), tensors)
        np.add.at(uses.blocks, tuple(np.transpose(of_blocks)), blocks)
        return uses
