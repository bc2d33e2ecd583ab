"""Predicted against measured HTP latency, with each network left out of the fit in turn.

It builds the networks with transformers, so it needs the profile and onnx extras. With --write it also stores
the fit to all of them as the built-in one.
"""

import sys
import tempfile
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
import transformers
from common import ROOT, print_table, reference_file
from htp_efficiencies import Measurement, fit_efficiencies, held_out_predictions_ms

from moosearch.hardware.catalogue import resolve_device
from moosearch.inputs.storage import write_json
from moosearch.inputs.tables import read_table
from moosearch.models.readers.onnx_graph import read_onnx_graph

NETWORKS = {
    "resnet50": ("resnet", {}),
    "resnet18": ("resnet", {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}),
    "mobilenet_v2": ("mobilenet_v2", {"tf_padding": False}),
    "efficientnet_b0": (
        "efficientnet",
        {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280},
    ),
    "vit": ("vit", {"attn_implementation": "eager"}),
}
PRECISIONS = {"float": "FP16", "w8a16": "W8A16", "w8a8": "W8A8"}


def graph_of(name, folder):
    model_type, keys = NETWORKS[name]
    config = transformers.AutoConfig.for_model(model_type, num_labels=1000, **keys)
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    path = Path(folder) / f"{name}.onnx"
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        # The exporter stores equal tensors once, and freshly made biases are all zero.
        for parameter in model.parameters():
            parameter.normal_(std=0.02)
        torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, dynamo=False, opset_version=17)
    return read_onnx_graph(str(path))


def measurements():
    table = read_table(reference_file("measurements/htp.csv"))
    with tempfile.TemporaryDirectory() as folder:
        graphs = {name: graph_of(name, folder) for name in NETWORKS}
    columns = *map(table.texts, ("model", "device", "format")), table.numbers("latency_ms")
    return [
        Measurement.of(graphs[network], resolve_device(device), PRECISIONS[fmt], latency_ms)
        for network, device, fmt, latency_ms in zip(*columns, strict=True)
        if network in graphs
    ]


def main():
    rows = measurements()
    fitted, held_out = fit_efficiencies(rows), held_out_predictions_ms(rows)
    errors = [predicted / row.latency_ms - 1 for row, predicted in zip(rows, held_out, strict=True)]
    print_table(
        ["network", "device", "precision", "measured, ms", "left out, ms", "error", "error in the fit"],
        [
            [
                *(row.network, row.device.short_name, row.work.fmt.name, row.latency_ms),
                *(
                    f"{predicted:.3f}",
                    f"{error:+.0%}",
                    f"{row.predicted_ms(fitted) / row.latency_ms - 1:+.0%}",
                ),
            ]
            for row, predicted, error in zip(rows, held_out, errors, strict=True)
        ],
    )
    median, worst = np.median(np.abs(errors)), np.abs(errors).max()
    print(f"\nLeft out: median error {median:.1%} (target: at most 30%), worst {worst:.0%}.\n{fitted}")
    if "--write" in sys.argv:
        document = {
            "source": "Fitted to Qualcomm AI Hub's measurements (quic/ai-hub-models 52c080d2, QAIRT 2.42.0).",
            "efficiencies": {name: round(value, 3) for name, value in asdict(fitted).items()},
            "devices": sorted({row.device.id for row in rows}),
            "median_error": round(median, 3),
            "worst_error": round(worst, 3),
        }
        write_json(ROOT / "moosearch" / "simulators" / "htp" / "data" / "fit.json", document)


if __name__ == "__main__":
    main()
