"""``traffic.jsonl``: requests as GuideLLM 0.8 replays them.

Each line has the fields of Mooncake's traces (https://arxiv.org/abs/2407.00079, section 4), with the time in
seconds. Where prompts repeat earlier ones, ``hash_ids`` numbers the blocks of each prompt. GuideLLM makes up
a text for each number, so prompts that start with the same numbers start with the same text.
"""

import math
from array import array

import numpy as np

from moosearch.deploy.prompt_origins import COMMON_TEXT, Origins
from moosearch.design.traffic import Requests

#: A prefix is shared in whole blocks. Larger ones make a smaller file, and Mooncake's are the largest.
_SMALLEST_BLOCK_TOKENS, _LARGEST_BLOCK_TOKENS = 64, 512
#: GuideLLM stops when it cannot find a different text for each of the blocks that follow the same block. A
#: block of one token has a single text if the tokenizer adds BOS, and one of two has a few hundred.
_FEWEST_DISTINCT_TOKENS = 16
#: So many of the prompts may lose a part of a block, since a file of small blocks is much larger.
_SHARE_THAT_MAY_LOSE = 0.02


def block_tokens_for(origins: Origins) -> int | None:
    """The largest block that repeats as much as the smallest would. None if that is nothing."""
    repeated_tokens = origins.tokens - origins.tokens % _SMALLEST_BLOCK_TOKENS
    if not repeated_tokens.any():
        return None
    block_tokens = _LARGEST_BLOCK_TOKENS
    while np.mean(repeated_tokens % block_tokens > 0) > _SHARE_THAT_MAY_LOSE:
        block_tokens //= 2
    return block_tokens


def replay_text(requests: Requests, origins: Origins) -> str:
    """The file's text, with a line for each request."""
    block_tokens = block_tokens_for(origins)
    numbering = _BlockNumbering(origins, block_tokens) if block_tokens else None
    times_s = requests.arrival_s.tolist()
    prompts = requests.prompt_tokens.astype(int).tolist()
    outputs = requests.output_tokens.astype(int).tolist()
    lines = []
    for time_s, prompt_tokens, output_tokens in zip(times_s, prompts, outputs, strict=True):
        fields = f'"timestamp":{time_s:.6f},"input_length":{prompt_tokens},"output_length":{output_tokens}'
        if numbering:
            numbers = ",".join(map(str, numbering.of_next_prompt(prompt_tokens)))
            fields += f',"hash_ids":[{numbers}]'
        lines.append(f"{{{fields}}}\n")
    return "".join(lines)


class _BlockNumbering:
    """Numbers the common text's blocks from 0. A repeated block keeps its number, and any other is new.

    The exception is a prompt that ends only a few tokens after its repeated blocks. There are too few texts
    for such endings, so all those of one length after one block have one number.
    """

    def __init__(self, origins: Origins, block_tokens: int) -> None:
        self._origins = origins
        self._block_tokens = block_tokens
        self._next_number = origins.common_text_tokens // block_tokens
        self._short_endings: dict[tuple[int, ...], range] = {}
        self._of_prompts: list[array[int]] = []

    def of_next_prompt(self, prompt_tokens: int) -> "array[int]":
        request = len(self._of_prompts)
        earlier = self._origins.earlier_request[request]
        blocks = int(self._origins.tokens[request]) // self._block_tokens
        numbers = array("q", range(blocks)) if earlier == COMMON_TEXT else self._of_prompts[earlier][:blocks]
        other_tokens = prompt_tokens - blocks * self._block_tokens
        if other_tokens >= _FEWEST_DISTINCT_TOKENS:
            numbers.extend(self._new_numbers(other_tokens))
        else:
            ending = (*numbers[-1:], other_tokens)
            if ending not in self._short_endings:
                self._short_endings[ending] = self._new_numbers(other_tokens)
            numbers.extend(self._short_endings[ending])
        self._of_prompts.append(numbers)
        return numbers

    def _new_numbers(self, tokens: int) -> range:
        first = self._next_number
        self._next_number += math.ceil(tokens / self._block_tokens)
        return range(first, self._next_number)
