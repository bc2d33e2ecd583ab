"""Continuous batching with chunked prompts, simulated step by step.

Each step gives every running request one token, and fills the rest of its token budget with waiting prompts,
in order of arrival. That is the policy of Orca (Yu et al., OSDI 2022) with the chunks of Sarathi-Serve
(Agrawal et al., OSDI 2024). With speculation a request takes its draft's tokens from the budget too, and
gains the mean accepted length in every step.

Steps in which no request joins or leaves differ only in the growing context, so a run of them is summed in
one *stride*. The time that a simulation takes therefore follows the requests, and not their tokens. The loop
itself is in `step_loop`.
"""

from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.traffic import Requests
from moosearch.simulators.queueing.host_cache import displaced_tokens
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.queueing.step_loop import Ledger, Machine, as_column, play
from moosearch.simulators.queueing.steps import TOKEN_KNOTS, between_knots


@dataclass(frozen=True)
class Served:
    """What became of each request, in ms from its arrival."""

    requests: Requests
    ttft_ms: Floats
    latency_ms: Floats
    #: The number of requests that were running, integrated over time.
    running_ms: float
    #: How long each request waited before it first ran.
    queued_ms: Floats
    #: How often a running request had to give its pages back to a full cache.
    preemptions: int

    @property
    def tpot_ms(self) -> Floats:
        """Of the requests that have a second token."""
        later = self.requests.output_tokens - 1
        return np.asarray((self.latency_ms - self.ttft_ms)[later > 0] / later[later > 0])


def serve(
    server: Servers, requests: Requests, cached_prefix_tokens: int = 0, share_sizes: Indices | None = None
) -> Served:
    """Play ``requests`` to one micro-batch of one replica of the only design in ``server``.

    A prompt is admitted when fewer requests run than the cap allows, and the cache has room for it. When
    growing replies fill a paged cache, the newest request is preempted: it gives its pages back, and later
    computes again those that others took meanwhile.

    Args:
        server: One design.
        requests: What this micro-batch receives, with what the caches hold of each prompt.
        cached_prefix_tokens: The tokens with which all prompts start, as far as the cache holds them.
        share_sizes: If it is given, ``requests`` holds shares of these sizes one after another, and each is
            played to a micro-batch that starts empty.
    """
    machine = _machine(server, requests, cached_prefix_tokens)
    arrival_ms = 1e3 * requests.arrival_s
    tokenised_ms = arrival_ms + server.scheduler.admission_ms(requests.prompt_tokens)
    prompts, outputs = requests.prompt_tokens.astype(int), requests.output_tokens.astype(int)
    cached = requests.cached_with(cached_prefix_tokens).astype(int)
    shared = np.minimum(cached, cached_prefix_tokens)
    loaded = np.zeros(len(requests)) if requests.loaded_tokens is None else requests.loaded_tokens
    copy_ms = server.copy_ms(loaded[None], displaced_tokens(requests, cached - loaded)[None])[0]

    admitted_ms, first_token_ms, last_token_ms = np.empty((3, len(requests)))
    running_ms, preemptions, start = 0.0, 0, 0
    for size in [len(requests)] if share_sizes is None else share_sizes.tolist():
        share = slice(start, start + size)
        # Prompts are tokenised one after another, so none overtakes.
        ready_ms = np.append(np.maximum.accumulate(tokenised_ms[share]), np.inf)
        given = [ready_ms, prompts[share], outputs[share], cached[share], shared[share], copy_ms[share]]
        ledger = Ledger(*map(as_column, [*given, *np.full((3, size), np.inf)]))
        share_running_ms, share_preemptions = play(machine, ledger)
        admitted_ms[share] = ledger.admitted_ms
        first_token_ms[share] = ledger.first_token_ms
        last_token_ms[share] = ledger.last_token_ms
        running_ms += share_running_ms
        preemptions += share_preemptions
        start += size

    return Served(
        requests,
        ttft_ms=first_token_ms - arrival_ms,
        latency_ms=last_token_ms - arrival_ms,
        running_ms=running_ms,
        queued_ms=admitted_ms - arrival_ms,
        preemptions=preemptions,
    )


def _machine(server: Servers, requests: Requests, cached_prefix_tokens: int) -> Machine:
    steps, micro_batches = server.steps, server.micro_batches.item()
    verified_tokens = float(steps.verified_tokens.item())
    most_tokens = requests.prompt_tokens.sum() + server.cap.item() * verified_tokens
    token_budget = int(min(server.step_tokens.item(), most_tokens))
    cap = min(int(server.cap.item() // micro_batches), max(int(token_budget / verified_tokens), 1))
    decode_ms = steps.decoding_ms(np.arange(cap + 1.0)[None])[0]
    decode_ms[0] = 0.0
    prompt_ms = between_knots(TOKEN_KNOTS, steps.prompt_ms, np.arange(token_budget + 1.0)[None])[0]
    # A model with no cache but its state has tokens of next to no size.
    token_bytes = max(steps.token_bytes.item(), 1e-3)
    return Machine(
        cap=cap,
        token_budget=token_budget,
        steps_ahead=int(server.scheduler.works_ahead),
        decode_ms=as_column(decode_ms),
        prompt_ms=as_column(prompt_ms),
        context_ms=float(steps.context_ms.item()),
        pair_ms=float(steps.pair_ms.item()),
        sample_ms=float(steps.sample_ms.item()),
        pool_tokens=(server.pool_bytes.item() / token_bytes - cached_prefix_tokens) / micro_batches,
        state_tokens=steps.state_bytes.item() / token_bytes,
        verified_tokens=verified_tokens,
        accepted_length=float(steps.accepted_length.item()),
    )
