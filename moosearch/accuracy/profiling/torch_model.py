"""A checkpoint in PyTorch, run one block at a time.

The weights stay on disk, or else in host memory in the precision that they were saved in. Only the block at
work is on the device, in single precision, so it can be pruned freely and the model need not fit in memory.
"""

import contextlib
import copy
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from moosearch.accuracy.profiling.streaming import StreamedCheckpoint
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted

_LOGIT_ROWS_AT_A_TIME = 128
_BLOCKS_CHECKED = 2


def in_pieces(hidden: Any) -> list[Any]:
    """A window's last hidden state, a few tokens at a time: their logits are as wide as the vocabulary."""
    return list(hidden.detach().split(_LOGIT_ROWS_AT_A_TIME, dim=1))


def load_pretrained(folder: Path, loader: str, **options: Any) -> Any:
    """``transformers.<loader>.from_pretrained``, without running any code that came with the model."""
    require("torch", "profile")
    transformers = require("transformers", "profile")
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, loader).from_pretrained(folder, trust_remote_code=False, **options)
    except Exception as error:
        # transformers reports a bad config or tokenizer with nearly any type of error.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{folder}: transformers cannot load it: {cause}") from None


def load_module(folder: Path) -> Any:
    """The language model in ``folder``, in its stored precision."""
    module, report = load_pretrained(
        folder, "AutoModelForCausalLM", dtype="auto", use_safetensors=True, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder}: the checkpoint has no weights for {quoted(missing[0])}.")
    return module.eval().requires_grad_(False)


@contextlib.contextmanager
def device_memory_explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        raise InputError(
            "the GPU cannot hold the embedding and one block in single precision. Free some of its memory, "
            "or use the CPU by setting CUDA_VISIBLE_DEVICES to nothing."
        ) from None


def find_blocks(module: Any, count: int) -> tuple[str, Any]:
    """The name and the list of the decoder's blocks."""
    torch = require("torch", "profile")
    decoder = module.get_decoder()
    lists = [
        part for part in decoder.modules() if isinstance(part, torch.nn.ModuleList) and len(part) == count
    ]
    if not lists:
        raise InputError(f"{type(module).__name__} does not keep its {count} blocks in one list.")
    return next((name, part) for name, part in module.named_modules() if part is lists[0])


class TorchModel:
    """Three steps that make up a forward pass: `embed`, `run_block` for each block, and `logits`."""

    def __init__(self, module: Any, depth: int, stream: StreamedCheckpoint | None = None) -> None:
        self._torch = torch = require("torch", "profile")
        self.module = module
        self.depth = depth
        self.device: Any = "cpu"
        self._blocks = find_blocks(module, depth)[1]
        # What the model passes each block beside the hidden state, for each length of window.
        self._arguments: dict[int, list[tuple[Any, Any]]] = {}
        self._tuple_length = 0
        self._stream = stream
        if stream:
            stream.fill_ends(self._blocks)
        if torch.accelerator.is_available():
            self.device = torch.accelerator.current_accelerator()
        self._move_ends()
        self._check_chaining()

    def block(self, index: int) -> Any:
        """A working copy of one block."""
        original = self._blocks[index]
        if self._stream:
            self._stream.fill(index, original)
        copies = {
            id(p): self._torch.nn.Parameter(
                p.to(self.device, self._torch.float32, copy=not self._stream), False
            )
            for p in original.parameters()
        }
        block = copy.deepcopy(original, copies).to(self.device)
        if self._stream:
            self._stream.empty(original)
        return block

    def embed(self, tokens: Any) -> Any:
        """What enters the first block."""
        calls: list[tuple[Any, Any, Any]] = []
        with self._bypassed(calls):
            self.module.get_decoder()(tokens[None].to(self.device), use_cache=False)
        self._arguments.setdefault(len(tokens), [(args, kwargs) for _, args, kwargs in calls])
        return calls[0][0]

    def expect_window(self, length: int) -> None:
        """Make `run_block` ready for hidden states of this many tokens, which `embed` did not give."""
        if length not in self._arguments:
            self.embed(self._torch.ones(length, dtype=self._torch.long))

    def run_block(self, index: int, block: Any, hidden: Any) -> Any:
        args, kwargs = self._arguments[hidden.shape[1]][index]
        output = block(hidden, *args, **kwargs)
        return output[0] if self._tuple_length else output

    def run_blocks(self, indices: Sequence[int], states: list[Any]) -> list[Any]:
        """Take each of ``states`` through these blocks as they are."""
        for index in indices:
            block = self.block(index)
            states = [self.run_block(index, block, hidden) for hidden in states]
            del block
        return states

    def run(self, windows: Any) -> list[Any]:
        """What leaves the last block, for each window."""
        return self.run_blocks(range(self.depth), [self.embed(window) for window in windows])

    def logits(self, hidden: Any) -> Any:
        """A row for each token, from what leaves the last block."""
        embedding = self.module.get_input_embeddings()
        unused = embedding.weight.new_zeros(*hidden.shape[:2], embedding.weight.shape[1])
        with self._bypassed([], hidden):
            return self.module(inputs_embeds=unused, use_cache=False).logits[0]

    def divergences(self, reference_logits: Any, logits: Any) -> Any:
        """The KL divergence from the reference at each token."""
        # A few tokens at a time, since each temporary is as wide as the vocabulary.
        parts = []
        for reference, other in zip(reference_logits.split(32), logits.split(32), strict=True):
            expected = reference.log_softmax(-1)
            parts.append((expected.exp() * (expected - other.log_softmax(-1))).sum(-1))
        return self._torch.cat(parts)

    def _check_chaining(self) -> None:
        """Refuse a model whose first blocks pass each other more than the hidden state."""
        probe = self._torch.arange(1, 9)
        first = [self.block(index) for index in range(min(_BLOCKS_CHECKED, self.depth))]

        def really(block: Any, *args: Any, **kwargs: Any) -> Any:
            output = block(*args, **kwargs)
            self._tuple_length = len(output) if isinstance(output, tuple | list) else 0
            return output

        with self._bypassed([]):
            for original, block in zip(self._blocks, first, strict=False):
                original.forward = partial(really, block)
            expected = self.module(probe[None].to(self.device), use_cache=False).logits[0]
        # The arguments are noted for other tokens, so that a model whose arguments depend on them fails.
        self.embed(probe.flip(0))
        hidden = self.embed(probe)
        for index, block in enumerate(first):
            hidden = self.run_block(index, block, hidden)
        if not self._torch.allclose(expected, self.logits(hidden), atol=1e-3, equal_nan=True):
            raise InputError(f"{type(self.module).__name__} cannot be run one block at a time.")
        self._arguments.clear()

    def _move_ends(self) -> None:
        """Put all that lies outside the blocks on the device for good."""
        inside = {id(values) for values in (*self._blocks.parameters(), *self._blocks.buffers())}
        for part in self.module.modules():
            for name, buffer in part.named_buffers(recurse=False):
                if id(buffer) not in inside:
                    setattr(part, name, buffer.to(self.device))
        for parameter in self.module.parameters():
            if id(parameter) not in inside:
                parameter.data = parameter.data.to(self.device, self._torch.float32)

    @contextlib.contextmanager
    def _bypassed(self, calls: list[tuple[Any, Any, Any]], result: Any = None) -> Iterator[None]:
        """Make each block note its arguments and give ``result``, or else its input."""

        def bypass(hidden_states: Any, *args: Any, **kwargs: Any) -> Any:
            calls.append((hidden_states, args, kwargs))
            output = hidden_states if result is None else result
            return (output, *[None] * (self._tuple_length - 1)) if self._tuple_length else output

        for block in self._blocks:
            block.forward = bypass
        try:
            yield
        finally:
            for block in self._blocks:
                del block.forward


def open_network(folder: Path, depth: int) -> TorchModel:
    """The model in ``folder``, with its blocks left on disk where that can be done."""
    config, network = load_pretrained(folder, "AutoConfig"), None
    # Only the whole loader unpacks a quantised checkpoint.
    if getattr(config, "quantization_config", None) is None:
        try:
            stream = StreamedCheckpoint(folder, config)
            network = TorchModel(stream.module, depth, stream)
        except (AttributeError, TypeError, ValueError) as error:
            # Streaming leans on parts of transformers that its releases are free to change.
            logging.getLogger(__name__).warning("Loading all of %s into memory: %s", folder, error)
    network = network or TorchModel(load_module(folder), depth)
    # This way each expert is a product of its own, which a `Tap` can see.
    network.module.set_experts_implementation("eager")
    return network
