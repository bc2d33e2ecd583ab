"""``moosearch report``."""

from pathlib import Path
from typing import Annotated

import typer

from moosearch.cli.options import AsJson, RunFolder, print_json


def command(
    folder: RunFolder,
    out: Annotated[Path | None, typer.Option(help="The HTML file. Default: report.html in DIR.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML file in which to explore a run, offline."""
    from moosearch.views.report.page import report
    from moosearch.views.terminal.console import print_lines

    path = report(folder, out)
    if as_json:
        print_json({"path": path})
    else:
        print_lines([f"Wrote {path}."])
