"""The measurements that make up a profile: what rounding each tensor and pruning each block costs."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.profiling.channels import remove_channels
from moosearch.accuracy.profiling.curvature import Curvature
from moosearch.accuracy.profiling.repairer import Repairer
from moosearch.accuracy.profiling.row_sample import sample_rows
from moosearch.accuracy.profiling.torch_model import TorchModel, in_pieces
from moosearch.accuracy.profiling.weights import weights_of
from moosearch.accuracy.quantisers.rounding import round_weights
from moosearch.arrays import Floats, Indices
from moosearch.design.formats import Format
from moosearch.design.pruning import DROP
from moosearch.inputs.extras import require
from moosearch.models.language import LanguageModel

#: A format that searches a codebook rounds ten times more slowly, so it gets one sampled row in this many.
_CODEBOOK_STRIDE = 8
#: Priced beside the pruning levels: the block is dropped, and the one before it makes up for that.
BRIDGED = "bridged"


def rounding_costs(
    curvature: Curvature, formats: Sequence[Format], importance: NDArray[np.float32] | None
) -> Floats:
    """[format, window]: the KL of one use of a tensor, summed over the window's tokens."""
    values, fisher = curvature.values, curvature.fisher
    stakes = fisher.sum((0, 2), dtype=float) * np.square(values).sum(1)

    def cost(fmt: Format) -> Floats:
        rows, counts = np.arange(len(values)), np.ones(len(values), np.float32)
        if _searches_codebook(fmt):
            rows, counts = _thinned(stakes)
        errors = np.zeros_like(values)
        experts = curvature.experts[rows] * (importance is not None)
        for expert in np.unique(experts).tolist():
            own = rows[experts == expert]
            columns = None if importance is None else importance[expert]
            errors[own] = round_weights(values[own], fmt, columns) - values[own]
        squares = np.square(errors) * counts[:, None]
        return np.asarray(fisher.reshape(len(fisher), -1) @ squares.ravel() / 2, float)

    with ThreadPoolExecutor(require("torch", "profile").get_num_threads()) as threads:
        return np.reshape(list(threads.map(cost, formats)), (len(formats), len(fisher)))


def _thinned(stakes: Floats) -> tuple[Indices, NDArray[np.float32]]:
    """Some of the rows, and for each of all the rows how many times it counts.

    A row that matters far more than the rest counts only for itself, since its luck says nothing of theirs.
    """
    rows, factors = sample_rows(stakes, np.random.default_rng(0), math.ceil(len(stakes) / _CODEBOOK_STRIDE))
    counts = np.zeros(len(stakes), np.float32)
    counts[rows] = factors
    return rows, counts


def _searches_codebook(fmt: Format) -> bool:
    return fmt.quantiser == "ggml" and fmt.name.startswith("IQ") and fmt.bits < 4


def pruning_costs(
    model: LanguageModel,
    network: TorchModel,
    windows: Sequence[Any],
    levels: Sequence[str],
    rankings: Mapping[str, str],
    wanted: Sequence[int],
    advance: Callable[[float], None] = lambda _: None,
    repairer: Repairer | None = None,
) -> dict[int, dict[str, float]]:
    """The KL of each of ``levels`` in each ``wanted`` block.

    These are measured with forward passes: such large changes are beyond what a curvature predicts. All the
    variants go through a block together, so that it is read once. ``advance`` is told the tokens that did.
    With a ``repairer`` the levels may include `BRIDGED`.
    """
    tokens = sum(map(len, windows))
    original = [network.embed(window) for window in windows]
    # What entered the block before.
    earlier = original
    variants: dict[tuple[int, str], list[Any]] = {}

    def through(index: int) -> list[Any]:
        block = network.block(index)
        for key, states in variants.items():
            variants[key] = [network.run_block(index, block, hidden) for hidden in states]
            advance(tokens)
        leaving = [network.run_block(index, block, hidden) for hidden in original]
        del block
        for level in levels if index in wanted else ():
            variants[index, level] = pruned(index, level)
        advance(tokens)
        return leaving

    def pruned(index: int, level: str) -> list[Any]:
        if level == BRIDGED and repairer and index > 0:
            return repairer.run(index - 1, model, earlier, bridged=[index])
        if level in (DROP, BRIDGED):
            return original
        block = network.block(index)
        remove_channels(weights_of(model, index, block), level, rankings)
        return [network.run_block(index, block, hidden) for hidden in original]

    for index in range(network.depth):
        earlier, original = original, through(index)
    expected = [network.logits(part) for hidden in original for part in in_pieces(hidden)]
    costs: dict[int, dict[str, float]] = {index: {} for index in wanted}
    for (index, level), states in variants.items():
        parts = zip(expected, (part for hidden in states for part in in_pieces(hidden)), strict=True)
        total = sum(float(network.divergences(before, network.logits(part)).sum()) for before, part in parts)
        costs[index][level] = max(total / tokens, 0.0)
        advance(tokens)
    return costs


def pruning_work(depth: int, levels: int, wanted: Sequence[int], tokens: int) -> int:
    """All that `pruning_costs` tells ``advance``."""
    return tokens * (depth + levels * sum(depth - index for index in wanted))
