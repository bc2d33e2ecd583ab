"""Running tasks through joblib, on this machine's cores or on a Dask cluster.

Beyond what joblib does, `Workers` sees to five things:

- Tasks that a dying worker takes with it are run again.
- Work that cannot be pickled runs in this process, with a warning.
- Ctrl-C is answered by the parent alone, and no worker prints a traceback.
- No local worker outlives a parent that has been killed.
- A worker keeps what it has loaded, however much memory that takes.
"""

import contextlib
import math
import multiprocessing.resource_tracker
import os
import signal
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from pickle import PicklingError
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from moosearch.errors import WorkerError
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted
from moosearch.inputs.signals import interrupts_held_back

Task = TypeVar("Task")
Result = TypeVar("Result")
Shared = TypeVar("Shared")

# These limits are choices. They allow for a passing fault, and do not wait long on a lasting one.
_ATTEMPTS = 3
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_FIND_A_WORKER = 60
_SECONDS_BETWEEN_LOOKS_AT_THE_PARENT = 0.5

# In a worker process, this holds the value that `Workers.map_sharing` last sent, under its key.
_received: dict[str, Any] = {}


class Workers:
    """A pool of worker processes, to be used in a ``with`` block.

    Args:
        jobs: The number of workers. With one job and no Dask, tasks run in this process.
        backend: ``loky`` for processes on this machine, or ``dask``.
        scheduler: The address of a Dask scheduler, whose threads then replace ``jobs``. Without one, the
            backend ``dask`` starts a local cluster.
    """

    def __init__(self, jobs: int = 1, backend: str = "loky", scheduler: str | None = None) -> None:
        self.jobs = jobs
        self.backend = backend
        self.scheduler = scheduler
        #: Whether the workers are running, so that a task does not wait a second or two for them to start.
        self.is_warm = False
        self._dask_client: Any = None
        self._can_pickle = True
        # The value that `map_sharing` was last given, its key, and how many more times it is to be sent.
        self._shared: Any = None
        self._shared_key = ""
        self._sendings_due = 0

    def __enter__(self) -> Self:
        if self.backend == "dask":
            self._connect_to_dask()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._disconnect()

    def _connect_to_dask(self) -> None:
        distributed = require("distributed", "dask")
        local_cluster: dict[str, Any] = {}
        if not self.scheduler:
            local_cluster = {"n_workers": self.jobs, "threads_per_worker": 1, "dashboard_address": None}
        try:
            self._dask_client = distributed.Client(
                self.scheduler, timeout=_SECONDS_TO_CONNECT, **local_cluster
            )
            self._dask_client.wait_for_workers(1, timeout=_SECONDS_TO_FIND_A_WORKER)
        except (OSError, ValueError) as error:
            self._disconnect()
            raise WorkerError(f"No Dask workers at {quoted(self.scheduler)}: {error}") from None
        self.jobs = sum(self._dask_client.nthreads().values())
        self.is_warm = True

    def _disconnect(self) -> None:
        if self._dask_client is not None:
            self._dask_client.close()
            self._dask_client = None

    @property
    def is_parallel(self) -> bool:
        """Whether tasks are sent to other processes."""
        return self._can_pickle and (self.jobs > 1 or self._dask_client is not None)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """``function(task)`` for each task, in order."""
        results = dict(self.as_completed(function, tasks))
        return [results[index] for index in range(len(tasks))]

    def map_sharing(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task]
    ) -> list[Result]:
        """``function(shared, task)`` for each task, in order, where ``shared`` is large and never changes.

        The first call sends ``shared`` with every task, and the workers keep it. Later calls send only a key.
        A worker that does not know the key hands its task back, and that task is sent again with the value.
        """
        if self._shared is not shared:
            self._shared = shared
            self._shared_key = uuid.uuid4().hex
            self._sendings_due = 1

        results: dict[int, Result] = {}
        while len(results) < len(tasks):
            sent = None
            if self._sendings_due > 0:
                sent = shared
                self._sendings_due -= 1
            pending = [index for index in range(len(tasks)) if index not in results]
            call = partial(_call_with_shared, function, self._shared_key, sent)
            replies = self.map(call, [tasks[index] for index in pending])
            for index, reply in zip(pending, replies, strict=True):
                if reply is not None:
                    results[index] = reply.result
            if len(results) < len(tasks):
                # Some worker is new. It may not get the repeated tasks, so the next call sends the value too.
                self._sendings_due = 2
        return [results[index] for index in range(len(tasks))]

    def as_completed(
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Result]]:
        """Each task's index and result, in the order in which the tasks end."""
        if not self.is_parallel:
            yield from enumerate(map(function, tasks))
            return
        # A run on one job never pays for this import.
        import joblib

        pending = dict(enumerate(tasks))
        self.is_warm = True
        for _ in range(_ATTEMPTS):
            calls = [
                joblib.delayed(_call_with_index)(function, index, task) for index, task in pending.items()
            ]
            try:
                with contextlib.ExitStack() as stack:
                    # A Ctrl-C that was held back is raised as this block ends. By then the stack must hold
                    # the results, so that it cancels them.
                    with _starting_deaf_to_ctrl_c():
                        pool = self._pool()
                        results = stack.enter_context(_cancelled_quietly(pool(calls)))
                    for index, result in results:
                        del pending[index]
                        yield index, result
            except self._worker_deaths():
                continue
            except (PicklingError, BrokenExecutor) as error:
                warnings.warn(f"Running in one process, as the work cannot be sent: {error}", stacklevel=2)
                self._can_pickle = False
                for index, task in pending.items():
                    yield index, function(task)
            return
        raise WorkerError(
            f"Workers died {_ATTEMPTS} times in a row, perhaps for want of memory. Finished work is kept. "
            "Try again with fewer jobs."
        )

    def _pool(self) -> Any:
        """A ``joblib.Parallel`` that yields results as they come."""
        import joblib

        settings = {"batch_size": 1, "return_as": "generator_unordered"}
        if self._dask_client is None:
            # max_nbytes=None keeps joblib from sharing arrays through temporary files, which a killed run
            # would leave behind.
            return joblib.Parallel(
                self.jobs,
                backend="loky",
                max_nbytes=None,
                initializer=_set_up_worker,
                initargs=(os.getpid(),),
                **settings,
            )
        # Nothing is scattered: such arguments would be lost with the worker that holds them. joblib is told
        # of at least two jobs, since it would run a single one in this process.
        with joblib.parallel_config(backend="dask", client=self._dask_client):
            return joblib.Parallel(max(self.jobs, 2), **settings)

    def _worker_deaths(self) -> tuple[type[BaseException], ...]:
        """The exceptions by which the backend reports that a worker has died."""
        if self._dask_client is None:
            from joblib.externals.loky.process_executor import TerminatedWorkerError

            return (TerminatedWorkerError,)
        distributed = require("distributed", "dask")
        return distributed.KilledWorker, distributed.CancelledError


@dataclass(frozen=True)
class _Reply(Generic[Result]):
    """The result of a task that was run, which may itself be None."""

    result: Result


def _call_with_shared(
    function: Callable[[Any, Task], Result], key: str, sent: Any, task: Task
) -> _Reply[Result] | None:
    """Run one task of `Workers.map_sharing`. ``sent`` is the shared value, or None if it was not sent.

    The reply is None if this worker does not have the value.
    """
    if sent is not None:
        _received.clear()
        _received[key] = sent
        return _Reply(function(sent, task))
    shared = _received.get(key)
    if shared is None:
        return None
    return _Reply(function(shared, task))


def _call_with_index(function: Callable[[Task], Result], index: int, task: Task) -> tuple[int, Result]:
    return index, function(task)


@contextlib.contextmanager
def _starting_deaf_to_ctrl_c() -> Iterator[None]:
    """Block SIGINT, so that workers started meanwhile inherit that and print no traceback as they import."""
    if os.name == "nt":
        yield
        return
    from joblib.externals.loky.backend import resource_tracker

    # Starting either resource tracker would unblock the signal, so both are started first.
    resource_tracker.ensure_running()
    multiprocessing.resource_tracker.ensure_running()
    with interrupts_held_back():
        earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)


@contextlib.contextmanager
def _cancelled_quietly(results: Generator[Result, None, None]) -> Iterator[Iterator[Result]]:
    """Yield joblib's ``results``. Leaving early cancels the remaining tasks, with no message from joblib."""
    earlier_hook = threading.excepthook

    def report_other_failures(failure: threading.ExceptHookArgs) -> None:
        # Once loky has killed its workers, its thread looks up any task that it had not yet sent, and fails.
        is_loky_thread = failure.thread is not None and failure.thread.name == "ExecutorManagerThread"
        if not (is_loky_thread and failure.exc_type is KeyError):
            earlier_hook(failure)

    threading.excepthook = report_other_failures
    try:
        yield results
    finally:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="joblib")
            results.close()
        threading.excepthook = earlier_hook


def _set_up_worker(parent_pid: int) -> None:
    from joblib.externals.loky import process_executor

    # loky takes a worker that has grown by 300 MB to be leaking, and replaces it. Ours hold models and
    # caches, which the new one would have to load again. There is no public setting for that.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    # Ctrl-C reaches every process of a terminal, but the parent alone should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """End this worker once its parent is gone. After a kill, nothing else would."""
    import psutil

    with contextlib.suppress(psutil.Error):
        while psutil.Process(parent_pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(_SECONDS_BETWEEN_LOOKS_AT_THE_PARENT)
    os._exit(1)
