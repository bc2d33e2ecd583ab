"""What the benchmarks share."""

import argparse
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEMO = ROOT / "experiments" / "llama-3.1-8b.yaml"
#: For child processes that must stay on one core.
ONE_CORE = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def command_line(description, quick):
    """A parser that has ``--quick``, whose meaning in this benchmark is ``quick``."""
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("--quick", action="store_true", help=f"only see that it runs: {quick}")
    return parser


def reference_file(name):
    """A file or folder of the reference data. Without it the benchmark fails."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        sys.exit(
            f"This benchmark needs ../shared/{name}, which is missing. "
            "docs/validation/benchmarks.md says where those data were published."
        )
    return path


def demo_problem():
    from moosearch.runs.config import read_experiment

    return read_experiment(DEMO, {}).build_problem()


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
