"""One function over many arguments, on local processes or on a Dask cluster."""

from __future__ import annotations

import math
import pickle
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from mapsolve.model.limits import MemoryLimit
from mapsolve.queries.options import available_cores, check_count
from mapsolve.support.children import GRACE_SECONDS, ChildDiedError, Worker
from mapsolve.support.errors import InputError, MapsolveError
from mapsolve.support.extras import import_extra

Key = TypeVar("Key")

_POLL_SECONDS = 0.1
# Quick jobs travel in groups of about this many seconds, so that the messages cost little beside them.
_TASK_SECONDS, _LARGEST_GROUP = 0.1, 64


class Failure(NamedTuple):
    """Stands in for the outcome of a job that raised an error or killed its process."""

    message: str


def _attempt(function: Callable[[Any], Any], arguments: list[Any]) -> list[Any]:
    """The outcomes for the first arguments: one at least, and no more once the task has had its time."""
    outcomes: list[Any] = []
    deadline = time.monotonic() + _TASK_SECONDS
    for argument in arguments:
        try:
            outcomes.append(function(argument))
        except MemoryError:
            outcomes.append(Failure("out of memory"))
        except Exception as error:
            outcomes.append(
                Failure(str(error) if isinstance(error, MapsolveError) else f"{type(error).__name__}: {error}")
            )
        if time.monotonic() > deadline:
            break
    return outcomes


class Pool:
    """Runs the function that it was opened with. Each worker receives that function, and all that it holds, once."""

    blames_bystanders = False  # Whether a job can be reported dead because it waited behind one that died.

    def __init__(self) -> None:
        self._running: dict[Any, Any] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def width(self) -> int:
        """How many jobs can run at once."""
        raise NotImplementedError

    def addresses(self) -> list[str]:
        """Those of a cluster's workers, once for each thread."""
        return []

    def close(self) -> None:
        raise NotImplementedError

    def _submit(self, arguments: list[Any], worker: str | None) -> Any:
        """A future."""
        raise NotImplementedError

    def _outcome(self, future: Any) -> Any:
        return future.result()

    def idle(self) -> int:
        return max(0, self.width() - len(self._running))

    def submit(self, key: Any, arguments: list[Any], worker: str | None = None) -> None:
        """A cluster runs it on the worker of this address, for as long as that lives."""
        future = self._submit(arguments, worker)
        self._running[future] = key
        future.add_done_callback(self._finished.put)

    def collect(self) -> tuple[Any, list[Any] | Failure] | None:
        """A task's key with what `_attempt` gave, or why its process died; or None after a short wait."""
        try:
            future = self._finished.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return None
        return self._running.pop(future), self._outcome(future)

    def map(self, jobs: Iterable[tuple[Key, Any]]) -> Iterator[tuple[Key, Any]]:
        """Each job's key with its outcome or `Failure`, as they finish. Jobs are drawn only when a worker is free.

        Quick jobs travel in groups. After a crash, the jobs of the group go one by one, to find the one to blame.
        Where that blame is unsure, the job runs again at the end, with no other beside it.
        """
        suspects: list[tuple[Key, Any]] | None = [] if self.blames_bystanders else None
        yield from self._map(jobs, suspects)
        for job in suspects or ():
            yield from self._map([job], None)

    def _map(
        self, jobs: Iterable[tuple[Key, Any]], suspects: list[tuple[Key, Any]] | None
    ) -> Iterator[tuple[Key, Any]]:
        fresh, size = iter(jobs), 1
        returned: deque[list[tuple[Key, Any]]] = deque()
        while True:
            while self.idle() and (group := returned.popleft() if returned else list(islice(fresh, size))):
                self.submit((group, time.monotonic()), [argument for _, argument in group])
            if not self._running:
                return
            if not (finished := self.collect()):
                continue
            (group, sent), outcomes = finished
            if isinstance(outcomes, Failure):
                if len(group) == 1 and suspects is not None:
                    suspects += group
                    continue
                outcomes = [outcomes] if len(group) == 1 else []
            yield from zip([key for key, _ in group], outcomes, strict=False)
            pace = len(outcomes) * _TASK_SECONDS / (time.monotonic() - sent + 1e-6)
            size = max(1, min(int(pace), 2 * size, _LARGEST_GROUP))
            returned += [group[start : start + size] for start in range(len(outcomes), len(group), size)]


class _LocalPool(Pool):
    """One thread per process, which replaces that process if it dies. `support/children.py` says why it is our own."""

    def __init__(self, pickled_function: bytes, size: int) -> None:
        super().__init__()
        self._function, self._size = pickled_function, size
        self._threads = ThreadPoolExecutor(size)
        self._workers: dict[int, Worker] = {}
        self._lock = threading.Lock()
        self._closed = False

    def width(self) -> int:
        return self._size

    def _submit(self, arguments: list[Any], worker: str | None) -> Any:
        return self._threads.submit(self._call, arguments)

    def _call(self, arguments: list[Any]) -> Any:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                return Failure("cancelled")
            if thread not in self._workers:
                self._workers[thread] = Worker("the process", self._function)
        try:
            return self._workers[thread].call(arguments)
        except ChildDiedError as error:
            with self._lock:
                del self._workers[thread]
            return Failure(str(error))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            workers = list(self._workers.values())
        for worker in workers:
            worker.hang_up()
        for worker in workers:
            worker.end(2 * GRACE_SECONDS)
        self._threads.shutdown()


class _ClusterPool(Pool):
    """Dask runs a job again if its worker is lost, and gives up on one that kills several workers."""

    blames_bystanders = True

    def __init__(self, pickled_function: bytes, address: str) -> None:
        super().__init__()
        self._dask = import_extra("distributed", "dask", "a Dask scheduler")
        try:
            self._client = self._dask.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._counted = address, -math.inf
        self._threads: dict[str, int] = {}
        # As a task's result, the function outlives any worker; scattered data would not.
        self._function = self._client.submit(pickle.loads, pickled_function, pure=False)

    def width(self) -> int:
        if self._client.status != "running":
            raise MapsolveError(f"lost the Dask scheduler at {self._address}")
        if time.monotonic() > self._counted + 1:  # Workers may join and leave.
            self._threads, self._counted = self._client.nthreads(), time.monotonic()
        return max(1, len(self.addresses()))

    def addresses(self) -> list[str]:
        return [address for address, count in self._threads.items() for _ in range(count)]

    def _submit(self, arguments: list[Any], worker: str | None) -> Any:
        # Dask would search a plain tuple or list for its own tasks.
        where = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._client.submit(partial(_attempt, arguments=arguments), self._function, pure=False, **where)

    def _outcome(self, future: Any) -> Any:
        try:
            return future.result()
        except self._dask.KilledWorker:
            return Failure("the process died on several workers, perhaps for lack of memory")
        except Exception as error:
            raise MapsolveError(f"lost the Dask cluster at {self._address}, or it lacks mapsolve: {error!r}") from None

    def close(self) -> None:
        self._client.close()


def local_workers(workers: int | None, scheduler: str | None) -> int:
    """Check where jobs are to run, and say on how many processes of this machine."""
    if scheduler is None:
        workers = available_cores() if workers is None else workers
        check_count("workers", workers, 1)
        return int(workers)
    check_address(scheduler)
    if workers is not None:
        raise InputError("workers counts local processes, so it does not go with a scheduler")
    return 0


def check_address(scheduler: object) -> None:
    if not (isinstance(scheduler, str) and scheduler.strip()):
        raise InputError(f"scheduler must be an address such as 'tcp://HOST:8786', not {scheduler!r}")


def memory_per_job(memory_limit: float | str | None, workers: int | None, scheduler: str | None) -> float | str | None:
    """The limit given, or else a local worker's share of the default one."""
    count = local_workers(workers, scheduler)
    return MemoryLimit().bytes / count if memory_limit is None and count else memory_limit


@contextmanager
def open_pool(
    function: Callable[[Any], Any], workers: int | None = None, scheduler: str | None = None
) -> Iterator[Pool]:
    """A pool on the Dask scheduler at this address, or else of `workers` processes (default: one per core).

    `function` must pickle: a module-level function, or a `functools.partial` of one.
    """
    count = local_workers(workers, scheduler)
    try:
        pickled = pickle.dumps(function if scheduler else partial(_attempt, function))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(f"the model goes to other processes, so its names must pickle: {error}") from None
    pool = _LocalPool(pickled, count) if scheduler is None else _ClusterPool(pickled, scheduler)
    try:
        yield pool
    finally:
        pool.close()
