"""The progress of a long job with a known number of steps, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from moosearch.views.terminal.console import console, print_lines

_LOG_LINES = 10


@contextmanager
def step_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A callback for the steps done and all steps. It draws a bar on a terminal, and a few lines in a log."""
    screen = console(stderr=True)
    if screen.is_terminal:
        columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        with Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    logged = -1

    def log(done: int, total: int) -> None:
        nonlocal logged
        if (part := _LOG_LINES * done // total) > logged:
            logged = part
            print_lines([f"{title}: step {done} of {total}"], stderr=True)

    yield log
