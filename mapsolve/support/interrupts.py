"""Ctrl-C asks for the best answer so far. A repeat, which `timeout` always sends, must not cost that answer."""

import math
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# Long enough to put a large answer together. After it Ctrl-C works again, in case some library swallowed the first.
_QUIET_SECONDS = 5.0


class Interrupts:
    """A signal handler that notes each signal in `received`. It raises `KeyboardInterrupt`, but not for a repeat."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self._quiet_until = -math.inf

    def __call__(self, number: int, frame: object) -> None:
        self.received.append(number)
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + _QUIET_SECONDS
            raise KeyboardInterrupt

    def disarm(self) -> None:
        """Let no signal raise from now on."""
        self._quiet_until = math.inf


@contextmanager
def single_interrupt(numbers: Iterable[int] = (signal.SIGINT,)) -> Iterator[Interrupts]:
    """Let these signals interrupt the block once. One whose handling was changed, as by `nohup`, is left as it is."""
    interrupts, replaced = Interrupts(), {}
    try:
        if threading.current_thread() is threading.main_thread():  # No other thread is ever interrupted.
            for number in numbers:
                usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
                if signal.getsignal(number) == usual:
                    replaced[number] = usual
                    signal.signal(number, interrupts)
        yield interrupts
    finally:
        for number, handler in replaced.items():
            signal.signal(number, handler)
