"""``moosearch refine``."""

from pathlib import Path
from typing import Annotated

import typer

from moosearch.cli.export import Imatrix, Weights
from moosearch.cli.options import AsJson, DesignName, Jobs, RunFolder, config_keys, print_json


def command(
    folder: RunFolder,
    name: DesignName,
    text: Annotated[Path, typer.Option(help="Text like your traffic. Its last part is held out.")],
    budget: Annotated[str | None, typer.Option(help="A time, or measurements, such as 200evals.")] = None,
    tokens: Annotated[int | None, typer.Option(help="The tokens of one measurement.")] = None,
    seed: Annotated[int | None, typer.Option(help="For the breeding.")] = None,
    jobs: Jobs = None,
    weights: Weights = None,
    imatrix: Imatrix = None,
    as_json: AsJson = False,
) -> None:
    """Evolve a design's plan on the real model's KL, within the same limits."""
    from moosearch.deploy.refine.refine import refine, verdict
    from moosearch.views.terminal.console import print_lines
    from moosearch.views.terminal.steps import step_progress

    given = config_keys(None, budget=budget, tokens=tokens, seed=seed, jobs=jobs)
    with step_progress("Refining") as progress:
        design = refine(folder, name, text=text, weights=weights, imatrix=imatrix, progress=progress, **given)
    if as_json:
        print_json(design.to_dict())
        return
    summary = design.details["refinement"]
    spent = f"{summary['measurements']} measurements of {summary['plans']} plans"
    print_lines(
        [
            f"{design.name}: {design.labels['mix']}",
            verdict(summary),
            f"It was chosen by {spent}, within: {', '.join(summary['limits']) or 'the memory'}.",
            *design.warnings,
            f"show, export and verify know it by its name in {folder}.",
        ]
    )
