"""The routed experts of a block in PyTorch: seeing what each adds to the output, and removing some."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from moosearch.accuracy.profiling.weights import expert_stack

#: The parameters and buffers of a block that have an entry for each expert: the experts, the router, and the
#: corrections that the router chooses by.
_PER_EXPERT = re.compile(r"(^|\.)(experts|gate|router)\.|e_score_correction_bias|expert_bias")
#: What transformers' modules call their number of experts.
_COUNT_NAMES = ("num_experts", "num_local_experts", "n_routed_experts")
#: Experts are called with the hidden state, and with each token's experts and their weights.
_ROUTED_ARGUMENTS = 3


@contextlib.contextmanager
def watching_experts(block: Any, report: Callable[[Any, Any], None]) -> Iterator[None]:
    """While ``block`` runs, tell ``report`` each token's experts, and their outputs times their weights.

    Those are [token, slot] and [token, slot, output]. The experts would give only the sum over a token's
    slots, so each slot is passed to them as a token of its own. That takes no more arithmetic.
    """
    stack, choices = expert_stack(block), []

    def one_slot_each(_: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if len(arguments) != _ROUTED_ARGUMENTS:
            return None
        hidden, experts, weights = arguments
        choices.append(experts)
        return hidden.repeat_interleave(experts.shape[1], 0), experts.reshape(-1, 1), weights.reshape(-1, 1)

    def summed(_: Any, __: Any, outputs: Any) -> Any:
        if not choices:
            return None
        experts = choices.pop()
        by_slot = outputs.reshape(*experts.shape, -1)
        report(experts, by_slot)
        return by_slot.sum(1)

    with contextlib.ExitStack() as hooks:
        if stack is not None:
            hooks.enter_context(stack.register_forward_pre_hook(one_slot_each))
            hooks.enter_context(stack.register_forward_hook(summed))
        yield


def keep_experts(block: Any, kept: Any, count: int) -> None:
    """Cut the ``count`` experts of ``block``, and its router with them, down to those ``kept``."""
    for name, values in (*block.named_parameters(), *block.named_buffers()):
        if _PER_EXPERT.search(name) and values.shape[:1] == (count,):
            values.data = values.data[kept.to(values.device)]
    for part in block.modules():
        for name in _COUNT_NAMES:
            if getattr(part, name, None) == count:
                setattr(part, name, len(kept))
