"""A fixed number of requests that circle through a prefill pool and a decode pool.

This is a closed-loop benchmark: a new request starts whenever one ends. How the requests divide between the
pools is not given, but follows from the pools' speeds. Both finish requests at the same rate, and by Little's
law each holds that rate times its own time. The more requests decode, the higher the rate that the decode
pool asks of the prefill pool, and the fewer are left to fill that. Bisection finds where the two agree.

A prompt waits for those that it finds at its replica. That is the mean-value analysis of a closed network
(Reiser and Lavenberg, "Mean-value analysis of closed multichain queuing networks", 1980), for equal prompts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices

#: The bisection is over the logarithm of the requests that decode over those that do not, within this reach.
#: So many halvings leave a relative error below a millionth.
_LOG_ODDS_REACH, _HALVINGS = 24.0, 26
#: Stands for the later tokens of a reply that has none, which keeps the decode pool's rate finite.
_NEXT_TO_NO_TOKENS = 1e-6


class Curve(NamedTuple):
    """A figure for each design, by the number of requests. It is linear between its knots and beyond."""

    #: [knot], rising from 1.
    knots: Indices
    #: [design, knot]
    values: Floats

    def at(self, requests: Floats) -> Floats:
        """[design]. A replica that holds less than one request on average holds one or none."""
        requests = np.maximum(requests, 1.0)
        below, designs = np.searchsorted(self.knots[1:-1], requests, side="right"), np.arange(len(requests))
        low, high = self.values[designs, below], self.values[designs, below + 1]
        share = (requests - self.knots[below]) / (self.knots[below + 1] - self.knots[below])
        return np.asarray(low + share * (high - low))

    def most_within(self, most: Floats) -> Floats:
        """[design]: the most requests at which a rising figure is within ``most``, and at least 1."""
        designs = np.arange(len(most))
        below = np.clip((self.values <= most[:, None]).sum(axis=1) - 1, 0, len(self.knots) - 2)
        low, high = self.values[designs, below], self.values[designs, below + 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.where(high > low, (most - low) / (high - low), np.where(low <= most, np.inf, 0.0))
        return np.asarray(np.maximum(self.knots[below] + share * np.diff(self.knots)[below], 1.0))


class Balance(NamedTuple):
    """The steady state of each design. Every field is [design]."""

    #: The requests that each decode replica runs at once.
    decoding: Floats
    #: The prompts that a prefill replica computes together, while it has any.
    prefilling: Floats
    #: Of both pools together.
    requests_per_s: Floats
    ttft_ms: Floats
    tpot_ms: Floats


@dataclass(frozen=True)
class TwoPools:
    """Designs in a closed loop. Every array is [design]."""

    #: The time in which a prefill replica computes so many prompts.
    prefill_ms: Curve
    #: The time per token on a decode replica that runs so many requests.
    token_ms: Curve
    #: The most that a decode replica can run. Further requests wait, before their first token.
    most_decoding: Floats
    #: The time of one cache's transfer, and the time for which it takes up the links of a whole replica.
    transfer_ms: Floats
    sending_ms: Floats
    receiving_ms: Floats
    #: The tokens of a reply after its first.
    later_tokens: float

    def balance(self, batch: Floats, decode_replicas: Floats, prefill_replicas: Floats) -> Balance:
        """The steady state with ``batch`` requests in flight for each decode replica."""
        in_flight = batch * decode_replicas
        # Whichever end of the transfers is the slower holds up each prefill replica.
        link_ms = np.maximum(self.sending_ms, self.receiving_ms * prefill_replicas / decode_replicas)
        later_tokens = max(self.later_tokens, _NEXT_TO_NO_TOKENS)
        low, high = np.full(len(batch), -_LOG_ODDS_REACH), np.full(len(batch), _LOG_ODDS_REACH)
        for _ in range(_HALVINGS + 1):
            middle = (low + high) / 2
            decoding = np.minimum(batch / (1 + np.exp(-middle)), self.most_decoding)
            token_ms = self.token_ms.at(decoding)
            per_ms = decode_replicas * decoding / (later_tokens * token_ms)
            before_first_token = in_flight - decode_replicas * decoding
            # The decode pool sends the first token, in the step that it starts once the cache has arrived.
            in_handover = per_ms * (self.transfer_ms + token_ms)
            queued = np.maximum(before_first_token - in_handover, 0.0) / prefill_replicas
            # A request never waits for itself.
            ahead, rest_of_a_step = _found_on_arrival(queued) * np.maximum(1 - 1 / in_flight, 0.0)
            # Prompts that would share a step for next to nothing still wait for the one that is under way.
            after_that_step_ms = (1 + rest_of_a_step) * self.prefill_ms.at(queued / (1 + rest_of_a_step))
            prefill_ms = np.maximum.reduce(
                [self.prefill_ms.at(1 + ahead), after_that_step_ms, ahead * link_ms]
            )
            prefill_keeps_up = queued * prefill_replicas >= per_ms * prefill_ms
            low, high = np.where(prefill_keeps_up, middle, low), np.where(prefill_keeps_up, high, middle)
        return Balance(decoding, 1 + ahead, 1e3 * per_ms, before_first_token / per_ms, token_ms)


def _found_on_arrival(queued: Floats) -> Floats:
    """What an arrival finds at a replica that holds ``queued`` prompts on average, as [2, design].

    That is the prompts' worth of work ahead of it, and the mean share of a step that is still to run. A step
    that is under way is half done. How often there is one follows from the mean queue of equal jobs under
    Poisson arrivals, ``queued = busy + busy ** 2 / (2 * (1 - busy))``. At a load of one half:

    >>> _found_on_arrival(np.array([0.75])).ravel().tolist()
    [0.5, 0.25]
    """
    busy_share = 1 + queued - np.hypot(1.0, queued)
    return np.array([queued - busy_share / 2, busy_share / 2])
