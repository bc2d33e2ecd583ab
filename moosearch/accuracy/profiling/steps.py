"""The state of a profile that is being measured: the results so far, and how much work is done."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.storage import read_stamped, stamp, write_json

#: Called with the steps that are done and the number of all steps.
Progress = Callable[[int, int], None]
#: Work is reported in this many steps that take about equally long, so that the time left follows from them.
STEPS = 1000

_KIND, _VERSION = "unfinished-profile", 2


@dataclass
class Results:
    """Kept beside the profile until it is written."""

    path: Path
    #: Identifies the weights, the text and the options. The results of another job are not reused.
    job: str
    done: dict[str, Any] = field(default_factory=dict)

    def load(self) -> None:
        with contextlib.suppress(InputError):
            saved = read_stamped(self.path, _KIND, _VERSION)
            if saved.get("job") == self.job and isinstance(saved.get("done"), dict):
                self.done = saved["done"]
        self.add({})

    def add(self, results: dict[str, Any]) -> None:
        self.done |= results
        write_json(self.path, stamp(_KIND, _VERSION) | {"job": self.job, "done": self.done})


@dataclass
class Meter:
    progress: Progress | None
    total_work: float = 1.0
    work: float = 0.0

    def advance(self, work: float) -> None:
        self.work += work
        if self.progress:
            self.progress(min(int(STEPS * self.work / self.total_work), STEPS - 1), STEPS)

    def finish(self) -> None:
        if self.progress:
            self.progress(STEPS, STEPS)
