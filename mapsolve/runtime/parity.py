"""Binary pairwise models whose values come in larger steps than their tables' entries do.

In a graph whose degrees are all even, for example, every cut has an even number of edges.
"""

from __future__ import annotations

import math

import numpy as np

from mapsolve.model.precision import EXACT_WHOLES
from mapsolve.relaxation.spins import spin_form
from mapsolve.runtime.lattice import Lattice
from mapsolve.runtime.problem import Problem

_MOST_MAGNITUDE = EXACT_WHOLES / 64  # Sums of quarters are then exact, and so are four times those.


class _Anchored(Lattice):
    """Its levels lie whole steps from the value of one assignment."""

    def __init__(self, parent: Problem, step: float) -> None:
        self._anchor = parent.model.score(np.zeros(parent.model.variable_count, np.int64))
        super().__init__(parent, step, 0.0)  # It rounds the parent's bound, for which it needs the anchor.

    def _level_at_most(self, value: float) -> float:
        return self._anchor - self.step * math.ceil((self._anchor - value) / self.step)


def with_parity(problem: Problem) -> Problem:
    """The step divides every coefficient of the value as a polynomial in the states, if all entries are whole.

    The checker knows no such steps.
    """
    model = problem.model
    if problem.certified or model.ranges.has_zeros or model.decimals != 0:
        return problem
    if (form := spin_form(model)).magnitude > _MOST_MAGNITUDE:
        return problem
    pulls = form.fields + np.bincount(form.edges.ravel(), form.couplings.repeat(2), len(form.fields))
    step = int(np.gcd.reduce(np.append(2 * pulls, 4 * form.couplings).astype(np.int64)))
    return _Anchored(problem, step) if step > max(1, 1.5 * problem.slack) else problem
