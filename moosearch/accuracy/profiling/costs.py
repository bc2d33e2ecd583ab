"""The measurements that make up a profile: what rounding each tensor and pruning each block costs."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.profiling.channels import channel_tiers, encode_tiers, remove_channels
from moosearch.accuracy.profiling.fisher import Curvature
from moosearch.accuracy.profiling.row_sample import sample_rows
from moosearch.accuracy.profiling.torch_model import TorchModel, in_pieces
from moosearch.accuracy.profiling.weights import weights_of
from moosearch.accuracy.quantisers.rounding import activation_rounding, round_weights
from moosearch.design.formats import Format
from moosearch.design.pruning import DROP
from moosearch.inputs.extras import require
from moosearch.models.language import LanguageModel

# Rounding makes several copies of what it is given, so it is given this many weights at a time.
_WEIGHTS_AT_A_TIME = 2**18


def rounding_costs(
    curvature: Curvature, formats: Sequence[Format], importance: NDArray[np.float32] | None
) -> dict[str, float]:
    """The KL of one use of a tensor in each of ``formats``, by `Format.key`."""
    torch = require("torch", "profile")
    weights, fisher = curvature.weight.matrices, curvature.fisher
    # Rounding errors grow with a row's weights, so this is nearly in proportion to each row's cost.
    stakes = (fisher.sum(-1).cpu().double() * weights.norm(dim=-1).cpu().double().square()).flatten().numpy()
    rng = np.random.default_rng(zlib.crc32(curvature.weight.tensor.name.encode()))
    drawn, factors = sample_rows(stakes, rng)
    experts, rows = np.divmod(drawn, weights.shape[1])
    costs = np.array([curvature.activation_kl.get(activation_rounding(fmt) or "", 0.0) for fmt in formats])
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for expert in np.unique(experts).tolist():
            own = np.flatnonzero(experts == expert)
            for part in np.array_split(own, -(-len(own) * weights.shape[2] // _WEIGHTS_AT_A_TIME)):
                values = weights[expert, rows[part]].cpu().numpy()
                scaled = fisher[expert, rows[part]].cpu().numpy() * factors[part, None]
                columns = None if importance is None else importance[expert]
                rounded = threads.map(
                    round_weights, [values] * len(formats), formats, [columns] * len(formats)
                )
                costs += [np.vdot(scaled, np.square(result - values)) / 2 for result in rounded]
    return {fmt.key: float(cost) for fmt, cost in zip(formats, costs, strict=True)}


def channel_ranking(down: Curvature) -> str:
    """The tiers of an MLP's channels, by the predicted KL of zeroing each column of its down projection."""
    return encode_tiers(channel_tiers((down.fisher * down.weight.matrices.square()).sum(1).cpu().numpy()))


def pruning_costs(
    model: LanguageModel,
    torch_model: TorchModel,
    windows: Any,
    levels: Sequence[str],
    rankings: Mapping[str, str],
    wanted: Iterable[int],
) -> Iterator[tuple[int, dict[str, float]]]:
    """The KL of each of ``levels`` in each ``wanted`` block, in order.

    These are measured with forward passes: such large changes are beyond what a curvature predicts.
    """
    expected = [torch_model.logits(part) for hidden in torch_model.run(windows) for part in in_pieces(hidden)]
    states, reached = [torch_model.embed(window) for window in windows], 0
    for index in sorted(wanted):
        states, reached = torch_model.run_blocks(range(reached, index), states), index
        changed = []
        for level in levels:
            if level == DROP:
                changed += states
                continue
            block = torch_model.block(index)
            remove_channels(weights_of(model, index, block), level, rankings)
            changed += [torch_model.run_block(index, block, hidden) for hidden in states]
        final = torch_model.run_blocks(range(index + 1, torch_model.depth), changed)
        parts = [part for hidden in final for part in in_pieces(hidden)]
        sums = [
            float(torch_model.divergences(reference, torch_model.logits(part)).sum())
            for reference, part in zip(expected * len(levels), parts, strict=True)
        ]
        costs = np.maximum(np.reshape(sums, (len(levels), -1)).sum(axis=1) / windows.numel(), 0)
        yield index, dict(zip(levels, costs.tolist(), strict=True))
