"""The last pass: each tensor is rounded to the wanted formats, and its bytes are kept in a folder."""

import contextlib
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moosearch.accuracy.compensation.arithmetic import work_device
from moosearch.accuracy.compensation.feedback import Feedback, Feedbacks, no_feedback
from moosearch.accuracy.compensation.rounding import round_compensated
from moosearch.compression.passes import Array, Block, Pass, Stored
from moosearch.compression.source import FLOAT_TYPES
from moosearch.design.formats import Format
from moosearch.inputs.extras import require
from moosearch.inputs.storage import replacing

#: An array, and a format that it is not yet stored in.
_Job = tuple[Array, Format]


@dataclass(frozen=True)
class Rounding(Pass):
    """Compensated rounding (see `moosearch.accuracy.compensation`).

    A result's file is named after the tensor, its values and the format. So a tensor is rounded only once for
    each format, whether for another plan or after an interruption.
    """

    #: Belongs to one set of statistics.
    folder: Path

    def apply(self, block: Block) -> None:
        # Tensors with the same input share the factorisation of its moments, which is the dearest step.
        jobs_by_input: dict[int, list[_Job]] = defaultdict(list)
        for name, array in block.arrays.items():
            checksum = zlib.crc32(_bytes_of(array.values))
            for fmt in array.formats:
                path = self.folder / f"{name}.{checksum:08x}.{fmt.name}"
                stored = array.stored[fmt] = Stored(
                    path, 0, _size_bytes(array, fmt), fmt.name, array.values.shape
                )
                if path.is_file() and path.stat().st_size == stored.size_bytes:
                    continue
                if fmt.is_lossless:
                    _store_unrounded(array, fmt)
                else:
                    jobs_by_input[id(array.moments or array)].append((array, fmt))
        for jobs in jobs_by_input.values():
            _round_together(jobs)


def _round_together(jobs: list[_Job]) -> None:
    """Round arrays that have the same input, one expert after another."""
    device = work_device()
    with contextlib.ExitStack() as stack:
        files = []
        for array, fmt in jobs:
            partial = stack.enter_context(replacing(array.stored[fmt].path))
            files.append(stack.enter_context(partial.open("wb")))
        for expert, feedback in enumerate(_feedbacks(jobs[0][0], device)):
            for (array, fmt), file in zip(jobs, files, strict=True):
                experts = len(array.moments.tokens) if array.moments else 1
                rows = array.values.reshape(experts, -1, array.values.shape[-1])[expert]
                file.write(round_compensated(rows.to(device), fmt, feedback).packed.data)


def _feedbacks(array: Array, device: Any) -> Iterator[Feedback]:
    if array.moments is None or array.tensor is None:
        return iter([no_feedback(array.values.shape[-1])])
    feedbacks = Feedbacks(array.moments, device, share_inputs=not array.tensor.shape.is_split_by_input)
    return map(feedbacks.of, range(len(array.moments.tokens)))


def _store_unrounded(array: Array, fmt: Format) -> None:
    precision = getattr(require("torch", "profile"), FLOAT_TYPES[fmt.name])
    with replacing(array.stored[fmt].path) as partial:
        partial.write_bytes(_bytes_of(array.values.to(precision)))


def _bytes_of(values: Any) -> memoryview:
    return memoryview(values.contiguous().flatten().view(require("torch", "profile").uint8).numpy())


def _size_bytes(array: Array, fmt: Format) -> int:
    gguf = require("gguf", "gguf")
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[fmt.name]]
    return int(array.values.numel() // block_weights * block_bytes)
