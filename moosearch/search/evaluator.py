"""Turning genes into evaluated designs, within an allowance.

Evaluation has two steps. `measured` asks the problem for every metric, which is the part that takes time.
`Evaluator.judge` turns those values into scores and a violation, for some objectives and limits. Values that
have been measured once can therefore be judged again for another need.

`Evaluator` measures every design that it is given. `RememberingEvaluator` is for expensive problems: it keeps
the values in a `Memory`, and measures only new designs.
"""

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
from moosearch.search.estimate import VIOLATION
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.search.problem import Problem
from moosearch.search.workers import Workers

#: This bounds the size of a checkpoint: with ten metrics, a full memory adds about 50 MB to it.
MOST_DESIGNS_REMEMBERED = 500_000
# The chance that any two designs in a full memory share a digest of this length is under 1e-27.
_DIGEST_BYTES = 16

# Scores keep 40 of their 52 bits, about 12 digits. Two designs that differ only by rounding error must not
# both look optimal.
_DROPPED_BITS = 12

# Both times are choices.
# Designs are measured in waves of about this length. Between two, the clock is read and the run can be saved.
_SECONDS_PER_WAVE = 1.0
# Designs go to the workers only if each takes longer than this, because sending them takes time too.
_SECONDS_WORTH_A_WORKER = 0.002


def measured(problem: Problem, genes: Genes) -> Floats:
    """The table [design, column] of each metric, in the problem's order, with the violation last.

    That violation is the problem's own, which says how far a design is from being able to run at all.
    """
    column_names = [*problem.metrics, VIOLATION]
    table = np.zeros((len(genes), len(column_names)), order="F")
    if not len(genes):
        return table
    values = {VIOLATION: np.zeros(len(genes)), **problem.measure(genes)}
    for column, name in enumerate(column_names):
        if name not in values or np.shape(values[name]) != (len(genes),):
            given = np.shape(values[name]) if name in values else "nothing"
            raise InputError(
                f"{type(problem).__name__} must report {quoted(name)} as one number for each of the "
                f"{len(genes)} designs, but gave {given}."
            )
        table[:, column] = values[name]
    # A design whose violation is unknown is taken to be unable to run.
    has_unknown_violation = np.isnan(table[:, -1])
    table[has_unknown_violation, -1] = 1.0
    return table


class Evaluator:
    """Evaluates the designs of a problem. ``objectives`` and ``limits`` default to those of the problem."""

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
        """The evaluated designs, or as many of the first ones as ``allowance`` pays for.

        The genes in the result are in their canonical spelling, so they may differ from those given.
        """
        if allowance is not None:
            genes = genes[: allowance.take(len(genes))]
        genes = self._canonical(genes)
        return self.judge(genes, measured(self.problem, genes))

    def empty(self) -> Batch:
        """A batch of no designs, with the columns and types of this problem."""
        return self(np.zeros((0, self.problem.n_var), dtype=self.problem.gene_type))

    def judge(self, genes: Genes, table: Floats) -> Batch:
        """The batch of designs whose values are ``table``, as `measured` gives it."""
        values = dict(zip([*self.problem.metrics, VIOLATION], table.T, strict=True))
        scores = np.array([metric.minimized(values[metric.name]) for metric in self.objectives]).T
        excesses = self.problem.excesses(values, self.limits)
        violation = np.maximum(excesses, 0.0).sum(axis=1)
        return Batch(genes, table, _rounded(scores), violation)

    def _canonical(self, genes: Genes) -> Genes:
        genes = np.asarray(genes, dtype=self.problem.gene_type)
        if not len(genes):
            return genes
        return np.asarray(self.problem.canonical(genes), dtype=genes.dtype)


def _rounded(scores: Floats) -> Floats:
    """``scores`` rounded to the nearest numbers whose last `_DROPPED_BITS` bits are 0."""
    # Adding 0 turns -0.0 into 0.0, so that equal scores have equal bits.
    bits = (scores + 0.0).view(np.int64)
    half_a_step = 1 << (_DROPPED_BITS - 1)
    rounded_bits = ((bits + half_a_step) >> _DROPPED_BITS) << _DROPPED_BITS
    return np.ascontiguousarray(rounded_bits.view(np.float64))


class Memory:
    """The measured values of designs, in the order in which a search first asked for them.

    A design is known by a digest of its genes, which is far shorter than they are. ``arrays`` is a checkpoint
    to start from.
    """

    def __init__(self, arrays: NamedArrays | None = None) -> None:
        #: Each design's place in the order, by its digest.
        self.position: dict[bytes, int] = {}
        #: Each design's row of `measured` values. Bytes take less room than an array for each would.
        self._rows: list[bytes] = []
        if arrays and "memory.digests" in arrays:
            self._rows = [row.tobytes() for row in arrays["memory.values"]]
            self.position = {digest.tobytes(): place for place, digest in enumerate(arrays["memory.digests"])}

    @property
    def design_count(self) -> int:
        return len(self.position)

    def to_arrays(self) -> NamedArrays:
        """The arrays for a checkpoint."""
        count = self.design_count
        if count == 0:
            return {}
        digests = np.frombuffer(b"".join(self.position), dtype=np.uint8)
        values = np.frombuffer(b"".join(self._rows[:count]))
        return {"memory.digests": digests.reshape(count, -1), "memory.values": values.reshape(count, -1)}

    def get(self, digest: bytes) -> Floats | None:
        """The values of one design, or None if it is not remembered."""
        if digest not in self.position:
            return None
        return np.frombuffer(self._rows[self.position[digest]])

    def add(self, digest: bytes, values: Floats) -> None:
        """Remember one design, unless it is known already or the memory is full."""
        count = self.design_count
        if digest in self.position or count >= MOST_DESIGNS_REMEMBERED:
            return
        # Ctrl-C between the last two lines leaves a row without a digest, which is dropped here.
        del self._rows[count:]
        self._rows.append(values.tobytes())
        self.position[digest] = count


class RememberingEvaluator(Evaluator):
    """An evaluator for expensive problems. It measures no design twice, and spreads slow work over workers.

    Only new designs are charged to the allowance. There is one exception, which lets a resumed search end
    just as an unbroken one would. Such a search repeats its last, unfinished epoch, whose designs are in the
    memory already. They are charged as they were the first time, but they are not measured again.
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
        #: Called after each wave of measurements, so that hours of work can be saved as they are done.
        self.after_wave: Callable[[], None] = lambda: None
        self._workers = workers
        # This many designs at the start of the memory have been paid for.
        self._paid_count = memory.design_count
        # The time that a design took in the last wave, if there has been one.
        self._seconds_per_design: float | None = None

    def rewind(self, evaluations: int) -> None:
        """Treat only the first ``evaluations`` designs in the memory as paid for, to repeat an epoch."""
        self._paid_count = min(evaluations, self.memory.design_count)

    def __call__(self, genes: Genes, allowance: Allowance | None = None) -> Batch:
        """The evaluated designs, up to the first new one that ``allowance`` does not pay for."""
        genes = self._canonical(genes)
        digests = [_digest(row) for row in genes]
        first_row: dict[bytes, int] = {}
        for row, digest in enumerate(digests):
            first_row.setdefault(digest, row)
        unpaid = [digest for digest in first_row if not self._is_paid(digest)]

        # A full memory takes no more designs, so the new values are also held here.
        new_values: dict[bytes, Floats] = {}
        while unpaid:
            wanted = min(self._wave_size(allowance), len(unpaid))
            granted = wanted if allowance is None else allowance.take(wanted)
            unknown = [digest for digest in unpaid[:granted] if digest not in self.memory.position]
            try:
                table = self._measure(genes[[first_row[digest] for digest in unknown]])
            except KeyboardInterrupt:
                if allowance is None:
                    raise
                allowance.interrupt(unused=granted)
                break
            for digest, values in zip(unknown, table, strict=True):
                new_values[digest] = values
                self.memory.add(digest, values)
            del unpaid[:granted]
            self._paid_count = min(self._paid_count + granted, self.memory.design_count)
            self.after_wave()
            if granted < wanted:
                break

        count = first_row[unpaid[0]] if unpaid else len(genes)
        rows = [
            new_values[digest] if digest in new_values else self.memory.get(digest)
            for digest in digests[:count]
        ]
        return self._judge_rows(genes[:count], rows)

    def recall(self, genes: Genes) -> Batch:
        """Those of the designs that are in the memory. Nothing is measured."""
        genes = self._canonical(genes)
        rows = [self.memory.get(_digest(row)) for row in genes]
        is_known = np.array([row is not None for row in rows], dtype=bool)
        return self._judge_rows(genes[is_known], [row for row in rows if row is not None])

    def _is_paid(self, digest: bytes) -> bool:
        position = self.memory.position.get(digest)
        return position is not None and position < self._paid_count

    def _judge_rows(self, genes: Genes, rows: Sequence[Floats | None]) -> Batch:
        table = np.array(rows).reshape(len(genes), len(self.problem.metrics) + 1)
        return self.judge(genes, table)

    def _useful_jobs(self) -> int:
        """The number of processes over which a wave is worth spreading."""
        is_slow = self._seconds_per_design is not None and self._seconds_per_design > _SECONDS_WORTH_A_WORKER
        return self._workers.jobs if is_slow else 1

    def _wave_size(self, allowance: Allowance | None) -> int:
        """The number of designs in the next wave. The first wave is one design, which is timed."""
        if self._seconds_per_design is None:
            return 1
        seconds = _SECONDS_PER_WAVE
        if allowance is not None:
            seconds = min(seconds, allowance.left.seconds)
        designs_per_job = max(1, int(seconds / self._seconds_per_design))
        return self._useful_jobs() * designs_per_job

    def _measure(self, genes: Genes) -> Floats:
        """The `measured` values of one wave. It notes how long a design took."""
        if not len(genes):
            return measured(self.problem, genes)
        measure_part = partial(_measured_and_timed, self.problem)
        jobs = min(self._useful_jobs(), len(genes))
        if jobs > 1:
            results = self._workers.map(measure_part, np.array_split(genes, jobs))
        else:
            results = [measure_part(genes)]
        total_seconds = sum(seconds for _, seconds in results)
        # A coarse clock may read 0, and the size of a wave divides by this.
        self._seconds_per_design = max(total_seconds / len(genes), 1e-9)
        return np.vstack([table for table, _ in results])


def _measured_and_timed(problem: Problem, genes: Genes) -> tuple[Floats, float]:
    started = time.perf_counter()
    table = measured(problem, genes)
    return table, time.perf_counter() - started


def _digest(row: Genes) -> bytes:
    return hashlib.blake2b(row.tobytes(), digest_size=_DIGEST_BYTES).digest()
