"""A proof of a bound, as plain arrays. docs/certificates.md says what each step means."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mapsolve.support.arrays import Floats, Ints

VERSION = 4
# How many arrays of integers each kind of step has. A file numbers the kinds in this order.
INTEGER_ARRAYS = {
    "leaf": 0,
    "branch": 1,
    "drop": 1,
    "parts": 1,
    "round": 0,
    "expand": 0,
    "dominate": 2,
    "merge": 3,
    "substitute": 5,
    "shift": 4,
    "excerpt": 2,
    "forbid": 1,
    "eliminate": 4,
    "restate": 0,
    "mirror": 1,
    "nogoods": 3,
    "pack": 1,
    "cycles": 3,
    "semidefinite": 1,
    "search": 6,
    "prices": 3,
    "colouring": 2,
    "cores": 3,
}
# The same up to version 3. Version 1 lacks the last two, and before version 3 long clauses had another layout.
EARLIER_INTEGER_ARRAYS = {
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
# The events of the steps "cores" and "search".
LEMMAS, CORE, EXCLUSION, COUNT, HARDENING = range(5)
SEARCH_EVENTS = LIMIT, ENTER, BRANCH, CLOSE, PART, LEAVE = -1, -2, -3, -4, -5, -6


def integer_arrays(version: int) -> dict[str, int]:
    return INTEGER_ARRAYS if version == VERSION else EARLIER_INTEGER_ARRAYS


class Step(NamedTuple):
    kind: str
    integers: tuple[Ints, ...] = ()
    numbers: Floats = np.empty(0)


# Writes the steps that establish a bound. Most bounds are soon replaced, so that waits until a solve has ended.
Proof = Callable[[], Iterable[Step]]
LEAF = Step("leaf")


def proof_of(*steps: Step) -> Proof:
    return lambda: steps


def chained(first: Proof | None, second: Proof | None) -> Proof | None:
    return (lambda: [*first(), *second()]) if first and second else None


@dataclass(frozen=True, eq=False)
class Certificate:
    """The claims of a solve, with the assignment and the steps that back them. None is trusted until verified."""

    log_value: float
    upper_bound: float
    states: Ints | None = field(repr=False)
    steps: tuple[Step, ...] = field(repr=False)
    version: int = field(default=VERSION, repr=False)
