"""Checking the options that queries share."""

import math
import os
import time

from mapsolve.formats.sources import ModelSource as ModelSource
from mapsolve.formats.sources import as_model as as_model
from mapsolve.model.limits import MemoryLimit
from mapsolve.runtime.problem import Limits
from mapsolve.support.checks import check_amount as check_amount
from mapsolve.support.checks import check_count as check_count


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_of(memory_limit: float | str | None) -> MemoryLimit:
    if not isinstance(memory_limit, str):
        check_amount("memory_limit", memory_limit)
    return MemoryLimit(memory_limit)


def seconds_left(limits: Limits) -> float | None:
    """The `time_limit` for a solve within a longer query."""
    return None if limits.deadline == math.inf else max(0.0, limits.deadline - time.monotonic())


def make_limits(
    time_limit: float | None = None, threads: int | None = None, memory_limit: float | str | None = None, seed: int = 0
) -> Limits:
    """Checked limits, with the clock starting now."""
    check_amount("time_limit", time_limit)
    threads = available_cores() if threads is None else threads
    check_count("threads", threads, 1)
    check_count("seed", seed, 0)
    deadline = math.inf if time_limit is None else time.monotonic() + time_limit
    return Limits(deadline, int(threads), int(seed), memory_of(memory_limit))
