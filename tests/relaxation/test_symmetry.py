"""Symmetry breaking keeps, of every value, an assignment that has it."""

import itertools

import numpy as np
import pytest
from pysat.solvers import Cadical195
from structured import KINDS

import mapsolve
from mapsolve.relaxation.cnf.formula import Formula
from mapsolve.relaxation.cnf.states import StateLiterals
from mapsolve.relaxation.cnf.symmetry import break_symmetry


def blank(variables, states):
    model = mapsolve.FactorGraph()
    model.add_variables(variables, states)
    return model


def colouring(rng):
    model = blank(5, 3)
    for pair in itertools.combinations(range(5), 2):
        model.add_factor(list(pair), np.where(np.eye(3), rng.choice([0, -np.inf, -1, -1]), 0), log=True)
    return model


def ring(rng):
    """Copies of one table, which a rotation maps onto each other, as may a flip of all states."""
    model, table = blank(8, 2), rng.integers(-2, 1, (2, 2, 2))
    table = table + table[::-1, ::-1, ::-1] * rng.integers(2)
    for first in range(0, 8, rng.integers(1, 3)):
        model.add_factor([first, (first + 1) % 8, (first + 3) % 8], table, log=True)
    return model


def bins(rng):
    model, sizes = blank(5, 3), rng.integers(1, 4, 5)
    for state in range(3):
        weights = {item: size * np.eye(3)[state] for item, size in enumerate(sizes)}
        model.add_linear(weights, at_most=int(rng.choice([3, 3, 3, 2])), penalty=1)
    return model


def different(rng):
    model = blank(4, 4)
    for _ in range(2):
        model.add_all_different(
            rng.permutation(4)[:3].tolist(), ignore=rng.choice([None, 0]), penalty=rng.choice([1, 2])
        )
    return model


def survivors(flat):
    """All assignments, and whether each satisfies the clauses."""
    literals = StateLiterals(formula := Formula(1), flat)
    list(break_symmetry(flat, formula, literals.has))
    rows = np.array(list(itertools.product(*map(range, flat.sizes))))
    with Cadical195([clause for batch in formula.take_clauses() for clause in batch]) as solver:
        return rows, np.array([solver.solve(literals.has[flat.state_start[:-1] + row].tolist()) for row in rows])


@pytest.mark.parametrize("make", [colouring, ring, bins, different])
def test_every_value_survives(make):
    shares = []
    for seed in range(30):
        model = make(rng := np.random.default_rng(seed))
        if seed % 2:  # One more factor of any kind, which breaks some of the symmetry.
            KINDS[rng.choice(list(KINDS))](rng, model, [0, 1], model.variables.sizes()[:2].tolist(), True)
        rows, kept = survivors(model.compact)
        values = model.compact.scores(rows).round(9)
        assert set(values[kept]) == set(values)
        shares.append(kept.mean())
    assert np.mean(shares) < 0.8


def test_of_all_orders_one_survives():
    model = blank(4, 4)
    model.add_all_different(range(4))
    rows, kept = survivors(model.compact)
    assert np.count_nonzero(kept & (model.compact.scores(rows) == 0)) == 1
