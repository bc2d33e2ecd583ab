"""The mean times of a micro-batch whose occupancy is held fixed, and from them a server's capacity.

In a *closed loop* of ``n`` requests, a new one takes the place of each that finishes. A request then stays
for its own prompt, for the steps of its reply, and for the prompts of the ``n - 1`` others, each of which is
replaced once meanwhile:

    stay(n) = prompt alone + reply's steps * step(n) + (n - 1) * prompt work(n)

A reply takes one step for each token after its first, or fewer with speculation.

By Little's law the loop finishes ``n / stay(n)`` requests in a unit of time. At the highest occupancy that
the cap and the cache allow, that rate is the capacity.

An argument ``running`` holds occupancies, which need not be whole. It is [design or 1, place], and the result
is then [design, place].
"""

from functools import cached_property

import numpy as np

from moosearch.arrays import Floats
from moosearch.simulators.queueing.prompt_statistics import Prompts, Reuse
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.queueing.side_by_side import SideBySide
from moosearch.simulators.queueing.steps import RUNNING_KNOTS, between_knots
from moosearch.simulators.queueing.summaries import MEAN
from moosearch.simulators.queueing.traffic_statistics import TrafficStatistics


class ClosedLoop:
    """One micro-batch of each of ``servers``, with requests of the traffic's lengths."""

    def __init__(self, servers: Servers, statistics: TrafficStatistics, reuse: Reuse | None = None) -> None:
        """By default the ``reuse`` of prompts is what the caches of each design's replicas allow."""
        self.servers = servers
        self.statistics = statistics
        self.reuse = reuse or statistics.prompts.reuse_by(servers)
        self.prompts = self.reuse.prompts
        #: [design, 1]: the steps of the mean reply, and the tokens that it takes of their budgets.
        self._reply_steps = servers.steps.steps_for(statistics.mean_decode_tokens)
        self._reply_tokens = self._reply_steps * servers.steps.verified_tokens
        self._side_by_side = None
        if servers.steps.peers.any():
            self._side_by_side = SideBySide(servers, self._reply_steps, self.prompts.variability)
        most_in_a_step = np.maximum(servers.step_tokens // servers.steps.verified_tokens, 1.0)
        #: [design, 1]: the highest occupancy. Each running request also takes tokens of a step's budget.
        self.max_running = np.minimum(servers.max_running(statistics.traffic), most_in_a_step)
        self._work_at_knots_ms = self._mean_added_ms(RUNNING_KNOTS[None].astype(float))
        #: [design, 1]: the requests that finish in a millisecond at the highest occupancy.
        self.capacity_per_ms = self.max_running / self.stay_ms(self.max_running)

    @property
    def prompt_share(self) -> Floats:
        """[design, 1]: the share of the time that goes to prompts at the highest occupancy."""
        beside_others_ms = self.prompt_work_ms(self.max_running)
        work_ms = np.where(self.max_running > 1, beside_others_ms, self.prompt_alone_ms[:, [MEAN]])
        return np.asarray(np.minimum(self.capacity_per_ms * work_ms, 1.0))

    @cached_property
    def prompt_alone_ms(self) -> Floats:
        """[design, statistic]: the time that a prompt takes on an idle server."""
        mean_ms = self._alone_ms(self.prompts.typical).mean(axis=1, keepdims=True)
        return np.hstack([mean_ms, self._alone_ms(self.prompts.percentiles)]) + self.reuse.copy_ms

    @property
    def least_prompt_ms(self) -> Floats:
        """[design, statistic]: a floor under `prompt_alone_ms`, which rests on no interpolation."""
        if not self.statistics.traffic.repeats_history:
            return self.prompt_alone_ms - self.reuse.copy_ms
        prompts = self.statistics.prompts.at_most(self.reuse.held_share)
        mean_ms = self._alone_ms(prompts.typical).mean(axis=1, keepdims=True)
        return np.hstack([mean_ms, self._alone_ms(Prompts(prompts.percentile_tokens, prompts.least_pairs))])

    def with_unlimited_cache(self) -> "ClosedLoop":
        """The same designs if they found all that prompts repeat on their devices."""
        if (self.reuse.held_share == 1).all() and not self.reuse.copy_ms.any():
            return self
        reuse = Reuse(self.statistics.prompts.unlimited, np.ones((1, 1)), np.zeros((1, 1)))
        return ClosedLoop(self.servers, self.statistics, reuse)

    def step_ms(self, running: Floats) -> Floats:
        """The time of a step that only decodes, with each request at the mean context."""
        steps = self.servers.steps
        context_tokens = self.statistics.traffic.running_context_tokens
        return steps.decoding_ms(running) + steps.context_ms * running * context_tokens

    def prompt_work_ms(self, running: Floats) -> Floats:
        """The time that the mean prompt adds to the steps of the other requests."""
        return between_knots(RUNNING_KNOTS, self._work_at_knots_ms, np.minimum(running, RUNNING_KNOTS[-1]))

    def stay_ms(self, running: Floats) -> Floats:
        """The mean time from a request's admission to its last token."""
        prefill_tokens = self.prompts.mean_tokens
        work_ms = self.prompt_work_ms(running)
        decoding_ms = self._reply_steps * self.step_ms(running)
        stay_ms = self.prompt_alone_ms[:, [MEAN]] + decoding_ms + (running - 1) * work_ms

        # If the prompts do not fit into the steps that the replies need, the token budget sets the count of
        # steps.
        full_steps = running * (prefill_tokens + self._reply_tokens) / self.servers.step_tokens
        budget_bound_ms = full_steps * self.step_ms(self._decoding(running)) + running * work_ms
        return np.maximum(stay_ms, budget_bound_ms)

    def token_ms(self, running: Floats) -> Floats:
        """The mean time per output token: its part of a step, and the others' prompts over the reply."""
        decode_tokens = self.statistics.mean_decode_tokens
        if not decode_tokens:
            # No reply has a second token, so this is the time that one would take.
            return self.step_ms(np.ones_like(running))
        decoding = self._decoding(running)
        # The others' prompts are spread over the whole reply, whose first token is one more than is decoded.
        interruptions_ms = (decoding - 1) * self.prompt_work_ms(decoding) / (decode_tokens + 1)
        return self.step_ms(decoding) * self.steps_per_token + interruptions_ms

    @property
    def steps_per_token(self) -> Floats:
        """[design, 1]: the steps that each later token of the mean reply takes."""
        tokens = max(self.statistics.mean_decode_tokens, 1.0)
        return self.servers.steps.steps_for(tokens) / tokens

    def added_ms(self, others: Floats, prompts: Prompts, prompts_in_step: Floats | float = 1.0) -> Floats:
        """The time that each of ``prompts`` adds to the steps of so many decoding ``others``.

        A prompt's token is cheaper in a large chunk. The chunk holds ``prompts_in_step`` prompts of that
        length, or what the others leave of the token budget, and the prompt pays for its tokens at that
        chunk's rate. Under an expert split it pays only its part of a step that it shares with others.
        """
        computing_ms, in_step = self._computing_ms(others, prompts, prompts_in_step)
        if self._side_by_side:
            in_step = np.maximum(in_step, self._side_by_side.gathered(others).devices)
            computing_ms = self._side_by_side.charged_ms(computing_ms, prompts.tokens, in_step)
        return np.asarray(computing_ms + self.reuse.copy_ms)

    def gathering_ms(self, running: Floats) -> Floats | float:
        """[design, statistic]: what the gathering of an expert split adds to the time to the first token."""
        if not self._side_by_side or not self.statistics.mean_decode_tokens:
            return 0.0
        others, delays_ms = running - 1, []
        step_ms, mean_charged_ms = self.step_ms(np.maximum(others, 1.0)), self.prompt_work_ms(running)
        for prompts in (self.prompts.typical, self.prompts.percentiles):
            alone_ms, _ = self._computing_ms(others, prompts, 1.0)
            delays_ms.append(
                self._side_by_side.delay_ms(others, step_ms, alone_ms, prompts.tokens, mean_charged_ms)
            )
        return np.hstack([delays_ms[0].mean(axis=1, keepdims=True), delays_ms[1]])

    def _computing_ms(
        self, others: Floats, prompts: Prompts, prompts_in_step: Floats | float
    ) -> tuple[Floats, Floats]:
        """`added_ms` on one device or tensor group, without copies, and the prompts that a chunk holds."""
        steps = self.servers.steps
        room_tokens = np.maximum(self.servers.step_tokens - others * steps.verified_tokens, 1.0)
        chunk_tokens = np.minimum(prompts.tokens * prompts_in_step, room_tokens)
        chunk_ms = np.maximum(steps.mixed_ms(others, chunk_tokens) - steps.decoding_ms(others), 0.0)
        computing_ms = chunk_ms * prompts.tokens / chunk_tokens + prompts.pairs * steps.pair_ms
        return computing_ms, chunk_tokens / prompts.tokens

    def _decoding(self, running: Floats) -> Floats:
        """How many of the ``running`` requests decode in a step.

        Over time a step's tokens are split between prompts and replies as the requests' tokens are. Requests
        beyond the replies' share of the budget are still waiting with their prompts, and slow nobody.
        """
        all_tokens = self.prompts.mean_tokens + self._reply_tokens
        return np.minimum(running, np.maximum(self.servers.step_tokens * self._reply_steps / all_tokens, 1.0))

    def _mean_added_ms(self, running: Floats) -> Floats:
        """The mean of `added_ms` over the typical prompts. ``running`` is [1, place]."""
        decode_tokens = self.statistics.mean_decode_tokens
        others = np.maximum(running - 1, 1.0) if decode_tokens else np.ones_like(running)

        # With a Poisson count of mean m in each step, a step that has any prompt has m / (1 - exp(-m)) of
        # them. That is about 1 + m / 2 for a small m, and m for a large one. Even arrivals share a step only
        # if they must.
        prompts_per_step = (running - 1) / np.maximum(self._reply_steps, 1.0)
        prompts_in_step = np.maximum(1 + self.statistics.randomness * prompts_per_step / 2, prompts_per_step)

        # Each pair of a typical prompt and a place becomes a column, so that one call costs them all.
        typical = self.prompts.typical
        prompt_count, place_count = typical.tokens.shape[1], running.shape[1]
        prompts = Prompts(
            typical.tokens.repeat(place_count, axis=1), typical.pairs.repeat(place_count, axis=1)
        )
        added_ms = self.added_ms(
            np.tile(others, prompt_count), prompts, np.tile(prompts_in_step, prompt_count)
        )
        return np.asarray(added_ms.reshape(-1, prompt_count, place_count).mean(axis=1))

    def _alone_ms(self, prompts: Prompts) -> Floats:
        """The time of each prompt on an idle server, in as few equal chunks as the token budget allows."""
        steps = self.servers.steps
        chunks = np.ceil(prompts.tokens / self.servers.step_tokens)
        chunk_ms = steps.mixed_ms(np.zeros_like(chunks), prompts.tokens / chunks)
        return chunks * chunk_ms + prompts.pairs * steps.pair_ms
