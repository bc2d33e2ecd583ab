"""The progress of a long job with a known number of steps, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from moosearch.views.terminal.console import console, print_lines

_LOG_LINES = 10
#: A log is silent for this long at first, and then for as long as the job has run, up to the longest.
_SHORTEST_SILENCE_S, _LONGEST_SILENCE_S = 3.0, 120.0


@dataclass
class _Pace:
    """Counted from the first step that ends, since what comes before it is loading."""

    first: tuple[int, float] | None = None

    def time_left(self, done: int, total: int) -> str:
        if done and self.first is None:
            self.first = done, time.monotonic()
        if self.first is None or not self.first[0] < done < total:
            return ""
        seconds = (time.monotonic() - self.first[1]) * (total - done) / (done - self.first[0])
        return f"about {seconds:.0f} s left" if seconds < 90 else f"about {seconds / 60:.0f} min left"


@contextmanager
def step_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A callback for the steps done and all steps. It draws a bar on a terminal, and a few lines in a log."""
    screen, pace = console(stderr=True), _Pace()
    if screen.is_terminal:
        columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        with Progress(
            *columns, TextColumn("{task.description}"), console=screen, transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(
                task, completed=done, total=total, description=pace.time_left(done, total)
            )
        return
    logged_part, started = -1, time.monotonic()
    due = started

    def log(done: int, total: int) -> None:
        nonlocal logged_part, due
        left, part, now = pace.time_left(done, total), _LOG_LINES * done // total, time.monotonic()
        if part > logged_part or (left and now >= due):
            logged_part = part
            due = now + min(max(now - started, _SHORTEST_SILENCE_S), _LONGEST_SILENCE_S)
            print_lines([f"{title}: step {done} of {total}{left and ', '}{left}"], stderr=True)

    yield log
