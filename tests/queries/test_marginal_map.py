import numpy as np
import pytest
from distributions import chain_model, marginal, network_case
from oracle import grid_case, random_case

import mapsolve
from mapsolve.engines import marginal_search
from mapsolve.presolve.restriction import condition
from mapsolve.runtime.problem import Limits
from mapsolve.structure.orders import best_plan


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


@pytest.mark.parametrize("node_work", [0.3, 3e-6])
@pytest.mark.parametrize("seed", range(50))
def test_the_search_holds_a_valid_bound_and_ends_at_the_optimum(seed, node_work, monkeypatch):
    monkeypatch.setattr(marginal_search, "_NODE_WORK", node_work)
    case, query = with_query(seed)
    best = marginal(case.joint(), query, np.logaddexp.reduce).max()
    given = condition(case.model.flat, case.evidence)
    for most_work in 1, np.inf:
        free_query = np.flatnonzero(np.isin(given.free_variables, query))
        search = marginal_search.MarginalSearch(given.model, free_query, Limits())
        search.search(best_plan(given.model, search.maximised.astype(int)), most_work)
        assert search.best[0] - 1e-9 <= best <= search.bound + 1e-9
    assert search.solved
    assert search.best[0] == pytest.approx(best, abs=1e-6)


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
