"""Solving again from kept relaxations and earlier bounds, after random sequences of changes."""

import itertools
import math
import pickle
from collections import Counter

import numpy as np
import pytest
from oracle import Case, grid_case
from watched import tangled_case

import mapsolve
from mapsolve.runtime.tuning import tuned
from mapsolve.strategy.again import relaxations


@pytest.fixture(autouse=True)
def no_shortcuts():
    """Models small enough for brute force would otherwise never reach the engines, or would be given up on."""
    with tuned(cheap_work=20, cheap_passes=0, cheap_bits=1, pairwise_bits=1, wide_bits=(), spare_failures=1000):
        yield


class Session:
    """A solver beside the plain lists of its model, which take the same random changes."""

    def __init__(self, case, seed, floor=-math.inf):
        case.model.floor = floor
        self.sizes, self.factors, self.evidence, self.floor = case.sizes, list(case.factors), {}, floor
        self.solver, self.rng = mapsolve.Solver(case.model, threads=1), np.random.default_rng(seed)
        self.first_tables, self.engines = {tuple(scope): table for scope, table in case.factors}, Counter()

    def change_table(self):
        rng, index = self.rng, int(self.rng.integers(len(self.factors)))
        scope, table = self.factors[index]
        first, other = self.first_tables[tuple(scope)], self.factors[rng.integers(len(self.factors))][1]
        scale = np.ptp(other[other > -1e19]) if (other > -1e19).any() else 0
        table = [
            table + scale * rng.normal(size=table.shape) / 4,
            table + scale * rng.integers(-2, 3, table.shape),
            np.where(rng.random(table.shape) < 0.3, -np.inf, table),
            np.where(table > -1e19, table, first.max()),
            first,
        ][rng.integers(5)]
        self.factors[index] = scope, table
        self.solver.set_table(index, table, log=True)

    def change(self):
        variable, action = int(self.rng.integers(len(self.sizes))), self.rng.integers(8)
        if action < 4:
            self.change_table()
        elif action == 4 and len(self.factors) > 1:
            self.solver.remove_factor(index := int(self.rng.integers(len(self.factors))))
            del self.factors[index]
        else:
            kept = {} if action == 5 else dict(list(self.evidence.items())[-2:])
            self.evidence = kept | ({} if action == 6 else {variable: int(self.rng.integers(self.sizes[variable]))})

    def solve_and_check(self):
        """Each bound on the way is checked too."""
        variable, history = int(self.rng.integers(len(self.sizes))), []
        soft, factors = None, self.factors
        if self.rng.random() < 0.2:
            soft = {variable: self.rng.choice([0, 1] if self.floor > -math.inf else [0, 0.5, 3], self.sizes[variable])}
            with np.errstate(divide="ignore"):
                factors = [*factors, ([variable], np.log(soft[variable]))]
        result = self.solver.solve(self.evidence, soft_evidence=soft, on_progress=history.append)
        optimum = Case(self.sizes, factors, self.evidence).optimum()
        if optimum <= self.floor:
            assert result.status == "infeasible"
            return
        noise = 1e-13 * abs(optimum) + 1e-18
        assert result.status == "optimal" or result.stopped_by == "precision"
        assert optimum - result.log_value <= min(1e-6, result.gap) + noise
        assert all(progress.upper_bound >= optimum - noise for progress in history)
        assert all(result.states[variable] == state for variable, state in self.evidence.items())
        self.engines[result.statistics.bound_by] += 1

    def run(self, rounds=14):
        self.solve_and_check()
        for _ in range(rounds):
            for _ in range(self.rng.choice([1, 1, 3])):
                self.change()
            self.solve_and_check()
        return self.engines


def small_case(seed):
    """Spins, pairs of several states, or wider tables; with ties, zeros, penalties and offsets."""
    return tangled_case(seed, *[(11, 2, 2, 3.5), (8, 4, 2, 3), (9, 3, 3, 2.5)][seed % 3])


@pytest.mark.parametrize("seed", range(90))
def test_any_sequence_of_changes_agrees_with_brute_force(seed):
    case = small_case(seed)
    floor = case.optimum() - 2.2 if seed % 5 == 0 and abs(case.optimum()) < 100 else -math.inf
    Session(case, seed, floor).run()


@pytest.mark.parametrize(("states", "engine"), [(2, "kept cuts"), (3, "kept shifts")])
@pytest.mark.parametrize("small_remainder", [0, 2])
def test_kept_relaxations_prove_many_of_the_answers(states, engine, small_remainder):
    with tuned(small_remainder=small_remainder):
        cases = (tangled_case(seed, 20 - 4 * states, states, 2, 4) for seed in range(6))
        engines = sum((Session(case, seed).run() for seed, case in enumerate(cases)), Counter())
    assert engines[engine] > engines.total() / 8


def work_of(result):
    return sum(record.work for record in result.statistics.engines.values())


@pytest.mark.parametrize(("states", "coupling"), [(2, 6), (4, 0.4)])
def test_changes_take_less_work_than_fresh_solves(states, coupling):
    case, rng = grid_case(0, 20, 20, states, coupling), np.random.default_rng(0)
    solver, ratios = mapsolve.Solver(case.model, threads=1), []
    solver.solve()
    for step in range(9):
        index = int(rng.integers(400, 1100))
        if step % 3 == 2:
            solver.remove_factor(index)
            solver = pickle.loads(pickle.dumps(solver))
        else:
            solver.set_table(index, coupling * rng.normal(size=(states, states)), log=True)
        again, afresh = solver.solve(), mapsolve.solve(solver.model, threads=1)
        assert (again.status, again.log_value) == ("optimal", pytest.approx(afresh.log_value, abs=1e-6))
        ratios.append(work_of(again) / work_of(afresh))
    assert np.median(ratios) < 0.5


@pytest.mark.parametrize("states", [2, 6])
def test_a_kept_relaxation_goes_on_after_a_time_limit(states, monkeypatch):
    model, clock = grid_case(1, 12, 12, states, 6 if states == 2 else 0.5).model, itertools.count()
    solver = mapsolve.Solver(model, threads=1)
    evidence = {70: int(solver.solve().states[70] + 1) % states}
    with monkeypatch.context() as patch:  # Time is up after two slices.
        patch.setattr(relaxations, "time", type("Clock", (), {"monotonic": lambda: 1e30 * (next(clock) >= 1)}))
        first = solver.solve(evidence, time_limit=1000)
    second, expected = solver.solve(evidence), mapsolve.solve(model, evidence)
    assert (first.stopped_by, second.status) == ("time_limit", "optimal")
    assert first.upper_bound >= second.log_value == pytest.approx(expected.log_value, abs=1e-6)
    assert work_of(first) < work_of(second)


def test_an_edit_that_is_taken_back_needs_no_engine():
    solver = mapsolve.Solver(grid_case(0, 6, 6, 3).model)
    best, table = solver.solve(), solver.model.factor(40).log_table
    solver.set_table(40, -5 * table, log=True)
    assert solver.solve().log_value != best.log_value
    solver.set_table(40, table, log=True)
    again = solver.solve()
    assert (again.status, again.log_value) == ("optimal", best.log_value)
    assert list(again.statistics.engines) == ["earlier solves"]


def test_a_relaxation_that_keeps_failing_is_given_up():
    solver, tried = mapsolve.Solver(grid_case(0, 7, 7, 3, 5).model, threads=1), []
    best = solver.solve().states
    with tuned(relaxing_effort=0, closing_effort=0, spare_presolves=0, spare_failures=1):
        for variable in range(4):
            tried.append("kept shifts" in solver.solve({variable: (best[variable] + 1) % 3}).statistics.engines)
    assert tried == [True, True, False, False]
