"""One forward and one backward sweep over a few windows of text, with one block in memory at a time."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moosearch.accuracy.profiling.channels import is_down_projection
from moosearch.accuracy.profiling.curvature import Curvature, Visit, lookup_curvature, product_curvature
from moosearch.accuracy.profiling.kv_rounding import cache_error
from moosearch.accuracy.profiling.spool import Spool, Ticket
from moosearch.accuracy.profiling.taps import Product, Tap
from moosearch.accuracy.profiling.torch_model import TorchModel, in_pieces
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.accuracy.quantisers.rounding import round_activations
from moosearch.inputs.extras import require
from moosearch.models.language import LanguageModel

HEAD, LOOKUP = "head", "lookup"
#: Products are kept on disk up to this size, and past it computed again. Both give the same figures.
MOST_KEPT_BYTES = 8 * 2**30
#: The work of a block's backward sweep and of rounding its samples, where its forward sweep is 1.
BACKWARD_WORK = 2.0


def stages(blocks: int) -> list[str]:
    """The parts of a model, in the order in which the backward sweep reaches them."""
    return [HEAD, *(f"blk.{index}" for index in reversed(range(blocks))), LOOKUP]


@dataclass
class Findings:
    """What the sweep has seen of one stage. Each KL is summed over the tokens."""

    weights: list[Weight]
    #: The names that `round_activations` knows, and the formats of the KV cache.
    roundings: Sequence[str] = ()
    kv_formats: Sequence[str] = ()
    window: int = 0
    visits: dict[str, list[Visit]] = field(default_factory=lambda: defaultdict(list))
    #: Tensor -> way of rounding its input -> KL.
    activation_kl: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    kv_kl: dict[str, float] = field(default_factory=dict)
    #: Down projection -> twice the KL of losing each [expert, channel].
    channel_worth: dict[str, Any] = field(default_factory=dict)
    reached_experts: set[int] = field(default_factory=set)
    curvatures: dict[str, Curvature] = field(default_factory=dict)

    def tap(self, window: int, replay: Iterator[Any] | None = None, precision: Any = None) -> Tap:
        self.window = window
        return Tap(
            self.weights, replay=replay, precision=precision, on_product=self._product, on_cached=self._cached
        )

    def finished(self, windows: int, seed: int) -> "Findings":
        """A tensor that the module applies in some other way than as a product gets no curvature."""
        for weight in self.weights:
            if visits := self.visits.pop(weight.tensor.name, None):
                self.curvatures[weight.tensor.name] = product_curvature(weight, visits, windows, seed)
        return self

    def _product(self, weight: Weight, product: Product) -> None:
        name, shape = weight.tensor.name, weight.tensor.shape
        self.visits[name].append(Visit(self.window, product.expert, product.inputs, product.output_gradient))
        if shape.experts > 1:
            self.reached_experts.add(product.expert)
        # Stacked gate and up share an input gradient, so each takes half of what rounding that input costs.
        share = shape.parameters / weight.parameter.numel()
        for rounding in self.roundings:
            error = round_activations(rounding, product.inputs) - product.inputs
            kl = share * float((product.input_gradient * error).sum(-1).square().sum()) / 2
            self.activation_kl[name][rounding] = self.activation_kl[name].get(rounding, 0.0) + kl
        if is_down_projection(shape):
            if name not in self.channel_worth:
                self.channel_worth[name] = product.inputs.new_zeros(shape.experts, shape.columns)
            self.channel_worth[name][product.expert] += (
                (product.input_gradient * product.inputs).square().sum(0)
            )

    def _cached(self, values: Any, gradient: Any, are_keys: bool) -> None:
        # Like errors add before squaring: those of a token that recurs, and of heads that are copies.
        own_head = values[:, -1].unique_consecutive(dim=0, return_inverse=True)[1]
        for kv_format in self.kv_formats:
            by_head = (gradient * cache_error(kv_format, values, are_keys)).sum((1, 2))
            shifts = by_head.new_zeros(len(by_head)).index_add_(0, own_head, by_head)
            self.kv_kl[kv_format] = self.kv_kl.get(kv_format, 0.0) + float(shifts.square().sum()) / 2


@dataclass(frozen=True)
class Sweep:
    model: LanguageModel
    network: TorchModel
    roundings: Sequence[str]
    kv_formats: Sequence[str]
    #: Where the scratch file goes.
    folder: Path
    #: Called with the work just done, in tokens through one block.
    advance: Callable[[float], None]
    #: What the blocks' products are computed in, if not in single precision.
    precision: Any = None

    def run(self, windows: Sequence[Any], seed: int) -> Iterator[tuple[str, Findings]]:
        """Each stage's findings. The caller must let go of one before it asks for the next."""
        with tempfile.TemporaryFile(dir=self.folder) as file:
            spool = Spool(file)
            states, saved = self._forward(windows, spool)
            gradients: list[Any] = []
            yield HEAD, self._head(states, gradients, seed)
            for index in reversed(range(self.network.depth)):
                yield f"blk.{index}", self._backward(index, saved.pop(), spool, gradients, seed)
        yield LOOKUP, self._lookup(windows, gradients, seed)

    def _forward(self, windows: Sequence[Any], spool: Spool) -> tuple[list[Any], list[list[list[Ticket]]]]:
        """The last hidden states, and for each block and window its input, followed by any products kept."""
        network = self.network
        # A GPU multiplies faster than a disk reads.
        room = min(MOST_KEPT_BYTES, shutil.disk_usage(self.folder).free // 4) * (str(network.device) == "cpu")
        states = [network.embed(window) for window in windows]

        def through(index: int) -> list[list[Ticket]]:
            block = network.block(index)
            weights, saved = weights_of(self.model, index, block), []
            for position, hidden in enumerate(states):
                saved.append([spool.put(hidden)])
                keep = (
                    (lambda values: saved[-1].append(spool.put(values)))
                    if spool.stored_bytes < room
                    else None
                )
                with Tap(weights, keep=keep, precision=self.precision).watching():
                    states[position] = network.run_block(index, block, hidden)
                self.advance(hidden.shape[1])
            return saved

        return states, [through(index) for index in range(network.depth)]

    def _head(self, states: list[Any], gradients: list[Any], seed: int) -> Findings:
        torch = require("torch", "profile")
        ends = weights_of(self.model, None, self.network.module)
        findings = Findings([weight for weight in ends if weight.tensor.shape.multiplied], self.roundings)
        generator = torch.Generator().manual_seed(seed)
        for window, hidden in enumerate(states):
            parts = [part.requires_grad_() for part in in_pieces(hidden)]
            for part in parts:
                with findings.tap(window).watching():
                    logits = self.network.logits(part)
                logits.backward(_surprise(logits.detach(), generator))
            gradients.append(torch.cat([part.grad for part in parts], dim=1))
            self.advance(BACKWARD_WORK * hidden.shape[1])
        return findings.finished(len(states), seed)

    def _backward(
        self, index: int, saved: list[list[Ticket]], spool: Spool, gradients: list[Any], seed: int
    ) -> Findings:
        network, block = self.network, self.network.block(index)
        weights = weights_of(self.model, index, block)
        # Latent attention caches a projection's result, and not the keys and values that attention is given.
        is_latent = any(w.tensor.shape.purpose.is_cached and w.tensor.shape.purpose.feeds for w in weights)
        findings = Findings(weights, self.roundings, () if is_latent else self.kv_formats)
        for window, (entering, *products) in enumerate(saved):
            hidden = spool.take(entering, network.device).requires_grad_()
            replay = (spool.take(ticket, network.device) for ticket in products) if products else None
            with findings.tap(window, replay, self.precision).watching():
                output = network.run_block(index, block, hidden)
            output.backward(gradients[window])
            gradients[window] = hidden.grad
            self.advance(BACKWARD_WORK * hidden.shape[1])
        return findings.finished(len(saved), seed)

    def _lookup(self, windows: Sequence[Any], gradients: list[Any], seed: int) -> Findings:
        ends = weights_of(self.model, None, self.network.module)
        findings = Findings([weight for weight in ends if weight.tensor.shape.looked_up])
        embedding = self.network.module.get_input_embeddings()
        rows: list[Any] = []

        def watch(_: Any, __: Any, output: Any) -> Any:
            rows.append(output.detach().requires_grad_())
            return rows[-1].clone()

        with embedding.register_forward_hook(watch):
            for window, gradient in zip(windows, gradients, strict=True):
                self.network.embed(window).backward(gradient)
        # Gemma's embedding scales the rows that it looks up.
        scale = float(getattr(embedding, "embed_scale", 1.0))
        for weight in findings.weights:
            findings.curvatures[weight.tensor.name] = lookup_curvature(
                weight, windows, [scale * own.grad[0] for own in rows], seed
            )
        return findings


def _surprise(logits: Any, generator: Any) -> Any:
    """The gradient of the cross-entropy in the logits, for labels drawn from the logits themselves."""
    torch = require("torch", "profile")
    gradient = logits.softmax(-1)
    for rows in gradient.split(32):
        # The draws are made on the host, so that they are the same on every device.
        draws = torch.rand(len(rows), 1, generator=generator).to(rows.device)
        labels = torch.searchsorted(rows.cumsum(-1), draws).clamp_(max=rows.shape[1] - 1)
        rows.scatter_add_(1, labels, -torch.ones_like(draws))
    # Their squares would be subnormal, which processors multiply many times more slowly.
    return gradient.masked_fill_(gradient.abs() < 1e-12, 0.0)
