"""Encodings, checked assignment by assignment."""

import itertools
import math

import numpy as np
import pytest
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF
from pysat.solvers import Cadical195
from structured import KINDS, structured_case

from mapsolve.model.flat import FlatModel
from mapsolve.relaxation.cnf.encoding import Encoding
from mapsolve.relaxation.cnf.formula import Formula
from mapsolve.relaxation.cnf.sums import limit_by_adders


def clauses_of(formula):
    return [list(clause) for batch in formula.take_clauses() for clause in batch]


def assert_same_values(model, seed):
    encoding = Encoding(model, math.inf, 1e-7)
    list(encoding.write(lambda literals: True))
    assert not encoding.left_out
    clauses = clauses_of(encoding.formula)
    for states in np.random.default_rng(seed).integers(model.sizes, size=(8, model.variable_count)):
        formula = WCNF()
        formula.extend(
            clauses + [[literal] for literal in encoding.literals.has[model.state_start[:-1] + states].tolist()]
        )
        for literal, weight in encoding.formula.weights.items():
            formula.append([-literal], weight=weight)
        with RC2(formula) as solver:
            cost = math.inf if solver.compute() is None else solver.cost * encoding.formula.unit
        assert encoding.constant - cost == pytest.approx(model.score(states), abs=1e-6)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "noisy_max"])
def test_the_cheapest_solution_has_the_value_of_its_assignment(kind):
    for seed in range(25):
        if (model := structured_case(seed, [kind], variables=5).model.compact).ceiling > -math.inf:
            assert_same_values(model, seed)


@pytest.mark.parametrize("seed", range(30))
def test_ranges_and_supports_keep_the_values_of_many_states(seed, monkeypatch):
    monkeypatch.setattr("mapsolve.relaxation.cnf.encoding._CHUNK", 20)
    rng = np.random.default_rng(seed)
    sizes = rng.choice([3, 7, 9, 12], 3)
    distances = np.subtract.outer(range(sizes[0]), range(sizes[1]))
    ordered = np.where(distances < rng.integers(4), 0, rng.choice([-np.inf, -2]))
    sparse = np.where(rng.random(sizes[[2, 1]]) < 0.6, -rng.integers(2, size=sizes[[2, 1]]), -np.inf)
    assert_same_values(FlatModel.of_tables(sizes, [[0, 1], [2, 1]], [ordered, sparse]), seed)


@pytest.mark.parametrize("seed", range(10))
def test_adders_allow_the_sums_up_to_their_limit(seed):
    rng, formula = np.random.default_rng(seed), Formula(1)
    weights, literals = rng.integers(1, 200, 6).tolist(), formula.new_literals(6)
    most = int(rng.integers(sum(weights)))
    limit_by_adders(formula, [dict([term]) for term in zip(weights, literals.tolist(), strict=True)], most)
    with Cadical195(clauses_of(formula)) as solver:
        for chosen in itertools.product([False, True], repeat=6):
            assert solver.solve(np.where(chosen, literals, -literals).tolist()) == (np.dot(chosen, weights) <= most)
