"""How many earlier prompts the caches of a fleet hold.

A server keeps a prompt until its room is needed, and the host's memory may keep it for longer. The running
requests are the latest to have arrived, so a cache holds as many of the latest requests as fit into all of
it, whatever the load.
"""

from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.traffic import Traffic
from moosearch.simulators.queueing.servers import Servers


class CacheTokens(NamedTuple):
    """The tokens of prompts that the caches of all replicas hold together. Each is [design, 1]."""

    on_devices: Floats
    with_hosts: Floats


def cache_tokens(servers: Servers, traffic: Traffic) -> CacheTokens:
    """The room for earlier prompts, if a router sends each request to the replica that has its prefix.

    A prompt is kept with its reply and its state, and every replica has a copy of the shared prefix.
    """
    steps, lengths = servers.steps, traffic.mean_lengths
    unshared_tokens = max(lengths.prompt_tokens - traffic.shared_prefix_tokens, 1.0)
    state_bytes = np.maximum(steps.state_bytes, 0.0)
    if servers.scheduler.paged_cache:
        kept_tokens = unshared_tokens + lengths.output_tokens
        kept_bytes = np.maximum(state_bytes + steps.token_bytes * kept_tokens, 1.0)
        on_devices = (servers.pool_bytes - servers.prefix_bytes(traffic)) / kept_bytes
        on_host = servers.host_cache.size_bytes / kept_bytes
        if traffic.cache and traffic.cache.states_per_request:
            on_devices = np.minimum(on_devices, servers.cap * traffic.cache.states_per_request)
    else:
        kept_bytes = (1 + servers.host_cache.checkpoints) * state_bytes + steps.token_bytes * sum(lengths)
        on_devices, on_host = servers.cap, servers.host_cache.size_bytes / np.maximum(kept_bytes, 1.0)
    holds_copies = servers.scheduler.host_cache == "copies"
    with_host = np.maximum(on_devices, on_host) if holds_copies else on_devices + on_host

    def of_all_replicas(requests: Floats) -> Floats:
        of_one = np.maximum(np.floor(requests * unshared_tokens), 1.0)
        return traffic.shared_prefix_tokens + servers.replicas * of_one

    return CacheTokens(of_all_replicas(on_devices), of_all_replicas(with_host))


def reach_tokens(servers: Servers, traffic: Traffic) -> CacheTokens:
    """The sizes that decide what is found: `cache_tokens`, unless the traffic is taken to fit any.

    Then its history is in a paged cache, but has left a slot for the host if it can.
    """
    if traffic.needs_cache_room:
        return cache_tokens(servers, traffic)
    has_left = (servers.host_cache.size_bytes > 0) & (not servers.scheduler.paged_cache)
    on_devices = np.where(has_left, traffic.shared_prefix_tokens, np.inf)
    return CacheTokens(on_devices, np.full_like(on_devices, np.inf))
