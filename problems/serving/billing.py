"""The bill as a manager asks for it: over the hours of a day, for each kind of token, and beside an API's."""

from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Values
from moosearch.design.autoscaling import Autoscaling
from moosearch.design.traffic import SECONDS_PER_HOUR, Traffic
from moosearch.hardware.pricing import HOURS_PER_MONTH, ApiPrice
from moosearch.search.metrics import Metric

from .settings import ServingSettings

#: What the API would charge for the whole demand. It is the same for every design.
API_BILL = Metric("api_usd_per_month", "USD/month")
#: The mean rate of requests at which the API's bill equals the design's.
BREAK_EVEN = Metric("break_even_requests_per_second", "requests/s")


@dataclass(frozen=True)
class Billing:
    """What turns a design's replicas and their price into its bills."""

    #: The demand over the whole day, or None if the config states none.
    mean_requests_per_second: float | None
    #: The mean lengths of a request and of its reply.
    prompt_tokens: float
    output_tokens: float
    api_price: ApiPrice | None
    #: None where the replicas run all day.
    autoscaling: Autoscaling | None = None
    #: The share of the prompts' tokens that earlier requests already sent.
    repeated_share: float = 0.0

    @classmethod
    def of(cls, settings: ServingSettings, traffic: Traffic | None) -> "Billing":
        if traffic is None:
            rate = settings.requests_per_second
            return cls(rate, settings.prompt_tokens, settings.output_tokens, settings.api_price)
        return cls(
            mean_requests_per_second=traffic.requests_per_second * traffic.mean_hourly_share,
            prompt_tokens=traffic.mean_lengths.prompt_tokens,
            output_tokens=traffic.mean_lengths.output_tokens,
            api_price=settings.api_price,
            autoscaling=Autoscaling.following(traffic) if settings.autoscale else None,
            repeated_share=traffic.hit_rate,
        )

    @property
    def metrics(self) -> list[Metric]:
        """Those that `beside_the_api` gives."""
        if self.api_price is None:
            return []
        return [API_BILL, BREAK_EVEN] if self.mean_requests_per_second else [BREAK_EVEN]

    def paid_replicas(self, replicas: Floats) -> Floats:
        """The mean count that runs, of fleets that have so many ``replicas`` in the busiest hour."""
        return replicas if self.autoscaling is None else self.autoscaling.mean_replicas(replicas)

    def beside_the_api(self, usd_per_hour: Floats) -> Values:
        """The `metrics` of designs that cost so much on average, with all their replicas."""
        if self.api_price is None:
            return {}
        usd_per_request = self.api_price.usd_per_request(
            self.prompt_tokens, self.output_tokens, self.repeated_share
        )
        values = {BREAK_EVEN.name: usd_per_hour / SECONDS_PER_HOUR / usd_per_request}
        if self.mean_requests_per_second:
            requests_per_month = self.mean_requests_per_second * SECONDS_PER_HOUR * HOURS_PER_MONTH
            values[API_BILL.name] = np.full(usd_per_hour.shape, requests_per_month * usd_per_request)
        return values

    def token_prices(self, usd_per_million_requests: float, prompt_share: float) -> dict[str, float]:
        """A design's cost, divided between its input and its output tokens.

        ``prompt_share`` is the share of a full replica's time that goes to prompts. Idle time is divided in
        the same proportion, so the two prices add up to the whole bill.
        """
        for_prompts = usd_per_million_requests * prompt_share
        for_replies = usd_per_million_requests - for_prompts
        return {
            "usd_per_million_input_tokens": for_prompts / self.prompt_tokens,
            "usd_per_million_output_tokens": for_replies / self.output_tokens,
        }
