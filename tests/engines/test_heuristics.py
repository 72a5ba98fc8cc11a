import itertools

import numpy as np
import pytest
from oracle import Case
from structured import KINDS, structured_case
from watched import Watched, tangled_case

from mapsolve.engines.local_search import Layout, LocalSearch
from mapsolve.engines.neighbourhoods import search_neighbourhoods
from mapsolve.engines.subproblems import search_subproblems
from mapsolve.kernels.local.annealing import Annealing

SEARCHES = [LocalSearch.anneal, LocalSearch.respond, LocalSearch.weigh]


def reaches_optimum(watched, steps, most=40):
    if watched.optimum == -np.inf or not watched.problem.model.variable_count:
        return True
    values = (watched.check().log_value for _ in itertools.islice(steps, most))
    return any(value >= watched.optimum - 1e-9 * max(1, abs(value)) for value in values)


@pytest.mark.parametrize("seed", range(12))
def test_annealing_and_neighbourhoods_reach_the_optimum_of_a_small_model(seed):
    watched = Watched(tangled_case(seed))
    engines = zip(LocalSearch(watched.problem).anneal(seed), search_neighbourhoods(watched.problem, seed), strict=True)
    assert reaches_optimum(watched, engines)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_search_reaches_the_optimum_under_each_kind(search, kind):
    cases = [Watched(structured_case(seed, [kind]), brute_force=True) for seed in range(10)]
    assert sum(reaches_optimum(watched, search(LocalSearch(watched.problem), 0), 20) for watched in cases) >= 9


@pytest.mark.parametrize("kind", KINDS)
def test_gains_stay_true_through_many_moves(kind):
    for seed in range(15):
        flat = structured_case(seed, [kind], soft=True).model.compact
        kernel = Annealing(Layout(flat), None, seed)
        kernel.begin(np.zeros(flat.variable_count, np.int64), np.full(flat.factor_count, -1e4), 1e4)
        kernel.cool(3, 1, 1e5)
        kernel.quench()
        states, losses = kernel.current(), kernel.losses()
        for variable in range(flat.variable_count if flat.score(states) > -np.inf else 0):
            rows = np.tile(states, (flat.sizes[variable] - 1, 1))
            rows[:, variable] = np.delete(np.arange(flat.sizes[variable]), states[variable])
            if (best := flat.scores(rows).max()) > -np.inf:
                assert losses[variable] == pytest.approx(flat.score(states) - best, abs=1e-7)


def test_compound_moves_swap_the_members_of_a_permutation():
    rng = np.random.default_rng(0)
    flows, distances = rng.integers(9, size=(2, 7, 7))
    pairs = itertools.combinations(range(7), 2)
    tables = [([i, j], np.where(np.eye(7), -np.inf, -flows[i, j] * distances)) for i, j in pairs]
    watched = Watched(Case([7] * 7, tables), brute_force=True)
    assert reaches_optimum(watched, LocalSearch(watched.problem).respond(0), 10)


@pytest.mark.parametrize("kind", KINDS)
def test_subproblems_grow_until_they_reach_the_optimum(kind):
    for seed in range(6):
        watched = Watched(structured_case(seed, [kind], soft=True), brute_force=True)
        watched.problem.offer(np.zeros(watched.problem.model.variable_count, np.int64))
        assert watched.problem.states is None or reaches_optimum(
            watched, search_subproblems(watched.problem, seed), 400
        )
