"""Where the solver of a relaxation stood, kept for the open nodes that go on from there."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

from mapsolve.engines.tree import Node
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.arrays import Ints

Start = TypeVar("Start")
_MOST_BYTES = 64 << 20  # Some thousand open nodes of a small model. Any others start afresh.


class WarmStarts(Generic[Start]):
    """Threads may share it. The oldest starts go when memory is short."""

    def __init__(self, memory: MemoryLimit) -> None:
        self._room = _MOST_BYTES if memory.allows(_MOST_BYTES) else memory.bytes / 4
        self._kept: OrderedDict[bytes, tuple[Start, float]] = OrderedDict()
        self._lock = threading.Lock()

    def keep(self, nodes: list[Node], start: Start, size: float) -> None:
        """`size` is in bytes. Each node is charged all of it, as one may outlast the others."""
        with self._lock:
            self._kept.update((decisions.tobytes(), (start, size)) for _, decisions in nodes)
            self._room -= size * len(nodes)
            while self._room < 0 and self._kept:
                self._room += self._kept.popitem(last=False)[1][1]

    def take(self, decisions: Ints) -> Start | None:
        with self._lock:
            start, size = self._kept.pop(decisions.tobytes(), (None, 0))
            self._room += size
        return start
