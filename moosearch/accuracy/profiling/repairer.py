"""Pruning a block in PyTorch and repairing it. The profile, the search and every build get theirs from here.

A block is repaired from the original model's statistics alone. So blocks can go in any order, one at a time,
and one sweep over the text serves every width and count. The arithmetic is in `moosearch.accuracy.repair`.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from moosearch.accuracy.compensation.arithmetic import product_precision
from moosearch.accuracy.compensation.moments import Moments
from moosearch.accuracy.compensation.statistics import Statistics
from moosearch.accuracy.profile_file import CHANNEL_RANKINGS, EXPERT_RANKINGS
from moosearch.accuracy.profiling.channels import is_down_projection, mlp_of
from moosearch.accuracy.profiling.mixtures import keep_experts, watching_experts
from moosearch.accuracy.profiling.taps import Tap
from moosearch.accuracy.profiling.torch_model import TorchModel
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.accuracy.repair import least_squares
from moosearch.accuracy.repair.selection import (
    TIER_BITS,
    NarrowedStatistics,
    Selection,
    best_experts,
    best_places,
    decode_tiers,
    encode_tiers,
)
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor

#: The keys of a profile's details that a repair goes by.
RANKING_KEYS = (CHANNEL_RANKINGS, EXPERT_RANKINGS)

#: The experts' gains are one number each, so a few windows settle them.
_GAIN_WINDOWS = 4
#: One window in this many is kept back from a bridge's fit, to see whether it helps.
_WINDOWS_A_CHECK = 8


class UnseenError(InputError):
    """The model computes a part in a way that the calibration cannot watch, so that part cannot be pruned."""


class Repairer:
    """It holds one block of the original at a time, so ask for all the variants of a block together.

    Args:
        statistics: Those of the unpruned model.
        network: The unpruned model, which is left as it is.
        profile: The details of a profile. What they do not rank is ranked from ``statistics``.
    """

    def __init__(
        self, statistics: Statistics, network: TorchModel, profile: Mapping[str, Any] | None = None
    ) -> None:
        self._torch = require("torch", "profile")
        self._statistics, self._network, self._model = statistics, network, statistics.model
        self._rankings: dict[str, dict[str, Any]] = {key: {} for key in RANKING_KEYS}
        self.adopt(profile or {})
        self._index: int | None = None
        self._original: Any = None
        #: What the original's experts give on the sample, in the block that is held.
        self._expert_outputs: list[Any] = []

    def block(self, index: int, model: LanguageModel, bridged: Collection[int] = ()) -> Any:
        """A working copy of a block of ``model``, which may be narrowed, as `TorchModel.block` gives one.

        ``bridged`` are dropped blocks. Those that follow this one are bridged in it, if that helps.
        """
        return self._repaired(index, model, bridged)[0]

    def run(
        self, index: int, model: LanguageModel, states: Sequence[Any], bridged: Collection[int] = ()
    ) -> list[Any]:
        """What leaves that `block`, for each of ``states``."""
        block, weights = self._repaired(index, model, bridged)
        return self._run(index, block, Tap(weights), states)

    def original(self, index: int) -> Any:
        """A block of the unpruned model, which must not be changed."""
        if index != self._index:
            self._index, self._original, self._expert_outputs = None, None, []
            self._original, self._index = self._network.block(index), index
        return self._original

    def selection(self, index: int, model: LanguageModel) -> Selection:
        """The experts and channels of a block that stay in ``model``."""
        experts, channels = None, {}
        for whole, narrow in zip(self._model.tensors, model.tensors, strict=True):
            if whole.block != index or not is_down_projection(whole.shape):
                continue
            staying = np.arange(whole.shape.experts)
            if narrow.shape.experts < whole.shape.experts:
                staying = best_experts(self._saliences(whole), narrow.shape.experts, model.routing.groups)
                experts = self._torch.from_numpy(staying)
            if narrow.shape.columns < whole.shape.columns:
                kept = best_places(self._tiers(whole)[staying], narrow.shape.columns)
                channels[whole.shape.role] = self._torch.from_numpy(kept)
        return Selection(experts, channels)

    def rankings_of(self, index: int, models: Sequence[LanguageModel]) -> dict[str, dict[str, Any]]:
        """The rankings that ``models`` need of one block, as a profile's details hold them."""
        for model in models:
            self.selection(index, model)
        names = [tensor.name for tensor in self._model.tensors if tensor.block == index]
        return {
            key: {name: known[name] for name in names if name in known}
            for key, known in self._rankings.items()
        }

    def adopt(self, profile: Mapping[str, Any]) -> None:
        """Go by whichever rankings these details of a profile have."""
        for key, known in self._rankings.items():
            if not isinstance(profile.get(key, {}), dict):
                raise InputError(f"the profile is damaged: its {key} are not listed by tensor.")
            known.update(profile.get(key, {}))

    def statistics_of(self, model: LanguageModel) -> Statistics:
        """What the tensors of ``model``, which may be narrowed, are to be rounded by."""
        whole = self._statistics
        if not model.is_narrowed:
            return whole
        selection = partial(self.selection, model=model)
        return NarrowedStatistics(model, whole.folder, whole.tokens, whole, selection)

    def _repaired(
        self, index: int, model: LanguageModel, bridged: Collection[int]
    ) -> tuple[Any, list[Weight]]:
        block = _sharing_weights(self.original(index))
        weights, selection = weights_of(self._model, index, block), self.selection(index, model)
        downs = [weight for weight in weights if is_down_projection(weight.tensor.shape)]
        routed = next((down for down in downs if down.tensor.shape.experts > 1), None)
        if routed and selection.experts is not None:
            keep_experts(block, selection.experts, routed.tensor.shape.experts)
        for down in downs:
            if down.tensor.shape.role in selection.channels:
                self._narrow(down, mlp_of(down, weights), selection)
        if routed and selection.experts is not None:
            self._mend_router(index, block, weights, routed)
        following = index + 1
        while following in bridged:
            following += 1
        # Experts see too few tokens each: refitting them to a target made held-out errors larger.
        if following > index + 1 and downs and not routed:
            self._bridge(index, block, weights, downs[0], following)
        return block, weights

    def _saliences(self, down: Tensor) -> Any:
        """[expert]: each one's share of what the experts add to the output."""
        known = self._rankings[EXPERT_RANKINGS]
        if down.name not in known:
            sums = self._statistics.expert_saliences(down.block)
            if sums is None:
                raise UnseenError(f"the experts of {self._model.name} cannot be ranked, so none can go.")
            known[down.name] = [float(f"{share:.4g}") for share in (sums / sums.sum()).tolist()]
        shares = known[down.name]
        is_sound = isinstance(shares, list) and all(isinstance(share, int | float) for share in shares)
        if not is_sound or len(shares) != down.shape.experts:
            raise InputError(f"the profile is damaged: it does not rank all the experts of {down.name}.")
        return np.array(shares)

    def _tiers(self, down: Tensor) -> Any:
        """[expert, channel]: the tier in which each goes."""
        known = self._rankings[CHANNEL_RANKINGS]
        if down.name not in known:
            assert down.block is not None
            weight, moments = Weight(self.original(down.block), down), self._moments(down)
            width, steps = down.shape.columns, 2**TIER_BITS
            tier_of_place = np.repeat(np.arange(steps), np.diff(np.arange(steps + 1) * width // steps))
            tiers = np.zeros((down.shape.experts, width), np.uint8)
            for expert, matrix in enumerate(weight.matrices):
                order = least_squares.channel_order(
                    matrix, moments, expert, has_bias=weight.bias is not None, steps=steps
                )
                tiers[expert, order.cpu().numpy()] = tier_of_place
            known[down.name] = encode_tiers(tiers, TIER_BITS)
        return decode_tiers(known[down.name], down.shape, TIER_BITS)

    def _moments(self, down: Tensor) -> Moments:
        moments = self._statistics.moments(down)
        if moments is None:
            raise UnseenError(f"the inputs of {down.name} cannot be measured, so its MLP cannot be narrowed.")
        return moments

    def _narrow(self, down: Weight, mlp: Sequence[Weight], selection: Selection) -> None:
        """Remove channels from one MLP, whose experts have been cut, and refit its down projection."""
        shape, moments = down.tensor.shape, self._moments(down.tensor)
        kept, whole = selection.channels[shape.role], down.matrices
        for weight in mlp:
            weight.keep_channels(kept, shape.columns)
        bias = down.bias
        for place, expert in enumerate(selection.experts_of(shape).tolist()):
            down.matrices[place], shift = least_squares.refitted(
                whole[place], moments, expert, kept[place], has_bias=bias is not None
            )
            if bias is not None:
                bias[place] += shift

    def _mend_router(self, index: int, block: Any, weights: Sequence[Weight], down: Weight) -> None:
        """Weigh the experts that stay anew. Not every router can hold such factors, so the experts do."""
        states = self._sample(index)[:_GAIN_WINDOWS]
        if not self._expert_outputs:
            original, outputs = self._original, self._expert_outputs
            with watching_experts(original, lambda _, by_slot: outputs.append(by_slot.sum(1))):
                self._run(index, original, Tap(weights_of(self._model, index, original)), states)
        count, expected = len(down.matrices), iter(self._expert_outputs)
        products, agreements = down.matrices.new_zeros(count, count), down.matrices.new_zeros(count)

        def add(experts: Any, by_slot: Any) -> None:
            target = next(expected)
            scales = _token_scales(target)
            by_slot, target = by_slot * scales[:, None], target * scales
            pairs = (experts[:, :, None] * count + experts[:, None, :]).flatten()
            products.view(-1).index_add_(0, pairs, (by_slot @ by_slot.transpose(1, 2)).flatten())
            agreements.index_add_(0, experts.flatten(), (by_slot @ target[:, :, None]).flatten())

        with watching_experts(block, add):
            self._run(index, block, Tap(weights), states)
        gains = least_squares.expert_gains(products, agreements)
        down.matrices.mul_(gains[:, None, None])
        if down.bias is not None:
            down.bias.mul_(gains[:, None])

    def _bridge(
        self, index: int, block: Any, weights: Sequence[Weight], down: Weight, following: int
    ) -> None:
        """Have ``down`` also add what the blocks between ``index`` and ``following`` would have.

        The idea is ReplaceMe's (Shopkhoev et al., arXiv:2505.02819), here from the MLP's channels.
        """
        torch, states, channels = self._torch, self._sample(index), []
        if len(states) < 2:
            return

        def record(weight: Weight, _: int, inputs: Any) -> None:
            if weight is down:
                channels.append(inputs.reshape(-1, inputs.shape[-1]))

        leaving = self._run(index, block, Tap(weights, on_input=record), states)
        checked = max(len(states) // _WINDOWS_A_CHECK, 1)
        cut = sum(hidden.shape[1] for hidden in states[:checked])
        target = torch.cat(self._sample(following), 1)[0]
        scales = _token_scales(target)
        shortfall = (target - torch.cat(leaving, 1)[0]) * scales
        change = least_squares.bridge((torch.cat(channels) * scales)[cut:], shortfall[cut:])

        def moved_by(step: float) -> Any:
            """How the kept-back tokens move when ``step`` times the change is made."""
            down.set_matrices(unbridged + step * change)
            moved = torch.cat(self._run(index, block, Tap(weights), states[:checked]), 1)[0]
            return (moved - torch.cat(leaving[:checked], 1)[0]) * scales[:cut]

        # Some families scale an MLP's output, or pass it through a norm, so the step's length is measured.
        unbridged, wanted = down.matrices, shortfall[:cut]
        moved = moved_by(1.0)
        step = float((moved * wanted).sum() / moved.square().sum().clamp(min=1e-30))
        if not (wanted - moved_by(step)).norm() < wanted.norm():
            down.set_matrices(unbridged)

    def _sample(self, index: int) -> list[Any]:
        """The sample of the hidden states that enter a block of the original."""
        states = [hidden.to(self._network.device).float() for hidden in self._statistics.states(index)]
        for hidden in states:
            self._network.expect_window(hidden.shape[1])
        return states

    def _run(self, index: int, block: Any, tap: Tap, states: Sequence[Any]) -> list[Any]:
        """What leaves ``block``, with its products in the precision that the statistics were gathered in."""
        tap = replace(tap, precision=product_precision(states[0].device.type))
        with self._torch.no_grad(), tap.watching():
            return [self._network.run_block(index, block, hidden) for hidden in states]


def _sharing_weights(block: Any) -> Any:
    """A copy of ``block`` whose matrices lie where the original's do, until they are cut or set."""
    torch = require("torch", "profile")
    parameters = {
        id(parameter): torch.nn.Parameter(
            parameter.data.clone() if "bias" in name else parameter.data, requires_grad=False
        )
        for name, parameter in block.named_parameters()
    }
    return copy.deepcopy(block, parameters)


def _token_scales(values: Any) -> Any:
    """[token, 1]: factors that shrink the larger rows to the median, so that a few cannot decide a fit."""
    norms = values.norm(dim=1, keepdim=True)
    return (norms.median() / norms).nan_to_num(1.0).clamp(max=1.0)
