"""``moosearch run``."""

import time

from moosearch.cli.options import (
    AsJson,
    Assignments,
    Batches,
    BudgetText,
    ConfigFile,
    ContextTokens,
    Devices,
    Engines,
    Hardware,
    Jobs,
    Models,
    OutputTokens,
    Overwrite,
    PromptTokens,
    RunOut,
    Seed,
    config_keys,
    print_result,
)


def command(
    config: ConfigFile = None,
    model: Models = None,
    engine: Engines = None,
    hardware: Hardware = None,
    devices: Devices = None,
    batch: Batches = None,
    prompt_tokens: PromptTokens = None,
    output_tokens: OutputTokens = None,
    context_tokens: ContextTokens = None,
    budget: BudgetText = None,
    seed: Seed = None,
    jobs: Jobs = None,
    assignments: Assignments = None,
    out: RunOut = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Search, and write a run folder."""
    started = time.monotonic()
    from moosearch.runs.runner import run_experiment
    from moosearch.views.terminal.live import live_progress

    keys = config_keys(
        assignments,
        model=model,
        engine=engine,
        hardware=hardware,
        devices=devices,
        batch=batch,
        prompt_tokens=prompt_tokens,
        output_tokens=output_tokens,
        context_tokens=context_tokens,
        budget=budget,
        seed=seed,
        jobs=jobs,
    )
    with live_progress() as watch:
        waited = time.monotonic() - started
        run = run_experiment(config, keys, out=out, overwrite=overwrite, watch=watch, start_up_seconds=waited)
    print_result(run, as_json=as_json)
