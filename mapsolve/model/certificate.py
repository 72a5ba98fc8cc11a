"""A proof of a bound, as plain arrays. docs/certificates.md says what each step means."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mapsolve.support.arrays import Floats, Ints

# Version 1 lacks the last two kinds of step. Before version 3, long clauses and wide tables had another layout.
VERSION = 3
# How many arrays of integers each kind of step has. A file numbers the kinds in this order.
INTEGER_ARRAYS = {
    "leaf": 0,
    "branch": 1,
    "prune": 0,
    "merge": 3,
    "shift": 4,
    "eliminate": 1,
    "parity": 3,
    "search": 4,
    "semidefinite": 1,
}


class Step(NamedTuple):
    kind: str
    integers: tuple[Ints, ...] = ()
    numbers: Floats = np.empty(0)


@dataclass(frozen=True, eq=False)
class Certificate:
    """The claims of a solve, with the assignment and the steps that back them. None is trusted until verified."""

    log_value: float
    upper_bound: float
    states: Ints | None = field(repr=False)
    steps: tuple[Step, ...] = field(repr=False)
    version: int = field(default=VERSION, repr=False)
