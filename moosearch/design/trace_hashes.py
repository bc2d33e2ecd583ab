"""The prefix that all prompts of a trace share, from the hashes of their blocks.

Mooncake's layout gives each request a list of hashes, one for each block of its prompt. The blocks with which
all prompts start are the shared prefix. No file states how long a block is: Mooncake's are 512 tokens, those
of Alibaba's Bailian traces 16, and those that we export 64. The size shows in how many hashes a prompt has.
"""

import contextlib
from typing import Any

import numpy as np

from moosearch.errors import InputError

HASHES = "hash_ids"
MOONCAKE_BLOCK_TOKENS = 512

_SIZES = np.arange(1, 4097)
_SAMPLED_PROMPTS = 200
#: A size must explain this share of the prompts. Real traces have a few whose length was counted otherwise.
_LEAST_SHARE_EXPLAINED = 0.9


class BlockHashes:
    """Takes each prompt's hashes in turn, and keeps only what tells the prefix."""

    def __init__(self) -> None:
        self._shared: list[Any] | None = None
        #: The tokens and the count of hashes of the first prompts.
        self._samples: list[tuple[float, int]] = []

    def add(self, prompt_tokens: Any, hashes: list[Any]) -> None:
        """``prompt_tokens`` is the cell as the file has it. A row without a prompt has no say."""
        if not prompt_tokens or prompt_tokens == "0":
            return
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
        >>> hashes.add(260, list(range(17)))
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
        if not self._shared:
            return 0
        sizes = [block_tokens] if block_tokens else self.block_sizes()
        if len(sizes) != 1:
            found = f"fit blocks of {sizes[0]:,} to {sizes[-1]:,} tokens" if sizes else "fit no size of block"
            raise InputError(
                f"{source}: all prompts start with the same {HASHES}, but their lengths and counts of hashes "
                f"{found}. Give the tokens for each hash as traffic.hash_block_tokens."
            )
        return len(self._shared) * sizes[0]
