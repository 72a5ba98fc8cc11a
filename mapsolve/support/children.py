"""Child processes. They talk through pipes, so no file is left, and they can be ended at once.

This is the one place where processes start and end. No library's pool keeps our promises about crashes:
- A crash costs one job. In `concurrent.futures` and loky 3.7, it fails every job under way.
- Workers end when their parent is killed. In those two and in Pebble 5.2, a busy one goes on.
- A script needs no `__main__` guard. `concurrent.futures` and Pebble run it again in each worker unless they fork,
  which is unsafe beside threads.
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
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, cast

from mapsolve.support.errors import LimitError

GRACE_SECONDS = 1.0  # For a dismissed worker to end children of its own.


class Child:
    """A process that reads `input` and writes `output`.

    One that is `detached` gets no signal meant for our whole group, such as a terminal's Ctrl-C: we decide its end.
    """

    def __init__(self, name: str, command: list[str], *, detached: bool, **options: Any) -> None:
        if sys.platform == "win32":
            options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP * detached
        else:
            options["start_new_session"] = detached
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        except OSError as error:
            raise LimitError(f"{name} cannot start: {command[0]}: {error.strerror or error}") from None
        self.name, self._detached = name, detached
        self.input, self.output = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)

    def interrupt(self) -> None:
        """Ask it to end, where the system has a way to ask."""
        if sys.platform != "win32":
            self._process.send_signal(signal.SIGINT)

    def kill(self) -> None:
        self._process.kill()

    def hang_up(self) -> None:
        with suppress(OSError):
            self.input.close()

    def end(self, patience: float = 0.0) -> int:
        """Kill it unless it ends within `patience` seconds, and return its exit status."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self.kill()
        if sys.platform != "win32" and self._detached:  # One that crashed may have left a child of its own running.
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self.hang_up()
        self.output.close()
        return self._process.wait()


class ChildDiedError(LimitError):
    """A child ended in the middle of its work."""

    @classmethod
    def of(cls, name: str, status: int) -> "ChildDiedError":
        how = f"signal {-status}" if status < 0 else f"exit status {status}"
        return cls(f"{name} died ({how}), perhaps for lack of memory")


class Worker(Child):
    """A Python process that applies one function to one argument at a time, and ends once we hang up or die.

    Each message is a pickle. We send the function, and then arguments, to each of which it replies.
    """

    def __init__(self, name: str, pickled_function: bytes, **options: Any) -> None:
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        super().__init__(name, [sys.executable, "-P", "-m", __name__], detached=True, env=environment, **options)
        self._unsent = [pickled_function]

    def call(self, argument: Any) -> Any:
        messages, self._unsent = [*self._unsent, pickle.dumps(argument)], []
        try:
            for message in messages:
                pickle.dump(message, self.input)
            self.input.flush()
            return pickle.load(self.output)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.hang_up()
            raise ChildDiedError.of(self.name, self.end(2 * GRACE_SECONDS)) from None


def _listen(requests: queue.SimpleQueue[bytes]) -> None:
    """Pass requests on until the parent hangs up or dies, then interrupt the job, so that it can clean up."""
    with suppress(EOFError, pickle.UnpicklingError), open(os.dup(0), "rb") as parent:
        while True:
            requests.put(pickle.load(parent))
    _thread.interrupt_main()
    requests.put(b"")
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A queueing system sends this to every process. Dying of it would get our job a row that calls it a crash.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    with suppress(KeyboardInterrupt, BrokenPipeError, StopIteration), open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # What a library prints must not mix with the replies.
        threading.Thread(target=_listen, args=[requests], daemon=True).start()
        messages = map(pickle.loads, iter(requests.get, b""))
        function: Callable[[Any], Any] = next(messages)
        for argument in messages:
            pickle.dump(function(argument), replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
