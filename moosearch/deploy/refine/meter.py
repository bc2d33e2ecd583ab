"""The KL of many builds of one model in PyTorch, as cheaply as it can be had.

- No build is ever assembled. Its blocks come from the `workshop` one at a time, around tensors that were
  rounded once.
- A build starts at the first block in which it differs from the one before it.
- What the original model makes of a window is worked out once, and kept for all workers.
- Where the hardware multiplies in bfloat16, which is several times as fast, the products are made in that.
  Their error gives even the original a small KL, the *floor*. That is measured and subtracted, and a build
  whose KL is not far above it runs in single precision.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from moosearch.accuracy.compensation.arithmetic import product_precision
from moosearch.accuracy.profiling.torch_model import device_memory_explained, in_pieces, open_network
from moosearch.deploy.export.pytorch_build import round_inputs
from moosearch.deploy.refine.workshop import (
    BlockVariant,
    Checkpoint,
    PlanToBuild,
    Workshop,
    variant_of,
    variants_of,
)
from moosearch.inputs.extras import require

#: A build runs in bfloat16 if its predicted KL is at least this many times the floor. The floor of one window
#: is within about half of that of another, so its error is then about 5 % of the KL at most.
_LEAST_KL_OVER_THE_FLOOR = 10
_TOKENS_FOR_THE_FLOOR = 128


_Window = tuple[int, ...]


class _Reference(NamedTuple):
    """The original's predictions for a window."""

    #: [token, vocabulary], in the pieces of `in_pieces`.
    probabilities: list[Any]
    #: The sum over all tokens of the entropy of its prediction, in nats.
    entropy: float


class _Step(NamedTuple):
    """One block of the latest build, or its embedding, and the hidden state that came out of it."""

    variant: BlockVariant
    hidden: Any


class KlMeter:
    """One loaded model, with its files under ``work``. ``probe`` is a window to measure the floor on."""

    def __init__(self, checkpoint: Checkpoint, work: Path, probe: Sequence[int]) -> None:
        self._torch = require("torch", "profile")
        self._model, self._probe = checkpoint.model, tuple(probe[:_TOKENS_FOR_THE_FLOOR])
        self._network = open_network(checkpoint.folder, len(checkpoint.model.blocks))
        self._workshop = Workshop(checkpoint, self._network, work)
        self._device_type = self._torch.device(self._network.device).type
        self._quick = product_precision(self._device_type)
        self._original = PlanToBuild.original(self._model)
        #: Those of the latest window, by their precision.
        self._references: dict[Any, _Reference] = {}
        self._referred_window: _Window = ()
        #: The steps of the latest build, and the window and the precision that they were for.
        self._steps: list[_Step] = []
        self._steps_for: object = None

    def divergence(self, build: PlanToBuild, window: Sequence[int], predicted_kl: float) -> float:
        """The mean KL of ``build`` from the original model, in nats, over the tokens of ``window``."""
        with device_memory_explained(), self._torch.no_grad():
            # Each worker first rounds what no other has begun on, so that none waits while there is work.
            for variant in variants_of(build):
                self._workshop.prepare(build.plan.model, variant)
            precision, floor = self._torch.float32, 0.0
            if self._quick != precision and predicted_kl >= _LEAST_KL_OVER_THE_FLOOR * self._floor:
                precision, floor = self._quick, self._floor
            reference = self._reference_for(tuple(window), precision)
            return self._divergence(build, tuple(window), precision, reference) - floor

    @cached_property
    def _floor(self) -> float:
        """What products in bfloat16 add to a KL. Those of the original and of the build each add half."""
        exact = self._reference_for(self._probe, self._torch.float32)
        return 2 * self._divergence(self._original, self._probe, self._quick, exact)

    def _divergence(
        self, build: PlanToBuild, window: _Window, precision: Any, reference: _Reference
    ) -> float:
        predictions = self._predictions(build, self._last_hidden(build, window, precision), precision)
        cross_entropy = 0.0
        for log_probabilities, probabilities in zip(predictions, reference.probabilities, strict=True):
            cross_entropy -= float(log_probabilities.mul_(probabilities).sum(-1).double().sum())
        return (cross_entropy - reference.entropy) / len(window)

    def _reference_for(self, window: _Window, precision: Any) -> _Reference:
        if window != self._referred_window:
            self._references, self._referred_window = {}, window
        if precision not in self._references:
            key = f"window-{hashlib.sha256(repr((window, precision)).encode()).hexdigest()[:16]}"
            make = partial(self._last_hidden, self._original, window, precision)
            hidden = self._workshop.store.get(key, make).to(self._network.device)
            probabilities, entropy = [], 0.0
            for log_probabilities in self._predictions(self._original, hidden, precision):
                probabilities.append(log_probabilities.exp())
                entropy -= float(log_probabilities.mul_(probabilities[-1]).sum(-1).double().sum())
            self._references[precision] = _Reference(probabilities, entropy)
        return self._references[precision]

    def _predictions(self, build: PlanToBuild, hidden: Any, precision: Any) -> Iterator[Any]:
        """[token, vocabulary]: the logarithms of the probabilities, for a few tokens at a time."""
        with self._head(variant_of(build, None), precision):
            for piece in in_pieces(hidden):
                yield self._network.logits(piece).log_softmax(-1)

    def _last_hidden(self, build: PlanToBuild, window: _Window, precision: Any) -> Any:
        """What leaves the last block."""
        variants = variants_of(build)
        if self._steps_for != (window, precision):
            self._steps, self._steps_for = [], (window, precision)
        shared = 0
        while (
            shared < min(len(variants), len(self._steps)) and self._steps[shared].variant == variants[shared]
        ):
            shared += 1
        del self._steps[shared:]

        for variant in variants[shared:]:
            index = variant.shape.block
            if index is None:
                hidden = self._embedded(variant, window)
            else:
                with (
                    self._workshop.block(build.plan.model, variant, precision) as block,
                    self._products_in(precision),
                ):
                    hidden = self._network.run_block(index, block, self._steps[-1].hidden)
            self._steps.append(_Step(variant, hidden))
        return self._steps[-1].hidden

    def _products_in(self, precision: Any) -> Any:
        return self._torch.autocast(self._device_type, self._torch.bfloat16, precision != self._torch.float32)

    def _embedded(self, ends: BlockVariant, window: _Window) -> Any:
        """What enters the first block. Only the rows that the window looks up are changed, and put back."""
        tokens = self._torch.tensor(window)
        embedding = next(end for end in self._workshop.ends if end.tensor.shape.looked_up)
        if embedding.tensor.name not in dict(ends.formats):
            return self._network.embed(tokens)
        stored = self._workshop.matrices(self._model, ends, embedding.tensor.name, self._torch.float32)
        table = embedding.matrices[0]
        original_rows = table[tokens]
        try:
            table[tokens] = stored[tokens].to(table) + stored[-1].to(table)
            return self._network.embed(tokens)
        finally:
            table[tokens] = original_rows

    @contextmanager
    def _head(self, ends: BlockVariant, precision: Any) -> Iterator[None]:
        """Make the network's head that of ``ends``, with its product in ``precision``."""
        head = next(end for end in self._workshop.ends if end.tensor.shape.multiplied)
        fmt = dict(ends.formats).get(head.tensor.name)
        if fmt is None and precision == self._torch.float32:
            yield
            return
        stored = self._workshop.matrices(self._model, ends, head.tensor.name, precision).to(
            self._network.device
        )
        rows, mean_row = stored[:-1].to(precision), stored[-1:].float()
        linear = self._torch.nn.functional.linear

        def product(inputs: Any) -> Any:
            logits = linear(inputs.to(precision), rows).float()
            logits += linear(inputs, mean_row)
            return logits if head.module.bias is None else logits + head.module.bias

        hooks = round_inputs([(head, fmt)] if fmt else [])
        head.module.forward = product
        try:
            yield
        finally:
            del head.module.forward
            for hook in hooks:
                hook.remove()
