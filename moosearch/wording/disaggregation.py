"""What is said of serving in two pools, one for prompts and one for replies."""

from collections.abc import Sequence

CLOSED_LOOP = (
    "With two pools, batch x replicas requests are in flight over both, so the time to the first token "
    "includes the wait for the prefill pool and the cache's transfer."
)
UNDER_TRAFFIC = (
    "With two pools, each is simulated under the whole traffic, and a request's times in them are added to "
    "those of its cache's transfer."
)
OF_ONE_COPY = (
    "With two pools, replicas counts the decode pool's. The throughput, the power and the hourly price are "
    "those of one such replica with its share of the prefill pool."
)
MORE_THAN_IS_OWNED = "Its two pools together take more devices than the inventory has."


def no_two_pools(reason: str) -> str:
    """For ``disaggregated: auto``, where there is nothing to choose."""
    return f"Only designs with one pool were tried. {reason}"


def of_the_prefill_pool(reasons: Sequence[str]) -> list[str]:
    """Reasons that are worded for a whole design, as they hold for its prefill pool.

    >>> of_the_prefill_pool(["It does not fit in memory."])
    ['In the prefill pool: It does not fit in memory.']
    """
    return [f"In the prefill pool: {reason}" for reason in reasons]


def demand_unmet(served_per_s: float, demand_per_s: float | None) -> str:
    return (
        f"It cannot keep up: {demand_per_s:.4g} requests arrive a second, and its pools serve "
        f"{served_per_s:.4g}. Try more replicas in the prefill pool."
    )


def links_fall_behind(utilization: float) -> str:
    return (
        f"It cannot keep up: the caches need {utilization:.2g} times what the links between its pools "
        "carry. Try an FP8 kv_cache, more replicas or a faster network."
    )


def pool_text(replicas: float, devices: int, hardware: str) -> str:
    """
    >>> pool_text(1, 8, "h200"), pool_text(3, 1, "l40s")
    ('8 x h200', '3 copies of 1 x l40s')
    """
    one = f"{devices} x {hardware}"
    return f"{replicas:,.0f} copies of {one}" if replicas > 1 else one
