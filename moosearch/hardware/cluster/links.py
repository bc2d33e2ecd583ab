"""Links between devices: their nominal rates, and what transfers really reach on each kind."""

import math
from dataclasses import dataclass
from functools import cache

from moosearch.inputs.documents import read_package_data


@dataclass(frozen=True)
class LinkBehaviour:
    """How one kind of link falls short of its data sheet. `benchmarks/refit.py` fits these."""

    kind: str
    #: The share of the nominal rate that a large message reaches.
    bandwidth_share: float
    #: What each step of a collective waits, and what starting one costs.
    latency_us: float
    launch_us: float
    #: Past two senders in a machine, the rate of each falls as their number to this power.
    contention: float


@dataclass(frozen=True)
class Link:
    """The path from one device to another. Rates are in bytes, and in one direction."""

    kind: str
    nominal_bytes_per_s: float
    #: The rate that a large message reaches while nothing else is sent.
    bytes_per_s: float
    latency_s: float

    def seconds(self, message_bytes: float) -> float:
        """The time of one message.

        >>> Link("pcie", 2e9, 1e9, latency_s=0.5).seconds(1e9)
        1.5
        """
        return self.latency_s + message_bytes / self.bytes_per_s if self.bytes_per_s else math.inf


NO_LINK = Link("none", 0.0, 0.0, math.inf)


@cache
def fitted_behaviours() -> tuple[LinkBehaviour, ...]:
    entries = read_package_data(__package__, "links.json")
    return tuple(LinkBehaviour(kind, **entry) for kind, entry in entries.items())
