"""Replicas that follow the hour.

A fleet is sized for its busiest hour. In every other hour it keeps the fewest whole replicas on which none
has more load than it has then, as Kubernetes' horizontal autoscaler does with a target for each pod. The
limits that hold in the busiest hour therefore hold all day.
"""

import math
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.traffic import SECONDS_PER_HOUR, Traffic

#: An hour of a trace needs the replicas for the busiest of its parts, which are ten minutes long. That is
#: about the time in which a large model starts, so no autoscaler could follow a shorter swing.
_PARTS_OF_AN_HOUR = 6
#: Three replicas at a third of the load must come to one, whatever the rounding error.
_ROUNDING = 1 - 1e-9


@dataclass(frozen=True)
class Autoscaling:
    #: For each hour, its load as a share of the busiest hour's.
    shares: tuple[float, ...]
    #: Whether those are the 24 hours of every day, from midnight. Else they are the hours of a trace.
    is_daily: bool

    @classmethod
    def following(cls, traffic: Traffic) -> "Autoscaling":
        """Scaling to the traffic's hourly profile, or else to its trace. Steady traffic is one hour."""
        if traffic.hourly:
            return cls(traffic.hourly, is_daily=True)
        return cls(_shares_of_a_trace(traffic) if traffic.trace else (1.0,), is_daily=False)

    def replicas_by_hour(self, peak_replicas: Floats | float) -> Floats:
        """The replicas in each hour, along a new last axis. One always stays, to answer a late request.

        >>> Autoscaling((0.0, 0.25, 1.0), is_daily=False).replicas_by_hour(10).tolist()
        [1.0, 3.0, 10.0]
        """
        wanted = np.multiply.outer(peak_replicas, self.shares)
        return np.asarray(np.maximum(np.ceil(wanted * _ROUNDING), 1.0))

    def mean_replicas(self, peak_replicas: Floats) -> Floats:
        """The replicas that are paid for. They rise with every one that the busiest hour gains."""
        return np.asarray(self.replicas_by_hour(peak_replicas).mean(axis=-1))


def _shares_of_a_trace(traffic: Traffic) -> tuple[float, ...]:
    """The load of each hour of the trace as it is played. A prompt and a reply each count as half of it."""
    requests = traffic.requests
    work = sum(tokens / tokens.mean() for tokens in (requests.prompt_tokens, requests.output_tokens))
    # The hours are stretched a little, so that a last one of a few minutes does not count as a whole one.
    hours = max(math.floor(traffic.span_s / SECONDS_PER_HOUR + 0.5), 1)
    work_by_part, _ = np.histogram(requests.arrival_s, bins=hours * _PARTS_OF_AN_HOUR, weights=work)
    busiest_parts = work_by_part.reshape(hours, _PARTS_OF_AN_HOUR).max(axis=1)
    return tuple((busiest_parts / busiest_parts.max()).tolist())
