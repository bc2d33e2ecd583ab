"""The progress of a long job with a known number of steps, on standard error."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from moosearch.views.terminal.console import console, print_lines

_LOG_LINES = 10
#: A log is silent for this long at first, and then for as long as the job has run, up to the longest.
_SHORTEST_SILENCE_S, _LONGEST_SILENCE_S = 3.0, 120.0


#: Steps that make up this share of a job and take no time were done before an interruption.
_SKIPPED_SHARE, _NO_TIME_S = 0.02, 0.5
#: The time that is left is not told from less of the job than this.
_LEAST_SHARE_TIMED = 0.05
#: With this many steps, a step means nothing to the user, and a percentage is shown.
_MANY_STEPS = 1000


@dataclass
class _Pace:
    """Counted from the first step that ends, since what comes before it is loading, or from the last skip."""

    first: tuple[int, float] | None = None
    latest: tuple[int, float] = (0, -math.inf)

    def time_left(self, done: int, total: int) -> str:
        now = time.monotonic()
        is_skip = done - self.latest[0] > max(_SKIPPED_SHARE * total, 1) and now - self.latest[1] < _NO_TIME_S
        self.latest = done, now
        if done and (self.first is None or is_skip):
            self.first = done, now
        if self.first is None or done >= total or done - self.first[0] < max(_LEAST_SHARE_TIMED * total, 1):
            return ""
        seconds = (now - self.first[1]) * (total - done) / (done - self.first[0])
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
            reached = f"{100 * done // total} %" if total >= _MANY_STEPS else f"step {done} of {total}"
            print_lines([", ".join(filter(None, [f"{title}: {reached}", left]))], stderr=True)

    yield log
