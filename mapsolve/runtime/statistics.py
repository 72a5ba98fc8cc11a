"""What each engine did in one solve."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class EngineRecord:
    """Seconds on all threads, counted work, slices or nodes, and how often it improved the value and the bound."""

    def __init__(self) -> None:
        self.seconds = self.work = 0.0
        self.steps = self.values = self.bounds = 0


class Statistics:
    """A record per engine, and which of them found the value and the bound that stand."""

    def __init__(self) -> None:
        self.engines: dict[str, EngineRecord] = {}
        self.value_by: str | None = None
        self.bound_by: str | None = None
        self._running: dict[int, str] = {}

    @property
    def engine(self) -> str | None:
        """The one that this thread is running."""
        return self._running.get(threading.get_ident())

    @contextmanager
    def running(self, engine: str) -> Iterator[EngineRecord]:
        """An engine that runs within another counts as part of that."""
        if self.engine:
            yield EngineRecord()
            return
        record, started = self.engines.setdefault(engine, EngineRecord()), time.perf_counter()
        self._running[threading.get_ident()] = engine
        try:
            yield record
        finally:
            del self._running[threading.get_ident()]
            record.seconds += time.perf_counter() - started
            record.steps += 1

    def note_value(self) -> None:
        if engine := self.engine:
            self.value_by = engine
            self.engines[engine].values += 1

    def note_bound(self) -> None:
        if engine := self.engine:
            self.bound_by = engine
            self.engines[engine].bounds += 1
