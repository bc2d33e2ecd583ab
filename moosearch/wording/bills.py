"""What is said of a service's bill: its hours, its tokens' prices, and what an API would charge."""

from collections.abc import Sequence

from moosearch.search.metrics import Metric

NOTHING_TO_FOLLOW = (
    "Every hour has the same load, so autoscale changes nothing. Give traffic.hourly, or a longer trace."
)
OWNED_WHILE_IDLE = (
    "Owned devices cost the same while they are idle, so autoscale saves money only if other work takes them."
)
_USD = Metric("bill", "USD")
_RATE = Metric("rate", "requests a second")


def scaling_sentence(replicas_by_hour: Sequence[int]) -> str:
    """
    >>> scaling_sentence([2, 3, 10])
    'The copies follow the hour, from 2 to 10, and 5 run on average.'
    """
    mean = sum(replicas_by_hour) / len(replicas_by_hour)
    fewest, most = min(replicas_by_hour), max(replicas_by_hour)
    return f"The copies follow the hour, from {fewest:,} to {most:,}, and {mean:.3g} run on average."


def pools_scaling_sentence(decode_by_hour: Sequence[int], prefill_by_hour: Sequence[int]) -> str:
    """
    >>> pools_scaling_sentence([1, 3], [2, 6])
    'The copies follow the hour: 1 to 3 decode (2 on average), and 2 to 6 prefill (4 on average).'
    """
    decode, prefill = (
        f"{min(counts):,} to {max(counts):,} {work} ({sum(counts) / len(counts):.3g} on average)"
        if len(set(counts)) > 1
        else f"{counts[0]:,} {work}"
        for work, counts in (("decode", decode_by_hour), ("prefill", prefill_by_hour))
    )
    return f"The copies follow the hour: {decode}, and {prefill}."


def token_prices_sentence(input_usd: float, output_usd: float) -> str:
    return (
        f"That comes to {_USD.format(input_usd, 3)} for a million input tokens "
        f"and {_USD.format(output_usd, 3)} for a million output tokens."
    )


def api_sentence(api_usd_per_month: float | None, break_even_per_s: float, capacity_per_s: float) -> str:
    """How a design compares with an API.

    Args:
        api_usd_per_month: The API's bill, or None if there is no demand to bill.
        break_even_per_s: The mean rate at which the two bills are equal.
        capacity_per_s: The highest mean rate that the design can serve.
    """
    rate = _RATE.format(break_even_per_s, 3)
    verdict = f"The API costs as much as this design at a mean of {rate}"
    if break_even_per_s > capacity_per_s:
        verdict += ", which is more than the design can serve"
    if api_usd_per_month is None:
        return f"{verdict}."
    return f"The same requests would cost {_USD.format(api_usd_per_month)}/month from the API. {verdict}."
