import itertools
import tracemalloc

import numpy as np
import pytest
from distributions import chain_model
from oracle import Case, grid_case
from watched import Watched, tangled_case

from mapsolve.engines.ascent import DualAscent
from mapsolve.presolve.restriction import Restriction, all_live
from mapsolve.relaxation.clusters import ClusterSearch, with_clusters
from mapsolve.runtime.problem import Limits, Reduced
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.randomness import SeededRandom


@pytest.mark.parametrize("arity", [2, 4])
def test_shifting_and_pruning_keep_every_assignment_above_the_cutoff(arity):
    checked = 0
    for seed in range(60):
        watched = Watched(tangled_case(seed, 6, 3, arity))
        problem, ascent = watched.problem, DualAscent(watched.problem)
        problem.offer(np.zeros(6, np.int64))
        ascent.kernel.sweep(seed % 4, 0.8, 10)
        ascent.measure()
        if problem.finished or not ascent.can_shift_tables:
            continue
        ascent.prune()
        if watched.check().status == "optimal" or problem.finished:
            continue
        shifted = ascent.shifted().model
        assert shifted.ceiling <= ascent.bound
        for states in map(np.array, itertools.product(*map(range, shifted.sizes))):
            value = problem.model.score(states)
            if value > problem.cutoff and value > -1e19:
                assert shifted.score(states) == pytest.approx(value, rel=1e-11, abs=problem.slack / 10)
                checked += 1
    assert checked > 1000


def test_potts_tables_take_the_short_cut_to_the_same_bound():
    rng = np.random.default_rng(0)
    edges = [(first, second) for first in range(7) for second in range(first) if rng.random() < 0.6]
    unary = [([variable], rng.normal(size=5)) for variable in range(7)]
    bounds = []
    for blemish in (0, 1e-13):
        table = 0.8 * np.eye(5) - 1
        table[3, 1] += blemish
        watched = Watched(Case([5] * 7, unary + [(edge, table) for edge in edges]), brute_force=True)
        bounds.append(watched.run(DualAscent(watched.problem).climb(), 1).upper_bound)
    assert bounds[0] == pytest.approx(bounds[1], abs=1e-10)


def test_clusters_close_a_gap_although_no_factor_is_pairwise():
    differ = np.array([[0.0, 1.0], [1.0, 0.0]])[:, :, None].repeat(2, 2)
    watched = Watched(Case([2] * 6, [(scope, differ) for scope in [(0, 1, 3), (1, 2, 4), (2, 0, 5)]]))
    ascent = DualAscent(watched.problem)
    assert watched.run(ascent.climb()).upper_bound == pytest.approx(3)
    clusters, _ = ClusterSearch(1, 6).find(ascent.dual, watched.tracker.limits.stop, SeededRandom(0))
    model = with_clusters(watched.problem.model, clusters)
    tightened = Reduced(watched.problem, Restriction(model, all_live(model), nest=True))
    assert watched.run(DualAscent(tightened).climb()).upper_bound == pytest.approx(2)


def test_momentum_does_not_carry_huge_penalties_into_the_bound():
    for seed in range(150):
        case, rng = grid_case(seed, 6, 6, states=3, coupling=2), np.random.default_rng(seed)
        factors = [(scope, np.where(rng.random(table.shape) < 0.15, -1e20, table)) for scope, table in case.factors]
        watched = Watched(Case(case.sizes, factors))
        ascent = DualAscent(watched.problem)
        watched.run(ascent.climb())
        assert watched.problem.finished or watched.optimum < -1e19 or ascent.can_shift_tables


def test_momentum_beats_plain_sweeps_although_some_moves_are_too_long_to_repeat():
    """Zeros send the shifts of hopeless states a long way."""
    excess = np.zeros(2)
    for seed in range(10):
        case, rng = grid_case(seed, 8, 8, states=4, coupling=2), np.random.default_rng(seed)
        factors = [
            (scope, np.where(rng.random(table.shape) < 0.2, -np.inf, table)) for scope, table in case.factors[64:]
        ]
        watched = Watched(Case(case.sizes, case.factors[:64] + factors))
        for index, momentum in enumerate((0, 0.7)):
            kernel = DualAscent(watched.problem).kernel
            kernel.sweep(40, momentum, 0.5)
            excess[index] += kernel.bound() + watched.tracker.offset - watched.optimum
    assert 0 <= excess[1] < excess[0]


def test_rounding_keeps_no_memory():
    ascent = DualAscent(Tracker(chain_model(10_000, [[2, 1], [1, 3]]), {}, Limits()))
    tracemalloc.start()
    for _ in range(20):
        ascent.round()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 8 * 10_000
