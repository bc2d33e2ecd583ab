"""What a step of the scheduler costs, read off the serving simulator.

Every figure here is a sum over layers, so a search can hold them in its tables.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.design.traffic import Traffic
from moosearch.models.blocks import Mixer
from moosearch.simulators.serving.cache import RequestCache
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.simulator import ServingSimulator

#: Costs are known at these numbers of running requests and of tokens in a step, and are straight between.
RUNNING_KNOTS = 2 ** np.arange(11)
TOKEN_KNOTS = np.array([1, 32, 128, 256, 512, 1024, 2048])
_KNOTS = {
    "decode_ms": RUNNING_KNOTS,
    "joules": RUNNING_KNOTS,
    "working_bytes": RUNNING_KNOTS,
    "prompt_ms": TOKEN_KNOTS,
}
#: The sizes at which the slopes are taken.
_PROBE_RUNNING, _PROBE_TOKENS = 32, 256
#: Far more than a page, so that rounding up to whole ones does not show in the slope.
_CACHE_STRETCH = 16384
TOTAL_PREFIX = "step."


def between_knots(knots: Any, values: Floats, at: Floats) -> Floats:
    """``values`` [design, knot] at the places ``at`` [design or 1, place], going straight on past the ends.

    >>> between_knots(np.array([1, 3]), np.array([[10.0, 20.0]]), np.array([[2.0, 5.0]])).tolist()
    [[15.0, 30.0]]
    """
    below = np.searchsorted(knots[1:-1], at, side="right")
    share = (at - knots[below]) / (knots[below + 1] - knots[below])
    if len(at) == 1:
        low, high = values[:, below[0]], values[:, below[0] + 1]
    else:
        below += np.arange(len(values))[:, None] * len(knots)
        low, high = values.take(below), values.take(below + 1)
    return np.asarray(low + share * (high - low))


@dataclass(frozen=True)
class StepCosts:
    """Each array is [design, knot], with one knot where it says none."""

    #: A step that only decodes, at `RUNNING_KNOTS`, less the reading of the cache.
    decode_ms: Floats
    #: A step with prompt tokens, at `TOKEN_KNOTS` tokens in all, less attention and sampling.
    prompt_ms: Floats
    #: What is added for each cached token that is read, each pair of tokens in a prompt's attention, and
    #: each request that decodes beside a prompt.
    context_ms: Floats
    pair_ms: Floats
    sample_ms: Floats
    #: For a mean request, while `RUNNING_KNOTS` of them run.
    joules: Floats
    #: The cache of one request: for each of its tokens, whatever its length, and with the whole context.
    token_bytes: Floats
    state_bytes: Floats
    slot_bytes: Floats
    #: How much more the activations and the runtime take with `RUNNING_KNOTS` requests than with one.
    working_bytes: Floats
    #: The recurrent states that are set aside for each request of the cap, whether or not it runs. Where
    #: there are any, they are no part of a request's cache.
    reserved_bytes: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    #: One block of the cache, on an engine that starts only with a block for each request of the cap.
    block_bytes: Floats = field(default_factory=lambda: np.zeros((1, 1)))

    @classmethod
    def from_totals(cls, totals: Mapping[str, Any]) -> "StepCosts":
        """From the sums of `step_parts`. A figure that has a default is 0 where they lack it."""
        nothing = np.zeros(len(totals[TOTAL_PREFIX + "token_bytes"]))
        known = {TOTAL_PREFIX + "reserved_bytes": nothing, TOTAL_PREFIX + "block_bytes": nothing, **totals}
        return cls(*(np.column_stack([known[name] for name in _names(cost.name)]) for cost in fields(cls)))

    def take(self, designs: Any) -> "StepCosts":
        return StepCosts(*(getattr(self, own.name)[designs] for own in fields(self)))

    def decoding_ms(self, running: Floats) -> Floats:
        return between_knots(RUNNING_KNOTS, self.decode_ms, running)

    def mixed_ms(self, running: Floats, prompt_tokens: Floats) -> Floats:
        """A step that carries prompt tokens too, less all attention."""
        matrices_ms = between_knots(TOKEN_KNOTS, self.prompt_ms, running + prompt_tokens)
        return np.maximum(matrices_ms + running * self.sample_ms, self.decoding_ms(running) * (running > 0))


def _names(cost: str) -> list[str]:
    knots = _KNOTS.get(cost)
    return [TOTAL_PREFIX + cost] if knots is None else [f"{TOTAL_PREFIX}{cost}.{knot}" for knot in knots]


def lanes_of(deployment: Deployment) -> int:
    """A pipeline keeps a group of requests in each stage. Each group steps by itself, in its own *lane*."""
    return 1 if deployment.split == "layer" else deployment.stages


def mean_workload(traffic: Traffic, context_tokens: int | None, reserve_gib: float = 0.0) -> Workload:
    """The mean request, in a context that holds the longest unless one is given."""
    prompt, output = round(traffic.prompt_tokens.mean), round(traffic.output_tokens.mean)
    return Workload(prompt, output, context_tokens or traffic.longest_request_tokens, reserve_gib)


def _tokens_that_attend_across(engine: Engine, deployment: Deployment, prompt_tokens: int) -> int:
    """How many prompt tokens of a step also attend, in vain, to the requests that decode beside them.

    In a unified cache all of them do. If the back end gathers cells, only those in the same pass do.
    """
    if not deployment.unified_cache:
        return 0
    spanned = engine.pass_tokens(deployment)
    if not engine.traits.back_end(deployment.device).gathers_cells:
        spanned = max(spanned, engine.scheduler.least_step_tokens)
    return min(prompt_tokens, spanned)


def step_parts(
    simulator: ServingSimulator,
    deployment: Deployment,
    traffic: Traffic,
    workload: Workload,
    *,
    on_host: bool = False,
) -> dict[str, Parts]:
    """What each choice for a layer adds to each figure of `StepCosts`. Give the `mean_workload`.

    ``on_host`` is for experts that the deployment's offload keeps there. The cache stays on the devices.
    """
    deployment = replace(deployment, unified_cache=simulator.work.traits.unifies_slots)
    lanes, context = lanes_of(deployment), round(traffic.running_context_tokens)

    def flat(parts: Parts) -> Floats:
        count = len(parts.fixed)
        return np.column_stack(
            [parts.tensors.reshape(count, -1), parts.blocks.reshape(count, -1), parts.fixed]
        )

    def probe(total: str, running: Any, prompt: int, output: int, cached: int) -> Floats:
        request = replace(workload, prompt_tokens=prompt, output_tokens=output, cached_tokens=cached)
        costs = simulator.costs_by_batch(deployment, np.atleast_1d(running), request)
        return flat((costs.on_host if on_host else costs.parts)[total])

    def held(total: str, running: Any, tokens: int) -> Floats:
        request, batches = replace(workload, context_tokens=tokens), np.atleast_1d(running).astype(float)
        return flat(simulator.memory.parts_by_batch(deployment, batches, request)[total])

    def in_kept_blocks(bytes_of: Callable[[Mixer], float]) -> Floats:
        by_block = np.array([bytes_of(block.mixer) for block in cells.model.distinct_blocks])
        return flat(cells.filled(1, blocks=cells.kept * by_block[:, None]))

    cells, pools = simulator.work, simulator.work.engine.pools
    cache = RequestCache(cells.model, cells.engine, deployment, workload.reserved_tokens)
    nothing, one_state = flat(cells.filled(1)), in_kept_blocks(cache.state_bytes)
    reserved_states = pools.reserved_states(shares_prefix=traffic.shared_prefix_tokens > 0)

    def cache_bytes(tokens: int) -> Floats:
        # Under an expert split a first request makes every device set room aside.
        whole = held("kv_cache", deployment.data_parallel, tokens) / deployment.data_parallel
        return whole - one_state if reserved_states else whole

    decoding = probe("tpot_ms", RUNNING_KNOTS * lanes, 0, 2, context)
    stretch = max(context // 4, 1)
    further = probe("tpot_ms", _PROBE_RUNNING * lanes, 0, 2, context + stretch)
    context_ms = (further - decoding[RUNNING_KNOTS == _PROBE_RUNNING]) / (_PROBE_RUNNING * stretch)

    prompts = np.vstack([probe("ttft_ms", 1, int(tokens), 2, 0) for tokens in TOKEN_KNOTS])
    depth = max(workload.prompt_tokens // 2, _PROBE_TOKENS)
    deeper = probe("ttft_ms", 1, _PROBE_TOKENS, 2, depth)
    pair_ms = (deeper - prompts[TOKEN_KNOTS == _PROBE_TOKENS]) / (_PROBE_TOKENS * depth)
    # Each of so many requests with a prompt of one token puts two tokens into a step, and samples one.
    beside = probe("tpot_ms", _PROBE_TOKENS // 4 * lanes, 1, 2, 0)
    sample_ms = (beside - prompts[TOKEN_KNOTS == _PROBE_TOKENS // 2]) / (_PROBE_TOKENS // 4)

    shared = round(traffic.mean_cached_tokens)
    own_tokens = max(workload.prompt_tokens - shared, 1)
    sample_ms += pair_ms * context * _tokens_that_attend_across(cells.engine, deployment, own_tokens)
    typical, longer = cache_bytes(context), cache_bytes(context + _CACHE_STRETCH)
    token_bytes, reserved = (longer - typical) / _CACHE_STRETCH, workload.reserved_tokens
    working = held("activations", RUNNING_KNOTS, reserved) + held("runtime", RUNNING_KNOTS, reserved)
    costs = StepCosts(
        decode_ms=decoding - context_ms * (context + 1) * RUNNING_KNOTS[:, None],
        prompt_ms=prompts - pair_ms * TOKEN_KNOTS[:, None] ** 2 / 2,
        context_ms=context_ms,
        pair_ms=pair_ms,
        sample_ms=sample_ms,
        joules=probe("joules", RUNNING_KNOTS * lanes, own_tokens, workload.output_tokens, shared),
        token_bytes=token_bytes,
        state_bytes=typical - token_bytes * context,
        slot_bytes=cache_bytes(reserved),
        working_bytes=working - working[0],
        reserved_bytes=reserved_states * one_state,
        block_bytes=in_kept_blocks(cache.pool_block_bytes) if pools.cap_within_blocks else nothing,
    )
    return {
        name: simulator.work.split(row[None]).at(0)
        for own in fields(costs)
        for name, row in zip(_names(own.name), getattr(costs, own.name), strict=True)
    }
