"""The distribution of a micro-batch's occupancy, from a birth-death chain.

Requests arrive at a rate ``a``, and while ``n`` of them run they finish at a rate ``f(n)``. In the steady
state the flows between neighbouring states balance, so ``P(n) = P(n - 1) * a / f(n)`` (Kleinrock, "Queueing
Systems", volume 1, 1975). At the highest occupancy ``c``, further requests queue and the rate stays ``f(c)``.
Those states form a geometric series with the ratio ``load = a / f(c)``, and are summed into one, the *full*
state.

The chain assumes Poisson arrivals. Hayward's approximation treats traffic of peakedness ``z`` as Poisson
traffic that comes in groups of ``z`` (Fredericks, "Congestion in blocking systems", 1980). Each ratio of
probabilities is then raised to the power ``1 / z``, so bursts widen the distribution and even arrivals narrow
it.
"""

from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Mask

#: The chain is evaluated at every occupancy below 16, and then at the squares of 4, 4.3, 4.6 and so on to
#: 256. The stride at ``n`` is thus ``0.6 * sqrt(n)``, or 0.6 standard deviations of a Poisson count with that
#: mean. A finer grid would take proportionally longer.
_GRID = np.union1d(np.arange(1, 16), np.round(np.arange(4, 256.1, 0.3) ** 2))


def occupancy_grid(max_running: Floats) -> Floats:
    """[1, state]: the occupancies at which the chain is evaluated, as far as any design needs them."""
    return _GRID[None, : np.searchsorted(_GRID, max_running.max()) + 1]


@dataclass(frozen=True)
class Occupancy:
    """The steady state of one micro-batch of each design."""

    #: [design, state]: the share of the time in each state, with those that the grid skips before it.
    probabilities: Floats
    #: [design, 1]: the share of the time in which no request runs.
    idle: Floats

    def mean(self, in_states: Floats | Mask, when_idle: Floats | float) -> Floats:
        """[design, 1]: the mean of a figure that is ``in_states`` [design, state], or else ``when_idle``."""
        while_busy = (self.probabilities * in_states).sum(axis=1, keepdims=True)
        return np.asarray(while_busy + self.idle * when_idle)


def steady_occupancy(states: Floats, stays_ms: Floats, load: Floats, peakedness: Floats | float) -> Occupancy:
    """Solve the chain. With one running request at most, it is the M/M/1 queue:

    >>> one = np.ones((1, 1))
    >>> round(steady_occupancy(one, stays_ms=one, load=0.75 * one, peakedness=1.0).idle.item(), 9)
    0.25

    Args:
        states: [design, state]: the `occupancy_grid`, cut off at each design's highest occupancy. A row thus
            ends in repeats of its full state, of which only the first gets any probability.
        stays_ms: [design, state]: the mean time for which a request runs at that occupancy.
        load: [design, 1]: the rate of arrivals over the rate of finishing in the full state. It is below 1.
        peakedness: [design, 1], or one number for all. It is 1 for Poisson arrivals.
    """
    finish_rates = states / stays_ms
    arrival_rate = load * finish_rates[:, -1:]

    # A state of the grid stands for the stride of occupancies that ends in it. Along the stride the rate of
    # finishing is taken to be linear, and each occupancy is given its mean.
    strides = np.diff(states, prepend=0.0)
    previous_rates = np.hstack([finish_rates[:, :1], finish_rates[:, :-1]])
    stride_rates = finish_rates + (previous_rates - finish_rates) * (1 - 1 / np.maximum(strides, 1)) / 2

    # These are the logarithms of P(n) / P(0). The largest is taken off, so that no exponential overflows.
    log_ratios = np.cumsum(strides * np.log(arrival_rate / stride_rates), axis=1)
    largest = np.maximum(log_ratios.max(axis=1, keepdims=True), 0.0)
    state_weights = np.exp((log_ratios - largest) / peakedness)
    idle_weight = np.exp(-largest / peakedness)

    # The full state counts for half of the occupancies that its stride skips, and for every length of the
    # queue.
    queue_series = 1 / (1 - load ** (1 / peakedness))
    full_counts = np.where(strides > 0, (strides - 1) / 2 + queue_series, 0.0)
    weights = state_weights * np.where(states == states[:, -1:], full_counts, strides)

    total = idle_weight + weights.sum(axis=1, keepdims=True)
    return Occupancy(weights / total, idle_weight / total)
