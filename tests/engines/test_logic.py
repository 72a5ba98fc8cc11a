"""Clause learning, against brute force."""

import itertools
import math

import numpy as np
import pytest
from oracle import Case
from structured import KINDS, structured_case
from watched import Watched, tangled_case

from mapsolve.engines.logic.cores import CoreSearch
from mapsolve.engines.logic.repairs import neighbourhoods, repair
from mapsolve.engines.logic.sat import satisfy
from mapsolve.model.limits import MemoryLimit
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.support.randomness import SeededRandom

ENCODED = [kind for kind in KINDS if kind != "noisy_max"]


def maxsat_case(seed, variables=11):
    """Clauses with few distinct weights, some of them hard, and wishes that exclude each other."""
    rng = np.random.default_rng(seed)
    factors = [([variable], np.array([-float(rng.integers(1, 2 + seed % 7)), 0])) for variable in range(variables)]
    for _ in range(4 * variables):
        scope = rng.permutation(variables)[: rng.integers(2, 4)].tolist()
        table = np.zeros([2] * len(scope))
        states = rng.random(len(scope)) < (1 if seed % 2 else 0.6)
        table[tuple(states.astype(int))] = rng.choice([-np.inf, -1, -3, -40])
        factors.append((scope, table))
    return Case([2] * variables, factors)


def open_cases(cases):
    watched = [Watched(case, brute_force=True) for case in cases]
    return [each for each in watched if each.problem.model.factor_count and not each.tracker.finished]


@pytest.mark.parametrize("make", [maxsat_case, lambda seed: tangled_case(seed, variables=6, density=1.5)])
def test_cores_prove_the_optimum(make):
    for watched in open_cases(map(make, range(80))):
        watched.assert_proves(CoreSearch(watched.problem).run())


@pytest.mark.parametrize("kinds", [*([kind] for kind in ENCODED), ENCODED], ids="+".join)
def test_cores_prove_the_optimum_with_every_kind(kinds):
    for watched in open_cases(structured_case(seed, kinds, variables=6) for seed in range(40)):
        watched.assert_proves(CoreSearch(watched.problem).run())


def test_minisat_stands_in_where_ergo_is_missing(monkeypatch):
    monkeypatch.setattr("pysat.solvers.ergo_present", False)
    for watched in open_cases(map(maxsat_case, range(20))):
        watched.assert_proves(CoreSearch(watched.problem).run())


def test_cores_start_from_any_assignment():
    for seed, watched in enumerate(open_cases(structured_case(seed, ENCODED, variables=6) for seed in range(60))):
        model = watched.problem.model
        for states in np.random.default_rng(seed).integers(model.sizes, size=(30, model.variable_count)):
            watched.problem.offer(states)
        if not watched.problem.finished:
            watched.assert_proves(CoreSearch(watched.problem).run())


def test_factors_that_are_left_out_leave_a_bound():
    for watched in open_cases(structured_case(seed, ["noisy_max", "clause"]) for seed in range(30)):
        assert watched.run(CoreSearch(watched.problem).run()).upper_bound < math.inf


def test_a_possible_assignment_is_found_or_refuted():
    outcomes = set()
    for watched in open_cases(structured_case(seed, ENCODED, soft=False, variables=5) for seed in range(150)):
        result = watched.run(satisfy(watched.problem))
        assert (result.status == "infeasible") == (result.states is None) == (watched.optimum == -np.inf)
        outcomes.add(result.states is None)
    assert outcomes == {False, True}


def test_slices_are_short_and_repeat():
    clash = np.where(np.eye(10), -np.inf, 0)
    pigeons = [(list(pair), clash) for pair in itertools.combinations(range(11), 2)]
    case = Case([10] * 11, [*pigeons, *(([pigeon], np.arange(10.0) * pigeon) for pigeon in range(11))])
    runs = [list(itertools.islice(satisfy(Tracker(case.model, {}, Limits())), 5)) for _ in range(2)]
    assert runs[0] == runs[1]
    assert len(runs[0]) == 5
    assert max(runs[0]) < 1e8


@pytest.mark.parametrize("make", [maxsat_case, lambda seed: structured_case(seed, ENCODED, variables=6)])
def test_repairs_reach_the_optimum_and_claim_no_bound(make):
    for watched in open_cases(map(make, range(8))):
        problem = watched.problem
        if watched.run(satisfy(problem)).states is not None:
            bound = problem.bound
            for neighbourhood in neighbourhoods(problem.model, SeededRandom(0)):
                result = watched.run(repair(problem, neighbourhood), most=16)
            assert result.log_value == pytest.approx(watched.optimum)
            assert problem.bound == bound


def test_a_formula_that_does_not_fit_leaves_factors_out(monkeypatch):
    monkeypatch.setattr("mapsolve.relaxation.cnf.encoding._CHUNK", 40)
    for watched in open_cases(map(maxsat_case, range(10))):
        watched.problem.limits.memory = MemoryLimit(4000)
        watched.run((search := CoreSearch(watched.problem)).run())
        assert search.sat.encoding.left_out


def test_symmetry_ends_a_pigeonhole_proof_that_would_take_hours():
    clash = np.where(np.eye(14), -np.inf, 0)
    case = Case([14] * 15, [(list(pair), clash) for pair in itertools.combinations(range(15), 2)])
    list(itertools.islice(satisfy(tracker := Tracker(case.model, {}, Limits())), 100))
    assert tracker.result("test").status == "infeasible"
