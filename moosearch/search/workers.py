"""Running tasks through joblib, on this machine's cores or on a Dask cluster."""

import contextlib
import multiprocessing.resource_tracker
import os
import signal
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from pickle import PicklingError
from types import TracebackType
from typing import Any, Self, TypeVar

from moosearch.errors import WorkerError
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted
from moosearch.inputs.signals import interrupts_held_back

Task = TypeVar("Task")
Result = TypeVar("Result")
Shared = TypeVar("Shared")

_ATTEMPTS = 3
_CONNECT_SECONDS = 10
# In a worker: what `Workers.map_sharing` last sent, by its key.
_kept: dict[str, Any] = {}


class Workers:
    """A pool to use in a ``with`` block. With ``dask`` and no scheduler, it starts a local cluster."""

    def __init__(self, jobs: int = 1, backend: str = "loky", scheduler: str | None = None) -> None:
        self.jobs = jobs
        self.backend = backend
        self.scheduler = scheduler
        #: Whether the workers are running, so that a task does not wait a second or two for them to start.
        self.is_warm = False
        self._client: Any = None
        self._can_send = True
        self._shared: tuple[Any, str] = (None, "")
        self._sendings_due = 0

    def __enter__(self) -> Self:
        if self.backend == "dask":
            distributed = require("distributed", "dask")
            local = {} if self.scheduler else {"n_workers": self.jobs, "threads_per_worker": 1}
            try:
                self._client = distributed.Client(
                    self.scheduler,
                    timeout=_CONNECT_SECONDS,
                    **local,
                    **({"dashboard_address": None} if local else {}),
                )
                self._client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
            except (OSError, ValueError) as error:
                self.__exit__(None, None, None)
                raise WorkerError(f"No Dask workers at {quoted(self.scheduler)}: {error}") from None
            self.jobs, self.is_warm = sum(self._client.nthreads().values()), True
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    @property
    def is_parallel(self) -> bool:
        return self._can_send and (self.jobs > 1 or self._client is not None)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """The result of each task, in order."""
        results = dict(self.as_completed(function, tasks))
        return [results[index] for index in range(len(tasks))]

    def map_sharing(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task]
    ) -> list[Result]:
        """`map` for tasks that all need one large, unchanging value. Workers keep it from call to call."""
        if self._shared[0] is not shared:
            self._shared, self._sendings_due = (shared, uuid.uuid4().hex), 1
        key, results = self._shared[1], dict[int, Result]()
        while missing := [index for index in range(len(tasks)) if index not in results]:
            sent = [shared] * (self._sendings_due > 0)
            self._sendings_due -= len(sent)
            found = self.map(partial(_with_kept, function, key, sent), [tasks[index] for index in missing])
            results |= {index: result[0] for index, result in zip(missing, found, strict=True) if result}
            if len(results) < len(tasks):
                # Some worker is new. It may not get the repeated tasks, so the next call sends it too.
                self._sendings_due = 2
        return [results[index] for index in range(len(tasks))]

    def as_completed(
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Result]]:
        """Each task's index and result, as it ends. Tasks that a dying worker takes with it are run again."""
        if not self.is_parallel:
            yield from enumerate(map(function, tasks))
            return
        # A run on one job never pays for this import.
        import joblib

        pending = dict(enumerate(tasks))
        self.is_warm = True
        for _ in range(_ATTEMPTS):
            calls = [joblib.delayed(_call)(function, index, task) for index, task in pending.items()]
            try:
                with contextlib.ExitStack() as stack:
                    with _starting_deaf_to_ctrl_c():
                        results = stack.enter_context(_cancelled_quietly(self._pool()(calls)))
                    for index, result in results:
                        del pending[index]
                        yield index, result
            except self._deaths():
                continue
            except (PicklingError, BrokenExecutor) as error:
                warnings.warn(f"Running in one process, as the work cannot be sent: {error}", stacklevel=2)
                self._can_send = False
                yield from ((index, function(task)) for index, task in pending.items())
            return
        raise WorkerError(
            f"Workers died {_ATTEMPTS} times in a row, perhaps for want of memory. Finished work is kept. "
            "Try again with fewer jobs."
        )

    def _pool(self) -> Any:
        import joblib

        common = {"batch_size": 1, "return_as": "generator_unordered"}
        if self._client is None:
            # Without shared temporary files, a killed run leaves nothing behind.
            start = {"initializer": _follow, "initargs": (os.getpid(),)}
            return joblib.Parallel(self.jobs, backend="loky", max_nbytes=None, **start, **common)
        # Scattered arguments would be lost with the worker that holds them, so they travel inside the task.
        with joblib.parallel_config(backend="dask", client=self._client):
            return joblib.Parallel(max(self.jobs, 2), **common)

    def _deaths(self) -> tuple[type[BaseException], ...]:
        if self._client is None:
            from joblib.externals.loky.process_executor import TerminatedWorkerError

            return (TerminatedWorkerError,)
        distributed = require("distributed", "dask")
        return distributed.KilledWorker, distributed.CancelledError


def _with_kept(
    function: Callable[[Any, Task], Result], key: str, sent: list[Any], task: Task
) -> list[Result]:
    """The result, or nothing if this worker has never been sent the shared value."""
    if sent:
        _kept.clear()
        _kept[key] = sent[0]
    shared = sent[0] if sent else _kept.get(key)
    return [] if shared is None else [function(shared, task)]


@contextlib.contextmanager
def _starting_deaf_to_ctrl_c() -> Iterator[None]:
    """Processes started inside inherit a blocked SIGINT, and so print no traceback while they import."""
    if os.name == "nt":
        yield
        return
    from joblib.externals.loky.backend import resource_tracker

    # Starting either tracker would unblock the signal.
    resource_tracker.ensure_running()
    multiprocessing.resource_tracker.ensure_running()
    with interrupts_held_back():
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def _cancelled_quietly(results: Generator[Result, None, None]) -> Iterator[Iterator[Result]]:
    """joblib's ``results``. Leaving early cancels the rest, with no word from joblib."""
    report = threading.excepthook

    def report_others(failure: threading.ExceptHookArgs) -> None:
        # Once loky has killed its workers, its thread looks up any task that it had not yet sent, and fails.
        is_lokys = failure.thread is not None and failure.thread.name == "ExecutorManagerThread"
        if not (is_lokys and failure.exc_type is KeyError):
            report(failure)

    threading.excepthook = report_others
    try:
        yield results
    finally:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="joblib")
            results.close()
        threading.excepthook = report


def _call(function: Callable[[Task], Result], index: int, task: Task) -> tuple[int, Result]:
    return index, function(task)


def _follow(parent: int) -> None:
    # Ctrl-C reaches every process of a terminal; the parent alone should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    """End this worker once its parent is gone, which after a kill nothing else would do."""
    import psutil

    with contextlib.suppress(psutil.Error):
        while psutil.Process(parent).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
