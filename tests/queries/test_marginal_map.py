import numpy as np
import pytest
from distributions import chain_model, marginal, network_case
from oracle import grid_case, random_case

import mapsolve
from mapsolve.runtime.tuning import tuned


def with_query(seed):
    case = random_case(seed, variables=9) if seed % 4 else network_case(seed, zeros=0.2)
    rng = np.random.default_rng(seed)
    return case, rng.permutation(len(case.sizes))[: rng.integers(len(case.sizes) + 1)].tolist()


@pytest.mark.parametrize("seed", range(80))
def test_elimination_matches_brute_force(seed):
    case, query = with_query(seed)
    sums = marginal(case.joint(), query, np.logaddexp.reduce)
    result = mapsolve.marginal_map(case.model, query, case.evidence)
    assert result.log_value == result.upper_bound == pytest.approx(sums.max())
    assert result.status == ("optimal" if sums.max() > -np.inf else "infeasible")
    if result.states is not None:
        assert list(result.assignment) == query
        assert sums[tuple(result.states)] == pytest.approx(sums.max())


@pytest.mark.parametrize("seed", range(60))
def test_parts_are_searched_to_the_optimum(seed, monkeypatch):
    monkeypatch.setattr("mapsolve.queries.marginal_map._eliminate_if_best", lambda _: False)
    monkeypatch.setattr("mapsolve.queries.marginal_map._MOST_WORK_AT_ONCE", 0)
    monkeypatch.setattr("mapsolve.runtime.marginal._MOST_PARTS", 3)
    case, rng = random_case(seed, variables=11, density=1), np.random.default_rng(seed)
    query = rng.permutation(len(case.sizes))[: rng.integers(len(case.sizes))].tolist()
    sums = marginal(case.joint(), query, np.logaddexp.reduce)
    with tuned(switched_off=frozenset({"elimination"})):
        result = mapsolve.marginal_map(case.model, query, case.evidence)
    assert result.status == ("optimal" if sums.max() > -np.inf else "infeasible")
    assert result.upper_bound == pytest.approx(sums.max(), abs=1e-6)
    assert result.states is None or sums[tuple(result.states)] == pytest.approx(result.log_value)
    assert result.log_value == pytest.approx(sums.max(), abs=1e-6)


def test_independent_grids_are_proved_apart():
    model, grids = mapsolve.FactorGraph(), [grid_case(seed, 5, 5) for seed in range(6)]
    model.add_variables(150, 2)
    for first, grid in zip(range(0, 150, 25), grids, strict=True):
        for scope, table in grid.factors:
            model.add_factor([first + variable for variable in scope], table, log=True)
    query = [0, 1, 2, 3, 4, 5, 9, 10, 14, 15, 19, 20, 21, 22, 23, 24]
    result = mapsolve.marginal_map(model, [v for v in range(150) if v % 25 in query], memory_limit="30K")
    assert (result.method, result.status) == ("search", "optimal")
    assert result.log_value == pytest.approx(sum(mapsolve.marginal_map(grid.model, query).log_value for grid in grids))


def test_it_differs_from_the_map():
    assert mapsolve.marginal_map(chain_model(2, [[0, 3], [2, 2]]), [0]).assignment == {0: 1}


def test_a_hidden_chain_whose_constrained_order_is_too_wide_is_searched():
    model, rng = chain_model(14, [[2, 1], [1, 2]]), np.random.default_rng(0)
    outputs = model.add_variables(14, 2)
    model.add_factors(np.column_stack([outputs - 14, outputs]), rng.random((14, 2, 2)))
    searched, eliminated = (mapsolve.marginal_map(model, outputs, memory_limit=limit) for limit in ("20K", None))
    assert (searched.method, searched.status, eliminated.method) == ("search", "optimal", "ve")
    assert searched.log_value == pytest.approx(eliminated.log_value)


def test_limits():
    model = grid_case(0, 30, 30).model
    result = mapsolve.marginal_map(model, range(0, 900, 2), time_limit=0.3)
    assert result.stopped_by == "time_limit"
    assert result.status in ("feasible", "unknown")
    assert result.log_value < result.upper_bound < np.inf
    with pytest.raises(mapsolve.LimitError, match="log_partition_bounds"):
        mapsolve.marginal_map(model, [0], memory_limit="1M")
