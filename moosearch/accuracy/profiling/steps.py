"""The state of a profile that is being measured: the results so far, and how much work is done."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.ownership import OutputFile
from moosearch.inputs.storage import json_file, read_stamped, stamp
from moosearch.inputs.text import PathLike

#: Called with the steps that are done and the number of all steps.
Progress = Callable[[int, int], None]
#: Work is reported in this many steps that take about equally long, so that the time left follows from them.
STEPS = 1000

_KIND, _VERSION = "unfinished-profile", 3


def unfinished_file(out: PathLike, inputs: Sequence[PathLike]) -> OutputFile:
    """Where the steps of the profile ``out`` are kept. This refuses a file that is in the way of either."""
    profile = OutputFile(out, "profile", inputs)
    return OutputFile(f"{profile.path}.unfinished.json", "profile", inputs)


@dataclass
class Results:
    """Kept beside the profile until it is written."""

    file: OutputFile
    #: Identifies the weights, the text and the options. The results of another job are not reused.
    job: str
    done: dict[str, Any] = field(default_factory=dict)

    def load(self) -> None:
        with contextlib.suppress(InputError):
            saved = read_stamped(self.file.path, _KIND, _VERSION)
            if saved.get("job") == self.job and isinstance(saved.get("done"), dict):
                self.done = saved["done"]
        self.add({})

    def add(self, results: dict[str, Any]) -> None:
        self.done |= results
        self.file.write(json_file(stamp(_KIND, _VERSION) | {"job": self.job, "done": self.done}))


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
