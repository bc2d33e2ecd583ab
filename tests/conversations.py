"""Made-up traces of conversations in Mooncake's layout, and a plain LRU cache to replay them through."""

import itertools
import json
import math
from collections import OrderedDict

import numpy as np

BLOCK_TOKENS = 64


def conversations(seed, count, *, open_at_once=30, turn_tokens=600, per_second=2.0):
    """Requests that start from one system prompt and one of three sets of tools, and grow turn by turn.

    Now and then a user goes back to an earlier point, or sends the very same prompt again.
    """
    random, numbers = np.random.default_rng(seed), itertools.count(100)
    open_conversations, records, time_ms = {}, [], 0.0
    for _ in range(count):
        user = random.integers(open_at_once)
        if user not in open_conversations or random.random() < 0.15:
            open_conversations[user] = ([0, 1, int(random.integers(2, 5))], 3 * BLOCK_TOKENS)
        hashes, tokens = open_conversations[user]
        if len(hashes) == 3 or random.random() > 0.05:
            whole_blocks = tokens // BLOCK_TOKENS
            if random.random() < 0.1:
                whole_blocks = int(random.integers(3, whole_blocks + 1))
            tokens = whole_blocks * BLOCK_TOKENS + int(random.integers(20, 2 * turn_tokens))
            added = itertools.islice(numbers, math.ceil(tokens / BLOCK_TOKENS) - whole_blocks)
            hashes = [*hashes[:whole_blocks], *added]
        open_conversations[user] = (hashes, tokens)
        time_ms += random.exponential(1000 / per_second)
        record = {"timestamp": round(time_ms), "input_length": tokens, "hash_ids": hashes}
        records.append(record | {"output_length": int(random.integers(10, 100))})
    return records


def write_trace(folder, records):
    """A file that needs no further key, since the name of its time has the unit."""
    path = folder / "conversations.jsonl"
    with path.open("w") as file:
        for record in records:
            renamed = {"arrival_ms" if key == "timestamp" else key: value for key, value in record.items()}
            print(json.dumps(renamed), file=file)
    return path


def lru_hits(records, cache_tokens, block_tokens=BLOCK_TOKENS):
    """The first tokens of each prompt that are found. A prompt's last block is the first to be evicted."""
    cache, held_tokens, hits = OrderedDict(), 0, []
    for record in records:
        hashes, tokens = record["hash_ids"], record["input_length"]
        found_blocks = len(list(itertools.takewhile(cache.__contains__, hashes)))
        hits.append(min(found_blocks * block_tokens, tokens))
        for place in reversed(range(len(hashes))):
            held_tokens -= cache.pop(hashes[place], 0)
            cache[hashes[place]] = min(block_tokens, tokens - place * block_tokens)
            held_tokens += cache[hashes[place]]
        while held_tokens > cache_tokens:
            held_tokens -= cache.popitem(last=False)[1]
    return np.array(hits)
