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
from moosearch.simulators.queueing.side_by_side import SideBySide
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
    arrival_ms = 1e3 * requests.arrival_s
    tokenised_ms = arrival_ms + server.scheduler.admission_ms(requests.prompt_tokens)
    prompts, outputs = requests.prompt_tokens.astype(int), requests.output_tokens.astype(int)
    cached = requests.cached_with(cached_prefix_tokens).astype(int)
    shared = np.minimum(cached, cached_prefix_tokens)
    loaded = np.zeros(len(requests)) if requests.loaded_tokens is None else requests.loaded_tokens
    copy_ms = server.copy_ms(loaded[None], displaced_tokens(requests, cached - loaded)[None])[0]

    computed = np.maximum(prompts - cached, 1.0)
    reply_steps = server.steps.steps_for(float(outputs.mean() - 1))
    side_by_side = SideBySide(server, reply_steps, float(computed.var() / computed.mean() ** 2))
    machine = _machine(server, requests, cached_prefix_tokens, side_by_side)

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
        if machine.attention_groups > 1 and size:
            others = _decoding_at(admitted_ms[share], first_token_ms[share], last_token_ms[share])
            delay_ms = _gathering_ms(side_by_side, others, computed[share], cached[share], requests)
            first_token_ms[share] += delay_ms
            last_token_ms[share] += delay_ms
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


def _decoding_at(moments_ms: Floats, first_token_ms: Floats, last_token_ms: Floats) -> Floats:
    """How many requests are between their first and their last token at each moment."""
    started = np.searchsorted(np.sort(first_token_ms), moments_ms, side="right")
    ended = np.searchsorted(np.sort(last_token_ms), moments_ms, side="right")
    return (started - ended).astype(float)


def _gathering_ms(
    side_by_side: SideBySide, others: Floats, computed: Floats, cached: Indices, requests: Requests
) -> Floats:
    """[request]: how much later each is served, for being gathered while so many ``others`` decode."""
    steps, others, tokens = side_by_side.servers.steps, others[None], computed[None]
    pairs = tokens * (cached + tokens / 2)
    decoding_ms = steps.decoding_ms(np.maximum(others, 1.0))
    alone_ms = np.maximum(steps.mixed_ms(others, tokens) - decoding_ms, 0.0) + pairs * steps.pair_ms
    context_tokens = requests.prompt_tokens.mean() + requests.output_tokens.mean() / 2
    step_ms = decoding_ms + steps.context_ms * others * context_tokens
    devices = side_by_side.gathered(others).devices
    mean_alone_ms, mean_tokens = alone_ms.mean(keepdims=True), tokens.mean(keepdims=True)
    mean_charged_ms = side_by_side.charged_ms(mean_alone_ms, mean_tokens, devices)
    return np.asarray(side_by_side.delay_ms(others, step_ms, alone_ms, tokens, mean_charged_ms)[0])


def _machine(
    server: Servers, requests: Requests, cached_prefix_tokens: int, side_by_side: SideBySide
) -> Machine:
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
    gathered = side_by_side.gathered(np.arange(cap + 1.0)[None])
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
        unmixed_share=float(steps.unmixed_share.item()),
        attention_groups=round(steps.attention_groups.item()),
        longest_share=as_column(side_by_side.longest_share(gathered.devices)[0]),
        expert_token_ms=float(steps.expert_token_ms.item()),
    )
