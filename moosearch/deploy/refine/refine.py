"""`refine`: from a design to one that meets the same limits with less KL on the real model.

The search adds a design's KL up over its layers, and that sum can be far off. So `refine` races plans around
the design's on the real model (see `race`), compares the winner with the start on held-out text (see
`bench`), and saves the winner among the run's picks. The race is saved after every round, so that the same
call can resume it.
"""

import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from moosearch.accuracy.compensation.statistics import calibration_tokens
from moosearch.accuracy.profiling.sample_text import FEWEST_TOKENS, MAX_TEXT_BYTES, WINDOW_TOKENS
from moosearch.accuracy.profiling.steps import Progress
from moosearch.arrays import Floats, Genes
from moosearch.deploy.checkpoints import open_checkpoint
from moosearch.deploy.designs import open_design, specification_of
from moosearch.deploy.refine.bench import Bench, split_text
from moosearch.deploy.refine.meter import Checkpoint, forget_meters
from moosearch.deploy.refine.race import MOST_MEASUREMENTS, Race
from moosearch.deploy.refine.space import PlanSpace
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.schema import validate
from moosearch.inputs.text import PathLike, read_text
from moosearch.runs.config import RunKeys
from moosearch.runs.describing import design_table
from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.runs.stored.picks import SavedDesign
from moosearch.search.budget import Budget
from moosearch.search.exact.additive import Additive
from moosearch.search.need import Limit
from moosearch.search.recommendation import Recommendation
from moosearch.search.workers import Workers

# Progress is reported in hundredths of the budget.
_PROGRESS_STEPS = 100
# The metrics that are worked out from the tables' KL.
_FOLLOWING_FROM_KL = ("accuracy", "kl", "score")
_IMPORTANCE_TOKENS = 2048


def refine(
    run: Run | PathLike,
    design: Design | str,
    *,
    text: PathLike,
    budget: Any = "200evals",
    tokens: int = WINDOW_TOKENS,
    seed: int = 1,
    jobs: int = 1,
    weights: PathLike | None = None,
    imatrix: PathLike | None = None,
    progress: Progress | None = None,
) -> Design:
    """Evolve a design's plan on the KL of the real model, and save the result in the run under its name.

    The deployment stays, and so do the limits of a pick. What the pick made best gets no worse; for a design
    of the front, no objective does. The same call goes on where it stopped, and a larger budget goes further.
    The result's ``refinement`` has the KL before and after, on a part of the text that chose nothing.

    Args:
        run: A run, or its folder.
        design: A design of a language model, or its name.
        text: A file of text like your traffic. Up to 40 windows of it are measured on. With ``quantizer:
            gptq``, up to half of it calibrates the rounding first.
        budget: A time, or a count of measurements, each of one plan on one window.
        tokens: The length of a window.
        seed: For the breeding.
        jobs: Worker processes, each with its own copy of the model. They do not change the result.
        weights: The checkpoint, if it is not where the run or its profile says.
        imatrix: The importance matrix that you will build with. By default one is made from the text, if the
            run assumes one.
        progress: Called with the steps that are done and the number of all steps.

    Example::

        design = run.pick(maximize="accuracy", where="size <= 0.06")
        ms.refine(run, design, text="sample.txt", budget="200evals").refinement
    """
    keys = validate(RunKeys, {"budget": budget, "seed": seed, "jobs": jobs})
    if MOST_MEASUREMENTS < keys.budget.evaluations < math.inf:
        raise InputError(f"budget: refine takes at most {MOST_MEASUREMENTS:,} measurements.")
    run, design = open_design(run, design)
    bench, warnings = prepare(run, design, text, tokens, keys.workers(), weights, imatrix)
    race_name = bench.race_name(seed)
    run.require_attachable("refinements", race_name)
    # If nothing beats the design, the result is added to its own pick.
    run.require_attachable("picks", design.name)
    race = Race(bench.space, len(bench.windows), keys.seed)
    try:
        winner, held_out_kl = _finish_race(run, race_name, race, bench, keys.budget, progress)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Stopped. The same command goes on from the last round.") from None
    finally:
        forget_meters()
    return _kept(run, bench.space, winner, _summary(design, bench, race, held_out_kl), warnings)


def prepare(
    run: Run,
    design: Design,
    text: PathLike,
    tokens: int,
    workers: Workers,
    weights: PathLike | None = None,
    imatrix: PathLike | None = None,
) -> tuple[Bench, list[str]]:
    """The bench for a design, and warnings. All input that can be checked without measuring is checked here.

    The arguments are those of `refine`.
    """
    spec, additive = specification_of(design), getattr(run.problem, "additive", None)
    if not isinstance(additive, Additive):
        raise InputError(f"{run.folder}: refine needs a run of the serving problem, without your own code.")
    if not isinstance(tokens, int) or not FEWEST_TOKENS <= tokens <= WINDOW_TOKENS:
        raise InputError(f"tokens: a window must have from {FEWEST_TOKENS} to {WINDOW_TOKENS}, not {tokens}.")
    space = PlanSpace(run.problem, additive, run.genes(design.name), held_limits(run, design))
    if not space.terms(space.start[None]).sum():
        raise InputError(f"{quoted(design.name)} loses nothing to its plan, so there is nothing to refine.")
    content = read_text(Path(text).expanduser(), MAX_TEXT_BYTES)
    folder, warnings = open_checkpoint(spec, weights)
    is_compensated = spec.quantizer == "gptq"
    set_aside = calibration_tokens(spec.model) if is_compensated else 0
    length = min(tokens, spec.model.max_context)
    windows, held_out, calibration = split_text(content, text, folder, length, set_aside)
    if spec.imatrix and spec.engine.family == "ggml" and not imatrix and not is_compensated:
        # An importance matrix is too coarse to be flattered by the windows that it was made from.
        calibration = windows[: _IMPORTANCE_TOKENS // length]
    checkpoint = Checkpoint(
        folder=folder,
        model=spec.model,
        channels=spec.profile.get("channels", {}),
        imatrix=Path(imatrix).expanduser().absolute() if imatrix else None,
        calibration=calibration,
        is_compensated=is_compensated,
        jobs=workers.jobs,
        call=uuid.uuid4().hex,
    )
    bench = Bench(space, checkpoint, workers, windows, held_out)
    return bench, [*warnings, *bench.cautions(spec)]


def held_limits(run: Run, design: Design) -> list[Limit]:
    """What a refined plan must meet. Limits on accuracy are left out, as only the tables can judge them."""
    problem = run.problem
    if design.refinement is not None:
        return problem.parse_limits(design.refinement["limits"])
    limits, held = list(problem.limits), list(problem.objectives)
    if design.recommendation is not None:
        need = design.recommendation.need
        limits, held = list(need.limits), [replace(need.metric, maximize=need.maximize)]
        if need.chance is not None:
            # The pick kept a margin from its limits, and the refined plan must not spend that.
            held += [replace(limit.metric, maximize=not limit.is_upper) for limit in limits]
            if _may_not_run(design.recommendation):
                held += [problem.metrics["memory"], problem.metrics["throughput"]]
    limits += [
        Limit(problem.metrics[metric.name], ">=" if metric.maximize else "<=", design.values[metric.name])
        for metric in held
        if math.isfinite(design.values[metric.name])
    ]
    return [limit for limit in limits if limit.metric.name not in _FOLLOWING_FROM_KL]


def _may_not_run(answer: Recommendation) -> bool:
    """Whether fitting or keeping up is in any doubt."""
    return answer.estimate.probability([]).item() < 0.99


def _finish_race(
    run: Run, name: str, race: Race, bench: Bench, budget: Budget, progress: Progress | None
) -> tuple[Genes, Floats]:
    """Resume the race that the run has saved under ``name``, if any, and go on until ``budget`` is spent.

    Returns:
        The winner, and the KL on each held-out window as [window, start or winner].
    """
    record = run.attachments("refinements").get(name)
    if record is None:
        record = {}
    else:
        try:
            race.restore(record)
        except (KeyError, IndexError, TypeError, ValueError):
            raise InputError(
                f"{run.folder / 'refinements'}: a file is damaged. Remove it to start anew."
            ) from None

    def after_round() -> None:
        nonlocal record
        # The new record has no held-out KL, since a further round may have changed the winner.
        record = race.to_record()
        run.attach("refinements", name, record)
        if progress:
            steps_done = int(_PROGRESS_STEPS * race.spent(budget))
            progress(min(steps_done, _PROGRESS_STEPS), _PROGRESS_STEPS)

    race.run(budget, bench.measure, after_round)
    winner = race.winner()
    if "held_out" not in record:
        record["held_out"] = bench.judge(np.array([bench.space.start, winner]))
        run.attach("refinements", name, record)
    return winner, np.array(record["held_out"])


def _summary(start: Design, bench: Bench, race: Race, held_out_kl: Floats) -> dict[str, Any]:
    """The ``refinement`` of the result. ``held_out_kl`` is [window, start or winner]."""
    before, after = held_out_kl.mean(axis=0).tolist()
    # Both plans saw the same windows, so the error comes from the paired differences.
    differences = held_out_kl[:, 0] - held_out_kl[:, 1]
    standard_error = differences.std(ddof=1) / math.sqrt(len(differences))
    return {
        "start": start.name,
        "kl_before": before,
        "kl_after": after,
        "gain": 1 - after / before if before else 0.0,
        "gain_standard_error": float(standard_error / (before or 1.0)),
        "held_out_tokens": int(np.size(bench.held_out)),
        "measurements": len(race.measurements),
        "plans": len({measurement.plan for measurement in race.measurements}),
        "limits": [str(limit) for limit in bench.space.limits],
    }


def verdict(summary: dict[str, Any]) -> str:
    """What a `refine` found, in a sentence or two."""
    gain, error, start = summary["gain"], summary["gain_standard_error"], summary["start"]
    if not gain and not error:
        return (
            f"None of {summary['plans']} measured plans beat {start}, whose KL is {summary['kl_before']:.4g}."
        )
    direction = "less" if gain > 0 else "more"
    comparison = (
        f"On {summary['held_out_tokens']:,} held-out tokens the KL is {summary['kl_after']:.4g}, against "
        f"{summary['kl_before']:.4g} for {start}: {abs(gain):.1%} {direction} (standard error {error:.1%})."
    )
    if gain <= 0:
        return f"{comparison} Keep {start}."
    if gain < 2 * error:
        return f"{comparison} That is within chance."
    return comparison


def _kept(
    run: Run, space: PlanSpace, plan: Genes, summary: dict[str, Any], warnings: Sequence[str]
) -> Design:
    """Save the design among the picks, so that `export` and `verify` know its name."""
    found = space.evaluated(plan[None])
    is_start = space.identities(plan[None]) == space.identities(space.start[None])
    name = summary["start"] if is_start else str(design_table(space.problem, found)["name"][0])
    earlier = run.attachments("picks").get(name)
    if earlier is None:
        saved = SavedDesign(found.genes[0], found.values[0])
    else:
        saved = SavedDesign.from_json(earlier, space.problem)
    cautions = list(dict.fromkeys([*saved.cautions, *warnings]))
    run.attach("picks", name, replace(saved, refinement=summary, cautions=cautions).to_json())
    design = run.design(name)
    notes = [verdict(summary), "Its kl and accuracy are still the tables' predictions.", *design.notes]
    return replace(design, notes=notes)
