"""The requests that a service receives: when they arrive, and how long they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from pydantic import InstanceOf

from moosearch.arrays import Floats
from moosearch.design.arrivals import STEADY, arrival_pattern, gap_quantiles
from moosearch.design.prefix_cache import History, PrefixCache
from moosearch.design.repeats import Repeats, described_repeats

_P99_SCORE = NormalDist().inv_cdf(0.99)
#: No log-normal distribution has a 99th percentile further above its mean.
MOST_P99_OVER_MEAN = math.exp(_P99_SCORE**2 / 2)
#: A long tail ends here unless it is given an end, since a server needs a context length.
_LAST_SCORE = NormalDist().inv_cdf(0.999)
#: So many requests stand for a described traffic. 160 of them lie beyond a 99th percentile.
SAMPLED_REQUESTS = 16_000
SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class Lengths:
    """A distribution of token counts: log-normal if it has a `p99`, and else uniform between its ends."""

    mean: float
    least: int
    most: int
    p99: float | None = None

    @classmethod
    def uniform(cls, least: int, most: int) -> "Lengths":
        return cls((least + most) / 2, least, most)

    @classmethod
    def of(cls, tokens: Floats) -> "Lengths":
        """What sums up recorded lengths."""
        return cls(
            float(tokens.mean()), int(tokens.min()), int(tokens.max()), float(np.quantile(tokens, 0.99))
        )

    @classmethod
    def long_tailed(cls, mean: float, p99: float, least: int = 1, most: int | None = None) -> "Lengths":
        """Without ``most``, the tail ends at its 99.9th percentile.

        >>> Lengths.long_tailed(2000, 8000).most
        13675
        """
        spread = _log_spread(mean, p99)
        return cls(mean, least, most or math.ceil(p99 * math.exp(spread * (_LAST_SCORE - _P99_SCORE))), p99)

    def at(self, shares: Floats) -> Floats:
        """The length that each share of the requests does not exceed."""
        if self.p99 is None:
            return np.floor(self.least + shares * (self.most - self.least + 1))
        from scipy.special import ndtri

        tokens = self.p99 * np.exp(_log_spread(self.mean, self.p99) * (ndtri(shares) - _P99_SCORE))
        return np.asarray(np.clip(np.round(tokens), self.least, self.most))

    def describe(self) -> str:
        if self.p99 is not None:
            return f"{self.mean:,.0f} (p99 {self.p99:,.0f})"
        return f"{self.least:,}" if self.least == self.most else f"{self.least:,} to {self.most:,}"


def _log_spread(mean: float, p99: float) -> float:
    """The lesser root of ``log(p99 / mean) = score * spread - spread ** 2 / 2``."""
    return _P99_SCORE - math.sqrt(max(_P99_SCORE**2 - 2 * math.log(p99 / mean), 0.0))


class MeanLengths(NamedTuple):
    prompt_tokens: float
    output_tokens: float


@dataclass(frozen=True, eq=False)
class Requests:
    """Requests in order of arrival, with an entry in each array."""

    arrival_s: Floats
    prompt_tokens: Floats
    output_tokens: Floats
    #: The first tokens of each prompt that are not computed, and those of them that come from the host's
    #: memory. Both are None where prompts repeat nothing but a prefix that they all share.
    cached_tokens: Floats | None = None
    loaded_tokens: Floats | None = None

    @classmethod
    def joined(cls, parts: Sequence["Requests"]) -> "Requests":
        """The requests of all ``parts``, one part after another."""
        names = parts[0]._arrays
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def __len__(self) -> int:
        return len(self.arrival_s)

    def take(self, index: Any) -> "Requests":
        return Requests(**{name: array[index] for name, array in self._arrays.items()})

    def slowed(self, factor: float) -> "Requests":
        return replace(self, arrival_s=self.arrival_s * factor)

    def cached_with(self, prefix_tokens: int) -> Floats:
        """`cached_tokens`, or else a shared prefix of that length, short of a prompt's last token."""
        if self.cached_tokens is None:
            return np.minimum(prefix_tokens, self.prompt_tokens - 1)
        return self.cached_tokens

    @property
    def _arrays(self) -> dict[str, Floats]:
        return {name: array for name, array in vars(self).items() if array is not None}


@dataclass(frozen=True, eq=False)
class Trace:
    """Every usable request of a file."""

    name: str
    #: In order of arrival, in the recorded seconds since the first. Lengths are whole numbers from 1 up.
    requests: Requests
    #: The rows that were left out, such as those with a blank length or no prompt.
    skipped_rows: int = 0
    #: The tokens with which all prompts start, where the file has hashes that tell.
    shared_prefix_tokens: int = 0
    #: All that the hashes say of what each prompt has in common with earlier ones, if that is anything.
    repeats: Repeats | None = None

    @cached_property
    def longest_repeat_tokens(self) -> float:
        """The most that any prompt has in common with an earlier one."""
        if self.repeats is None:
            return 0.0
        return float(self.repeats.found_tokens(math.inf, len(self.requests)).max())

    @property
    def span_s(self) -> float:
        return float(self.requests.arrival_s[-1])

    @property
    def requests_per_second(self) -> float:
        """The mean rate, as recorded."""
        return (len(self.requests) - 1) / self.span_s

    def most_requests_per_second(self, window_s: float) -> float:
        """The recorded rate in the busiest window of that length."""
        arrival_s = self.requests.arrival_s
        in_window = np.searchsorted(arrival_s, arrival_s + window_s) - np.arange(len(arrival_s))
        return float(in_window.max() / window_s)


@dataclass(frozen=True)
class Traffic:
    """What arrives at all the replicas of a service together."""

    #: With an `hourly` profile, the rate in the busiest hour. All else then describes that hour too.
    requests_per_second: float
    prompt_tokens: Lengths
    output_tokens: Lengths
    #: The coefficient of variation of the gaps: 0 for even ones, 1 for Poisson arrivals.
    burstiness: float = 1.0
    #: How many of each prompt's first tokens are the same for all requests.
    shared_prefix_tokens: int = 0
    #: If there is one, its requests are replayed, and the fields above only sum it up.
    trace: InstanceOf[Trace] | None = None
    seed: int = 0
    #: If it is set, the requests that are longer are cut to it.
    context_tokens: int | None = None
    #: For one server, the tokens of the shared prefix that it computes again for every request.
    lost_prefix_tokens: int = 0
    #: How a trace's load swings: see `arrivals.ArrivalPattern`.
    relative_loads: tuple[float, ...] = STEADY
    #: Each hour's rate from midnight, as a share of the busiest hour's. It is empty if all hours are alike.
    hourly: tuple[float, ...] = ()
    #: The share of the prompts' tokens that earlier requests sent, with the shared prefix. If it is set, it
    #: takes the place of a trace's hashes.
    cached_share: float | None = None
    #: The mean time after which those tokens are sent again. With None, any cache is taken to hold them.
    reuse_after_s: float | None = None
    #: For one design, its caches. None stands for an unlimited one that reuses every token.
    cache: PrefixCache | None = None

    @classmethod
    def replaying(cls, trace: Trace) -> "Traffic":
        requests = trace.requests
        pattern = arrival_pattern(requests.arrival_s, requests.prompt_tokens, requests.output_tokens)
        return cls(
            trace.requests_per_second,
            Lengths.of(requests.prompt_tokens),
            Lengths.of(requests.output_tokens),
            pattern.burstiness,
            trace.shared_prefix_tokens,
            trace,
            relative_loads=pattern.relative_loads,
        )

    @property
    def swings(self) -> bool:
        """Whether its rate rises and falls by more than chance would make it."""
        return self.relative_loads != STEADY

    @cached_property
    def peak_load(self) -> float:
        """The load of the busiest stretch, over the mean."""
        return max(self.relative_loads)

    @property
    def mean_hourly_share(self) -> float:
        """The mean rate of the day, over `requests_per_second`."""
        return sum(self.hourly) / len(self.hourly) if self.hourly else 1.0

    @property
    def span_s(self) -> float:
        """How long its `requests` take to arrive at its own rate."""
        return float(np.ptp(self.requests.arrival_s)) / self.requests_per_second

    @cached_property
    def requests(self) -> Requests:
        """The requests that stand for it, at one a second on average."""
        return self.sample(SAMPLED_REQUESTS)

    @cached_property
    def longest_request_tokens(self) -> int:
        if self.trace:
            return int((self.requests.prompt_tokens + self.requests.output_tokens).max())
        return self.prompt_tokens.most + self.output_tokens.most

    @cached_property
    def mean_lengths(self) -> MeanLengths:
        requests = self.requests
        return MeanLengths(float(requests.prompt_tokens.mean()), float(requests.output_tokens.mean()))

    @cached_property
    def running_context_tokens(self) -> float:
        """The mean context of a running request. Long replies run for longer, and so count for more."""
        prompts, outputs = self.requests.prompt_tokens, self.requests.output_tokens
        return float(np.average(prompts + outputs / 2, weights=outputs))

    @property
    def cached_prefix_tokens(self) -> int:
        return self.shared_prefix_tokens - self.lost_prefix_tokens

    @cached_property
    def mean_cached_tokens(self) -> float:
        """The tokens of a prompt that are not computed. Unless `cache` has a size, it is unlimited."""
        return float(self.cached_tokens(self.requests).mean())

    @cached_property
    def mean_shared_tokens(self) -> float:
        """The part of those which all running requests share, and which a paged cache holds only once."""
        return float(np.minimum(self.cached_prefix_tokens, self.requests.prompt_tokens - 1).mean())

    @cached_property
    def hit_rate(self) -> float:
        """The share of prompt tokens that are not computed. Unless `cache` has a size, it is unlimited."""
        return self.mean_cached_tokens / self.mean_lengths.prompt_tokens

    @cached_property
    def repeats_history(self) -> bool:
        """Whether prompts repeat more than the shared prefix, as the turns of a conversation do."""
        if self.cached_share is not None:
            return self._history_share > 0
        return self.trace is not None and self.trace.longest_repeat_tokens > self.shared_prefix_tokens

    @property
    def reuses_prompts(self) -> bool:
        """Whether a prefix cache is of any use."""
        return self.shared_prefix_tokens > 0 or self.repeats_history

    @property
    def needs_cache_room(self) -> bool:
        """Whether a larger cache may find more of its prompts."""
        return self.repeats_history and (self.cached_share is None or self.reuse_after_s is not None)

    def sample(self, count: int) -> Requests:
        """``count`` requests at one a second on average, or all of a trace's.

        Gaps and lengths are evenly spaced quantiles in a random order, so only the order depends on the seed.
        """
        if self.trace:
            recorded = self.trace.requests.slowed(self.trace.requests_per_second)
            return self._with_hits(self._cut(recorded))
        random, shares = np.random.default_rng(self.seed), (np.arange(count) + 0.5) / count
        gaps = random.permutation(gap_quantiles(shares, self.burstiness))
        prompts = random.permutation(self.prompt_tokens.at(shares))
        outputs = random.permutation(self.output_tokens.at(shares))
        return self._with_hits(self._cut(Requests(np.cumsum(gaps / gaps.mean()), prompts, outputs)))

    def first(self, count: int) -> Requests:
        """At most ``count`` requests at the traffic's own rate, from time 0: a short run of it."""
        requests = self.sample(count).take(slice(count))
        return replace(
            requests, arrival_s=(requests.arrival_s - requests.arrival_s[0]) / self.requests_per_second
        )

    def cached_tokens(self, requests: Requests) -> Floats:
        """The part of each prompt that is not computed, for some of its own requests."""
        return requests.cached_with(self.cached_prefix_tokens)

    def repeats_in(self, requests: Requests) -> Repeats | None:
        """What the prompts of a whole `sample` repeat. With `cached_share`, past the shared prefix."""
        if self.cached_share is None:
            return self.trace.repeats if self.trace else None
        if not self.repeats_history:
            return None
        return described_repeats(
            requests.prompt_tokens,
            shared_tokens=self.shared_prefix_tokens,
            history_share=self._history_share,
            requests_between=self.requests_per_second * (self.reuse_after_s or 0.0),
            seed=self.seed,
        )

    def in_caches_of(self, device_tokens: float, total_tokens: float) -> "Traffic":
        """The same traffic, where the caches of all replicas hold so many tokens of prompts."""
        cache = replace(self.cache or PrefixCache(), device_tokens=device_tokens, total_tokens=total_tokens)
        return replace(self, cache=cache)

    def describe(self) -> str:
        """Words that follow "The traffic is"."""
        if self.trace:
            pattern = self._describe_trace(self.trace)
        else:
            named = {0.0: "evenly spaced", 1.0: "Poisson"}
            pattern = ", " + named.get(self.burstiness, f"with a burstiness of {self.burstiness:g}")
        shared = f" ({self.shared_prefix_tokens:,} shared)" if self.shared_prefix_tokens else ""
        text = (
            f"{self.requests_per_second:.4g} requests a second{pattern}, of "
            f"{self.prompt_tokens.describe()} prompt tokens{shared} and {self.output_tokens.describe()} "
            "output tokens"
        )
        if self.hourly:
            mean_per_s = self.requests_per_second * self.mean_hourly_share
            text += f". That is its busiest hour, and the day's mean is {mean_per_s:.4g} a second"
        return text

    def _describe_trace(self, trace: Trace) -> str:
        """Its peak rate, its span and its rows, so that a misread time shows."""
        speed = self.requests_per_second / trace.requests_per_second
        span_s = trace.span_s / speed
        # A short trace has too few minutes to tell a peak from the mean.
        window_s = min(60.0, span_s / 10)
        window = "minute" if window_s == 60 else duration_text(window_s)
        peak = speed * trace.most_requests_per_second(window_s * speed)
        text = (
            f" on average and {peak:.4g} in its busiest {window}, "
            f"replaying the {len(trace.requests):,} in {trace.name} over {duration_text(span_s)}"
        )
        remarks = []
        if not math.isclose(speed, 1.0):
            remarks.append(f"at {speed:.3g} times the recorded rate")
        if trace.skipped_rows:
            remarks.append(
                f"without {trace.skipped_rows:,} of its rows, which lack a time, a length or a prompt"
            )
        return f"{text} ({', and '.join(remarks)})" if remarks else text

    def _cut(self, requests: Requests) -> Requests:
        if not self.context_tokens:
            return requests
        outputs = np.minimum(requests.output_tokens, self.context_tokens - 1)
        prompts = np.minimum(requests.prompt_tokens, self.context_tokens - outputs)
        return Requests(requests.arrival_s, prompts, outputs)

    @cached_property
    def _history_share(self) -> float:
        """The share of each prompt past the shared prefix that must repeat, to give `cached_share` in all."""
        if self.trace:
            prompts = self.trace.requests.prompt_tokens
        else:
            prompts = self.prompt_tokens.at((np.arange(SAMPLED_REQUESTS) + 0.5) / SAMPLED_REQUESTS)
        shared_tokens = np.minimum(prompts, self.shared_prefix_tokens).mean()
        history_tokens = (self.cached_share or 0.0) * prompts.mean() - shared_tokens
        return float(history_tokens / (prompts.mean() - shared_tokens)) if history_tokens >= 0.5 else 0.0

    def _with_hits(self, requests: Requests) -> Requests:
        """A whole sample, with what `cache` holds of each prompt. The last token is always computed."""
        repeats = self.repeats_in(requests)
        if repeats is None:
            return requests
        shared_tokens = self.shared_prefix_tokens
        if self.cached_share is None:
            is_given = self.trace is not None and shared_tokens > self.trace.shared_prefix_tokens
            lengths = requests.prompt_tokens, requests.output_tokens
            history = History.recorded(repeats, *lengths, shared_tokens, is_prefix_given=is_given)
        else:
            history = History.described(repeats, shared_tokens, fits_any_cache=self.reuse_after_s is None)
        on_devices, cached = (
            np.minimum(tokens, requests.prompt_tokens - 1)
            for tokens in (self.cache or PrefixCache()).hits(history, self.cached_prefix_tokens)
        )
        return replace(requests, cached_tokens=cached, loaded_tokens=cached - on_devices)


def duration_text(seconds: float) -> str:
    """In the largest unit of which it has two or more.

    >>> duration_text(90), duration_text(86_400)
    ('90 seconds', '24 hours')
    """
    units = {"days": 86_400, "hours": 3600, "minutes": 60}
    unit = next((unit for unit, size in units.items() if seconds >= 2 * size), "seconds")
    count = seconds / units.get(unit, 1)
    return f"{count:.3g} {unit}" if count < 999 else f"{count:,.0f} {unit}"
