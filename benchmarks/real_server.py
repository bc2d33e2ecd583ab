"""A real llama-server under Poisson load, beside what was predicted after `calibrate`.

It serves SmolLM2 135M in Q8_0 on this machine's CPU, and needs llama.cpp on PATH and an idle machine.
The calibration sees only llama-batched-bench's static batches, and nothing of the server.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import command_line, print_table
from real_models import tiny_model

import moosearch as ms
from moosearch.deploy.llama_programs import thread_count

MODEL, SLOTS = "HuggingFaceTB/SmolLM2-135M-Instruct", 4
LENGTHS = {"prompt_tokens": {"min": 8, "max": 24}, "output_tokens": {"min": 4, "max": 12}}
SHOWN = ("latency_p50_ms", "latency_p90_ms", "ttft_p50_ms", "tpot_ms")


def calibrated(folder, model, repeats):
    """The keys of the model on this machine, and a run to keep its verifications in."""
    keys = {"model": model, "hardware": "host-cpu", "batch": SLOTS, "precisions": "Q8_0", "pruning": "none"}
    run = ms.optimize(**keys, budget="10evals", jobs=1, out=folder / "run")
    keys = {key: keys[key] for key in ("model", "hardware", "batch")}
    ms.export(run, ms.estimate(**keys, precision="F16"), out=folder / "f16", build=True)
    ms.export(
        run, ms.estimate(**keys, precision="Q8_0"), out=folder, build=True, gguf=folder / "f16/model.gguf"
    )
    sizes = ["-c", "512", "-npp", "8,24", "-ntg", "8", "-npl", ",".join(["1,2,3,4"] * repeats)]
    command = ["llama-batched-bench", "-m", folder / "model.gguf", "-t", str(thread_count()), *sizes]
    printed = subprocess.run(
        [*command, "--output-format", "jsonl"], capture_output=True, text=True, check=True
    )
    (folder / "bench.jsonl").write_text(
        "\n".join(line for line in printed.stdout.splitlines() if "speed_tg" in line)
    )
    print(
        ms.calibrate(
            folder / "bench.jsonl", folder / "fit.json", model=model, precision="Q8_0", hardware="host-cpu"
        )
    )
    return run, keys | {"precision": "Q8_0", "calibration": folder / "fit.json"}


def main():
    parser = command_line(__doc__, quick="a tiny model with random weights, one load, and a dozen requests")
    parser.add_argument("--requests", type=int, default=120, help="at each load")
    options = parser.parse_args()
    if not shutil.which("llama-server"):
        sys.exit("This benchmark needs llama-server on PATH.")
    with tempfile.TemporaryDirectory() as temporary:
        folder, rows = Path(temporary), []
        run, keys = calibrated(folder, *((tiny_model(folder), 1) if options.quick else (MODEL, 2)))
        capacity = ms.estimate(**keys, traffic=LENGTHS | {"requests_per_second": 0.01}).throughput
        for load in [0.6] if options.quick else [0.3, 0.6, 0.8]:
            design = ms.estimate(**keys, traffic=LENGTHS | {"requests_per_second": load * capacity})
            count = 12 if options.quick else options.requests
            table = ms.verify(run, design, requests=count, gguf=folder / "f16/model.gguf").table
            pairs = table.set_index("quantity").loc[list(SHOWN), ["predicted", "measured"]].to_numpy()
            cells = [f"{ours:,.0f} / {real:,.0f} ({ours / real - 1:+.0%})" for ours, real in pairs]
            rows.append([f"{load:.0%}", *cells, f"{os.getloadavg()[0]:.1f}"])
    print(f"Predicted capacity: {capacity:.2f} requests a second. Each cell is predicted / measured.")
    print_table(["load", *SHOWN, "the machine's load average"], rows)


if __name__ == "__main__":
    main()
