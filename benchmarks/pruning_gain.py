"""A need on which a pruned design wins and one on which it loses, built and measured in stock llama.cpp.

The search is that of experiments/pruning-on-a-cpu.yaml. For each need, its best pruned design and its best
whole one are built on the profile's text. Their KL is measured on *like* text, which is other prose and code,
and on the *unlike* text that comes with moosearch. Their latency is the median processor time of one thread.

The table is also written to pruning-on-a-cpu.csv in the work folder, of which notebooks/pruning.ipynb reads
a copy. Needs the "profile" extra, llama.cpp on PATH, and GPT-2 from the Hub.
"""

import os
from functools import partial
from pathlib import Path

import pandas as pd
import yaml
from common import ONE_CORE, ROOT, print_table
from real_models import (
    TEST_KINDS,
    kl_in_llama_cpp,
    prepared,
    prose_and_code,
    remembered,
    sixteen_bit,
    work_parser,
)

import moosearch as ms
from moosearch.deploy.export.builders import builder_for
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.llama_programs import find_program, run_program
from moosearch.design.deployment import Workload
from moosearch.models.readers.gguf_file import read_gguf

EXPERIMENT = ROOT / "experiments" / "pruning-on-a-cpu.yaml"
#: The arguments of each pick.
NEEDS = {
    "quickest at 75 %": {"minimize": "latency", "where": ["accuracy >= 75"]},
    "most accurate in 100 MB": {"maximize": "accuracy", "where": ["size <= 100MB"]},
}
RIVALS = {"pruned": "mlp_kept < 1", "whole": "mlp_kept == 1"}
TIMED_ROUNDS = 7


def processor_ms(built: Path, workload: Workload) -> float:
    """For loading the file and serving one request, on one thread."""
    arguments = ["--model", built, "--threads", 1, "--repetitions", 1, "--no-warmup"]
    arguments += ["--n-prompt", 0, "--n-gen", 0, "-pg", f"{workload.prompt_tokens},{workload.output_tokens}"]
    # Without flash attention every file takes twice as long in a BLAS build, and the MLPs count for less.
    arguments += ["--flash-attn", 1]
    before = os.times().children_user
    run_program("llama-bench", [find_program("llama-bench"), *map(str, arguments)], ONE_CORE)
    return 1000 * (os.times().children_user - before)


def timed_in_turn(files: list[Path], workload: Workload, rounds: int) -> list[list[float]]:
    """[round, file]. The files take turns, since a shared core's speed drifts by more than they differ."""
    return [[processor_ms(built, workload) for built in files] for _ in range(rounds)]


def size_and_kl(built: Path, name: str, work: Path, is_quick: bool) -> dict[str, float]:
    figures = {"megabytes": read_gguf(built).tensor_bytes / 1e6}
    for kind in TEST_KINDS:
        figures[f"{kind}_kl"], _ = kl_in_llama_cpp(work, name, built, kind, is_quick)
    return figures


def main() -> None:
    arguments = prepared(work_parser(__doc__))
    work, name = arguments.work, arguments.tiny or "gpt2"
    config = EXPERIMENT
    if arguments.quick:
        # The tiny model has no profile, so the prior stands in.
        config = yaml.safe_load(EXPERIMENT.read_text()) | {"model": name, "prompt_tokens": 64}
        del config["sensitivity"]
    run = ms.optimize(config, budget="1000evals", jobs=1, out=work / "pruning", overwrite=True)

    (folder := work / "pruning-builds").mkdir(exist_ok=True)
    materials = Materials(gguf=sixteen_bit(work, name), text=prose_and_code(work, "profile"))
    builder, files, rows = None, [], []
    for need, goals in NEEDS.items():
        answer = run.pick(**goals)
        for rival, condition in RIVALS.items():
            design = run.pick(**goals | {"where": [*goals["where"], condition]})
            # A pick prefers a preset that is nearly as good, but the comparison is of the best.
            design = design.best_mix or design
            if builder is None:
                # All are calibrated on as much text as the first, which is pruned.
                builder = builder_for(
                    design.specification, materials, folder, 512 if arguments.quick else None
                )
                if arguments.quick:
                    # What a model with random weights writes is no text, so other prose stands in for it.
                    builder.own_text = lambda *_, **__: materials.text[-10_000:]
            files.append(builder.build(design.specification))
            measure = partial(size_and_kl, files[-1], name, work, arguments.quick)
            row = {"need": need, "design": rival, "mlp_kept": design.mlp_kept, "mix": design.mix}
            row |= {"is_the_pick": design.mlp_kept == answer.mlp_kept, "predicted_kl": design.kl}
            rows.append(row | remembered(folder / f"{design.name}.json", measure))

    rounds = 1 if arguments.quick else TIMED_ROUNDS
    timing = partial(timed_in_turn, files, design.specification.workload, rounds)
    times = pd.DataFrame(remembered(folder / f"times-{files[0].stem}.json", timing))
    table = pd.DataFrame(rows).round({"megabytes": 1}).round(4)
    for column, by_file in (
        ("latency_ms", times.median()),
        ("least_ms", times.min()),
        ("most_ms", times.max()),
    ):
        table[column] = by_file.round().astype(int)
    table.to_csv(work / "pruning-on-a-cpu.csv", index=False)
    print_table(table.columns, table.itertuples(index=False))


if __name__ == "__main__":
    main()
