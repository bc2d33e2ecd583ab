"""A stated demand, met by whole copies of a design."""

from typing import Annotated

import numpy as np
from pydantic import Field

from moosearch.arrays import Values
from moosearch.hardware.pricing import HOURS_PER_MONTH
from moosearch.inputs.schema import Positive
from moosearch.search.metrics import Metric

Demand = Annotated[
    Positive | None, Field(description="The demand, met by whole copies. It adds replicas and usd_per_month.")
]
# A demand of exactly three copies must not buy a fourth for a rounding error.
_ROUNDING = 1 - 1e-12


def demand_metrics(requests_per_second: float | None) -> list[Metric]:
    return [Metric("replicas"), Metric("usd_per_month", "USD/month")] if requests_per_second else []


def with_demand(values: Values, requests_per_second: float | None) -> Values:
    """``values`` with the `demand_metrics`.

    >>> one = {"throughput": np.array([0.7]), "usd_per_hour": np.array([1.0])}
    >>> with_demand(one, 2.1)["usd_per_month"].tolist()
    [2190.0]
    """
    if not requests_per_second:
        return values
    replicas = np.ceil(requests_per_second / values["throughput"] * _ROUNDING)
    return values | {
        "replicas": replicas,
        "usd_per_month": replicas * values["usd_per_hour"] * HOURS_PER_MONTH,
    }


#: Why these are no metrics in a run without a demand.
WITHOUT_DEMAND = dict.fromkeys(("replicas", "usd_per_month"), "needs the key requests_per_second.")
