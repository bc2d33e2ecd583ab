"""How much of a prefix that all prompts share an engine does not compute again.

Keys and values can be cut off at any token, so plain attention keeps a prefix up to the engine's last whole
page. A recurrent state sums up all the tokens so far, so it can be taken up again only where the engine saved
a copy. A sliding window needs the tokens just before the prefix's end, which a ring of cache overwrites.
"""

from dataclasses import replace

from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine
from moosearch.design.traffic import Traffic
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.cache import RequestCache


def with_cached_prefix(
    traffic: Traffic, model: LanguageModel, engine: Engine, deployment: Deployment
) -> Traffic:
    """``traffic`` as this server meets it. The deployment's batch is the cap on running requests."""
    if not traffic.shared_prefix_tokens:
        return traffic
    cache = RequestCache(model, engine, deployment, traffic.longest_request_tokens)
    page_tokens = _page_tokens(cache)
    if page_tokens is None:
        return replace(traffic, lost_prefix_tokens=traffic.shared_prefix_tokens)
    cached_tokens = traffic.shared_prefix_tokens // page_tokens * page_tokens
    cached_tokens = round(cached_tokens * _share_that_finds_its_windows(traffic, cache))
    return replace(traffic, lost_prefix_tokens=traffic.shared_prefix_tokens - cached_tokens)


def _page_tokens(cache: RequestCache) -> int | None:
    """A prefix is reused in whole multiples of this, or with None not at all."""
    scheduler = cache.engine.scheduler
    if not any(block.mixer.state.values for block in cache.model.distinct_blocks):
        return scheduler.prefix_page_tokens
    if scheduler.saves_states == "never":
        return None
    if scheduler.saves_states == "at_pages":
        return cache.state_page_tokens
    return scheduler.state_chunk_tokens


def _share_that_finds_its_windows(traffic: Traffic, cache: RequestCache) -> float:
    """Of the requests, those for which each window still holds the tokens that end the prefix.

    In a ring, they survive if the request before went no further past the prefix than the ring has room
    beyond its window. Slots that share a ring overwrite each other's once all of them have been used.
    """
    engine, model = cache.engine, cache.model
    windowed = [block.mixer for block in model.distinct_blocks if block.mixer.window]
    if not windowed or not engine.scheduler.windows_are_rings or not engine.traits.trims_windows(model):
        return 1.0
    widest = max(mixer.window or 0 for mixer in windowed)
    if cache.deployment.batch > 1 or traffic.shared_prefix_tokens <= widest:
        return 0.0
    room_tokens = min(cache.window_tokens(mixer) - (mixer.window or 0) for mixer in windowed)
    requests = traffic.requests
    # A reply's last token is never fed back, so it takes no place.
    past_prefix_tokens = requests.prompt_tokens + requests.output_tokens - 1 - traffic.shared_prefix_tokens
    return float((past_prefix_tokens < room_tokens).mean())
