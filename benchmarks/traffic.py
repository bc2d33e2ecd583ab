"""Sizing for traffic: the closed form beside the simulation, picks beside presets, and speed."""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import ONE_CORE, ROOT, print_table

import moosearch as ms
from moosearch.simulators.queueing.simulation import TIMES

CHAT = ROOT / "experiments" / "chat-service.yaml"
#: Run in a child process, so that the peak memory is the reader's own.
READ_TRACE = """
import sys, time, psutil, resource
from moosearch.design.trace_file import read_trace
start = time.process_time()
rows = len(read_trace(sys.argv[1]).requests)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)
print(f"{rows:,} rows in {time.process_time() - start:.1f} processor seconds and {peak / 1e6:.0f} MB")
"""


def agreement(run, most):
    rows = run.front.iloc[np.unique(np.linspace(0, len(run.front) - 1, most).astype(int))]
    problem = run.problem
    genes = run._results.designs.genes[[run._names.index(name) for name in rows.name]]
    closed, simulated = (own.measure(genes) for own in (problem, problem.exact))
    errors = {name: np.abs(closed[name] / simulated[name] - 1) for name in TIMES}
    print(f"The closed form beside the simulation, on {len(rows)} of the front's {len(run.front)} designs:")
    print_table(
        ["number", "median error", "worst", "within 10 %"],
        [
            [name, f"{np.median(own):.1%}", f"{own.max():.0%}", f"{(own <= 0.1).mean():.0%}"]
            for name, own in errors.items()
        ],
    )


def against_presets(folder, needs):
    """For random needs, every preset at three caps in the largest fleet that is cheaper than the pick."""
    random, beaten, gaps, tried = np.random.default_rng(0), 0, [], 0
    for _ in range(needs):
        prompt, output = (int(random.choice(own)) for own in ([300, 1000, 3000], [50, 200, 500]))
        traffic = {"requests_per_second": float(random.choice([2, 10, 40])), "output_tokens": output}
        traffic |= {
            "prompt_tokens": {"mean": prompt, "p99": 3 * prompt},
            "arrivals": {"burstiness": float(random.choice([1, 1, 2]))},
        }
        limits = ["accuracy >= 95", f"ttft_p99_ms <= {random.choice([700, 1500, 4000])}"]
        limits += [f"tpot_p99_ms <= {random.choice([30, 50, 100])}"]
        keys = {"model": "llama-3.1-8b", "engine": "vllm", "traffic": traffic, "constraints": limits}
        hardware = ["l4", "l40s", "h100-sxm"]
        picked = ms.pick(
            **keys, hardware=hardware, minimize="usd_per_month", out=folder / "need", overwrite=True
        )
        gaps.append(picked.gap)
        for device in hardware:
            each = ms.estimate(model="llama-3.1-8b", engine="vllm", hardware=device).usd_per_hour * 730
            cheaper = int(0.9999 * picked.usd_per_month / each)
            for precision, batch in itertools.product(
                ("FP8", "W8A8", "W8A16", "W4A16"), (16, 64, 256) * bool(cheaper)
            ):
                rival = ms.estimate(
                    **keys, hardware=device, precision=precision, batch=batch, replicas=cheaper
                )
                tried, beaten = tried + 1, beaten + (rival.feasible and not rival.warnings)
    print(f"On {needs} random needs, {beaten} of {tried} cheaper presets met the limits.")
    print(f"Proven gaps: none on {gaps.count(0)}, median {np.median(gaps):.0%}, worst {max(gaps):.0%}.")


def long_traces(folder, rows):
    random = np.random.default_rng(0)
    times_s, (prompts, outputs) = random.exponential(0.05, rows).cumsum(), random.integers(1, 4000, (2, rows))
    dates = pd.Timestamp("2025-01-01") + pd.to_timedelta(times_s.round(6), unit="s")
    pd.DataFrame({"TIMESTAMP": dates, "ContextTokens": prompts, "GeneratedTokens": outputs}).to_csv(
        folder / "t.csv", index=False
    )
    frame = pd.DataFrame(
        {"timestamp": (1e3 * times_s).astype(int), "input_length": prompts, "output_length": outputs}
    )
    frame.assign(hash_ids=[[0, 1, 2, 3]] * rows).to_json(folder / "t.jsonl", orient="records", lines=True)
    for name in ("t.csv", "t.jsonl"):
        print(f"{name}: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", READ_TRACE, folder / name], check=True, env=ONE_CORE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["front", "presets", "traces"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if options.only in (None, "front"):
            narrowed = {"model": "llama-3.1-8b", "hardware": "h100-sxm"} if options.quick else {}
            start = time.process_time()
            ms.pick(CHAT, minimize="usd_per_month", out=folder / "pick", **narrowed)
            print(f"The chat service's pick took {time.process_time() - start:.1f} processor seconds.")
            run = ms.optimize(
                CHAT,
                jobs=1,
                out=folder / "run",
                **narrowed,
                **{"budget": "500evals"} if options.quick else {},
            )
            agreement(run, 3 if options.quick else 40)
        if options.only == "presets" or not (options.only or options.quick):
            against_presets(folder, 1 if options.quick else 24)
        if options.only in (None, "traces"):
            long_traces(folder, 20_000 if options.quick else 1_000_000)


if __name__ == "__main__":
    main()
