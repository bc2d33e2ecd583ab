"""The diagonal of the Fisher matrix, from one backward sweep that holds only one block's share of it.

With labels drawn from the model's own prediction, the mean squared gradient F of a weight is the curvature of
the KL divergence in that weight. Moving the weights by e then costs sum(F e^2) / 2.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from moosearch.accuracy.profiling.torch_model import TorchModel, in_pieces
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.inputs.extras import require
from moosearch.models.language import LanguageModel

HEAD, LOOKUP = "head", "lookup"


@dataclass(frozen=True)
class Curvature:
    """How much one use of a tensor matters. A tied embedding has two uses, whose costs add."""

    weight: Weight
    #: F for each weight, as [expert, output, input].
    fisher: Any
    #: The KL of rounding the tensor's input, for each way of doing so.
    activation_kl: Mapping[str, float]


def stages(blocks: int) -> list[str]:
    """The parts of a model, in the order in which the backward sweep reaches them."""
    return [HEAD, *(f"blk.{index}" for index in reversed(range(blocks))), LOOKUP]


def sweep(
    model: LanguageModel,
    torch_model: TorchModel,
    windows: Any,
    activation_roundings: Mapping[str, Callable[[Any], Any]],
    wanted: Collection[str],
) -> Iterator[tuple[str, list[Curvature]]]:
    """The curvatures of each ``wanted`` stage. They are the same whichever other stages are wanted."""
    torch = require("torch", "profile")
    blocks = torch_model.depth
    states, entering = [torch_model.embed(window) for window in windows], []
    for index in range(blocks):
        entering.append([hidden.cpu() for hidden in states])
        states = torch_model.run_blocks([index], states)

    def collector(stage: str, weights: list[Weight]) -> _Collector:
        roundings = {} if stage == LOOKUP else activation_roundings
        return _Collector(weights if stage in wanted else [], roundings, windows.numel(), stage == HEAD)

    ends = weights_of(model, None, torch_model.module)
    generator = torch.Generator().manual_seed(0)
    head = collector(HEAD, [weight for weight in ends if weight.tensor.shape.multiplied])

    def through_head(hidden: Any) -> Any:
        with head.watching():
            logits = torch_model.logits(hidden.requires_grad_())
            logits.backward(_surprise(logits.detach(), generator))
        return hidden.grad

    gradients = [torch.cat([through_head(part) for part in in_pieces(hidden)], dim=1) for hidden in states]
    if HEAD in wanted:
        yield HEAD, head.finish()

    for index in reversed(range(blocks)):
        block = torch_model.block(index)
        inner = collector(stage := f"blk.{index}", weights_of(model, index, block))
        for position, stored in enumerate(entering.pop()):
            hidden = stored.to(torch_model.device).detach().requires_grad_()
            with inner.watching():
                torch_model.run_block(index, block, hidden).backward(gradients[position])
            gradients[position] = hidden.grad
        if stage in wanted:
            yield stage, inner.finish()

    if LOOKUP in wanted:
        # A window reads few rows, so a sparse gradient saves a copy of the embedding, where there is one.
        embedding = torch_model.module.get_input_embeddings()
        embedding.sparse = embedding.weight.device.type in ("cpu", "cuda")
        lookup = collector(LOOKUP, [weight for weight in ends if weight.tensor.shape.looked_up])
        for window, gradient in zip(windows, gradients, strict=True):
            with lookup.watching():
                torch_model.embed(window).backward(gradient)
        yield LOOKUP, lookup.finish()


def _surprise(logits: Any, generator: Any) -> Any:
    """The gradient of the cross-entropy in the logits, for labels drawn from the logits themselves."""
    torch = require("torch", "profile")
    gradient = logits.softmax(-1)
    for rows in gradient.split(32):
        # The draws are made on the host, so that they are the same on every device.
        draws = torch.rand(len(rows), 1, generator=generator).to(rows.device)
        labels = torch.searchsorted(rows.cumsum(-1), draws).clamp_(max=rows.shape[1] - 1)
        rows.scatter_add_(1, labels, -torch.ones_like(draws))
    return gradient


class _Collector:
    """Adds up squared gradients over windows."""

    def __init__(
        self, weights: list[Weight], roundings: Mapping[str, Callable[[Any], Any]], tokens: int, is_head: bool
    ) -> None:
        self._is_head = is_head
        self._weights = weights
        self._roundings = roundings
        self._tokens = tokens
        # Stacked experts keep gate and up in one parameter.
        self._parameters = {id(weight.parameter): weight.parameter for weight in weights}
        self._squares = {key: values.new_zeros(values.shape) for key, values in self._parameters.items()}
        self._activation_kl = [dict.fromkeys(roundings, 0.0) for _ in weights]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Take in the one backward pass that is run inside."""
        with contextlib.ExitStack() as hooks:
            for weight, totals in zip(self._weights, self._activation_kl, strict=True):
                if self._is_head:
                    hooks.enter_context(weight.module.register_forward_hook(self._head_hook))
                else:
                    weight.parameter.requires_grad_(True)
                if totals and weight.tensor.shape.experts == 1:
                    hooks.enter_context(weight.module.register_forward_pre_hook(self._input_hook(totals)))
            yield
        for key, parameter in self._parameters.items():
            if (gradient := parameter.grad) is not None:
                self._squares[key].add_(
                    gradient.coalesce().square() if gradient.is_sparse else gradient.square_()
                )
            parameter.requires_grad_(False).grad = None

    def finish(self) -> list[Curvature]:
        means = {key: self._squares.pop(key).div_(self._tokens) for key in self._parameters}
        return [
            Curvature(weight, weight.view(means[id(weight.parameter)]), totals)
            for weight, totals in zip(self._weights, self._activation_kl, strict=True)
        ]

    def _head_hook(self, head: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Tokens are independent here, so each is squared alone, with no gradient as large as the head."""
        squares, values = self._squares[id(head.weight)], inputs[0].detach()[0].square()

        def add(gradient: Any) -> None:
            squares.addmm_(gradient[0].square().T, values)

        output.register_hook(add)

    def _input_hook(self, totals: dict[str, float]) -> Callable[..., Any]:
        def before(_: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
            values = inputs[0].detach()

            def charge(gradient: Any) -> None:
                for name, rounded in self._roundings.items():
                    shifts = (gradient * (rounded(values) - values)).sum(-1)
                    totals[name] += float(shifts.square().sum()) / 2 / self._tokens

            # A view of its own separates this module's gradient from that of others with the same input.
            own = inputs[0].view_as(values)
            own.register_hook(charge)
            return (own, *inputs[1:])

        return before
