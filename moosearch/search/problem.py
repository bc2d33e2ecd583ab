"""The base of every problem: integer genes in, named numbers out."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pymoo.core.problem import Problem as PymooProblem

from moosearch.arrays import Floats, Genes, Indices, Mask, Values
from moosearch.errors import InputError, blame
from moosearch.inputs.names import fold, lookup, quoted
from moosearch.inputs.schema import as_list
from moosearch.search.chance import from_errors
from moosearch.search.metrics import SEVEN, Metric
from moosearch.search.need import Condition, Limit, Need, overridden, parse_limit
from moosearch.uncertainty import Uncertainty

#: The key under which `Problem.measure` may report how far a design is from being able to run at all.
VIOLATION = "violation"
_RESERVED_NAMES = {VIOLATION, "name", "seconds", "evaluations", "front_size", "hypervolume"}


@dataclass(frozen=True)
class Description:
    """What there is to say of one design beyond its numbers. All of it must be JSON-like data."""

    #: One row for each layer. With ``layer``, ``precision`` and ``pruning`` first, it is a plan.
    layers: list[dict[str, Any]] = field(default_factory=list)
    #: Further keys of the design, such as ``memory_parts``.
    details: dict[str, Any] = field(default_factory=dict)
    #: Why it cannot run, one sentence each. Empty if it can.
    reasons: list[str] = field(default_factory=list)
    #: The typical error of each metric that has a known one, as a share of its value.
    errors: dict[str, float] = field(default_factory=dict)
    #: Why its numbers may be further off than that, one sentence each.
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Bound:
    """What is proven about a need."""

    #: No design that meets the limits is better than this. NaN if nothing is proven about the value.
    value: float
    #: Good designs that turned up on the way.
    candidates: Genes
    #: Whether it is proven that no design meets the limits.
    impossible: bool = False


class Problem(PymooProblem):  # type: ignore[misc]
    """A vectorised pymoo problem whose genes each choose among a few options.

    A subclass passes each gene's number of options and the metrics that it reports, and implements
    `measure`. The other methods are optional. ``objectives`` default to the seven if the problem reports
    them all, and else to every metric. ``floors`` are limits that hold unless ``constraints`` replace them.
    """

    #: Whether an evaluation costs enough to be remembered, and to be spread over workers.
    expensive = True
    #: Whether objectives span orders of magnitude, as costs and losses do, so that ratios matter in a front.
    spans_decades = True
    #: Names that a user may take for metrics, each with the rest of a sentence on why it is none.
    absent: Mapping[str, str] = {}
    #: Whether `bound` gives the answer to a need by itself, so that no search is to follow it.
    answers_alone = False
    #: Metrics that are the residuals of equality constraints. The search steers real variables to their 0.
    equalities: Sequence[str] = ()
    #: Metrics that are counted or looked up, and so have no error unless `uncertainties` gives one.
    errorless: Sequence[str] = ()

    def __init__(
        self,
        options: Sequence[int] | Genes,
        metrics: Iterable[Metric],
        *,
        objectives: str | Sequence[str] | None = None,
        constraints: str | Sequence[str] | None = None,
        floors: Sequence[str] = (),
    ) -> None:
        self.options = np.asarray(options, dtype=np.int64)
        if self.options.ndim != 1 or not len(self.options) or not (self.options > 0).all():
            raise InputError("A problem needs at least one gene, and each gene at least one option.")
        self.gene_type = np.promote_types(np.int16, np.min_scalar_type(-int(self.options.max()) - 1))
        self.metrics = {metric.name: metric for metric in metrics}
        if taken := sorted(_RESERVED_NAMES & set(self.metrics)):
            raise InputError(f"A number cannot be called {quoted(taken[0])}: a run's tables use that name.")
        if objectives is None:
            objectives = SEVEN if set(SEVEN) <= set(self.metrics) else list(self.metrics)
        super().__init__(n_var=len(self.options), xl=0, xu=self.options - 1, vtype=int)
        self.aim(objectives, constraints, self.parse_limits(floors))

    def aim(
        self,
        objectives: str | Sequence[str],
        constraints: str | Sequence[str] | None,
        floors: Sequence[Limit],
    ) -> None:
        """Set the objectives and the limits."""
        with blame("objectives"):
            self.objectives = tuple(self.metric(str(name), "objective") for name in as_list(objectives))
            for position, metric in enumerate(self.objectives):
                if metric in self.objectives[:position]:
                    raise InputError(f"the objective {quoted(metric.name)} appears twice.")
        with blame("constraints"):
            self.limits = overridden(floors, self.parse_limits(constraints))
        self.n_obj = len(self.objectives)
        self.n_ieq_constr = len(self.limits) + 1

    def measure(self, genes: Genes) -> Values:
        """Every metric of every design, in its own unit and never negated.

        It may add ``"violation"``: 0 for a design that can run, and more the further it is from that.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement measure(genes).")

    @property
    def exact(self) -> "Problem":
        """Where `measure` approximates for speed, the twin that measures the designs that are shown."""
        return self

    def measure_in_full(self, genes: Genes) -> bool:
        """Where `measure` goes by a sample, take one design's numbers from all the data from now on.

        It tells whether the design had been measured on a sample.
        """
        return False

    def canonical(self, genes: Genes) -> Genes:
        """One spelling for all genes that mean the same design. `measure` must accept any spelling."""
        return genes

    def seeds(self) -> Iterable[Genes]:
        """Good designs to start from: batches of them, always the same."""
        return ()

    def baselines(self) -> Iterable[tuple[str, Genes]]:
        """What one would choose without a search: a label, and its designs. They are seeds too."""
        return ()

    def bound(self, need: Need) -> Bound | None:
        """A proven bound on the best answer to ``need``, or None where no bound is valid."""
        return None

    def niches(self, genes: Genes) -> Indices:
        """A number for each design's kind, such as its hardware. Thinning keeps each kind's extremes."""
        return np.zeros(len(genes), dtype=np.intp)

    def fixable_labels(self) -> Mapping[str, Mapping[str, str] | None]:
        """The labels that a need may fix: the spellings of each one's values, or None for a whole number."""
        return {}

    def meets_conditions(self, genes: Genes, conditions: Sequence[Condition]) -> Mask:
        """Which designs meet all the conditions."""
        labels = self.labels(genes)
        return np.asarray(
            np.all([np.ones(len(genes)), *(own.holds(labels[own.label]) for own in conditions)], axis=0)
        )

    def baselines_for(self, need: Need) -> Iterable[tuple[str, Genes]]:
        """Baselines among which is the best one for ``need`` of each model, engine and hardware."""
        return self.baselines()

    def runner_up_groups(self, genes: Genes) -> Mapping[str, Any]:
        """The model, the engine and the hardware of each design, as far as it has them."""
        labels = self.labels(genes)
        return {key: labels.get(key, [None] * len(genes)) for key in ("model", "engine", "hardware")}

    def runners_up(self, need: Need, most: int | None) -> Genes:
        """Designs with the best of each model, engine and hardware among them, or of the ``most`` best."""
        return np.zeros((0, self.n_var), dtype=self.gene_type)

    def ranges_over(self, need: Need) -> str:
        """What a bound for ``need`` covers, as words that follow "over"."""
        return ""

    def gap_remark(self, need: Need, gap: float | None) -> str:
        """Why the bound for ``need`` leaves this gap, or why there is none."""
        return ""

    def hints(self, need: Need, genes: Genes) -> Iterable[str]:
        """Where ``need``, whose answer is ``genes``, may not be the question that the user meant."""
        return ()

    def margins(self, genes: Genes, limits: Sequence[Limit]) -> dict[str, Any]:
        """Further keys of one design that depend on the limits, such as its ``headroom``."""
        return {}

    def widened(self) -> Iterable[tuple[str, "Problem"]]:
        """This problem with each default that its user never chose opened up, and the setting for that."""
        return ()

    def tying_variants(self, genes: Genes) -> Genes:
        """Designs that may tie with one on a need, as the same plan on other hardware ties on size."""
        gene = self.options.argmax()
        variants = np.tile(genes, (self.options[gene], 1))
        variants[:, gene] = np.arange(len(variants))
        return variants

    def specification(self, genes: Genes) -> Any:
        """One design as the typed value that exports are made from, or None if it cannot be built."""
        return None

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        """The front's columns that say what each design is, starting with a readable ``name``."""
        return {"name": ["design"] * len(genes)}

    def describe(self, genes: Genes) -> Description:
        """More about one design, whose genes are a single row."""
        return Description(details={"genes": genes.tolist()})

    def outlines(self, genes: Genes) -> Iterable[Description]:
        """Each design's choices and errors, for the report. Override it to leave out what is slow."""
        return map(self.describe, genes)

    def uncertainties(self, genes: Genes, values: Values) -> Mapping[str, Uncertainty]:
        """How far the real numbers may lie from ``values``. Unless overridden, a niche shares its errors."""
        _, first, niche = np.unique(self.niches(genes), return_index=True, return_inverse=True)
        errors = [description.errors for description in self.outlines(genes[first])]
        return from_errors(self.metrics, [errors[number] for number in niche.tolist()])

    def notes(self) -> list[str]:
        """The assumptions behind the numbers, one sentence each. Every output shows them."""
        return []

    @property
    def size(self) -> int:
        """The number of distinct rows of genes."""
        return math.prod(self.options.tolist())

    def parse_limits(self, texts: str | Sequence[str] | None) -> list[Limit]:
        limits = [str(text) for text in as_list(texts or [])]
        for text in limits:
            self._refuse_absent(re.split("[<>=]", text)[0])
        return [parse_limit(text, self.metrics) for text in limits]

    def metric(self, name: str, kind: str = "metric") -> Metric:
        self._refuse_absent(name)
        return lookup(name, self.metrics, kind)

    def _refuse_absent(self, name: str) -> None:
        for absent, cause in self.absent.items():
            if fold(absent) == fold(name) and absent not in self.metrics:
                raise InputError(f"{quoted(absent)} {cause}")

    def minimized(self, values: Values) -> Floats:
        """The objectives as columns in which less is better."""
        return np.column_stack([metric.minimized(values[metric.name]) for metric in self.objectives])

    def excesses(self, values: Values, limits: Sequence[Limit]) -> Floats:
        """A column for each limit and a last one for being able to run. Above 0 is a miss."""
        columns = [limit.excess(values[limit.metric.name]) for limit in limits]
        return np.column_stack([*columns, values.get(VIOLATION, np.zeros(len(next(iter(values.values())))))])

    def _evaluate(self, x: Any, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        # pymoo's default operators produce fractions.
        genes = np.clip(np.rint(np.asarray(x, dtype=float)), 0, self.options - 1).astype(self.gene_type)
        values = self.measure(genes)
        out["F"] = self.minimized(values)
        out["G"] = self.excesses(values, self.limits)
