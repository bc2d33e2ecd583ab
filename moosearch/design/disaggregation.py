"""Serving in two pools: one computes the prompts, and hands each request's cache to one that decodes.

Prompts then never interrupt a reply, and each pool can have the hardware and the split that suit its work
(Zhong et al., "DistServe", OSDI 2024; Patel et al., "Splitwise", ISCA 2024). The price is a second copy of
the weights, and the transfer of every request's whole cache.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine, engines
from moosearch.design.speculation import Speculation
from moosearch.hardware.cluster.links import Link
from moosearch.models.language import LanguageModel

#: The most requests that a prefill replica runs at once. It holds only the prompts of a step or two, and a
#: larger cap would set more recurrent states aside for nothing.
PREFILL_CAP = 64
#: What published runs under light load took longer to their first token than is estimated, in ms, at the
#: `DELAY_SHARES` and by the prefill pool's split. ``benchmarks/two_pools.py --light`` measures it, on 45 and
#: 24 runs. No run has a pipeline, which is given the tensor split's.
DELAY_SHARES = (0.5, 0.8, 0.9)
_DELAYS_MS = {"tensor": (70.0, 148.0, 209.0), "expert": (98.0, 6460.0, 13_100.0)}


def unexplained_delays_ms(prefill: Deployment) -> tuple[float, ...]:
    """How much later than estimated the first token may come, at the `DELAY_SHARES` of real set-ups."""
    return _DELAYS_MS.get(prefill.split, _DELAYS_MS["tensor"])


def for_prefill(workload: Workload) -> Workload:
    """What the prefill pool does of a request: its prompt, which gives the first token."""
    return replace(workload, output_tokens=1, context_tokens=workload.reserved_tokens)


def for_decode(workload: Workload) -> Workload:
    """What the decode pool does of a request: its reply, with the whole prompt in the cache."""
    return replace(workload, prompt_tokens=0, cached_tokens=workload.cached_tokens + workload.prompt_tokens)


def draft_in_prefill(speculation: Speculation | None) -> Speculation | None:
    """What a prefill pool holds of a draft.

    A draft with weights has a cache of its own, which that pool must compute and pass on.
    """
    if speculation is None or speculation.method == "ngram":
        return None
    return speculation.for_prompts


def cache_layout(deployment: Deployment) -> tuple[str, str | None]:
    """What the two pools of a design must agree on: the KV format, and the method of any draft's cache."""
    draft = draft_in_prefill(deployment.speculation)
    return deployment.kv_cache, draft.method if draft else None


def engine_refusal(engine: Engine) -> str | None:
    if engine.disaggregates:
        return None
    able = ", ".join(name for name, other in engines().items() if other.disaggregates)
    return f"{engine.name} cannot run separate prefill and decode pools; these can: {able}."


def pair_refusal(model: LanguageModel, prefill: Deployment, decode: Deployment) -> str | None:
    """Why the cache could not pass from ``prefill`` to ``decode``, or None if it can.

    The rules on splits are those of vLLM's NIXL connector, and are taken to hold for every engine.
    """
    if prefill.device.vendor != decode.device.vendor:
        return f"A cache cannot pass from {prefill.device.name} to {decode.device.name}, of another vendor."
    if decode.stages > 1:
        return "A decode pool cannot be split by pipeline. Only a prefill pool can."
    if prefill.stages > 1 and any(block.mixer.state.values for block in model.distinct_blocks):
        return "A pipeline cannot hand on a recurrent state. Give the prefill pool another split."
    narrower, wider = sorted([prefill.tensor_parallel, decode.tensor_parallel])
    if wider % narrower:
        return f"A cache cannot pass between tensor splits over {narrower} and over {wider} devices."
    if not all(_link_to_other_pool(*ends).bytes_per_s for ends in ((prefill, decode), (decode, prefill))):
        return "No link joins the two pools. Give the cluster a network."
    return None


class Transfer(NamedTuple):
    """The cost of handing caches over, in ms. The last axis of each field is that of the designs."""

    #: From the first byte to the last, for one request alone.
    alone_ms: Floats
    #: For how long it takes up the links of a whole prefill replica, and those of a whole decode replica.
    sending_ms: Floats
    receiving_ms: Floats


class CacheLink(NamedTuple):
    """The way from a prefill replica to a decode replica. Each device sends or receives its own part."""

    #: For one request alone, which uses only the devices that hold its cache, at the slower of the two ends.
    request_bytes_per_s: float
    #: For all the requests of a replica, while every other replica in its servers is as busy.
    sending_bytes_per_s: float
    receiving_bytes_per_s: float
    latency_s: float

    @classmethod
    def between(cls, prefill: Deployment, decode: Deployment) -> "CacheLink":
        out, back = _link_to_other_pool(prefill, decode), _link_to_other_pool(decode, prefill)
        if not (out.bytes_per_s and back.bytes_per_s):
            # Such pools are refused. Their numbers are those without a transfer.
            return cls(math.inf, math.inf, math.inf, 0.0)
        return cls(
            request_bytes_per_s=min(_request_rate(prefill, out), _request_rate(decode, back)),
            sending_bytes_per_s=_replica_rate(prefill, out),
            receiving_bytes_per_s=_replica_rate(decode, back),
            latency_s=max(out.latency_s, back.latency_s),
        )


def _link_to_other_pool(pool: Deployment, other: Deployment) -> Link:
    """The network, unless both pools stand in the user's only machine, or in one rack that a link spans."""
    fabric, cluster = pool.fabric, pool.cluster
    if cluster is None:
        rack_devices = pool.device.rack_devices or 0
        is_in_one_node = pool.device == other.device and pool.devices + other.devices <= rack_devices
    else:
        is_in_one_node = cluster.nodes == 1 and cluster.size > 1
    if is_in_one_node:
        return fabric.link_between(0, fabric.devices_per_node - 1)
    return replace(fabric, nodes=max(fabric.nodes, 2)).link_between(0, fabric.devices_per_node)


def _request_rate(pool: Deployment, link: Link) -> float:
    holding_ranks = pool.ranks // pool.data_parallel
    senders = min(holding_ranks, pool.fabric.devices_per_node)
    return holding_ranks * _rate_of_each(pool, link, senders)


def _replica_rate(pool: Deployment, link: Link) -> float:
    return pool.ranks * _rate_of_each(pool, link, pool.fabric.devices_per_node)


def _rate_of_each(pool: Deployment, link: Link, senders: int) -> float:
    """The bytes a second of one device, while so many in its server send."""
    sharing = pool.fabric.network.senders_per_port(senders) if link.kind == "network" else 1.0
    return link.bytes_per_s / sharing
