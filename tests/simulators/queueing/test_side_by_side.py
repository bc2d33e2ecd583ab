"""Prompts under an expert split, against a server that holds them back and steps its devices as one."""

from dataclasses import replace

import numpy as np
import pytest

from moosearch.design.scheduling import Scheduler
from moosearch.design.traffic import Lengths, Requests, Traffic
from moosearch.simulators.queueing.closed_form import ClosedForm, statistics_of
from moosearch.simulators.queueing.scheduler import serve
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.queueing.steps import RUNNING_KNOTS, TOKEN_KNOTS, StepCosts

DEVICES, MOST_HELD_STEPS, PASS_TOKENS = 8, 30, 4096
#: The time of a bare step, and what a prompt's token adds on its own device and at the experts.
STEP_MS, OWN_TOKEN_MS, EXPERT_TOKEN_MS = 20.0, 0.05, 0.01


def expert_server(cap=1024):
    zero, one = np.zeros((1, 1)), np.ones((1, 1))
    decode = np.full((1, len(RUNNING_KNOTS)), STEP_MS)
    prompt = STEP_MS + (OWN_TOKEN_MS + EXPERT_TOKEN_MS) * TOKEN_KNOTS[None]
    alone = StepCosts(decode, prompt, zero, zero, zero, 0 * decode, one, zero, zero, 0 * decode)
    steps = replace(alone, peers=(DEVICES - 1) * one, expert_token_ms=EXPERT_TOKEN_MS * one)
    figures = np.array([cap, DEVICES * PASS_TOKENS, 1, 1, 1e12, 0], dtype=float)[:, None, None]
    return Servers(Scheduler(paged_cache=True, gathering_steps=MOST_HELD_STEPS), steps, *figures)


def in_lock_step(requests):
    """The mean time to the first token and per token, where each device takes at most one prompt a step."""
    arrival_ms, count = 1e3 * requests.arrival_s, len(requests)
    first_ms, last_ms, tokens_left = np.zeros(count), np.zeros(count), np.zeros(count)
    now_ms, started, held_steps = 0.0, 0, 0
    while started < count or tokens_left.any():
        decoding = tokens_left > 0
        if not decoding.any():
            now_ms = max(now_ms, arrival_ms[started])
        waiting = np.arange(started, np.searchsorted(arrival_ms, now_ms, side="right"))
        held_steps = held_steps + 1 if len(waiting) else 0
        is_released = len(waiting) >= DEVICES or held_steps > MOST_HELD_STEPS or not decoding.any()
        taken = waiting[:DEVICES] if is_released else waiting[:0]
        tokens = requests.prompt_tokens[taken]
        now_ms += STEP_MS + OWN_TOKEN_MS * tokens.max(initial=0) + EXPERT_TOKEN_MS * tokens.sum()
        tokens_left[decoding] -= 1
        last_ms[decoding] = now_ms
        first_ms[taken], tokens_left[taken] = now_ms, requests.output_tokens[taken] - 1
        started += len(taken)
        held_steps = 0 if is_released else held_steps
    return (first_ms - arrival_ms).mean(), ((last_ms - first_ms) / (requests.output_tokens - 1)).mean()


@pytest.mark.parametrize("requests_per_second", [0.5, 4, 12])
@pytest.mark.parametrize("shortest_prompt", [2000, 200])
def test_both_methods_agree_with_a_server_that_holds_prompts_back(requests_per_second, shortest_prompt):
    prompts = Lengths.uniform(shortest_prompt, 4000 - shortest_prompt)
    traffic = Traffic(requests_per_second, prompts, Lengths.uniform(200, 400))
    requests = traffic.sample(round(150 * requests_per_second**0.8) + 100).slowed(1 / requests_per_second)
    ttft_ms, tpot_ms = in_lock_step(requests)

    served = serve(expert_server(), requests)
    assert served.tpot_ms.mean() == pytest.approx(tpot_ms, rel=0.1)
    assert served.ttft_ms.mean() == pytest.approx(ttft_ms, rel=0.2)
    closed = ClosedForm(expert_server(), statistics_of(traffic)).values(np.ones(1))
    assert closed["tpot_ms"].item() == pytest.approx(tpot_ms, rel=0.12)
    assert closed["ttft_ms"].item() == pytest.approx(ttft_ms, rel=0.2)


def test_a_prompt_on_an_idle_server_runs_alone_at_once():
    served = serve(expert_server(), Requests(np.zeros(1), np.array([1000.0]), np.array([5.0])))
    assert served.ttft_ms.item() == pytest.approx(20 + 60)


def test_a_server_of_nothing_but_prompts_keeps_every_device_busy():
    traffic = Traffic(1, Lengths.uniform(4096, 4096), Lengths.uniform(1, 1))
    # Eight prompts in a step take the time of one on its device, and of all at the experts.
    capacity_per_s = 1e3 * 8 / (20 + 4096 * 0.05 + 8 * 4096 * 0.01)
    finished_s = serve(expert_server(), traffic.sample(400).slowed(0)).latency_ms.max() / 1e3
    assert 400 / finished_s == pytest.approx(capacity_per_s, rel=0.01)
    closed = ClosedForm(expert_server(), statistics_of(traffic))
    assert closed.capacity_per_s.item() == pytest.approx(capacity_per_s, rel=0.05)
