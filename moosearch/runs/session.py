"""One unbroken sitting of a run: it drives the search, and keeps the folder up to date."""

import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from moosearch.errors import NoDesignError
from moosearch.inputs.signals import interrupts_held_back, termination_as_interrupt
from moosearch.runs.config import RunKeys
from moosearch.runs.describing import describe_design, nearest_miss_sentences
from moosearch.runs.stored.folder import RunFolder
from moosearch.runs.stored.results import Baselines, baselines_of, results_of
from moosearch.search.algorithms import algorithm_keys
from moosearch.search.driver import Search, Stop
from moosearch.search.evaluator import RememberingEvaluator
from moosearch.search.evolution.islands import Islands
from moosearch.search.quality.progress import ProgressLog

_LEAST_SECONDS_BETWEEN_CHECKPOINTS = 2.0
# Saving takes at most about one part in this many of a run's time.
_WORK_PER_SAVE = 25


@dataclass(frozen=True)
class Status:
    """Where a running search stands."""

    seconds: float
    evaluations: int
    front_size: int
    #: The share of the budget that is spent.
    done: float
    #: The best of each objective so far, with its unit.
    best: dict[str, str]


Watcher = Callable[[Status], None]


class Session:
    """Saves the run however the sitting ends."""

    def __init__(
        self, folder: RunFolder, search: Search, keys: RunKeys, log: ProgressLog, watch: Watcher | None
    ) -> None:
        self._folder, self._search, self._keys, self._log, self._watch = folder, search, keys, log, watch
        self._info = folder.read_info()
        self._info["config"] = with_run_keys(self._info["config"], keys)
        self._first_evaluation = search.state.evaluations
        self._next_save = 0.0
        self._named: dict[str, list[int]] = {}
        if self._info["format_version"] == 1 and folder.has_results:
            stored = folder.read_results()
            self._named = dict(zip(stored.front["name"], stored.designs.genes.tolist(), strict=False))
        self._baselines: Baselines | None = None
        if isinstance(search.evaluator, RememberingEvaluator):
            search.evaluator.after_wave = self._save_if_due

    def run(self) -> None:
        with termination_as_interrupt():
            self._write_info("running", None)
            try:
                stop = self._search.run(self._keys.budget, self._on_epoch)
            except Exception as error:
                self._save("failed", str(error) or type(error).__name__)
                raise
            with interrupts_held_back():
                self._log.record(is_last=True)
                self._info["warning"] = self._early_end(stop)
                self._save("interrupted" if stop == Stop.INTERRUPTED else "finished", stop)
        if stop == Stop.INTERRUPTED:
            raise KeyboardInterrupt(f"Stopped. Go on with: {self._resume_command}")
        if not len(self._search.front):
            raise NoDesignError(self._info["warning"] or self._why_nothing())

    @property
    def _resume_command(self) -> str:
        return shlex.join(["moosearch", "resume", str(self._folder.path)])

    def _early_end(self, stop: Stop) -> str | None:
        """A warning, if the budget ran out before the search proper had begun."""
        search = self._search
        is_seeding = isinstance(search.strategy, Islands) and search.state.bred_epochs == 0
        is_short_of_time = stop == Stop.TIME and (is_seeding or search.state.epochs <= 1)
        # With no front, the nearest miss says more than this would.
        is_short_of_evaluations = stop == Stop.EVALUATIONS and is_seeding and len(search.front) > 0
        if not (is_short_of_time or is_short_of_evaluations):
            return None
        result = "the front is only a sketch, and may lack far better designs"
        if not len(search.front):
            result = "a design may yet meet the limits"
        return (
            f"Warning: the budget ran out as the search began, after {search.state.evaluations:,} "
            f"evaluations, so {result}. Go on with: {self._resume_command} --budget 30s"
        )

    def _on_epoch(self, search: Search) -> Stop | None:
        self._log.record()
        if self._watch is not None:
            self._watch(self._status())
        self._save_if_due()
        return Stop.STALLED if self._log.has_stalled(self._first_evaluation) else None

    def _save_if_due(self) -> None:
        search, started = self._search, time.monotonic()
        # The last save is near, and one just before it would run past the budget.
        is_ending = self._keys.budget.seconds - search.seconds < _LEAST_SECONDS_BETWEEN_CHECKPOINTS
        has_work = len(search.state.archive) or search.problem.expensive
        if started >= self._next_save and has_work and not is_ending:
            self._save("running", None)
            now = time.monotonic()
            self._next_save = now + max(_LEAST_SECONDS_BETWEEN_CHECKPOINTS, _WORK_PER_SAVE * (now - started))

    def _save(self, status: str, reason: str | None) -> None:
        search = self._search
        self._folder.write_checkpoint(search.checkpoint() | self._log.to_arrays())
        if self._baselines is None or search.problem.expensive:
            self._baselines = baselines_of(search)
        with self._folder.reading():
            picks = {name: pick["genes"] for name, pick in self._folder.read_documents("picks").items()}
        self._folder.write_results(results_of(search, self._log, self._baselines, self._named | picks))
        self._write_info(status, reason)

    def _write_info(self, status: str, reason: str | None) -> None:
        search = self._search
        counts = {
            "seconds": search.seconds,
            "evaluations": search.state.evaluations,
            "front_size": len(search.front),
        }
        self._folder.write_info(self._info | {"status": status, "stop_reason": reason} | counts)

    def _status(self) -> Status:
        search, budget = self._search, self._keys.budget
        archive = search.state.archive
        scores = archive.scores[archive.violation <= 0]
        best = zip(search.problem.objectives, scores.min(axis=0) if len(scores) else (), strict=False)
        return Status(
            search.seconds,
            search.state.evaluations,
            len(scores),
            min(1.0, max(search.seconds / budget.seconds, search.state.evaluations / budget.evaluations)),
            {metric.name: metric.format(float(metric.restored(score)), 3) for metric, score in best},
        )

    def _why_nothing(self) -> str:
        problem, miss = self._search.problem, self._search.state.archive
        if not len(miss):
            return "No design was evaluated: this algorithm has nothing to try on this problem."
        if self._baselines and len(met := self._baselines.table.query("meets_limits")):
            return (
                f"The search found no design within the limits, although {met['baseline'].iloc[0]} meets "
                f"them. Seed the algorithm, or go on with: {self._resume_command} --budget 30s"
            )
        design = describe_design(problem, miss.genes[0], miss.values[0])
        opening = "No design meets every limit." if design.feasible else "No design fits."
        return f"{opening} {nearest_miss_sentences(design, problem.limits)}"


def with_run_keys(config: dict[str, Any], keys: RunKeys) -> dict[str, Any]:
    own = {
        "algorithm": algorithm_keys(keys.algorithm),
        "budget": keys.budget.to_config(),
        "stall": keys.stall and keys.stall.to_config(),
        **{key: getattr(keys, key) for key in ("seed", "jobs", "backend", "scheduler")},
    }
    return {key: value for key, value in (config | own).items() if value is not None}
