"""What to tell a user whose need an expert would have put differently."""

from collections.abc import Iterator

from moosearch.runs.specification import Specification
from moosearch.search.need import Need

from .settings import DESKTOP_HOST, ServingSettings

#: A design that takes this share of its devices' memory is taken to be held back by it.
_FULL_SHARE = 0.9
_LIMITS_ON_A_FLEET = ("replicas", "usd_per_month", "usd_per_hour", "cost", "usd_per_million_tokens")


def serving_hints(
    settings: ServingSettings, need: Need, spec: Specification, memory_gb: float
) -> Iterator[str]:
    name = need.metric.name
    if settings.inventory and need.maximize and name == "throughput":
        yield "That is the fastest single copy. For the most from all your cards, maximize total_throughput."
    is_fleet_free = settings.traffic and not (settings.replicas or settings.inventory)
    is_time = need.metric.unit == "ms"
    if is_fleet_free and is_time and not any(own.metric.name in _LIMITS_ON_A_FLEET for own in need.limits):
        yield 'Nothing limits the bill, so more replicas always win. Add a limit such as "replicas <= 2".'
    if not settings.host and name in ("accuracy", "kl", "score") and _could_offload(spec, memory_gb):
        yield (
            "The card is full. Experts in the host's memory leave room for more bits: "
            f'add --set "host={DESKTOP_HOST}", with your own figures.'
        )


def _could_offload(spec: Specification, memory_gb: float) -> bool:
    deployment = spec.deployment
    if deployment is None or not spec.engine.places_layers or deployment.device.shared_memory:
        return False
    room_bytes = deployment.ranks * deployment.device.die.usable_bytes
    return spec.model.has_experts and 1e9 * memory_gb >= _FULL_SHARE * room_bytes
