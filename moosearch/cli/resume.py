"""``moosearch resume``."""

from moosearch.cli.options import AsJson, Assignments, BudgetText, Jobs, RunFolder, config_keys, print_result


def command(
    folder: RunFolder,
    budget: BudgetText = None,
    jobs: Jobs = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a stopped run, or search for --budget more."""
    from moosearch.runs.runner import resume
    from moosearch.views.terminal.live import live_progress

    with live_progress() as watch:
        run = resume(folder, watch=watch, **config_keys(assignments, budget=budget, jobs=jobs))
    print_result(run, as_json=as_json)
