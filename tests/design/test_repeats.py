"""One pass over a trace's hashes gives the hits of an LRU cache of any size."""

import csv
import math

import numpy as np
import pytest

import moosearch as ms
from moosearch.design.repeats import described_repeats
from moosearch.design.trace_file import read_trace
from moosearch.design.traffic import Lengths, Traffic
from tests.conversations import conversations, lru_hits, write_trace


def found(path, cache_tokens=math.inf):
    trace = read_trace(path)
    return trace.repeats.found_tokens(cache_tokens, len(trace.requests)).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_each_request_finds_what_a_plain_lru_holds(tmp_path, seed):
    records = conversations(seed, 400, open_at_once=3 + 10 * seed)
    repeats = read_trace(write_trace(tmp_path, records)).repeats
    sizes, curve = repeats.hit_curve()
    for cache_tokens in (0, 100, 1000, 4321, 20_000, 77_777, math.inf):
        expected = lru_hits(records, cache_tokens)
        assert repeats.found_tokens(cache_tokens, 400).tolist() == expected.tolist()
        # The curve also counts the part of a block at the cache's end.
        assert 0 <= np.interp(cache_tokens, sizes, curve) - expected.sum() < 64 * 400


def test_rows_count_in_their_order_of_arrival_and_skipped_ones_not_at_all(tmp_path):
    records = conversations(5, 100, per_second=0.01)
    skipped = records[50] | {"timestamp": 0, "output_length": None}
    shuffled = [skipped, *np.random.default_rng(0).permutation(records)]
    assert found(write_trace(tmp_path, shuffled), 9000) == lru_hits(records, 9000).tolist()


@pytest.mark.parametrize(
    "spell", [lambda number: f"h{number:x}", lambda number: number * 2**61, lambda number: -number]
)
def test_hashes_may_be_texts_or_any_whole_numbers(tmp_path, spell):
    records = conversations(6, 100)
    spelt = [record | {"hash_ids": list(map(spell, record["hash_ids"]))} for record in records]
    assert found(write_trace(tmp_path, spelt), 9000) == lru_hits(records, 9000).tolist()


def test_a_table_may_have_hashes(tmp_path):
    records = conversations(7, 100)
    with (tmp_path / "trace.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["arrival_ms", "input_length", "hash_ids", "output_length"]])
        csv.writer(file).writerows(record.values() for record in records)
    assert found(tmp_path / "trace.csv", 9000) == lru_hits(records, 9000).tolist()


def test_a_block_counts_only_behind_the_same_prefix(tmp_path):
    prompts = [[1, 2, 3], [9, 2, 3], [1, 2, 4], None, [9, 2, 3]]
    records = [
        {"timestamp": time, "input_length": 192, "output_length": 1, "hash_ids": hashes}
        for time, hashes in enumerate(prompts)
    ]
    path = write_trace(tmp_path, records)
    assert found(path) == [0, 0, 128, 0, 192]
    # The prompt without hashes takes room too.
    assert found(path, 2 * 192 + 64) == [0, 0, 128, 0, 64]


def test_described_pauses_give_the_hits_of_conversations_that_pause_so():
    """Each of 200 users sends a new block with a history of nine, as a Poisson process of its own."""
    random = np.random.default_rng(0)
    records = [
        {"input_length": 640, "hash_ids": [*((user, block) for block in range(9)), number]}
        for number, user in enumerate(random.integers(200, size=6000).tolist())
    ]
    repeats = described_repeats(
        np.full(5000, 640.0), shared_tokens=0, history_share=0.9, requests_between=200
    )
    for cache_tokens in (30_000, 80_000, 130_000):
        expected = lru_hits(records, cache_tokens)[1000:].mean()
        assert repeats.found_tokens(cache_tokens, 5000).mean() == pytest.approx(expected, rel=0.05)


def test_which_requests_miss_is_independent_of_their_arrivals_and_lengths():
    lengths = Lengths.uniform(100, 9000)
    traffic = Traffic(10, lengths, lengths, cached_share=0.9, reuse_after_s=60).in_caches_of(2e6, 2e6)
    requests = traffic.requests
    misses = requests.cached_tokens == 0
    assert 0.2 < misses.mean() < 0.8
    for other in (np.diff(requests.arrival_s, prepend=0), requests.prompt_tokens, requests.output_tokens):
        assert abs(np.corrcoef(misses, other)[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cached_share": 60}, "cached_share"),
        ({"cached_share": -0.1}, "cached_share"),
        ({"reuse_after_s": 30}, "needs cached_share"),
        ({"cached_share": 0.2, "shared_prefix_tokens": 256}, "alone is 0.50 of the prompts"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(ms.InputError, match=message):
        ms.estimate(model="llama-3.2-1b", hardware="l40s", traffic={"requests_per_second": 1} | keys)
