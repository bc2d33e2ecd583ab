"""The progress of a running search, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from moosearch.inputs.names import printable
from moosearch.runs.session import Status, Watcher
from moosearch.views.terminal.console import console, print_lines

_SHARE_BETWEEN_LOG_LINES = 0.2


@contextmanager
def live_progress() -> Iterator[Watcher]:
    """A watcher that redraws a bar on a terminal, and writes a few plain lines to a log."""
    screen = console(stderr=True)
    if screen.is_terminal:
        with Live(
            Text("Building the tables..."), console=screen, transient=True, redirect_stdout=False
        ) as live:
            yield lambda status: live.update(
                Group(ProgressBar(1.0, status.done, width=40), Text(""), *map(Text, _lines(status)))
            )
        return
    next_share = 0.0

    def log(status: Status) -> None:
        nonlocal next_share
        if status.done >= next_share:
            next_share = status.done + _SHARE_BETWEEN_LOG_LINES
            print_lines(["; ".join(_lines(status))], stderr=True)

    yield log


def _lines(status: Status) -> list[str]:
    counts = f"{status.seconds:.1f} s, {status.evaluations:,} evaluations, {status.front_size:,} on the front"
    best = ", ".join(f"{name} {value}" for name, value in status.best.items())
    return [counts, printable(f"best: {best}") if best else "nothing feasible yet"]
