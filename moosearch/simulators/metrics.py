"""The seven objectives, each defined once. Every problem reports what its simulator found through these."""

import numpy as np

from moosearch.arrays import Floats


def accuracy_from_kl(kl: Floats) -> Floats:
    """A language model's, in percent: its perplexity uncompressed, over its perplexity now.

    >>> accuracy_from_kl(np.log([1.0, 2.0])).tolist()
    [100.0, 50.0]
    """
    return 100 * np.exp(-kl)


def accuracy_from_penalty(penalty: Floats) -> Floats:
    """That of a layer table or an ONNX graph, in percent.

    >>> accuracy_from_penalty(np.array([0.0, 25.0, 250.0])).tolist()
    [100.0, 75.0, 0.0]
    """
    return np.clip(100 - penalty, 0.0, 100.0)


def objectives(
    accuracy: Floats,
    *,
    stored_bytes: Floats,
    memory_bytes: Floats,
    latency_ms: Floats,
    requests_per_s: Floats,
    joules_per_request: Floats,
    usd_per_hour: Floats,
) -> dict[str, Floats]:
    """The seven in their standard units, with the power and the hourly price that go with them."""
    return {
        "accuracy": accuracy,
        "size": stored_bytes / 1e9,
        "cost": 1e6 * usd_per_hour / (3600 * requests_per_s),
        "throughput": requests_per_s,
        "latency": latency_ms,
        "memory": memory_bytes / 1e9,
        "energy": joules_per_request,
        "power": joules_per_request * requests_per_s,
        "usd_per_hour": usd_per_hour,
    }
