"""Our file beside auto-round's tuned GGUF of SmolLM2 135M: at its size, from the same calibration text.

auto-round gets the text as samples of 128 tokens. Our time is that of the sweep, the profile, the search and
the build together. Neither side's time includes writing the text.

Needs the "profile" extra, llama.cpp on PATH, and a Python with ``pip install auto-round==0.16.1
sentencepiece``. With ``--quick``, llama-quantize's file stands in for auto-round's.
"""

import json
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from common import print_table
from compensation_gain import Case, built
from real_models import TEST_KINDS, cost_of, prepared, remembered, work_parser

from moosearch.accuracy.profiling.torch_model import load_pretrained

SAMPLE_TOKENS = 128
#: auto-round skips a sample that is too short, as one may be after decoding, so each is given a few more.
SPARE_TOKENS = 12


def run_auto_round(case: Case, python: str, iterations: int, out: Path) -> float:
    """Write its file to ``out``, and give the processor seconds that it took."""
    tokenizer = load_pretrained(case.checkpoint, "AutoTokenizer")
    tokens = tokenizer(case.texts[0].read_text("utf-8"), verbose=False)["input_ids"]
    starts = range(0, case.tokens, SAMPLE_TOKENS)
    samples = [tokenizer.decode(tokens[start : start + SAMPLE_TOKENS + SPARE_TOKENS]) for start in starts]
    folder = out.with_suffix("")
    folder.mkdir(exist_ok=True)
    (folder / "texts.json").write_text(json.dumps(samples))
    options = {
        "model": case.checkpoint,
        "format": "gguf:q4_k_s",
        "device_map": "cpu",
        "dataset": "texts.json",
        "nsamples": len(samples),
        "seqlen": SAMPLE_TOKENS,
        "iters": iterations,
        "output_dir": "out",
    }
    command = [python, "-m", "auto_round", *(f"--{key}={value}" for key, value in options.items())]
    before = children_seconds()
    with (folder / "log.txt").open("wb") as log:
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=True)
    next(folder.rglob("*.gguf")).replace(out)
    return children_seconds() - before


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build_ours(case: Case, most_bytes: int, out: Path) -> float:
    """Write our file to ``out``, and give the processor seconds of all its stages."""
    case.profile()
    started = time.process_time()
    plan = case.design(most_bytes).plan
    searching = time.process_time() - started
    # Tensors that another benchmark has rounded would make the build look faster than it is.
    for rounded in case.folder.glob("calibration-*/rounded/*"):
        rounded.unlink()
    building = cost_of(partial(built, {out: plan}, case.source, case.calibration))["seconds"]
    return case.cost("sweep")["seconds"] + case.cost("profile")["seconds"] + searching + building


def main() -> None:
    parser = work_parser(__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has auto-round")
    parser.add_argument(
        "--iterations", type=int, default=200, help="auto-round's for each block; its default"
    )
    arguments = prepared(parser)
    name = arguments.tiny or "smollm2-135m"
    case = Case(arguments.work.resolve(), name, has_text=True, tokens=None, is_quick=arguments.quick)

    if arguments.quick:
        rival, rival_seconds = case.preset("Q4_K_M"), 0.0
    else:
        rival = case.folder / f"auto-round-{arguments.iterations}.gguf"
        job = partial(run_auto_round, case, arguments.python, arguments.iterations, rival)
        rival_seconds = remembered(rival.with_suffix(".seconds.json"), job)
    theirs = case.measured(rival)
    out = case.folder / "ours-as-auto-round.gguf"
    our_seconds = remembered(
        out.with_suffix(".seconds.json"), partial(build_ours, case, theirs["bytes"], out)
    )

    rows = []
    for label, file, seconds in (
        ("auto-round", theirs, rival_seconds),
        ("ours", case.measured(out), our_seconds),
    ):
        readings = ["{:#.3g} ± {:.4f}".format(*file[kind]) for kind in TEST_KINDS]
        rows.append([label, f"{file['bytes']:,}", *readings, f"{seconds:.0f}"])
    print_table(["file", "bytes", *(f"KL, {kind}" for kind in TEST_KINDS), "processor seconds"], rows)


if __name__ == "__main__":
    main()
