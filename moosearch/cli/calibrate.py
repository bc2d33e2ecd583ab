"""``moosearch calibrate``"""

from pathlib import Path
from typing import Annotated

import typer

from moosearch.cli.options import AsJson, print_json


def command(
    tables: Annotated[
        list[Path],
        typer.Argument(
            metavar="TABLE...",
            help="Measurements, or the output of a benchmark of llama.cpp, vLLM or SGLang.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The calibration file to write.")],
    model: Annotated[str | None, typer.Option(help="The model, where the file does not say.")] = None,
    hardware: Annotated[
        list[str] | None,
        typer.Option(help="The device, where the file does not say; or a file of devices. Can be repeated."),
    ] = None,
    precision: Annotated[str | None, typer.Option(help="The format, where the file does not say.")] = None,
    devices: Annotated[
        int | None, typer.Option(help="How many devices, where the file does not say.")
    ] = None,
    start: Annotated[
        Path | None, typer.Option(help="A calibration to start from. Default: built in.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit the simulator to your own measurements."""
    from moosearch.simulators.calibration.calibrate import calibrate
    from moosearch.views.terminal.console import print_lines, print_table

    report = calibrate(
        tables, out, model=model, hardware=hardware, precision=precision, devices=devices, start=start
    )
    if as_json:
        print_json(report.to_dict())
        return

    def percent(error: float | None) -> float | None:
        return None if error is None else round(100 * error, 1)

    total = {"engine": "all", "hardware": "", "quantity": ""} | report.to_dict()
    print_table(
        ["engine", "hardware", "quantity", "rows", "before (%)", "after (%)"],
        [
            [
                *(row[key] for key in ("engine", "hardware", "quantity", "rows")),
                percent(row["error_before"]),
                percent(row["error_after"]),
            ]
            for row in [*report.groups, total]
        ],
        title=f"Median error, cross-validated by {report.left_out}",
    )
    if 0 < len({(change["engine"], change["hardware"]) for change in report.changes}) <= 2:
        print_lines([""])
        print_table(
            list(report.changes[0]), [list(change.values()) for change in report.changes], title="Parameters"
        )
    skipped = [f"Skipped {count} of the rows: {reason}." for reason, count in report.skipped.items()]
    print_lines(["", *skipped, *report.warnings, f"Wrote {report.out}. Use it with the key calibration."])
