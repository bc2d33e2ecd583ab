"""``traffic.jsonl``: requests as GuideLLM 0.8 replays them.

Each line has the fields of Mooncake's traces (https://arxiv.org/abs/2407.00079, section 4), with the time in
seconds. Where prompts share a prefix, ``hash_ids`` numbers the blocks of each prompt. GuideLLM makes up a
text for each number, so prompts that start with the same numbers start with the same text.
"""

import math

from moosearch.design.traffic import Requests

#: A prefix is shared in whole blocks. Larger ones make a smaller file, and Mooncake's are the largest.
_SMALLEST_BLOCK_TOKENS, _LARGEST_BLOCK_TOKENS = 64, 512
#: GuideLLM stops when it cannot find a different text for each of the blocks that follow the same block. A
#: block of one token has a single text if the tokenizer adds BOS, and one of two has a few hundred.
_FEWEST_DISTINCT_TOKENS = 16


def block_tokens_for(requests: Requests, shared_prefix_tokens: int) -> int | None:
    """The largest block that shares as much of the prefix as the smallest would. None if that is nothing."""
    shared_tokens = shared_prefix_tokens - shared_prefix_tokens % _SMALLEST_BLOCK_TOKENS
    if not shared_tokens:
        return None
    if requests.prompt_tokens.min() <= shared_tokens:
        return _SMALLEST_BLOCK_TOKENS
    return math.gcd(shared_tokens, _LARGEST_BLOCK_TOKENS)


def replay_text(requests: Requests, shared_prefix_tokens: int) -> str:
    """The file's text, with a line for each request."""
    block_tokens = block_tokens_for(requests, shared_prefix_tokens)
    numbering = _BlockNumbering(shared_prefix_tokens, block_tokens) if block_tokens else None
    times_s = requests.arrival_s.tolist()
    prompts = requests.prompt_tokens.astype(int).tolist()
    outputs = requests.output_tokens.astype(int).tolist()
    lines = []
    for time_s, prompt_tokens, output_tokens in zip(times_s, prompts, outputs, strict=True):
        fields = f'"timestamp":{time_s:.6f},"input_length":{prompt_tokens},"output_length":{output_tokens}'
        if numbering:
            numbers = ",".join(map(str, numbering.of_prompt(prompt_tokens)))
            fields += f',"hash_ids":[{numbers}]'
        lines.append(f"{{{fields}}}\n")
    return "".join(lines)


class _BlockNumbering:
    """Gives the blocks of the shared prefix the numbers from 0, and every other block a new number.

    The exception is a prompt that ends only a few tokens after its shared blocks. There are too few texts
    for such endings, so all those of one length have one number.
    """

    def __init__(self, shared_prefix_tokens: int, block_tokens: int) -> None:
        self._shared_prefix_tokens = shared_prefix_tokens
        self._block_tokens = block_tokens
        self._next_number = shared_prefix_tokens // block_tokens
        self._short_ending_of_length: dict[int, list[int]] = {}

    def of_prompt(self, prompt_tokens: int) -> list[int]:
        # A server computes the last token of a prompt even if it has seen it.
        shared_blocks = min(self._shared_prefix_tokens, prompt_tokens - 1) // self._block_tokens
        other_tokens = prompt_tokens - shared_blocks * self._block_tokens
        if other_tokens >= _FEWEST_DISTINCT_TOKENS:
            return [*range(shared_blocks), *self._new_numbers(other_tokens)]
        if prompt_tokens not in self._short_ending_of_length:
            self._short_ending_of_length[prompt_tokens] = list(self._new_numbers(other_tokens))
        return [*range(shared_blocks), *self._short_ending_of_length[prompt_tokens]]

    def _new_numbers(self, tokens: int) -> range:
        first = self._next_number
        self._next_number += math.ceil(tokens / self._block_tokens)
        return range(first, self._next_number)
