"""Solving again after edits, evidence of every sort, and what a solve says about itself."""

import itertools
import math
import pickle

import numpy as np
import pytest
from oracle import Case
from structured import structured_case
from watched import tangled_case

import mapsolve
from mapsolve import generate
from mapsolve.strategy import scheduler


@pytest.mark.parametrize("seed", range(60))
def test_any_sequence_of_edits_agrees_with_brute_force(seed):
    case = structured_case(seed, variables=6) if seed % 2 else tangled_case(seed, variables=6)
    rng, factors, untouched = np.random.default_rng(seed), list(case.factors), case.model.compact
    solver, evidence = mapsolve.Solver(case.model, threads=1), {}
    for _ in range(10):
        index, variable, action = int(rng.integers(len(factors))), int(rng.integers(6)), rng.integers(5)
        scope, table = factors[index]
        if action == 0:
            table = np.where(rng.random(np.shape(table)) < 0.2, -np.inf, rng.normal(size=np.shape(table)))
        if action in (0, 1):
            factors[index] = scope, table + rng.choice([0, 0.5], np.shape(table))
            solver.set_table(index, factors[index][1], log=True)
        elif action == 2 and len(factors) > 1:
            solver.remove_factor(index - len(factors))
            del factors[index]
        else:
            evidence = {**(evidence if action == 3 else {}), variable: int(rng.integers(case.sizes[variable]))}
        likelihoods = rng.random(case.sizes[variable]) * 3 if rng.random() < 0.3 else None
        weighed = factors + ([] if likelihoods is None else [([variable], np.log(likelihoods))])
        result = solver.solve(evidence, soft_evidence=None if likelihoods is None else {variable: likelihoods})
        optimum = Case(case.sizes, weighed, evidence).optimum()
        assert result.log_value == pytest.approx(optimum, rel=1e-12, abs=1e-6)
        assert result.upper_bound >= optimum - 1e-12 * max(1, abs(optimum)) or optimum == -math.inf
        assert result.status in ("optimal", "infeasible") or result.stopped_by == "precision"
    assert case.model.compact is untouched


def test_a_later_call_goes_on_after_a_time_limit(monkeypatch):
    model, clock = generate.complete(22, states=3, kind="mixed", seed=1), itertools.count()
    solver, expected = mapsolve.Solver(model, threads=1), mapsolve.solve(model, threads=1)
    with monkeypatch.context() as patch:  # Time is up after ten slices.
        patch.setattr(scheduler, "time", type("Clock", (), {"monotonic": lambda: 1e30 * (next(clock) >= 10)}))
        first = solver.solve(time_limit=1000)
    second = solver.solve()
    assert (first.stopped_by, second.status, second.log_value) == ("time_limit", "optimal", expected.log_value)
    work = [sum(record.work for record in result.statistics.engines.values()) for result in (first, second, expected)]
    assert 0 < work[0] < work[1] == work[2]


def test_an_answer_that_still_stands_needs_no_engine():
    solver = mapsolve.Solver(generate.complete(14, states=3, kind="mixed", seed=1))
    best = solver.solve()
    again = solver.solve({3: best.assignment[3]})
    assert (again.status, again.log_value, list(again.statistics.engines)) == (
        "optimal",
        best.log_value,
        ["earlier solves"],
    )


def test_bad_edits_leave_the_model_as_it_was():
    network = mapsolve.BayesianNetwork()
    network.add_variables(2, 2)
    network.add_cpt(0, [], [0.3, 0.7])
    network.add_cpt(1, [0], [[0.1, 0.9], [0.8, 0.2]])
    for index, table, message in (2, [1, 0], "2 factors"), (1, [1, 0], "shape"), (0, [1, 1], "sums to 2"):
        with pytest.raises(mapsolve.InputError, match=message):
            network.set_table(index, table)
    with pytest.raises(mapsolve.InputError, match="unknown option 'thread'"):
        mapsolve.Solver(network, thread=1)
    copy = network.copy()
    copy.remove_factor(1)
    copy.add_cpt(1, [], [0, 1])
    copy.set_table(0, [1, 0])
    assert (copy.children(0), mapsolve.solve(copy).assignment) == ([], {0: 0, 1: 1})
    assert (network.children(0), mapsolve.solve(network).assignment) == ([1], {0: 1, 1: 0})


def test_a_shared_table_is_replaced_for_one_factor_alone():
    model = mapsolve.FactorGraph()
    model.add_variables(3, 2)
    model.add_factors([[0, 1], [1, 2]], np.eye(2), log=True, weights=[2, 3])
    model.set_table(0, -np.eye(2), log=True)
    assert [factor.log_table[0, 0] for factor in model.factors] == [-1, 3]


def test_a_callback_stops_the_solve_only_with_true():
    model, seen = generate.complete(60, states=4, kind="mixed", seed=1), []
    result = mapsolve.solve(model, on_progress=lambda progress: seen.append(progress) or len(seen) > 3)
    assert (result.status, result.stopped_by) == ("feasible", "callback")
    assert "greedy" in {progress.engine for progress in pickle.loads(pickle.dumps(seen))}
    assert "the bound" in dict(result.summary())["at the end"]
    assert mapsolve.solve(generate.complete(12, states=3, seed=1), on_progress=lambda _: 17).status == "optimal"


def test_statistics_name_the_engines():
    statistics = pickle.loads(pickle.dumps(mapsolve.solve(generate.complete(22, states=3, kind="mixed")))).statistics
    assert statistics.before_presolve == (22, 66, 253)
    assert statistics.engines[statistics.value_by].values
    assert statistics.engines["search"].nodes > statistics.engines["search"].steps
    assert "presolve left" in str(statistics)


@pytest.mark.parametrize("seed", range(10))
def test_top_on_some_variables_with_sets_and_likelihoods(seed):
    case = tangled_case(seed, variables=6)
    likelihoods, allowed = np.arange(1, case.sizes[0] + 1), np.where(np.arange(case.sizes[1]) < 2, 0, -np.inf)
    weighed = Case(case.sizes, [*case.factors, ([0], np.log(likelihoods)), ([1], allowed)])
    pairs = itertools.product(range(case.sizes[2]), range(case.sizes[3]))
    optima = sorted((Case(case.sizes, weighed.factors, {2: a, 3: b}).optimum() for a, b in pairs), reverse=True)
    ranking = mapsolve.top(case.model, 3, {1: {0, 1}}, soft_evidence={0: likelihoods}, variables=[2, 3])
    assert [result.log_value for result in ranking] == pytest.approx([value for value in optima[:3] if value > -np.inf])
