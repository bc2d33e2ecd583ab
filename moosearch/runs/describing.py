"""From evaluated genes to what users see: rows of a table, and designs."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from moosearch.arrays import Floats, Genes
from moosearch.inputs.names import slug
from moosearch.inputs.storage import plain
from moosearch.runs.design import Design
from moosearch.search.batch import Batch
from moosearch.search.evaluator import measured
from moosearch.search.metrics import SEVEN
from moosearch.search.need import Limit
from moosearch.search.problem import Problem

_LEADING_COLUMNS = ("name", "model", "engine", "hardware", "devices", "batch", *SEVEN)
# With its tag, a name must still be a whole `slug`.
_LONGEST_LABEL = 110


def design_table(problem: Problem, designs: Batch) -> pd.DataFrame:
    """A row for each design, under its `lasting_name`."""
    labels = problem.labels(
        designs.genes if len(designs) else np.zeros((1, problem.n_var), problem.gene_type)
    )
    table = pd.DataFrame({key: list(column)[: len(designs)] for key, column in labels.items()})
    table["name"] = list(map(lasting_name, table["name"], designs.genes))
    for name, column in zip(problem.metrics, designs.values.T, strict=False):
        table[name] = column
    leading = [column for column in _LEADING_COLUMNS if column in table]
    return table[leading + [column for column in table if column not in leading]]


def lasting_name(label: object, genes: Genes) -> str:
    """``label`` with a tag from the genes. It rests on nothing else, so its meaning never changes."""
    tag = hashlib.blake2b(genes.astype("<f8" if genes.dtype.kind == "f" else "<i8").tobytes(), digest_size=4)
    return f"{slug(str(label))[:_LONGEST_LABEL]}-{tag.hexdigest()}"


def describe_design(problem: Problem, genes: Genes, values: Floats, name: str | None = None) -> Design:
    """One design, from its row of genes and its row of measured values."""
    if problem.exact.measure_in_full(genes) or problem.exact is not problem:
        problem, values = problem.exact, measured(problem.exact, genes[None])[0]
    labels = {key: plain(next(iter(column))) for key, column in problem.labels(genes[None]).items()}
    description = problem.describe(genes)
    cannot_run = len(values) > len(problem.metrics) and values[-1] > 0
    return Design(
        labels={"name": name or slug(str(labels["name"]))}
        | {key: value for key, value in labels.items() if key != "name" and key not in problem.metrics},
        values=dict(zip(problem.metrics, values.tolist(), strict=False)),
        metrics=problem.metrics,
        plan=description.layers,
        details=description.details,
        reasons=description.reasons or ["it breaks a constraint of the problem."] * bool(cannot_run),
        errors=description.errors,
        warnings=description.warnings,
        notes=problem.notes(),
        specification=problem.specification(genes),
        intervals={
            name: [float(low[0]), float(high[0])]
            for name, (low, high) in intervals(problem, genes[None], values[None]).items()
            if np.isfinite([low, high]).all()
        },
    )


def intervals(problem: Problem, genes: Genes, values: Floats) -> dict[str, tuple[Floats, Floats]]:
    """The 10th and the 90th percentile of each design's real numbers."""
    named = dict(zip(problem.metrics, values.T, strict=False))
    exact = {name: (named[name], named[name]) for name in problem.errorless if name in named}
    return exact | {
        name: own.interval(named[name]) for name, own in problem.uncertainties(genes, named).items()
    }


def missed_limits(design: Design, limits: Sequence[Limit]) -> list[str]:
    """A sentence for each limit that ``design`` does not meet."""
    return [
        f"Its {limit.metric.name} is {limit.metric.format(value, 5)}, which misses {limit}."
        for limit in limits
        if limit.excess(np.array(value := design.values[limit.metric.name])) > 0
    ]


def nearest_miss_sentences(design: Design, limits: Sequence[Limit]) -> str:
    reasons = [reason[:1].upper() + reason[1:] for reason in design.reasons]
    return " ".join([f"The nearest miss is {design.name}.", *reasons, *missed_limits(design, limits)])
