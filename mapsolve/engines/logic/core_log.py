"""What a search for cores has learnt and paid, as the events of a certificate's step."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

import numpy as np

from mapsolve.model.certificate import COUNT, LEAF, LEMMAS, Proof, Step
from mapsolve.relaxation.cnf.sums import Totalizer
from mapsolve.support.arrays import Ints, starts_of

# A solver writes the empty clause whenever its assumptions fail, so that line says nothing.
_EMPTY_CLAUSE = re.compile(rb"^0\n", re.MULTILINE)


class CoreLog:
    """The SAT solver writes its learnt clauses to `file`, a line at a time, in the format DRUP."""

    def __init__(self, file: IO[bytes], opening: Proof, unit: float) -> None:
        self._file, self._opening, self._unit, self._read = file, opening, unit, 0
        self._events: list[tuple[int, Sequence[int] | bytes, int]] = []
        self._defined: set[int] = set()

    def note(self, event: int, items: Sequence[int], weight: int = 0) -> None:
        self._note_lemmas()
        self._events.append((event, items, weight))

    def _note_lemmas(self) -> None:
        if unread := os.fstat(self._file.fileno()).st_size - self._read:
            self._events.append((LEMMAS, os.pread(self._file.fileno(), unread, self._read), 0))
            self._read += unread

    def note_counts(self, core: int, counter: Totalizer, first: int = 0) -> None:
        """Define the outputs that are new, those of the halves first. `first` is the place of its first literal."""
        new = [(count, output) for count, output in counter.outputs.items() if output not in self._defined]
        if counter.halves and new:
            self.note_counts(core, counter.halves[0], first)
            self.note_counts(core, counter.halves[1], first + counter.halves[0].sums[-1])
            for count, output in new:
                self._defined.add(output)
                self.note(COUNT, (core, first, first + counter.sums[-1], count, output))

    def so_far(self) -> Proof:
        self._note_lemmas()
        return partial(self._steps, len(self._events))

    def _steps(self, count: int) -> Iterator[Step]:
        events = self._events[:count]
        runs = [_lemmas(items) if isinstance(items, bytes) else np.array(items, np.int64) for _, items, _ in events]
        starts, codes = (
            starts_of(np.array(list(map(len, runs)), np.int64)),
            np.array([each[0] for each in events], np.int64),
        )
        weights = np.array([weight * self._unit for _, _, weight in events])
        yield from self._opening()
        yield Step("cores", (codes, starts, np.concatenate([codes[:0], *runs])), weights)
        yield LEAF


def _lemmas(text: bytes) -> Ints:
    return np.array(_EMPTY_CLAUSE.sub(b"", text).replace(b"d", b"0").split(), np.int64)
