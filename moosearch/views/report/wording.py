"""How the report names a run's numbers, its demand and its commands."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from moosearch.runs.run import Run
from moosearch.search.metrics import Metric
from moosearch.views.front_data import numbers_of

#: What each word means, for a reader who has not seen the manual.
MEANINGS = {
    "accuracy": "How much of the uncompressed model's behaviour is kept. It is not a benchmark score.",
    "kl": "How far the predicted tokens' probabilities move from the uncompressed model's: the "
    "Kullback-Leibler divergence, in nats a token. 0 is no change, and accuracy follows from it.",
    "score": "The model's published or stated score, times its accuracy.",
    "size": "The weights, as stored.",
    "memory": "All that it needs while it runs: weights, cache and working space.",
    "cost": "The price of a million requests.",
    "throughput": "The requests that it finishes in a second.",
    "latency": "The time of one whole request.",
    "ttft_ms": "The time to the first token.",
    "tpot_ms": "The time for each later token.",
    "tokens_per_second": "The speed at which one user sees the reply.",
    "energy": "What the devices spend on one request.",
    "batch": "The requests that are served together.",
    "replicas": "The whole copies of the design that meet the demand.",
    "front": "The designs that no other beats in every objective at once.",
    "knee": "The design on the front that balances the objectives best.",
    "baseline": "What one would choose without a search, such as one format for every layer.",
    "hypervolume": "How much of the objectives' space the front covers. It levels off as the search settles.",
}
# These are simulated, so a missing error is an unknown one and not none.
_ESTIMATED = ("accuracy", "cost", "throughput", "latency", "energy", "power", "ttft_ms", "tpot_ms")
_OF_ONE_REPLICA = ("throughput", "memory", "power", "usd_per_hour", "devices")
_OF_ALL_REPLICAS = ("total_throughput", "usd_per_month")
_OFTEN_ASKED = ("tokens_per_second", "ttft_p99_ms", "replicas", "usd_per_month", "usd_per_million_tokens")
_SMALLER_UNITS = {"GB": "MB", "J/request": "mJ/request"}


@dataclass(frozen=True)
class Number:
    """A metric as the report shows it: multiplied by ``scale``, in ``unit``."""

    metric: Metric
    unit: str
    scale: float
    #: Which copies of a design it counts, where a run has several.
    scope: str

    @property
    def name(self) -> str:
        return self.metric.name

    @property
    def label(self) -> str:
        return f"{self.name}, {self.scope}" if self.scope else self.name

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    @property
    def is_estimated(self) -> bool:
        return self.name in _ESTIMATED


def shown_numbers(run: Run) -> dict[str, Number]:
    scopes = dict.fromkeys(_OF_ONE_REPLICA, "one replica") | dict.fromkeys(_OF_ALL_REPLICAS, "all replicas")
    numbers = {}
    for name, metric in numbers_of(run).items():
        is_small = metric.unit in _SMALLER_UNITS and run.front[name].max() < 0.5
        unit, scale = (_SMALLER_UNITS[metric.unit], 1e3) if is_small else (metric.unit, 1.0)
        numbers[name] = Number(metric, unit, scale, scopes.get(name, "") if "replicas" in run.metrics else "")
    return numbers


def leading_names(run: Run) -> list[str]:
    """The numbers that tables and filters have room for."""
    asked = [name for name in _OFTEN_ASKED if name in run.metrics and run.front[name].notna().any()]
    names = [
        *(metric.name for metric in run.objectives),
        *(limit.metric.name for limit in run.limits),
        *asked,
    ]
    return list(dict.fromkeys(names))


def demand_sentences(run: Run) -> list[str]:
    config = run.config
    if traffic := config.get("traffic"):
        return [f"Traffic: {_in_words(traffic)}."]
    if rate := config.get("requests_per_second"):
        return [f"Demand: {rate:,g} requests a second, met by whole replicas of a design."]
    return []


def _in_words(value: object) -> str:
    """
    >>> _in_words({"output_tokens": {"min": 300, "max": 300}, "shared_prefix_tokens": 1200})
    'output tokens (300), shared prefix tokens 1,200'
    """
    if not isinstance(value, dict):
        return f"{value:,g}" if isinstance(value, int | float) else Path(str(value)).name
    if value.get("min") and value["min"] == value.get("max"):
        return _in_words(value["min"])
    parts = (
        f"{key.replace('_', ' ')} " + (f"({_in_words(item)})" if isinstance(item, dict) else _in_words(item))
        for key, item in value.items()
        if item
    )
    return ", ".join(parts)


def folder_word(run: Run) -> str:
    """The run's folder in a command. The report travels, so it gives no path beyond the current folder."""
    folder, here = run.folder.resolve(), Path.cwd().resolve()
    text = folder.relative_to(here).as_posix() if folder.is_relative_to(here) else folder.name
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def sketch_warning(run: Run) -> str | None:
    """What the run says of a front that its budget left unfinished."""
    warning = run.info.get("warning")
    return warning.replace(shlex.quote(str(run.folder)), folder_word(run)) if warning else None
