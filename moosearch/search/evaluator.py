"""Turning genes into evaluated designs, within an allowance."""

import hashlib
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from moosearch.arrays import Floats, Genes, NamedArrays
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.search.problem import VIOLATION, Problem
from moosearch.search.workers import Workers

MOST_DESIGNS_REMEMBERED = 500_000

# Scores keep 40 bits, about 12 digits: designs that differ by rounding alone must not both look optimal.
_DROPPED_BITS = 12
_DIGEST_BYTES = 16
_SECONDS_PER_WAVE = 1.0
_SECONDS_WORTH_A_WORKER = 0.002


class Evaluator:
    """Evaluates a problem for its own objectives and limits, or for others."""

    def __init__(
        self,
        problem: Problem,
        objectives: Sequence[Metric] | None = None,
        limits: Sequence[Limit] | None = None,
    ) -> None:
        self.problem = problem
        self.objectives = problem.objectives if objectives is None else tuple(objectives)
        self.limits = problem.limits if limits is None else tuple(limits)

    def __call__(self, genes: Genes, allowance: Allowance | None = None) -> Batch:
        """The designs, or as many of the first ones as ``allowance`` pays for."""
        genes = self._canonical(genes[: allowance.take(len(genes))] if allowance else genes)
        return self.judge(genes, measured(self.problem, genes))

    def empty(self) -> Batch:
        return self(np.zeros((0, self.problem.n_var), dtype=self.problem.gene_type))

    def judge(self, genes: Genes, table: Floats) -> Batch:
        """A batch from a table of `measured` values."""
        values = dict(zip([*self.problem.metrics, VIOLATION], table.T, strict=True))
        scores = np.array([metric.minimized(values[metric.name]) for metric in self.objectives]).T + 0.0
        rounded = (scores.view(np.int64) + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS
        violation = np.maximum(self.problem.excesses(values, self.limits), 0.0).sum(axis=1)
        return Batch(genes, table, np.ascontiguousarray(rounded.view(np.float64)), violation)

    def _canonical(self, genes: Genes) -> Genes:
        genes = np.asarray(genes, dtype=self.problem.gene_type)
        return np.asarray(self.problem.canonical(genes), dtype=genes.dtype) if len(genes) else genes


def measured(problem: Problem, genes: Genes) -> Floats:
    """[design, metric]: each metric in the problem's order, and last the violation."""
    table = np.zeros((len(genes), len(problem.metrics) + 1), order="F")
    if not len(genes):
        return table
    values = {VIOLATION: np.zeros(len(genes)), **problem.measure(genes)}
    for column, name in enumerate([*problem.metrics, VIOLATION]):
        if name not in values or np.shape(values[name]) != (len(genes),):
            raise InputError(
                f"{type(problem).__name__} must report {quoted(name)} as one number for each of the "
                f"{len(genes)} designs, but gave {np.shape(values[name]) if name in values else 'nothing'}."
            )
        table[:, column] = values[name]
    table[np.isnan(table[:, -1]), -1] = 1.0
    return table


class Memory:
    """The measured values of designs, in the order in which a search first asked for them."""

    def __init__(self, arrays: NamedArrays | None = None) -> None:
        stored = arrays and "memory.digests" in arrays
        self.rows: list[bytes] = (
            [row.tobytes() for row in arrays["memory.values"]] if arrays and stored else []
        )
        digests = arrays["memory.digests"] if arrays and stored else ()
        self.position = {digest.tobytes(): position for position, digest in enumerate(digests)}

    def to_arrays(self) -> NamedArrays:
        count = len(self.position)
        if not count:
            return {}
        return {
            "memory.digests": np.frombuffer(b"".join(self.position), dtype=np.uint8).reshape(count, -1),
            "memory.values": np.frombuffer(b"".join(self.rows[:count])).reshape(count, -1),
        }

    def get(self, digest: bytes) -> Floats | None:
        return np.frombuffer(self.rows[self.position[digest]]) if digest in self.position else None

    def add(self, digest: bytes, values: Floats) -> None:
        if digest not in self.position and len(self.position) < MOST_DESIGNS_REMEMBERED:
            self.rows[len(self.position) :] = [values.tobytes()]
            self.position[digest] = len(self.position)


class RememberingEvaluator(Evaluator):
    """For an expensive problem: measures no design twice, and spreads slow work over workers.

    Only new designs are paid for. A resumed search replays its last, unfinished epoch; the designs of that
    epoch lie past ``paid`` in the memory, so they are charged as they were the first time but not measured.
    """

    def __init__(
        self,
        problem: Problem,
        memory: Memory,
        workers: Workers,
        objectives: Sequence[Metric] | None = None,
        limits: Sequence[Limit] | None = None,
    ) -> None:
        super().__init__(problem, objectives, limits)
        self.memory = memory
        self.paid = len(memory.position)
        #: Called after each wave of measurements, so that hours of work are never held in memory alone.
        self.after_wave: Callable[[], None] = lambda: None
        self._workers = workers
        self._seconds_per_design = 0.0

    def __call__(self, genes: Genes, allowance: Allowance | None = None) -> Batch:
        genes = self._canonical(genes)
        digests = [_digest(row) for row in genes]
        first_row = {digest: row for row, digest in reversed(list(enumerate(digests)))}
        unpaid = [d for d in dict.fromkeys(digests) if self.memory.position.get(d, self.paid) >= self.paid]
        fresh: dict[bytes, Floats] = {}
        done = 0
        while done < len(unpaid):
            wanted = min(self._wave_size(allowance), len(unpaid) - done)
            wave = unpaid[done : done + (allowance.take(wanted) if allowance else wanted)]
            unknown = [digest for digest in wave if digest not in self.memory.position]
            try:
                table = self._measure(genes[[first_row[digest] for digest in unknown]])
            except KeyboardInterrupt:
                if allowance is None:
                    raise
                allowance.spent -= len(wave)
                allowance.is_interrupted = allowance.is_cut = True
                break
            for digest, values in zip(unknown, table, strict=True):
                fresh[digest] = values
                self.memory.add(digest, values)
            done += len(wave)
            self.paid = min(self.paid + len(wave), len(self.memory.position))
            self.after_wave()
            if len(wave) < wanted:
                break
        count = first_row[unpaid[done]] if done < len(unpaid) else len(genes)
        rows = [fresh[digest] if digest in fresh else self.memory.get(digest) for digest in digests[:count]]
        return self._judge_rows(genes[:count], rows)

    def recall(self, genes: Genes) -> Batch:
        """Those of the designs that are in the memory."""
        genes = self._canonical(genes)
        rows = [self.memory.get(_digest(row)) for row in genes]
        known = np.array([row is not None for row in rows], dtype=bool)
        return self._judge_rows(genes[known], [row for row in rows if row is not None])

    def _judge_rows(self, genes: Genes, rows: Sequence[Floats | None]) -> Batch:
        return self.judge(genes, np.array(rows).reshape(len(genes), len(self.problem.metrics) + 1))

    def _lanes(self) -> int:
        return self._workers.jobs if self._seconds_per_design > _SECONDS_WORTH_A_WORKER else 1

    def _wave_size(self, allowance: Allowance | None) -> int:
        if not self._seconds_per_design:
            return 1
        seconds = min(_SECONDS_PER_WAVE, allowance.left.seconds if allowance else _SECONDS_PER_WAVE)
        return self._lanes() * max(1, int(seconds / self._seconds_per_design))

    def _measure(self, genes: Genes) -> Floats:
        if not len(genes):
            return measured(self.problem, genes)
        timed = partial(_timed, self.problem)
        lanes = min(self._lanes(), len(genes))
        results = self._workers.map(timed, np.array_split(genes, lanes)) if lanes > 1 else [timed(genes)]
        self._seconds_per_design = max(sum(seconds for _, seconds in results) / len(genes), 1e-9)
        return np.vstack([table for table, _ in results])


def _timed(problem: Problem, genes: Genes) -> tuple[Floats, float]:
    start = time.perf_counter()
    return measured(problem, genes), time.perf_counter() - start


def _digest(row: Genes) -> bytes:
    return hashlib.blake2b(row.tobytes(), digest_size=_DIGEST_BYTES).digest()
