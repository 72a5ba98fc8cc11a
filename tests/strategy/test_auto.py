import itertools

import numpy as np
import pytest
from oracle import Case, grid_case
from watched import tangled_case

import mapsolve
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.runtime.tuning import tuned
from mapsolve.strategy import scheduler
from mapsolve.strategy.refinement import Refinement


@pytest.fixture
def no_elimination():
    """Models small enough for an oracle would otherwise never reach the other engines."""
    with tuned(cheap_work=20, cheap_passes=0, wide_bits=(4,), cheap_bits=2, work_before_threads=0):
        yield


def assert_agrees_with_elimination(model, **options):
    history = []
    exact = mapsolve.solve(model, method="ve")
    result = mapsolve.solve(model, on_progress=history.append, **options)
    assert result.status == exact.status
    if exact.states is not None:
        noise = 1e-14 * abs(exact.log_value) + 1e-20
        assert exact.log_value - result.log_value <= result.gap + noise
        assert all(moment.upper_bound >= exact.log_value - noise for moment in history)


def side_by_side(cases):
    sizes, factors = [], []
    for case in cases:
        factors += [([len(sizes) + variable for variable in scope], table) for scope, table in case.factors]
        sizes += case.sizes
    return Case(sizes, factors)


@pytest.mark.usefixtures("no_elimination")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("variables", "states", "arity"), [(24, 2, 2), (20, 2, 4), (14, 4, 2), (14, 3, 3)])
def test_agrees_with_elimination(variables, states, arity, threads):
    for seed in range(20):
        assert_agrees_with_elimination(tangled_case(seed, variables, states, arity).model, threads=threads)


@pytest.mark.usefixtures("no_elimination")
def test_components_are_solved_apart_and_put_together():
    for seed in range(12):
        parts = [tangled_case(100 * seed + part, 10, 2 + part % 2, 2, 4) for part in range(3)]
        assert_agrees_with_elimination(side_by_side(parts).model, threads=1)
    assert_agrees_with_elimination(side_by_side([grid_case(seed, 3, 3, 3, 3) for seed in range(40)]).model)


@pytest.mark.usefixtures("no_elimination")
@pytest.mark.parametrize("seed", range(4))
def test_long_grids_with_scattered_frustration(seed):
    assert_agrees_with_elimination(grid_case(seed, 40, 5, states=3, coupling=2).model, threads=1)


@pytest.mark.usefixtures("no_elimination")
def test_a_floor_decides_between_infeasible_and_optimal():
    for seed in range(6):
        model = grid_case(seed, 5, 5, states=2 + seed % 2, coupling=3).model
        best = mapsolve.solve(model, method="ve").log_value
        model.floor = best + 0.01
        assert mapsolve.solve(model).status == "infeasible"
        model.floor = best - 0.01
        assert mapsolve.solve(model).log_value == pytest.approx(best)


def test_one_thread_and_one_seed_repeat_exactly():
    model = grid_case(1, 14, 14, states=4, coupling=3).model
    first, second = (mapsolve.solve(model, threads=1, gap=3, seed=5) for _ in range(2))
    assert np.array_equal(first.states, second.states)
    assert first.upper_bound == second.upper_bound


def test_a_gap_or_a_time_limit_leaves_an_assignment_and_a_bound():
    model = tangled_case(3, 150, 6, 2, density=12).model
    for options, reason in [({"time_limit": 0.2}, "time_limit"), ({"gap": 1e30}, "gap")]:
        result = mapsolve.solve(model, **options)
        assert (result.status, result.stopped_by) == ("feasible", reason)
        assert model.log_value(result.states) == result.log_value < result.upper_bound


def test_a_long_narrow_model_with_a_loose_relaxation_is_eliminated_in_the_end():
    assert_agrees_with_elimination(grid_case(0, 200, 3, states=12).model, time_limit=60)


def test_rounds_that_find_no_cluster_come_to_an_end():
    """Each round nests one more problem, so endless rounds would overflow the stack of a long solve."""
    model = mapsolve.FactorGraph()
    model.add_variables(30, 4)
    model.add_factors(list(itertools.combinations(range(30), 2)), -np.eye(4), log=True)
    tasks = scheduler.Scheduler(tracker := Tracker(model, {}, Limits()))
    Refinement(tasks, tracker)
    rounds = tasks._tasks[0].steps
    assert sum(1 for _ in itertools.islice(rounds, 500)) < 500


def test_a_model_whose_dual_cannot_fit_is_refused():
    with pytest.raises(mapsolve.LimitError, match="the solver would need"):
        mapsolve.solve(grid_case(0, 30, 30, states=4).model, memory_limit="100K")
