"""Each engine of marginal MAP by itself, against brute force."""

import itertools

import numpy as np
import pytest
from distributions import marginal, network_case
from oracle import Case, complete_case, grid_case, random_case

from mapsolve.elimination.approximate import UpperSums
from mapsolve.elimination.minibuckets import MiniBuckets
from mapsolve.engines import marginal_moves, marginal_search
from mapsolve.presolve.restriction import condition
from mapsolve.runtime.marginal import MarginalProblem
from mapsolve.runtime.problem import Limits
from mapsolve.strategy import marginal as strategy

pytestmark = pytest.mark.parametrize("seed", range(40))


def problem_with_sums(seed):
    """And the sum for each assignment of its query."""
    case = [
        lambda: random_case(seed, variables=9),
        lambda: network_case(seed, zeros=0.2),
        lambda: grid_case(seed, 3, 4, coupling=2),
        lambda: complete_case(seed, 3, 7),
    ][seed % 4]()
    given = condition(case.model.flat, case.evidence)
    maximised = np.random.default_rng(seed).random(given.model.variable_count) < 0.5
    maximised[:1] = True
    sums = marginal(case.joint(), given.free_variables[maximised].tolist(), np.logaddexp.reduce)
    return MarginalProblem(given.model, maximised, Limits()), sums


def values_of(model):
    return np.reshape([model.score(np.array(states)) for states in np.ndindex(*model.sizes)], model.sizes)


@pytest.mark.parametrize("bits", [1, 3, 20])
def test_decomposition_lies_above_the_sums(seed, bits):
    problem, sums = problem_with_sums(seed)
    upper = UpperSums(problem.model, bits)
    for variable in np.flatnonzero(~problem.maximised).tolist():
        upper.sum_out(variable)
    values = values_of(upper.over(problem.query))
    assert (values >= sums - 1e-9).all()
    assert upper.is_exact or bits < 20
    if upper.is_exact:
        np.testing.assert_allclose(values, sums, atol=1e-9)


def test_mini_buckets_lie_above_the_sums(seed):
    problem, sums = problem_with_sums(seed)
    buckets = MiniBuckets(problem.constrained_plan, problem.maximised, 50, problem.limits.memory, problem.limits.stop)
    buckets.tighten(3, 0.5)
    values = values_of(buckets.summed_out())
    assert (values >= sums - 1e-9).all()
    assert values.max() <= buckets.run().log_value + 1e-9


@pytest.mark.parametrize("engine", [marginal_search.search_query, strategy._decompose, strategy._split_buckets])
def test_an_engine_holds_a_valid_bound_and_ends_at_the_optimum(seed, engine, monkeypatch):
    monkeypatch.setattr(marginal_search, "_NODE_WORK", 3e-6)
    monkeypatch.setattr(strategy, "_FIRST_BITS", 1)
    monkeypatch.setattr(strategy, "_FIRST_ENTRIES", 10)
    problem, sums = problem_with_sums(seed)
    for _ in itertools.takewhile(lambda _: not problem.solved, engine(problem)):
        assert problem.value - 1e-9 <= sums.max() <= problem.bound + 1e-9
    assert problem.solved
    assert problem.value == pytest.approx(sums.max(), abs=1e-6)
    assert problem.states is None or sums[tuple(problem.states)] == pytest.approx(problem.value)


def test_moves_reach_the_optimum_from_the_worst_start(seed, monkeypatch):
    problem, sums = problem_with_sums(seed)
    problem.offer(np.array(np.unravel_index(np.where(sums > -np.inf, sums, np.inf).argmin(), sums.shape)))
    monkeypatch.setattr(marginal_moves, "_FIRST_SIZE", len(problem.query))
    list(itertools.islice(marginal_moves.improve_query(problem), 5))
    assert problem.value == pytest.approx(sums.max())


def test_large_costs_do_not_round_a_decomposition_below_the_sums(seed):
    case, rng = complete_case(seed, 2, 7), np.random.default_rng(seed)
    case = Case(
        case.sizes, [(scope, table - np.pi * 1e15 * (rng.random((2, 2)) < 0.1)) for scope, table in case.factors]
    )
    upper, sums = UpperSums(case.model.flat, 2), marginal(case.joint(), [0, 1, 2], np.logaddexp.reduce)
    for variable in range(3, 7):
        upper.sum_out(variable)
    assert (values_of(upper.over(np.arange(3))) >= sums - 1e-9 * (1 + np.abs(sums))).all()
