"""The numbers of one design, without a search."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from moosearch.errors import InputError
from moosearch.inputs.schema import as_list
from moosearch.inputs.storage import to_csv
from moosearch.inputs.text import PathLike
from moosearch.runs.config import read_experiment
from moosearch.runs.describing import describe_design, missed_limit_sentences
from moosearch.runs.design import Design
from moosearch.search.configurable import Choice
from moosearch.search.evaluator import measured


def estimate(
    config: PathLike | Mapping[str, Any] | None = None,
    *,
    precision: str | None = None,
    plan: PathLike | pd.DataFrame | None = None,
    **keys: Any,
) -> Design:
    """The numbers of one design, without a search.

    A design that cannot run comes back with ``feasible`` false and its ``reasons``. A constraint that it
    misses is a warning.

    Args:
        config: A config file, or its keys as a mapping.
        precision: A format or a preset for every layer. Default: the uncompressed model.
        plan: In its place, a table or a CSV file with each layer's precision and pruning.
        **keys: Config keys. With the file's, they must come down to one deployment. Without a plan, a single
            ``pruning`` level applies to every block.

    Example::

        ms.estimate(model="llama-3.1-8b", hardware="rtx-4090", precision="Q4_K_M").latency
    """
    if precision is not None and plan is not None:
        raise InputError("Give a precision or a plan, not both.")
    if precision is not None and not str(precision).strip():
        raise InputError("precision: must not be empty.")
    experiment = read_experiment(config, keys)
    if experiment.problem_type is None:
        raise InputError("estimate needs a problem by name, such as serving. Call your own problem directly.")
    if isinstance(plan, pd.DataFrame):
        choice = Choice(plan_text=to_csv(plan))
    else:
        choice = Choice(precision, None if plan is None else os.fspath(plan))
    levels = as_list(experiment.keys["pruning"]) if "pruning" in experiment.given else []
    if plan is None and len(levels) == 1:
        choice = replace(choice, pruning=str(levels[0]))
    if config is not None:
        choice = replace(choice, study=read_experiment(config, {"problem": keys.get("problem")}).problem_keys)
    constraints = experiment.replacing(algorithm=None, seed=None).run_keys().constraints
    with experiment.locating():
        problem, genes = experiment.problem_type.for_estimate(
            choice, experiment.problem_keys | {"constraints": constraints}
        )
    genes = genes.reshape(1, -1).astype(problem.gene_type)
    design = describe_design(problem, genes[0], measured(problem, genes)[0])
    warnings = missed_limit_sentences(design, problem.parse_limits(constraints))
    if "precisions" in experiment.given and precision is None and plan is None:
        warnings.append(
            'Nothing is compressed: "precisions" is for a search, and "precision" for one design.'
        )
    return replace(design, cautions=warnings)
