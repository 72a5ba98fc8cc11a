"""Long work that still answers to the clock and to Ctrl-C.

Kernels and libraries hold a thread for a long time, and Python delivers signals only between its own steps. So the
work gets a thread of its own, and the caller's thread watches.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from mapsolve.elimination.buckets import StoppedError
from mapsolve.kernels.base import Stop
from mapsolve.model.limits import MemoryLimit, format_bytes
from mapsolve.runtime.problem import Limits
from mapsolve.support.errors import LimitError
from mapsolve.support.interrupts import single_interrupt

_POLL_SECONDS = 0.05
# Less work than this, in table entries visited, ends before anyone could ask it to.
_BRIEF_WORK = 1e7

T = TypeVar("T")


def supervise(
    work: Callable[[], object], stop: Stop, deadline: float = math.inf, poll: Callable[[], object] | None = None
) -> str | None:
    """Run `work`, and name the limit or the interruption that raised `stop`, if any.

    It returns only once `work` has ended, so a limit holds as promptly as `work` polls `stop`.
    """
    failures: list[BaseException] = []
    reasons: list[str] = []
    done = threading.Event()

    def guarded() -> None:
        try:
            work()
        except StoppedError:
            pass
        except MemoryError:
            reasons.append("memory_limit")
        except BaseException as error:
            failures.append(error)
        finally:
            done.set()

    thread = threading.Thread(target=guarded, daemon=True)
    with single_interrupt():
        try:
            thread.start()
            while not stop.raised and not done.wait(min(_POLL_SECONDS, deadline - time.monotonic())):
                if poll:
                    poll()
                if time.monotonic() >= deadline:
                    reasons.append("time_limit")
                    break
        except KeyboardInterrupt:
            reasons.append("interrupt")
        finally:
            if not done.is_set():
                stop.raised = True
            if _wait_for(thread, done):
                reasons.append("interrupt")
    if failures:
        raise failures[0]
    return reasons[0] if reasons else None


def _wait_for(thread: threading.Thread, done: threading.Event) -> bool:
    """Wait until the thread has ended, whatever happens, and say whether Ctrl-C came meanwhile."""
    interrupted = False
    while True:
        try:
            if thread.ident is not None:  # Else it could not be started.
                done.wait()  # Before Python 3.13, an interrupted `join` takes a running thread for ended.
                thread.join()
            return interrupted
        except KeyboardInterrupt:
            interrupted = True


def interruptibly(work: Callable[[], T], stop: Stop, cost: float = math.inf, memory: MemoryLimit | None = None) -> T:
    """The result of work that has no partial answer, so that Ctrl-C raises as usual. `cost` counts table entries."""
    if cost < _BRIEF_WORK:
        return work()
    memory = memory or MemoryLimit()
    try:
        return within_limits(work, Limits(memory=memory, stop=stop))
    except StoppedError as error:
        if error.args[0] == "interrupt":
            raise KeyboardInterrupt from None
        raise LimitError(f"the work outgrew the memory limit of {format_bytes(memory.bytes)}") from None


def within_limits(work: Callable[[], T], limits: Limits, cost: float = math.inf) -> T:
    """The result of one step of a job that has a partial answer; else a `StoppedError` that holds the reason."""
    if cost < _BRIEF_WORK:
        return work()
    results: list[T] = []
    outgrown, reasons = limits.memory.watch(), []

    def poll() -> None:
        if outgrown():
            reasons.append("memory_limit")
            limits.stop.raised = True

    reason = supervise(lambda: results.append(work()), limits.stop, limits.deadline, poll)
    if reasons or reason:
        raise StoppedError(reason or reasons[0])
    return results[0]
