"""What a step of the scheduler costs, read off the serving simulator.

The serving simulator gives the times of a fixed batch of equal requests. A scheduler needs the time of any
step, with ``n`` requests that decode and ``p`` prompt tokens beside them. That is modelled as

    max(decode_ms(n), prompt_ms(n + p) + n * sample_ms)
        + context_ms * cached tokens read + pair_ms * prompt pairs

where a *pair* is a prompt's token and an earlier token that it attends to. Without a prompt, ``decode_ms(n)``
takes the place of the maximum. `step_parts` finds the two curves by running the simulator at a few sizes, the
*knots*. It finds each slope as the difference between two runs.

With speculation a request puts ``v`` tokens into a step, so ``n * v`` stands beside ``p``. The curves and the
slopes then include the draft's passes, and a reply takes fewer steps than it has tokens.

Those are linear operations on the simulator's tables. So every figure stays a sum over layers, and a search
can hold it in its own tables.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.design.speculation import decoding_steps
from moosearch.design.traffic import Traffic
from moosearch.models.blocks import Mixer
from moosearch.simulators.serving.cache import RequestCache
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.simulator import ServingSimulator

#: Costs are known at these numbers of running requests and of tokens in a step, and are linear between them.
#: Each knot is a total that a search must add up and a run must store, so the knots are few, and cannot
#: change.
RUNNING_KNOTS = 2 ** np.arange(11)
TOKEN_KNOTS = np.array([1, 32, 128, 256, 512, 1024, 2048])
#: The fields of `StepCosts` that are curves, with their knots.
_KNOTS = {
    "decode_ms": RUNNING_KNOTS,
    "joules": RUNNING_KNOTS,
    "working_bytes": RUNNING_KNOTS,
    "prompt_ms": TOKEN_KNOTS,
}
#: The names of these figures start so among a search's totals.
TOTAL_PREFIX = "step."

#: The slopes of attention and of sampling are taken at these sizes. They are choices from the middle of the
#: usual range. Each is a knot, so that one of a slope's two runs is already there.
_SLOPE_RUNNING = 32
_SLOPE_PROMPT_TOKENS = 256
_SLOPE_STEP_TOKENS = 128
#: The cache's slope is taken over far more tokens than a page has, so that rounding up to pages does not
#: show.
_SLOPE_CACHE_TOKENS = 16384


def between_knots(knots: Any, values: Floats, at: Floats) -> Floats:
    """Interpolate one curve for each design linearly, and extrapolate it past its ends.

    >>> between_knots(np.array([1, 3]), np.array([[10.0, 20.0]]), np.array([[2.0, 5.0]])).tolist()
    [[15.0, 30.0]]

    Args:
        knots: [knot]: the rising places at which the curves are known.
        values: [design, knot]: the curves.
        at: [design, place], or [1, place] for the same places on every curve. The result is [design, place].
    """
    below = np.searchsorted(knots[1:-1], at, side="right")
    # The closed form spends much of its time here, so each place is given as few passes as can be.
    past_knot = at - knots.take(below)
    slopes = np.empty(values.shape)
    slopes[:, :-1] = (values[:, 1:] - values[:, :-1]) / (knots[1:] - knots[:-1])
    if len(at) == 1:
        return np.asarray(values.take(below[0], axis=1) + slopes.take(below[0], axis=1) * past_knot)
    below = below + np.arange(0, values.size, len(knots))[:, None]
    return np.asarray(values.take(below) + slopes.take(below) * past_knot)


@dataclass(frozen=True)
class StepCosts:
    """The time, energy and memory of steps. A curve is [design, knot], and any other field [design, 1]."""

    #: The time of a step that only decodes, at `RUNNING_KNOTS`, less the reading of the cache.
    decode_ms: Floats
    #: The time of a step with prompt tokens, at `TOKEN_KNOTS` tokens in all, less attention and sampling.
    prompt_ms: Floats
    #: The time that is added for each cached token that a decoding request reads.
    context_ms: Floats
    #: The time that is added for each pair of tokens in a prompt's attention.
    pair_ms: Floats
    #: The time that is added for each request that decodes beside a prompt.
    sample_ms: Floats
    #: The energy of a mean request, while `RUNNING_KNOTS` of them run.
    joules: Floats
    #: The cache that a request holds for each of its tokens.
    token_bytes: Floats
    #: The cache that a request holds whatever its length, such as recurrent states and full sliding windows.
    state_bytes: Floats
    #: The cache of one request of the whole context.
    slot_bytes: Floats
    #: How much more the activations and the runtime take with `RUNNING_KNOTS` requests than with one.
    working_bytes: Floats
    #: The recurrent states that are set aside for each request of the cap, whether or not it runs. Where
    #: there are any, they are no part of a request's cache.
    reserved_bytes: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    #: One block of the cache, on an engine that starts only with a block for each request of the cap.
    block_bytes: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    #: With speculation, the mean number of tokens that a step checks for a request beside its own, and keeps.
    drafted_tokens: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    kept_tokens: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    #: See `Speculation.unmixed_share`. A step with a prompt is charged for the later step that it causes.
    unmixed_share: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    #: Under an expert split, the devices that can compute a prompt beside another's, and the time that each
    #: token of such a prompt adds to the step.
    peers: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    expert_token_ms: Floats = field(default_factory=lambda: np.zeros((1, 1)))

    @classmethod
    def from_totals(cls, totals: Mapping[str, Any]) -> "StepCosts":
        """The costs from the `step_parts`, summed over each design's layers, so that each total is [design].

        A figure that has a default is 0 where ``totals`` lacks it.
        """
        zeros = np.zeros(len(totals[TOTAL_PREFIX + "token_bytes"]))
        optional = [cost.name for cost in fields(cls) if cost.default_factory is not MISSING]
        known = {**{TOTAL_PREFIX + name: zeros for name in optional}, **totals}
        costs = {}
        for cost in fields(cls):
            costs[cost.name] = np.column_stack([known[name] for name in _total_names(cost.name)])
        return cls(**costs)

    @property
    def attention_groups(self) -> Floats:
        """The devices that each serve requests of their own."""
        return 1 + self.peers

    @property
    def verified_tokens(self) -> Floats:
        """The tokens of a step's budget that each decoding request takes."""
        return 1 + self.drafted_tokens

    @property
    def accepted_length(self) -> Floats:
        """The tokens that a step gives each decoding request."""
        return 1 + self.kept_tokens

    def steps_for(self, tokens: float) -> Floats:
        """[design, 1]: the steps that give a reply so many tokens after its first."""
        return decoding_steps(tokens, self.accepted_length)

    def decoding_ms(self, running: Floats) -> Floats:
        """[design, place]: the time of a step that only decodes, less the reading of the cache."""
        return between_knots(RUNNING_KNOTS, self.decode_ms, running)

    def mixed_ms(self, running: Floats, prompt_tokens: Floats) -> Floats:
        """[design, place]: the time of a step that carries ``prompt_tokens`` too, less all attention."""
        mixing = running * (1 - self.unmixed_share)
        matrices_ms = between_knots(
            TOKEN_KNOTS, self.prompt_ms, mixing * self.verified_tokens + prompt_tokens
        )
        decoding_ms = np.where(running > 0, self.decoding_ms(running), 0.0)
        return np.maximum(
            matrices_ms + mixing * self.sample_ms + self.unmixed_share * decoding_ms, decoding_ms
        )


def _total_names(cost: str) -> list[str]:
    """The names of the totals that hold a field of `StepCosts`. A curve has one for each knot."""
    if cost not in _KNOTS:
        return [TOTAL_PREFIX + cost]
    return [f"{TOTAL_PREFIX}{cost}.{knot}" for knot in _KNOTS[cost]]


def micro_batches_of(deployment: Deployment) -> int:
    """The micro-batches that a replica can keep in flight, which is one for each stage of its pipeline.

    Under llama.cpp's split by layers the devices take turns on one batch, so there is only one.
    """
    return 1 if deployment.split == "layer" else deployment.stages


def mean_workload(traffic: Traffic, context_tokens: int | None, reserve_gib: float = 0.0) -> Workload:
    """The mean request, in a context that holds the longest unless one is given."""
    prompt, output = round(traffic.prompt_tokens.mean), round(traffic.output_tokens.mean)
    return Workload(prompt, output, context_tokens or traffic.longest_request_tokens, reserve_gib)


def step_parts(
    simulator: ServingSimulator,
    deployment: Deployment,
    traffic: Traffic,
    workload: Workload,
    *,
    on_host: bool = False,
) -> dict[str, Parts]:
    """What each choice for a layer adds to each figure of `StepCosts`, by the name of the figure's total.

    Args:
        simulator: The serving simulator of a model on an engine.
        deployment: Where the model runs.
        traffic: The costs are exact at its mean lengths, and linear around them.
        workload: The `mean_workload` of that traffic.
        on_host: Whether to give the time and energy of experts that the deployment's offload keeps on the
            host. The cache stays on the devices.
    """
    deployment = replace(deployment, unified_cache=simulator.work.traits.unifies_slots)
    figures = _time_and_energy(simulator, deployment, traffic, workload, on_host)
    figures |= _memory(simulator, deployment, traffic, workload)
    speculation = deployment.speculation
    drafted, kept = (
        (speculation.mean_verified_tokens - 1, speculation.accepted_length - 1) if speculation else (0, 0)
    )
    figures["drafted_tokens"] = _by_cell(simulator.work.filled(1, fixed=drafted))
    figures["kept_tokens"] = _by_cell(simulator.work.filled(1, fixed=kept))
    unmixed_share = speculation.unmixed_share if speculation else 0.0
    figures["unmixed_share"] = _by_cell(simulator.work.filled(1, fixed=unmixed_share))
    figures["peers"] = _by_cell(simulator.work.filled(1, fixed=deployment.data_parallel - 1))
    parts = {}
    for cost in fields(StepCosts):
        for name, by_cell in zip(_total_names(cost.name), figures[cost.name], strict=True):
            parts[name] = simulator.work.split(by_cell[None]).at(0)
    return parts


def _time_and_energy(
    simulator: ServingSimulator, deployment: Deployment, traffic: Traffic, workload: Workload, on_host: bool
) -> dict[str, Floats]:
    """The fields of `StepCosts` that are times or energy, each as [knot, cell]."""
    micro_batches = micro_batches_of(deployment)

    # `StepCosts.mixed_ms` charges what cannot share a prompt's step, so the slopes must leave that out.
    mixing = deployment
    if deployment.speculation:
        mixing = replace(deployment, speculation=replace(deployment.speculation, unmixed_share=0.0))

    def simulated(total: str, batches: ArrayLike, *, prompt: int, cached: int, output: int = 2) -> Floats:
        """[batch, cell]: a total of the simulator. A reply of two tokens has just one decoding step."""
        request = replace(workload, prompt_tokens=prompt, output_tokens=output, cached_tokens=cached)
        sizes = np.atleast_1d(batches).astype(float)
        costed = deployment if total == "joules" else mixing
        return _by_cell(simulator.times_by_batch(costed, sizes, request, on_host=on_host)[total])

    def alone_ms(*, prompt: int, cached: int) -> Floats:
        """[1, cell]: the time of one prompt."""
        request = replace(workload, prompt_tokens=prompt, output_tokens=2, cached_tokens=cached)
        return _by_cell(simulator.prompt_alone_ms(deployment, request, on_host=on_host))

    # Requests with no prompt give steps that only decode. A longer context gives the cost of reading the
    # cache.
    context = round(traffic.running_context_tokens)
    added_context = max(context // 4, 1)
    decoding_ms = simulated("tpot_ms", RUNNING_KNOTS * micro_batches, prompt=0, cached=context)
    longer_ms = simulated("tpot_ms", _SLOPE_RUNNING * micro_batches, prompt=0, cached=context + added_context)
    context_ms = (longer_ms - decoding_ms[RUNNING_KNOTS == _SLOPE_RUNNING]) / (_SLOPE_RUNNING * added_context)

    # One prompt gives a step of that many tokens. The same prompt behind cached tokens gives the cost of a
    # pair.
    prefill_ms = np.vstack([alone_ms(prompt=int(tokens), cached=0) for tokens in TOKEN_KNOTS])
    depth = max(workload.prompt_tokens // 2, _SLOPE_PROMPT_TOKENS)
    deeper_ms = alone_ms(prompt=_SLOPE_PROMPT_TOKENS, cached=depth)
    pair_ms = (deeper_ms - prefill_ms[TOKEN_KNOTS == _SLOPE_PROMPT_TOKENS]) / (_SLOPE_PROMPT_TOKENS * depth)

    # A request with a prompt of one token puts that into a step beside the tokens that it samples. Against a
    # single prompt of as many tokens in all, such requests give the cost of sampling, and of any drafting.
    sampled_tokens = deployment.speculation.mean_verified_tokens if deployment.speculation else 1
    sampling = _SLOPE_STEP_TOKENS / (1 + sampled_tokens)
    sampling_ms = simulated("tpot_ms", sampling * micro_batches, prompt=1, cached=0)
    sample_ms = (sampling_ms - prefill_ms[TOKEN_KNOTS == _SLOPE_STEP_TOKENS]) / sampling

    # In a unified cache, each decoding request's context also adds pairs to the attention of a prompt beside
    # it.
    shared_tokens = round(traffic.mean_cached_tokens)
    unshared_tokens = max(workload.prompt_tokens - shared_tokens, 1)
    attending_tokens = _tokens_that_attend_across(simulator.work.engine, deployment, unshared_tokens)
    sample_ms += pair_ms * context * attending_tokens

    # A prompt on every device, against one on a single device, gives what a token adds at the experts.
    expert_token_ms, peers = np.zeros_like(pair_ms), deployment.data_parallel - 1
    if peers:
        tokens = min(int(TOKEN_KNOTS[-1]), simulator.work.engine.pass_tokens(deployment))
        one_ms, all_ms = simulated("ttft_ms", [1, 1 + peers], prompt=tokens, cached=0, output=1)
        expert_token_ms = (all_ms - one_ms)[None] / (peers * tokens)

    joules = simulated(
        "joules",
        RUNNING_KNOTS * micro_batches,
        prompt=unshared_tokens,
        cached=shared_tokens,
        output=workload.output_tokens,
    )
    # The curves leave out the attention of the runs that gave them, since a scheduler adds that of its own
    # step.
    return {
        "decode_ms": decoding_ms - context_ms * (context + 1) * RUNNING_KNOTS[:, None],
        "prompt_ms": prefill_ms - pair_ms * TOKEN_KNOTS[:, None] ** 2 / 2,
        "context_ms": context_ms,
        "pair_ms": pair_ms,
        "sample_ms": sample_ms,
        "expert_token_ms": expert_token_ms,
        "joules": joules,
    }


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


def _memory(
    simulator: ServingSimulator, deployment: Deployment, traffic: Traffic, workload: Workload
) -> dict[str, Floats]:
    """The fields of `StepCosts` that are bytes, each as [knot, cell]."""
    cells = simulator.work
    pools = cells.engine.pools
    whole_context = workload.reserved_tokens
    cache = RequestCache(cells.model, cells.engine, deployment, whole_context)

    def held_bytes(batches: ArrayLike, context_tokens: int) -> dict[str, Parts]:
        request = replace(workload, context_tokens=context_tokens)
        return simulator.memory.parts_by_batch(deployment, np.atleast_1d(batches).astype(float), request)

    def in_kept_blocks(bytes_of: Callable[[Mixer], float]) -> Floats:
        """[1, cell]: bytes that each block takes unless it is dropped."""
        by_block = np.array([bytes_of(block.mixer) for block in cells.model.distinct_blocks])
        return _by_cell(cells.filled(1, blocks=cells.kept * by_block[:, None]))

    one_state_bytes = in_kept_blocks(cache.state_bytes)
    reserved_states = pools.reserved_states(shares_prefix=traffic.reuses_prompts)
    spare_states = deployment.speculation.spare_states if deployment.speculation and reserved_states else 0

    def request_bytes(tokens: int) -> Floats:
        """[1, cell]: the cache of one request of that length, less any state that has a pool of its own."""
        # Under an expert split a first request makes every device set room aside, so each device is given
        # one.
        requests = deployment.data_parallel
        cache_bytes = _by_cell(held_bytes(requests, tokens)["kv_cache"]) / requests
        return cache_bytes - (1 + spare_states) * one_state_bytes if reserved_states else cache_bytes

    context = round(traffic.running_context_tokens)
    typical_bytes = request_bytes(context)
    token_bytes = (request_bytes(context + _SLOPE_CACHE_TOKENS) - typical_bytes) / _SLOPE_CACHE_TOKENS

    at_knots = held_bytes(RUNNING_KNOTS, whole_context)
    working_bytes = _by_cell(at_knots["activations"]) + _by_cell(at_knots["runtime"])

    if pools.cap_within_blocks:
        block_bytes = in_kept_blocks(cache.pool_block_bytes)
    else:
        block_bytes = np.zeros_like(one_state_bytes)
    return {
        "token_bytes": token_bytes,
        "state_bytes": typical_bytes - token_bytes * context,
        "slot_bytes": request_bytes(whole_context),
        "working_bytes": working_bytes - working_bytes[0],
        "reserved_bytes": (reserved_states + spare_states) * one_state_bytes,
        "block_bytes": block_bytes,
    }


def _by_cell(parts: Parts) -> Floats:
    """[batch, cell]: the tables of several batch sizes, each as one row."""
    batches = len(parts.fixed)
    return np.column_stack(
        [parts.tensors.reshape(batches, -1), parts.blocks.reshape(batches, -1), parts.fixed]
    )
