"""From evaluated genes to what users see: rows of a table, and designs."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from moosearch.arrays import Floats, Genes
from moosearch.inputs.names import slug
from moosearch.inputs.storage import plain
from moosearch.runs.design import Design
from moosearch.search.batch import Batch
from moosearch.search.metrics import SEVEN
from moosearch.search.need import Limit
from moosearch.search.problem import Problem

_LEADING_COLUMNS = ("name", "model", "engine", "hardware", "devices", "batch", *SEVEN)


def design_table(problem: Problem, designs: Batch, taken: Collection[str] = ()) -> pd.DataFrame:
    """A row for each design, with a name that no other row has and that is not among those ``taken``."""
    labels = problem.labels(
        designs.genes if len(designs) else np.zeros((1, problem.n_var), problem.gene_type)
    )
    table = pd.DataFrame({key: list(column)[: len(designs)] for key, column in labels.items()})
    names = [slug(str(name)) for name in table["name"]]
    # Files are named after designs, and some file systems ignore case.
    counts = Counter(name.casefold() for name in [*names, *taken])
    table["name"] = [
        name if counts[name.casefold()] == 1 else distinct_name(name, genes)
        for name, genes in zip(names, designs.genes, strict=True)
    ]
    for name, column in zip(problem.metrics, designs.values.T, strict=False):
        table[name] = column
    leading = [column for column in _LEADING_COLUMNS if column in table]
    return table[leading + [column for column in table if column not in leading]]


def distinct_name(name: str, genes: Genes) -> str:
    """``name`` with a tag from the genes. Unlike a running number, it survives a resume."""
    return f"{name}-{hashlib.blake2b(genes.astype('<i8').tobytes(), digest_size=4).hexdigest()}"


def describe_design(problem: Problem, genes: Genes, values: Floats, name: str | None = None) -> Design:
    """One design, from its row of genes and its row of measured values."""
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
        notes=problem.notes(),
        specification=problem.specification(genes),
    )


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
