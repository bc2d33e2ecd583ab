"""What `refine` gains over the tables' optimum on held-out text, beside random search at the same cost."""

import itertools
import json
import time

import numpy as np
from common import print_table
from front_gain import neighbours
from real_models import prepared, remembered, stem_of, title_of, work_parser

import moosearch as ms
from moosearch.deploy.refine.gauge import KlGauge
from moosearch.deploy.refine.one_design import held_limits
from moosearch.runs.refine_keys import RefineKeys
from moosearch.search.evaluator import Evaluator
from moosearch.search.workers import Workers

#: The model, its keys, and the most bits that each of its weights may take on average.
NEEDS = {
    "gpt2-pruned": ("gpt2", {"engine": "generic", "precisions": ["FP16"]}, 12.8),
    "smollm2-pruned": ("smollm2-135m", {"engine": "generic", "precisions": ["FP16"]}, 12.8),
    "gpt2-3-bits": ("gpt2", {"engine": "llama.cpp"}, 3.4),
    "smollm2-3-bits": ("smollm2-135m", {"engine": "generic"}, 3.6),
}


def optimum(work, name, tiny):
    """A run, and the tables' best design for the need."""
    model, keys, bits = NEEDS[name]
    model = tiny or model
    profile = work / f"{stem_of(model)}.refine-profile.json"
    if not profile.exists():
        ms.profile(model, text=work / "profile.txt", engine=["generic", "llama.cpp"], mlp_kept=1, out=profile)
    if not (work / name / "run.json").exists():
        keys = keys | {"hardware": "rtx-4090", "batch": 1, "mlp_kept": 1, "objectives": ["accuracy", "size"]}
        goals = {"constraints": "accuracy >= 0", "budget": "3000evals"}
        ms.optimize(model=model, sensitivity=profile, **keys, **goals, out=work / name)
    run = ms.load(work / name)
    gigabytes = ms.inspect(model)["parameters"] * bits / 8e9
    return run, run.pick(maximize="accuracy", where=f"size <= {gigabytes:.5f}", nominal=True)


def random_search(gauge, evaluator, start, measurements):
    """The gain of the best of random neighbours that meet the limits, by successive halving."""
    tried = neighbours(evaluator, start, np.random.default_rng(1))
    alive = np.array([start, *itertools.islice(tried, int(0.7 * measurements) - 1)])
    totals, left, window = np.zeros(len(alive)), measurements, 0
    while left >= len(alive) > 1:
        totals += np.log(gauge.losses(alive, [window % gauge.selection_windows])[:, 0])
        left, window = left - len(alive), window + 1
        best = np.argsort(totals)[: max(2, min(len(alive) // 2, left // 2))]
        alive, totals = alive[best], totals[best]
    held_out = range(gauge.selection_windows, gauge.selection_windows + gauge.held_out_windows)
    before, after = gauge.losses(np.array([start, alive[0]]), held_out).mean(axis=1)
    return 1 - after / before


def measured(work, name, arguments):
    run, design = optimum(work, name, arguments.tiny)
    started = time.process_time()
    refined = ms.refine(
        run, design, text=work / "test.txt", budget=f"{arguments.measurements}evals", tokens=arguments.tokens
    )
    return refined.refinement | {
        "mix": design.mix,
        "tables": design.kl,
        "seconds": time.process_time() - started,
    }


def randomly(work, name, arguments):
    run, design = optimum(work, name, arguments.tiny)
    measuring = RefineKeys(text=str(work / "test.txt"), tokens=arguments.tokens)
    gauge = KlGauge.of(run.problem.formulation.space, [design.specification], measuring, Workers())
    evaluator = Evaluator(run.problem, limits=held_limits(run, design))
    with gauge.opened():
        return random_search(gauge, evaluator, run.genes(design.name), arguments.measurements)


def main(arguments):
    work, rows = arguments.work, []
    for name in arguments.need or NEEDS:
        stem = f"{name}-{arguments.measurements}x{arguments.tokens}"
        found = remembered(work / f"{stem}.refined.json", lambda name=name: measured(work, name, arguments))
        print(json.dumps(found), flush=True)
        chance = "not run"
        if not arguments.no_random:
            gain = remembered(work / f"{stem}.random.json", lambda name=name: randomly(work, name, arguments))
            chance = f"{gain:.1%}"
        kls = [f"{found[key]:.3f}" for key in ("tables", "kl_before", "kl_after")]
        gain = f"{found['gain']:.1%} +/- {found['gain_standard_error']:.1%}"
        rows.append(
            [title_of(arguments.tiny or NEEDS[name][0]), name, *kls, gain, chance, f"{found['seconds']:.0f}"]
        )
    header = ["model", "need", "tables' KL", "held-out KL", "refined", "gain", "random search", "processor s"]
    print_table(header, rows)


if __name__ == "__main__":
    parser = work_parser(__doc__)
    parser.add_argument("--need", choices=list(NEEDS), action="append")
    parser.add_argument("--measurements", type=int, default=200)
    parser.add_argument("--tokens", type=int, default=128, help="in each measurement")
    parser.add_argument("--no-random", action="store_true", help="leave out random search")
    arguments = prepared(parser)
    if arguments.quick:
        arguments.need, arguments.measurements, arguments.tokens = ["gpt2-pruned"], 8, 32
    main(arguments)
