"""`refine`: from a design to one that meets the same limits with less KL on the real model."""

import hashlib
import math
import uuid
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from moosearch.accuracy.profiling.sample_text import (
    FEWEST_TOKENS,
    MAX_TEXT_BYTES,
    WINDOW_TOKENS,
    fingerprint,
    share_seen,
    tokenise,
)
from moosearch.accuracy.profiling.steps import Progress
from moosearch.accuracy.profiling.torch_model import load_pretrained
from moosearch.arrays import Genes
from moosearch.deploy.checkpoints import open_checkpoint
from moosearch.deploy.designs import open_design, specification_of
from moosearch.deploy.refine.corrections import Measurement
from moosearch.deploy.refine.meter import Checkpoint, forget_meters, measure
from moosearch.deploy.refine.race import MOST_MEASUREMENTS, Race
from moosearch.deploy.refine.space import PlanSpace
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.schema import validate
from moosearch.inputs.text import PathLike, read_text
from moosearch.models.readers.checkpoint import weights_checksum
from moosearch.runs.config import RunKeys
from moosearch.runs.describing import describe_design, design_table
from moosearch.runs.design import Design
from moosearch.runs.picking.pick import stated_need
from moosearch.runs.run import Run
from moosearch.runs.specification import Specification
from moosearch.search.exact.additive import Additive
from moosearch.search.need import Limit
from moosearch.search.workers import Workers

_HELD_OUT_WINDOWS, _MOST_WINDOWS, _FEWEST_WINDOWS = 8, 40, 4
# Any two texts may share a stock phrase; a tenth of them is the same text.
_MOST_SHARE_SEEN = 0.1
_PROGRESS_STEPS = 100
_FOLLOWING_FROM_KL = ("accuracy", "kl", "score")


@dataclass(frozen=True)
class Bench:
    """Measures the plans of one space on the windows of one text."""

    space: PlanSpace
    checkpoint: Checkpoint
    workers: Workers
    #: The tokens that plans are selected on, and those that only the answer is judged on.
    windows: list[list[int]]
    held_out: list[list[int]]

    def measure(self, plans: Genes, window: int) -> list[float]:
        return self._divergences(plans, self.windows[window])

    def judge(self, plans: Genes) -> list[list[float]]:
        """[held-out window, plan]"""
        return [self._divergences(plans, window) for window in self.held_out]

    def _divergences(self, plans: Genes, window: list[int]) -> list[float]:
        genes = self.space.evaluated(plans).genes
        built = [self.space.problem.specification(row).plan for row in genes]
        parts = np.array_split(np.arange(len(built)), min(self.workers.jobs, len(built)))
        tasks = [(self.checkpoint, [built[row] for row in part], window) for part in parts]
        found = [kl for part in self.workers.map(measure, tasks) for kl in part]
        if not np.isfinite(found).all():
            raise InputError(f"{self.checkpoint.folder}: the model's output is not finite. Are its weights?")
        return [max(kl, 0.0) for kl in found]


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
        text: A file of text like your traffic. Up to 40 windows of it are used.
        budget: A time, or a count of measurements, each of one plan on one window.
        tokens: The length of a window.
        seed: For the breeding.
        jobs: Worker processes, each with its own copy of the model. They do not change the result.
        weights: The checkpoint, if it is not where the run or its profile says.
        imatrix: The importance matrix, if the run assumed one.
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
    space, job = bench.space, _job_name(bench, seed)
    run.require_attachable("refinements", job)
    # If nothing beats the design, the result is added to its own pick.
    run.require_attachable("picks", design.name)
    race = Race(space, len(bench.windows), keys.seed)
    saved = _restore(race, run.attachments("refinements").get(job), run)

    def after_round() -> None:
        saved.clear()
        saved.update(
            measurements=list(map(astuple, race.measurements)), rounds=race.rounds, seconds=race.seconds
        )
        run.attach("refinements", job, saved)
        if progress:
            progress(min(int(_PROGRESS_STEPS * race.spent(keys.budget)), _PROGRESS_STEPS), _PROGRESS_STEPS)

    try:
        race.run(keys.budget, bench.measure, after_round)
        winner = race.winner()
        if "held_out" not in saved:
            saved["held_out"] = bench.judge(np.array([space.start, winner]))
            run.attach("refinements", job, saved)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Stopped. The same command goes on from the last round.") from None
    finally:
        forget_meters()
    return _kept(run, space, winner, _summary(design, bench, race, np.array(saved["held_out"])), warnings)


def prepare(
    run: Run,
    design: Design,
    text: PathLike,
    tokens: int,
    workers: Workers,
    weights: PathLike | None = None,
    imatrix: PathLike | None = None,
) -> tuple[Bench, list[str]]:
    """Check all that can be checked before the first measurement. It also returns what to beware of."""
    spec, additive = specification_of(design), getattr(run.problem, "additive", None)
    if not isinstance(additive, Additive):
        raise InputError(f"{run.folder}: refine needs a run of the serving problem, without your own code.")
    if not isinstance(tokens, int) or not FEWEST_TOKENS <= tokens <= WINDOW_TOKENS:
        raise InputError(f"tokens: a window must have from {FEWEST_TOKENS} to {WINDOW_TOKENS}, not {tokens}.")
    if spec.imatrix and not imatrix:
        raise InputError(
            "This run assumes an importance matrix. Give the one you will build with as imatrix."
        )
    space = PlanSpace(run.problem, additive, run.genes(design.name), held_limits(run, design))
    if not space.terms(space.start[None]).sum():
        raise InputError(f"{quoted(design.name)} loses nothing to its plan, so there is nothing to refine.")
    content = read_text(Path(text).expanduser(), MAX_TEXT_BYTES)
    folder, warnings = open_checkpoint(spec, weights)
    length = min(tokens, spec.model.max_context)
    windows = tokenise(content, str(text), folder, _MOST_WINDOWS * length, length)[0].tolist()
    if len(windows) < _FEWEST_WINDOWS:
        raise InputError(
            f"{text}: too short. refine needs {_FEWEST_WINDOWS} windows of {length} tokens, and makes use of "
            f"{_MOST_WINDOWS}. Give more text, or fewer tokens."
        )
    cut = len(windows) - min(_HELD_OUT_WINDOWS, len(windows) // 2)
    path = Path(imatrix).expanduser().absolute() if imatrix else None
    channels = spec.profile.get("channels", {})
    checkpoint = Checkpoint(folder, spec.model, channels, path, workers.jobs, uuid.uuid4().hex)
    bench = Bench(space, checkpoint, workers, windows[:cut], windows[cut:])
    return bench, [*warnings, *_cautions(spec, bench)]


def held_limits(run: Run, design: Design) -> list[Limit]:
    """What a refined plan must meet. Limits on accuracy are left out, as only the tables can judge them."""
    problem = run.problem
    if "refinement" in design.details:
        return problem.parse_limits(design.details["refinement"]["limits"])
    limits, held = list(problem.limits), list(problem.objectives)
    if "need" in design.details:
        need = stated_need(problem, design.details["need"])
        limits, held = list(need.limits), [replace(need.metric, maximize=need.maximize)]
        if need.chance is not None:
            # The pick kept a margin from its limits, and the refined plan must not spend that.
            held += [replace(limit.metric, maximize=not limit.is_upper) for limit in limits]
    limits += [
        Limit(problem.metrics[metric.name], ">=" if metric.maximize else "<=", design.values[metric.name])
        for metric in held
        if math.isfinite(design.values[metric.name])
    ]
    return [limit for limit in limits if limit.metric.name not in _FOLLOWING_FROM_KL]


def _cautions(spec: Specification, bench: Bench) -> list[str]:
    tokenizer = load_pretrained(bench.checkpoint.folder, "AutoTokenizer")
    selected, held_out = (
        tokenizer.decode(np.ravel(part).tolist()) for part in (bench.windows, bench.held_out)
    )
    cautions = []
    if share_seen(fingerprint(held_out), selected) > _MOST_SHARE_SEEN:
        cautions.append("Warning: the text repeats itself, so the held-out KL flatters the refined design.")
    if share_seen(spec.profile.get("text_fingerprint", ()), held_out) > _MOST_SHARE_SEEN:
        cautions.append("Warning: the profile was measured on the held-out text, which flatters the start.")
    if spec.quantizer != "rtn":
        cautions.append(f"Warning: plans were measured with plain rounding, not with {spec.quantizer}.")
    return cautions


def _job_name(bench: Bench, seed: int) -> str:
    """Differs with anything that would change a measurement or the next round."""
    checkpoint, space = bench.checkpoint, bench.space
    imatrix = checkpoint.imatrix and _file_digest(checkpoint.imatrix)
    facts = (weights_checksum(checkpoint.folder), imatrix, bench.windows, bench.held_out, seed)
    text = repr((*facts, space.start.tolist(), list(map(str, space.limits))))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def _restore(race: Race, saved: dict[str, Any] | None, run: Run) -> dict[str, Any]:
    if saved is None:
        return {}
    try:
        race.rounds, race.seconds = int(saved["rounds"]), float(saved["seconds"])
        race.measurements = [Measurement(tuple(p), int(w), float(kl)) for p, w, kl in saved["measurements"]]
        race.space.terms(np.array([each.plan for each in race.measurements]))
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(
            f"{run.folder / 'refinements'}: a file is damaged. Remove it to start anew."
        ) from None
    return saved


def _summary(start: Design, bench: Bench, race: Race, held_out: Any) -> dict[str, Any]:
    before, after = held_out.mean(axis=0).tolist()
    differences = held_out[:, 0] - held_out[:, 1]
    return {
        "start": start.name,
        "kl_before": before,
        "kl_after": after,
        "gain": 1 - after / before if before else 0.0,
        "gain_standard_error": float(differences.std(ddof=1) / math.sqrt(len(differences)) / (before or 1.0)),
        "held_out_tokens": int(np.size(bench.held_out)),
        "measurements": len(race.measurements),
        "plans": len({each.plan for each in race.measurements}),
        "limits": list(map(str, bench.space.limits)),
    }


def verdict(summary: dict[str, Any]) -> str:
    """What a `refine` found, in a sentence or two."""
    gain, error, start = summary["gain"], summary["gain_standard_error"], summary["start"]
    if not gain and not error:
        return (
            f"None of {summary['plans']} measured plans beat {start}, whose KL is {summary['kl_before']:.4g}."
        )
    advice = " That is within chance." if 0 < gain < 2 * error else f" Keep {start}." * (gain <= 0)
    return (
        f"On {summary['held_out_tokens']:,} held-out tokens the KL is {summary['kl_after']:.4g}, against "
        f"{summary['kl_before']:.4g} for {start}: {abs(gain):.1%} {'less' if gain > 0 else 'more'} "
        f"(standard error {error:.1%}).{advice}"
    )


def _kept(
    run: Run, space: PlanSpace, plan: Genes, summary: dict[str, Any], warnings: Sequence[str]
) -> Design:
    """Save the design among the picks, so that `export` and `verify` know its name."""
    found = space.evaluated(plan[None])
    is_start = space.identities(plan[None]) == space.identities(space.start[None])
    name = summary["start"] if is_start else str(design_table(space.problem, found)["name"][0])
    earlier = run.attachments("picks").get(name, {"details": {}, "warnings": []})
    own = {
        "details": earlier["details"] | {"refinement": summary},
        "warnings": list(dict.fromkeys([*earlier["warnings"], *warnings])),
    }
    run.attach("picks", name, {"genes": found.genes[0], "values": found.values[0], **own})
    design = describe_design(space.problem, found.genes[0], found.values[0], name)
    notes = [verdict(summary), "Its kl and accuracy are still the tables' predictions.", *design.notes]
    return replace(design, details=design.details | own["details"], warnings=own["warnings"], notes=notes)
