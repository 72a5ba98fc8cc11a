"""Timing, peak memory and Markdown tables for the benchmark scripts."""

import ctypes
import gc
import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(job: Callable[[], object], budget: float = 1.0) -> Cost:
    """The best wall time of up to 20 runs within `budget` seconds, and the memory that the first run adds at its peak.

    The job runs in a forked process, so that each peak is its own. Linux only.
    """
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or the job would fill freed memory that counts as used already.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(_repeat(job, budget)))
    process.start()
    sender.close()
    try:
        cost: Cost = receiver.recv()
    finally:
        process.join()
    return cost


def _repeat(job: Callable[[], object], budget: float) -> Cost:
    before = psutil.Process().memory_info().rss / 2**20
    times: list[float] = []
    while len(times) < 20 and sum(times) < budget:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
        if len(times) == 1:
            added = max(0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 - before)
    return Cost(min(times), job.megabytes() if isinstance(job, Command) else added)


class Command(NamedTuple):
    """A job that runs `mapsolve` as a whole process."""

    line: list[str]

    def __call__(self) -> None:
        subprocess.run(self.line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def megabytes(self) -> float:
        """The peak of its largest process. A child inherits its parent's peak, so a small parent starts it."""
        parent = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        return int(subprocess.check_output([sys.executable, "-S", "-c", parent, *self.line])) / 1024


def command(*arguments: object) -> Command:
    return Command([sys.executable, "-m", "mapsolve", *map(str, arguments)])


def show_seconds(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header() -> None:
    print_row(["Job", "Time", "Peak MB", "Baseline", "Its time", "Speed-up"])
    print_row(["---"] * 6)


def compare(
    name: str, job: Callable[[], object], baseline: str = "", theirs: Callable[[], object] | None = None
) -> Cost:
    """Measure a job and its baseline one after the other, and print them as a row."""
    ours = measure(job)
    other = measure(theirs).seconds if theirs else None
    against = [baseline, show_seconds(other), f"{other / ours.seconds:.1f}"] if other else [baseline, "", ""]
    print_row([name, show_seconds(ours.seconds), f"{ours.megabytes:.0f}", *against])
    return ours
