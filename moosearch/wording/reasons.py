"""Why a design cannot run. The problems decide which of these hold, and give the figures."""

from collections.abc import Sequence

from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine
from moosearch.hardware.device import Device
from moosearch.models.language import LanguageModel

#: With this many decimals, a number of gigabytes is exact to the byte.
_MOST_DECIMALS = 9


def nothing_can_run(reasons: Sequence[str]) -> str:
    return f"No design can run. {' '.join(reasons)}"


def too_many_dropped(dropped: int, most: int, blocks: int) -> str:
    return f"It drops {dropped} of {blocks} blocks, and max_dropped_share allows {most}."


# Serving


def deployment_out_of_memory(
    engine: Engine, deployment: Deployment, needed_bytes: float, offered_bytes: float
) -> str:
    """What a design needs, what all the devices of its deployment offer, and what would help."""
    needed_gb, offered_gb = needed_bytes / 1e9, offered_bytes / 1e9
    decimals = _decimals_that_differ(needed_gb, offered_gb)
    if deployment.devices == 1:
        offers = f"{deployment.device.name} offers"
    else:
        offers = f"{deployment.devices} x {deployment.device.name} offer"
    remedies = ["more devices"]
    if deployment.batch > 1:
        remedies.append("a smaller batch")
    if engine.places_layers and not deployment.device.shared_memory:
        remedies.append("more offload" if deployment.offload else 'offload to a "host"')
    return (
        f"It does not fit in memory: it needs {needed_gb:.{decimals}f} GB, and {offers} "
        f"{max(offered_gb, 0):.{decimals}f} GB. Try {', '.join(remedies)} or a smaller model."
    )


def _decimals_that_differ(first: float, second: float) -> int:
    """The fewest decimals, from one up, with which two numbers do not look the same.

    >>> _decimals_that_differ(24.12, 24.08), _decimals_that_differ(30.0, 24.0)
    (2, 1)
    """
    for decimals in range(1, _MOST_DECIMALS):
        if round(first, decimals) != round(second, decimals):
            return decimals
    return _MOST_DECIMALS


def host_out_of_memory(needed_bytes: float, offered_bytes: float) -> str:
    return (
        f"It does not fit in the host's memory: it needs {needed_bytes / 1e9:.1f} GB there, and has "
        f"{offered_bytes / 1e9:.1f} GB."
    )


def too_few_owned(device: Device, needed: int, owned: int) -> str:
    return f"It needs {needed} of {device.name}, and you own {owned}."


def demand_unmet(device: Device, share_met: float) -> str:
    return f"All that you own of {device.name} meets {share_met:.0%} of the demand."


def context_too_long(model: LanguageModel, context_tokens: int) -> str:
    return f"A context of {context_tokens:,} tokens passes the {model.max_context:,} of {model.name}."


def cannot_offload(engine: Engine) -> str:
    return f"{engine.name} cannot keep blocks in the host's memory."


# HTP and placement


def htp_out_of_memory(device: Device, needed_mb: float, offered_mb: float) -> str:
    return f"It needs {needed_mb / 1000:.3g} GB, and {device.name} offers {offered_mb / 1000:.3g} GB."


def pool_exhausted(peak_mb: float, cap_mb: float) -> str:
    return f"The memory pool is exhausted: it needs {peak_mb:.4g} MB, and its cap is {cap_mb:g} MB."


def placement_out_of_memory(device_name: str, needed_bytes: float, offered_bytes: float) -> str:
    return (
        f"It does not fit in memory: it needs {needed_bytes / 1e9:.5g} GB on {device_name}, which "
        f"offers {offered_bytes / 1e9:.5g} GB."
    )
