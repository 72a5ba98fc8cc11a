"""Solving only the loose core of a model whose shifts make most factors agree (CombiLP; Savchynskyy et al. 2013)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.runtime.parts import Split
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.support.arrays import Floats, Ints, Mask


def solve_core(problem: Problem, states: Ints, solve: Callable[[Problem], Steps]) -> Steps:
    """Solve the factors around those that `states` fails, and add more until the solution fails no other.

    Each round gives a bound and an assignment of the whole, and the last one makes them meet.
    """
    model = problem.model
    core = np.zeros(model.factor_count, bool)
    while (failed := ~core & (_losses(model, states) > problem.slack / (4 * model.factor_count))).any():
        core |= np.logical_or.reduceat(_slots_touched(model, failed), model.scope_start[:-1])
        core |= np.logical_and.reduceat(_slots_touched(model, core), model.scope_start[:-1])
        if core.mean() > problem.tuning.largest_core:
            return
        split = Split(problem, [np.flatnonzero(core)], states)
        yield from solve(split.parts[0])
        states = split.states


def _losses(model: FlatModel, states: Ints) -> Floats:
    """How far each factor's entry for this assignment lies below its best."""
    return model.ranges.greatest[model.table_of] - model.selected(states)


def _slots_touched(model: FlatModel, factors: Mask) -> Mask:
    """For each place in a scope, whether its variable belongs to one of these factors."""
    touched = np.zeros(model.variable_count, bool)
    touched[model.scope_vars[np.repeat(factors, model.arities)]] = True
    return touched[model.scope_vars]
