from dataclasses import astuple

import numpy as np
import pytest

from benchmarks.htp_efficiencies import Measurement, fit_efficiencies, held_out_predictions_ms
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.readers.onnx_graph import read_onnx_graph
from moosearch.simulators.htp.kernels import Efficiencies, Work, built_in_fit, htp_formats

DEVICE = resolve_device("sd-8-gen-3-htp")
TRUTH = Efficiencies(0.5, 0.5, 10.0, 3.0)


@pytest.mark.parametrize(("precision", "arithmetic_ms"), [("FP16", 17 / 6), ("W8A16", 2.0), ("W8A8", 1.0)])
def test_each_roof_by_hand(precision, arithmetic_ms):
    # Half of 12 TFLOPS or 34 TOPS, half of 76.8 GB/s, and 10 x 12 GB/s.
    work = Work(
        htp_formats()[precision], np.array([17e9, 1, 1]), np.array([1, 38.4e6, 1]), np.array([1, 1, 60e6])
    )
    assert work.milliseconds(DEVICE, TRUTH) == pytest.approx([arithmetic_ms + 0.003, 1.003, 0.503])


def test_the_fit_recovers_known_efficiencies_and_ignores_the_network_left_out():
    rows = []
    for name in ("resnet50", "vgg19", "squeezenet", "shufflenet", "inception_v1"):
        graph = read_onnx_graph(f"onnx:{name}")
        for precision in ("FP16", "W8A8"):
            latency_ms = Measurement.of(graph, DEVICE, precision, 1.0).predicted_ms(TRUTH)
            rows.append(
                Measurement.of(graph, DEVICE, precision, latency_ms * (3 if name == "resnet50" else 1))
            )
    assert astuple(fit_efficiencies(rows[2:])) == pytest.approx(astuple(TRUTH), rel=0.01)
    assert held_out_predictions_ms(rows)[0] == pytest.approx(rows[0].latency_ms / 3, rel=0.01)


@pytest.mark.real
def test_each_published_network_left_out_is_within_30_percent_at_the_median(shared, root, monkeypatch):
    monkeypatch.syspath_prepend(root / "benchmarks")
    import htp_fit

    rows = htp_fit.measurements()
    errors = np.array(held_out_predictions_ms(rows)) / [row.latency_ms for row in rows] - 1
    assert len(rows) == 20 and np.median(np.abs(errors)) <= 0.30
    assert astuple(fit_efficiencies(rows)) == pytest.approx(
        tuple(built_in_fit()["efficiencies"].values()), rel=0.05
    )
