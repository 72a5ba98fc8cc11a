"""Solvers that cannot poll the stop flag, in a process of their own that the flag ends."""

import pickle
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

from mapsolve.elimination.buckets import StoppedError
from mapsolve.kernels.base import Stop
from mapsolve.support.children import GRACE_SECONDS, Child, ChildDiedError, Worker

T = TypeVar("T")

_POLL_SECONDS = 0.02


@contextmanager
def _ended_by(stop: Stop, child: Child, grace: float = 0.0) -> Iterator[ThreadPoolExecutor]:
    """Once `stop` is raised, interrupt the child and kill it `grace` seconds later. Yields a thread for other work.

    Neither the child nor a thread outlasts the block.
    """
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS) and not stop.raised:
            pass
        child.interrupt()
        ended.wait(grace)
        child.kill()

    try:
        with ThreadPoolExecutor(2) as threads:
            threads.submit(watch)
            try:
                yield threads
            finally:
                ended.set()
    finally:
        child.end()


def call_in_child(name: str, function: Callable[[Any], T], argument: Any, stop: Stop) -> T:
    """What the function returns in another Python process; else a `StoppedError`."""
    worker = Worker(name, pickle.dumps(function), stderr=subprocess.DEVNULL)
    with _ended_by(stop, worker):
        try:
            result: T = worker.call(argument)
        except ChildDiedError:
            if stop.raised:
                raise StoppedError from None
            raise
    return result


def run_child(
    name: str, command: list[str], feed: Iterable[bytes], read: Callable[[IO[bytes]], object], stop: Stop, grace: float
) -> int:
    """Feed a command, let `read` take its output, and return its exit status."""
    # If we outlive a SIGTERM to our group, so must the child, to hand in its answer. If not, it should die with us.
    child = Child(name, command, detached=callable(signal.getsignal(signal.SIGTERM)), stderr=subprocess.DEVNULL)

    def write() -> None:
        with suppress(OSError), child.input:  # If the process has ended early, its status says why.
            child.input.writelines(feed)

    with _ended_by(stop, child, grace) as threads:
        fed = threads.submit(write)
        read(child.output)
        fed.result()
        return child.end(GRACE_SECONDS)


def check_status(status: int, name: str, stop: Stop) -> None:
    """Raise if a child failed by itself. Ctrl-C on a terminal may reach it before us, and is no failure."""
    if status and not stop.raised:
        time.sleep(5 * _POLL_SECONDS)
    if status and not stop.raised:
        raise ChildDiedError.of(name, status)
