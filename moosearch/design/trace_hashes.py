"""What the prompts of a trace have in common, from the hashes of their blocks.

Mooncake's layout gives each request a list of hashes, one for each block of its prompt. The blocks with which
all prompts start are the shared prefix. No file states how long a block is: Mooncake's are 512 tokens, those
of Alibaba's Bailian traces 16, and those that we export 64. The size shows in how many hashes a prompt has.
"""

import contextlib
import zlib
from array import array
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.repeats import Repeats, repeats_of_runs, shared_runs
from moosearch.errors import InputError

HASHES = "hash_ids"
MOONCAKE_BLOCK_TOKENS = 512

_SIZES = np.arange(1, 4097)
_SAMPLED_PROMPTS = 200
#: A size must explain this share of the prompts. Real traces have a few whose length was counted otherwise.
_LEAST_SHARE_EXPLAINED = 0.9


class BlockHashes:
    """Takes each prompt's hashes in turn, and keeps them packed."""

    def __init__(self) -> None:
        self._shared: list[Any] | None = None
        #: The tokens and the count of hashes of the first prompts.
        self._samples: list[tuple[float, int]] = []
        #: By the place of its row among the cells. It is empty for a row without hashes.
        self._packed: list[bytes] = []

    def add(self, row: int, prompt_tokens: Any, hashes: list[Any]) -> None:
        """Rows come in rising order, and ``prompt_tokens`` is the cell as the file has it."""
        if not prompt_tokens or prompt_tokens == "0":
            return
        self._packed += [b""] * (row - len(self._packed))
        self._packed.append(_packed(hashes))
        if self._shared is None:
            self._shared = list(hashes)
        shared = self._shared
        while hashes[: len(shared)] != shared:
            del shared[min(len(hashes), len(shared) - 1) :]
        if len(self._samples) < _SAMPLED_PROMPTS:
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                self._samples.append((float(prompt_tokens), len(hashes)))

    @property
    def are_present(self) -> bool:
        return self._shared is not None

    def block_sizes(self) -> list[int]:
        """The sizes that explain the counts of hashes best. If some are powers of two, only those.

        A prompt's last, partial block has a hash in most traces, and none in some.

        >>> hashes = BlockHashes()
        >>> hashes.add(0, 260, list(range(17)))
        >>> hashes.block_sizes()
        [16]
        """
        if not self._samples:
            return []
        tokens, counts = np.array(self._samples).T
        blocks = tokens / _SIZES[:, np.newaxis]
        for rounded in (np.ceil(blocks), np.floor(blocks)):
            explained = (rounded == counts).mean(axis=1)
            if explained.max() >= _LEAST_SHARE_EXPLAINED:
                sizes: list[int] = _SIZES[explained == explained.max()].tolist()
                return [size for size in sizes if size.bit_count() == 1] or sizes
        return []

    def shared_tokens(self, source: str, block_tokens: int | None) -> int:
        """The length of the shared blocks. ``block_tokens`` is their size, if the user gave it."""
        return len(self._shared) * self._block_tokens(source, block_tokens) if self._shared else 0

    def repeats(
        self, rows: Indices, prompt_tokens: Floats, source: str, block_tokens: int | None
    ) -> Repeats | None:
        """Those of the requests in ``rows``, which are in order of arrival. None if there are none."""
        if not self._packed:
            return None
        packed = self._packed + [b""] * (rows.max() + 1 - len(self._packed))
        runs = shared_runs([packed[row] for row in rows.tolist()])
        if not len(runs):
            return None
        return repeats_of_runs(runs, prompt_tokens, self._block_tokens(source, block_tokens))

    def _block_tokens(self, source: str, given: int | None) -> int:
        sizes = [given] if given else self.block_sizes()
        if len(sizes) != 1:
            found = f"fit blocks of {sizes[0]:,} to {sizes[-1]:,} tokens" if sizes else "fit no size of block"
            raise InputError(
                f"{source}: prompts start with the same {HASHES}, but their lengths and counts of hashes "
                f"{found}. Give the tokens for each hash as traffic.hash_block_tokens."
            )
        return sizes[0]


def _packed(hashes: list[Any]) -> bytes:
    """Four bytes for each hash. That is plenty, since only blocks behind the same prefix are compared."""
    try:
        return array("I", hashes).tobytes()
    except (TypeError, OverflowError):
        return array("I", map(_in_32_bits, hashes)).tobytes()


def _in_32_bits(block_hash: Any) -> int:
    if isinstance(block_hash, int) and 0 <= block_hash < 2**32:
        return block_hash
    return zlib.crc32(ascii(block_hash).encode())
