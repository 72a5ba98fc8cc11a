"""Live progress on standard error, when that is a terminal."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mapsolve.model.result import Progress
from mapsolve.support.display import figure

_QUIET_SECONDS = 0.3  # A job that ends sooner shows nothing, and does not pay for importing rich.


@contextmanager
def _live(render: Callable[[], Any]) -> Iterator[None]:
    """Keep redrawing what `render` returns, and erase it at the end."""
    ended = threading.Event()

    def draw() -> None:
        if not ended.wait(_QUIET_SECONDS):
            from rich.console import Console
            from rich.live import Live

            options: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False, "transient": True}
            with Live(console=Console(stderr=True), get_renderable=render, refresh_per_second=8, **options):
                ended.wait()

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def describe(progress: Progress, objective_sign: int | None) -> str:
    """A cost file's figures are in its own terms."""
    value, bound = (figure((objective_sign or 1) * each + 0.0) for each in (progress.log_value, progress.upper_bound))
    label, gap = "objective" if objective_sign else "value", f"  gap {progress.gap:.{10 if objective_sign else 3}g}"
    if progress.log_value == -math.inf:
        value, gap = "none yet", ""
    return f"{label} [bold]{value}[/]  bound {bound}{gap}"


@contextmanager
def solve_progress(objective_sign: int | None) -> Iterator[Callable[[Progress], None] | None]:
    """An `on_progress` for `solve` that shows the value, the bound and the gap."""
    latest: list[Progress] = []
    started = time.monotonic()

    def render() -> str:
        figures = [describe(progress, objective_sign) for progress in latest[-1:]]
        return "  ".join([f"{time.monotonic() - started:.1f} s", *figures])

    def update(progress: Progress) -> None:
        latest[:] = [progress]

    if not sys.stderr.isatty():
        yield None
    else:
        with _live(render):
            yield update


@contextmanager
def job_progress(output: str | None) -> Iterator[Callable[[int, int], None] | None]:
    """An `on_progress` for `run_jobs` that shows a bar, unless the rows themselves go to the terminal."""
    if not sys.stderr.isatty() or (output == "-" and sys.stdout.isatty()):
        yield None
        return
    from rich import progress

    bar = progress.Progress(progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    task = bar.add_task("", total=None)
    with _live(bar.get_renderable):
        yield lambda done, total: bar.update(task, completed=done, total=total)
