"""Branch and bound on covering and assignment problems, with every claim checked against brute force."""

import numpy as np
import pytest
from oracle import Case
from scipy.optimize import linear_sum_assignment
from structured import structured_case
from watched import Watched

import mapsolve
from mapsolve.engines import dives
from mapsolve.runtime.lattice import in_whole_steps
from mapsolve.runtime.tuning import tuned
from mapsolve.strategy.assignments import add_assignment_engines
from mapsolve.strategy.coverings import add_covering_engine
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.strategy.shrinking import with_implied_factors


@pytest.fixture(autouse=True)
def _short_dives(monkeypatch):
    """So that nodes are left open and replayed."""
    monkeypatch.setattr(dives, "_FIRST_DIVE", 1)
    monkeypatch.setattr(dives, "_ROOT_EFFORT", 1)
    with tuned(least_closed=-np.inf):
        yield


def prove(watched, problem, start):
    scheduler = Scheduler(problem)
    scheduler.add(start(scheduler, problem), problem, 1, 1)
    watched.assert_proves(scheduler.steps())


def draw(rng, seed, shape):
    return rng.integers(-9, 1, shape).astype(float) if seed % 2 else -9 * rng.random(shape)


@pytest.mark.parametrize("seed", range(60))
def test_assignments(seed):
    rng = np.random.default_rng(seed)
    count, size = 6 - seed % 3 // 2, 6
    factors = [([variable], draw(rng, seed, size)) for variable in range(count)]
    for scope in zip(*np.triu_indices(count, 1), strict=True):
        forbidden = np.eye(size, dtype=bool) | (rng.random((size, size)) < [0, 0.1, 0.35][seed % 5 // 2])
        factors.append((rng.permutation(scope).tolist(), np.where(forbidden, -np.inf, draw(rng, seed, (size, size)))))
    watched = Watched(Case([size] * count, factors), brute_force=True)
    prove(watched, with_implied_factors(in_whole_steps(watched.problem)), add_assignment_engines)


@pytest.mark.parametrize("seed", range(60))
def test_facilities(seed):
    rng, facilities, clients = np.random.default_rng(seed), 6, 7
    factors = [([facility], np.array([0, 2 * draw(rng, seed, 1)[0]])) for facility in range(facilities)]
    for client in range(facilities, facilities + clients):
        factors.append(([client], draw(rng, seed, 3)))
        for state, facility in enumerate(rng.integers(facilities, size=3 - (rng.random() < 0.2)).tolist()):
            table = np.zeros((2, 3))
            table[int(rng.random() < 0.15), state] = -np.inf if rng.random() < 0.8 else -3
            factors.append(([facility, client], table))
    watched = Watched(Case([2] * facilities + [3] * clients, factors))
    prove(watched, watched.tracker, add_covering_engine)


@pytest.mark.parametrize("seed", range(150))
def test_clauses_and_rows(seed):
    case = structured_case(seed, ["clause", "linear", "count"], variables=8)
    flat, rng = case.model.compact, np.random.default_rng(seed)
    case.model = mapsolve.FactorGraph.from_flat(
        flat.select(np.flatnonzero((flat.arities == 1) | (flat.factor_kinds > 0)))
    )
    for _ in range(8):
        scope = rng.permutation(8)[:3].tolist()
        case.model.add_clause(
            {variable: int(rng.integers(2)) for variable in scope}, penalty=rng.choice([None, 1, 2.5])
        )
    case.evidence = {}
    watched = Watched(case)
    if not watched.tracker.finished:
        prove(watched, watched.tracker, add_covering_engine)


def test_a_linear_assignment_agrees_with_scipy():
    scores = np.random.default_rng(0).random((40, 40))
    model = mapsolve.FactorGraph()
    variables = model.add_variables(40, 40)
    model.add_factors(variables[:, None], scores, log=True)
    model.add_all_different(variables)
    result = mapsolve.solve(model)
    assert result.status == "optimal"
    assert result.log_value == pytest.approx(scores[linear_sum_assignment(scores, maximize=True)].sum())
