"""Fits the HTP's efficiencies to the measured latencies of whole networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from moosearch.hardware.device import Device
from moosearch.models.graph import Graph
from moosearch.simulators.htp.fusion import fuse
from moosearch.simulators.htp.kernels import Efficiencies, Work, group_work, htp_formats

# In the order of the fields of `Efficiencies`. The 8 Gen 3's HTP reads about 60 of its 76.8 GB/s.
_LOWEST = (0.1, 0.1, 1.0, 0.0)
_START = (0.6, 0.6, 10.0, 2.0)
_HIGHEST = (1.0, 0.8, 200.0, 50.0)
# Errors above about this share count linearly, so that one odd network does not decide the fit.
_ROBUST_SCALE = 0.1


@dataclass(frozen=True)
class Measurement:
    network: str
    device: Device
    work: Work
    latency_ms: float

    @classmethod
    def of(cls, graph: Graph, device: Device, precision: str, latency_ms: float) -> "Measurement":
        graph = graph.without_views()
        return cls(graph.name, device, group_work(graph, fuse(graph), htp_formats()[precision]), latency_ms)

    def predicted_ms(self, efficiencies: Efficiencies) -> float:
        return float(self.work.milliseconds(self.device, efficiencies).sum())


def fit_efficiencies(measurements: Sequence[Measurement]) -> Efficiencies:
    def log_errors(parameters: Sequence[float]) -> list[float]:
        return [np.log(row.predicted_ms(Efficiencies(*parameters)) / row.latency_ms) for row in measurements]

    bounds = (_LOWEST, _HIGHEST)
    best = least_squares(
        log_errors, _START, bounds=bounds, x_scale=_START, loss="soft_l1", f_scale=_ROBUST_SCALE
    )
    return Efficiencies(*best.x.tolist())


def held_out_predictions_ms(measurements: Sequence[Measurement]) -> list[float]:
    """Each row's latency from a fit to the other networks alone."""
    fits = {
        network: fit_efficiencies([row for row in measurements if row.network != network])
        for network in {row.network for row in measurements}
    }
    return [row.predicted_ms(fits[row.network]) for row in measurements]
