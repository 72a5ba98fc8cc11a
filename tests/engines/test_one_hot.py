import itertools

import numpy as np
import pytest
from oracle import Case
from watched import Watched, tangled_case

from mapsolve.engines import one_hot
from mapsolve.engines.one_hot import OneHotSearch
from mapsolve.kernels.base import Stop
from mapsolve.kernels.semidefinite.cholesky import Cholesky
from mapsolve.relaxation.one_hot import Blocks, SpectralBound, one_hot_form
from mapsolve.relaxation.splitting import Iterate, Splitting
from mapsolve.strategy.quadratic import add_quadratic_engines
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.support.randomness import SeededRandom


def dense_case(seed, variables, states):
    rng = np.random.default_rng(seed)
    pairs = itertools.combinations(range(variables), 2)
    return Case([states] * variables, [(list(pair), rng.normal(size=(states, states))) for pair in pairs])


@pytest.mark.parametrize("iterations", [0, 3, 60])
def test_no_state_is_bounded_below_its_best_assignment(iterations):
    """Without iterations the multipliers are noise, of either sign."""
    checked = 0
    for seed in range(30):
        model, rng = tangled_case(seed, 6, 4, 2, density=4).model.flat, SeededRandom(seed)
        rows = np.array(list(np.ndindex(*model.sizes)))
        scores = model.scores(rows)
        cutoff = np.sort(scores)[-len(scores) // (1 + seed)]
        form = one_hot_form(model, cutoff)
        size, blocks = len(form.matrix), Blocks(form.owners)
        multipliers = np.random.default_rng(seed).normal(size=(size, size)) * np.abs(form.matrix).mean()
        if iterations:
            splitting = Splitting(form, Iterate.first(form, rng), rng)
            splitting.advance(iterations, Stop())
            multipliers = splitting.multipliers
        proof, low, high = SpectralBound(form, blocks, multipliers), -1e4, 1e4
        for _ in range(5 + seed):
            middle = (low + high) / 2
            proved = proof.proves(middle * np.abs(form.matrix).max(), Cholesky(size))
            low, high = (low, middle) if proved else (middle, high)
        good, best = scores > cutoff, np.full(size, -np.inf)
        np.maximum.at(best, rows[good] + blocks.starts, scores[good, None])
        assert best.max() <= proof.bound < np.inf
        assert (best <= proof.state_bounds()).all()
        checked += good.any()
    assert checked > 20


@pytest.mark.parametrize(("variables", "states"), [(9, 3), (5, 7)])
def test_the_search_proves_the_optimum(variables, states, monkeypatch):
    """The rounds are short and few, so that it has to branch."""
    for name, value in {"_ITERATIONS": 2, "_LEAST_ROUNDS_AT_ROOT": 1}.items():
        monkeypatch.setattr(one_hot, name, value)
    branched = 0
    for seed in range(14):
        watched = Watched(tangled_case(seed, variables, states, 2, density=4), brute_force=True)
        if not (problem := watched.problem).finished and watched.optimum > -np.inf:
            rows = np.random.default_rng(seed).integers(problem.model.sizes, size=(500, problem.model.variable_count))
            problem.offer(max(rows, key=problem.model.score))
            search = OneHotSearch(problem, one_hot_form(problem.model, problem.cutoff))
            watched.assert_proves(zip(search.steps(seed), search.steps(seed + 1), strict=False))
            branched += search.branched
    assert branched > 2


def test_a_dense_model_with_many_states_gets_the_search():
    watched = Watched(dense_case(0, 10, 3), brute_force=True)
    watched.problem.offer(np.zeros(10, np.int64))
    add_quadratic_engines(scheduler := Scheduler(watched.problem), watched.problem)
    watched.assert_proves(scheduler.steps())
