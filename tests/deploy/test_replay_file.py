"""The blocks of ``traffic.jsonl``, by the rules under which GuideLLM 0.8 makes up their texts."""

import json
import math
from collections import Counter

import pytest

from moosearch.deploy.export.replay_file import block_tokens_for, replay_text
from moosearch.deploy.prompt_origins import Origins
from moosearch.design.trace_file import read_trace
from moosearch.design.traffic import Lengths, Traffic
from tests.conversations import conversations, write_trace


@pytest.mark.parametrize(
    ("prompts", "prefix", "block"),
    [
        (Lengths.long_tailed(2000, 8000), 500, 64),
        (Lengths.uniform(1, 300), 256, 64),
        (Lengths.uniform(1025, 1100), 1024, 512),
    ],
)
def test_no_two_short_blocks_of_one_length_follow_the_same_block(prompts, prefix, block):
    traffic = Traffic(20, prompts, Lengths.uniform(1, 9), shared_prefix_tokens=prefix)
    requests, origins = traffic.first(6000), Origins.of(traffic, 6000)
    assert block_tokens_for(origins) == block
    records = list(map(json.loads, replay_text(requests, origins).splitlines()))
    assert [record["input_length"] for record in records] == requests.prompt_tokens.tolist()

    place_of_number, uses = {}, Counter()
    for record in records:
        numbers, tokens = record["hash_ids"], record["input_length"]
        assert len(numbers) == math.ceil(tokens / block)
        shared = min(prefix, tokens - 1) // block
        assert numbers[:shared] == list(range(shared))
        uses.update(numbers[shared:])
        for position, number in enumerate(numbers):
            place = (numbers[position - 1] if position else None, min(block, tokens - position * block))
            assert place_of_number.setdefault(number, place) == place
    short_places = Counter(place for place in place_of_number.values() if place[1] < 16)
    assert set(short_places.values()) == {1}
    # Past the prefix, only those short blocks recur.
    assert all(place_of_number[number][1] < 16 for number, count in uses.items() if count > 1)


def test_a_prefix_shorter_than_a_block_needs_no_numbers():
    traffic = Traffic(2, Lengths.uniform(1, 99), Lengths.uniform(1, 9), shared_prefix_tokens=40)
    assert "hash_ids" not in replay_text(traffic.first(10), Origins.of(traffic, 10))


def test_the_file_repeats_what_the_trace_repeats(tmp_path):
    traffic = Traffic.replaying(read_trace(write_trace(tmp_path, conversations(seed=1, count=300))))
    exported = tmp_path / "traffic.jsonl"
    exported.write_text(replay_text(traffic.first(300), Origins.of(traffic, 300)))
    lost_tokens = (
        traffic.requests.cached_tokens - Traffic.replaying(read_trace(exported)).requests.cached_tokens
    )
    assert traffic.hit_rate > 0.5
    assert 0 <= lost_tokens.min() <= lost_tokens.max() < 64


def test_the_file_repeats_a_cached_share(tmp_path):
    traffic = Traffic(2, Lengths.uniform(3000, 9000), Lengths.uniform(1, 9), cached_share=0.7)
    exported = tmp_path / "traffic.jsonl"
    exported.write_text(replay_text(traffic.first(300), Origins.of(traffic, 300)))
    assert Traffic.replaying(read_trace(exported)).hit_rate == pytest.approx(0.7, abs=0.015)
