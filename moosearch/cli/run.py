"""``moosearch run``."""

import time
from pathlib import Path
from typing import Annotated

import typer

from moosearch.cli.options import AsJson, Assignments, BudgetText, ConfigFile, Jobs, config_keys, print_result


def command(
    config: ConfigFile = None,
    model: Annotated[list[str] | None, typer.Option(help="A catalogue name, a Hub id or a path.")] = None,
    engine: Annotated[list[str] | None, typer.Option(help="The engine that serves it.")] = None,
    hardware: Annotated[list[str] | None, typer.Option(help="A device, a group or a file.")] = None,
    budget: BudgetText = None,
    seed: Annotated[int | None, typer.Option(help="The seed of the random numbers.")] = None,
    jobs: Jobs = None,
    assignments: Assignments = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: a new one under runs/.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a run that is in --out.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search, and write a run folder."""
    started = time.monotonic()
    from moosearch.runs.runner import run_experiment
    from moosearch.views.terminal.live import live_progress

    keys = config_keys(
        assignments, model=model, engine=engine, hardware=hardware, budget=budget, seed=seed, jobs=jobs
    )
    with live_progress() as watch:
        waited = time.monotonic() - started
        run = run_experiment(config, keys, out=out, overwrite=overwrite, watch=watch, start_up_seconds=waited)
    print_result(run, as_json=as_json)
