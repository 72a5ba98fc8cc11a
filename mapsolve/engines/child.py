"""Solvers in a process of their own, which can be ended at once. They talk through pipes, so no file is left."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO

from mapsolve.kernels.base import Stop
from mapsolve.support.errors import LimitError

_POLL_SECONDS = 0.02


def run_child(
    command: list[str], feed: Iterable[bytes], read: Callable[[IO[bytes]], object], stop: Stop, grace: float = 0.0
) -> int:
    """Feed a command, let `read` take its output, and return its exit status.

    Once `stop` is raised the process is interrupted, and killed `grace` seconds later.
    """
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdin
    assert process.stdout
    source, ended = process.stdin, threading.Event()

    def write() -> None:
        with suppress(OSError), source:  # If the process has ended early, its status says why.
            source.writelines(feed)

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            if stop.raised:
                if grace and os.name == "posix":
                    process.send_signal(signal.SIGINT)
                    time.sleep(grace)
                process.kill()

    for task in write, watch:
        threading.Thread(target=task, daemon=True).start()
    try:
        with process.stdout:
            read(process.stdout)
        return process.wait()
    finally:
        ended.set()
        process.kill()
        process.wait()


def check_status(status: int, name: str, stop: Stop) -> None:
    """Raise if a child failed by itself. Ctrl-C on a terminal reaches it as well as us, and is no failure."""
    if status and not stop.raised:
        time.sleep(5 * _POLL_SECONDS)
    if status and not stop.raised:
        raise LimitError(f"{name} ended with status {status}, perhaps for lack of memory; use the method auto instead")
