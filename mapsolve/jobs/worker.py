"""A process that runs one job at a time, and ends with its parent.

`multiprocessing` would re-run the user's script unless it has a `__main__` guard, and one crash would break its pool.
"""

import _thread
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any, cast

_GRACE_SECONDS = 1.0


class WorkerDiedError(Exception):
    """The process ended in the middle of a job."""


class Worker:
    """The parent's end. Messages are pickles on the child's standard input and output."""

    def __init__(self, pickled_function: bytes) -> None:
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        # In a session of its own, the child does not get the terminal's Ctrl-C: the parent decides what happens.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        self._requests, self._replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        self._unsent = [pickled_function]

    def call(self, argument: Any) -> Any:
        messages, self._unsent = [*self._unsent, pickle.dumps(argument)], []
        try:
            for message in messages:
                pickle.dump(message, self._requests)
            self._requests.flush()
            return pickle.load(self._replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.dismiss()
            status = self.wait()
            raise WorkerDiedError(f"signal {-status}" if status < 0 else f"exit status {status}") from None

    def dismiss(self) -> None:
        with suppress(OSError):
            self._requests.close()

    def wait(self) -> int:
        try:
            self._process.wait(2 * _GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
        if sys.platform != "win32":  # A worker that crashed may have left a solver of its own running.
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._replies.close()
        return self._process.wait()


def _listen(requests: queue.SimpleQueue[bytes]) -> None:
    """Pass requests on until the parent hangs up or dies, then interrupt the job, so that it can clean up."""
    with suppress(EOFError, pickle.UnpicklingError), open(os.dup(0), "rb") as parent:
        while True:
            requests.put(pickle.load(parent))
    _thread.interrupt_main()
    requests.put(b"")
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _serve() -> None:
    """The first request is a function, and each later one an argument for it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    with suppress(KeyboardInterrupt, BrokenPipeError, StopIteration), open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # What a library prints must not mix with the replies.
        threading.Thread(target=_listen, args=[requests], daemon=True).start()
        messages = map(pickle.loads, iter(requests.get, b""))
        function = next(messages)
        for argument in messages:
            pickle.dump(function(argument), replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
