"""What each engine did in one solve."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from mapsolve.model.flat import FlatModel
from mapsolve.support.display import columns_table

_RECENT = 0.25  # What improved in this last share of a solve counts as still moving.


class Size(NamedTuple):
    variables: int
    states: int
    factors: int

    @classmethod
    def of(cls, model: FlatModel) -> Size:
        return cls(model.variable_count, int(model.state_start[-1]), model.factor_count)


class EngineRecord:
    """Seconds on all threads, counted work, slices, nodes, and how often it improved the value and the bound."""

    def __init__(self) -> None:
        self.seconds = self.work = 0.0
        self.steps = self.nodes = self.values = self.bounds = 0

    def __repr__(self) -> str:
        return f"EngineRecord({', '.join(f'{name}={figure:.4g}' for name, figure in vars(self).items())})"


class Statistics:
    """A record per engine, and which of them found the value and the bound that stand, at which second.

    `before_presolve` and `after_presolve` are None if the solve ended without one.
    """

    def __init__(self) -> None:
        self.engines: dict[str, EngineRecord] = {}
        self.value_by: str | None = None
        self.bound_by: str | None = None
        self.before_presolve: Size | None = None
        self.after_presolve: Size | None = None
        self.seconds = self.value_at = self.bound_at = 0.0
        self._started = time.monotonic()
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
            self.value_by, self.value_at = engine, time.monotonic() - self._started
            self.engines[engine].values += 1

    def note_bound(self) -> None:
        if engine := self.engine:
            self.bound_by, self.bound_at = engine, time.monotonic() - self._started
            self.engines[engine].bounds += 1

    def note_nodes(self, count: int) -> None:
        if engine := self.engine:
            self.engines[engine].nodes += count

    def note_presolve(self, before: FlatModel, after: FlatModel) -> None:
        """Later ones belong to engines."""
        if self.engine == "presolve" and not self.before_presolve:
            self.before_presolve, self.after_presolve = Size.of(before), Size.of(after)

    def resume(self) -> None:
        """The time since the last snapshot does not count."""
        self._started = time.monotonic() - self.seconds

    def snapshot(self) -> Statistics:
        self.seconds = time.monotonic() - self._started
        frozen = copy.copy(self)
        frozen.engines, frozen._running = {name: copy.copy(record) for name, record in self.engines.items()}, {}
        return frozen

    def trend(self, found: bool = True) -> str | None:
        """Whether more time is likely to help."""
        if not (self.value_by or self.bound_by):
            return None
        recently = (1 - _RECENT) * self.seconds
        value, bound = (
            f"the {name} was still improving" if at > recently else f"the {name} had stood since {at:.2f} s"
            for name, at in (("value", self.value_at), ("bound", self.bound_at))
        )
        return f"{value if found else 'there was no assignment yet'}; {bound}"

    def to_dict(self) -> dict[str, Any]:
        figures = {name: figure for name, figure in vars(self).items() if not name.startswith("_")}
        sizes = {name: size._asdict() for name, size in figures.items() if isinstance(size, Size)}
        return figures | sizes | {"engines": {name: vars(record) for name, record in self.engines.items()}}

    def __str__(self) -> str:
        lines = []
        if self.before_presolve and self.after_presolve:
            sizes = zip(self.after_presolve, self.before_presolve, Size._fields, strict=True)
            lines.append("presolve left " + ", ".join(f"{left:,} of {given:,} {name}" for left, given, name in sizes))
        for name, engine, at in ("value", self.value_by, self.value_at), ("bound", self.bound_by, self.bound_at):
            lines += [f"the {name} came from {engine} at {at:.3f} s"] if engine else []
        rows = [
            (name, f"{record.seconds:.3f}", f"{record.nodes:,}", f"{record.values:,}", f"{record.bounds:,}")
            for name, record in sorted(self.engines.items(), key=lambda item: -item[1].seconds)
        ]
        return "\n".join([*lines, columns_table([("engine", "seconds", "nodes", "values", "bounds"), *rows])])

    __repr__ = __str__
