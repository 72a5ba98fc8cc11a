"""The methods `ilp` and `lp`."""

import _thread
import math
import threading

import numpy as np
import psutil
import pytest
from oracle import Case, random_case
from watched import tangled_case

import mapsolve
from mapsolve import generate
from mapsolve.engines import lp

NEVER = -math.inf
BOTH = pytest.mark.parametrize("method", ["ilp", "lp"])


def test_ilp_matches_brute_force():
    for seed in range(60):
        case = random_case(seed)
        case.assert_solved(mapsolve.solve(case.model, case.evidence, method="ilp"))


def test_lp_brackets_the_optimum():
    for seed in range(150):
        case = random_case(seed)
        result = mapsolve.solve(case.model, case.evidence, method="lp")
        assert result.log_value - 1e-12 <= case.optimum() <= result.upper_bound + 1e-12
        assert (result.states is None) == (case.optimum() == NEVER)
        if result.integral or result.stopped_by is None:
            case.assert_solved(result)
        else:
            assert result.stopped_by == "relaxation"


@BOTH
def test_extreme_numbers_bring_no_false_claim(method):
    for seed in range(25):
        case = tangled_case(seed, variables=6, density=2)
        result, optimum = mapsolve.solve(case.model, method=method), case.optimum()
        assert result.upper_bound >= optimum - 1e-14 * abs(optimum)
        if method == "ilp":
            case.assert_solved(result)


def test_leftovers_of_an_infeasible_program_are_no_solution():
    case = tangled_case(443, variables=7, density=4)
    assert case.optimum() == NEVER
    case.assert_solved(mapsolve.solve(case.model, method="ilp"))


def test_rounding_keeps_zeros_consistent():
    unequal = [[NEVER, 0], [0, NEVER]]
    triangle = [([0, 1], 1 - np.eye(2)), ([1, 2], unequal), ([2, 0], unequal)]
    result = mapsolve.solve(Case([2] * 3, triangle).model, method="lp")
    assert (result.log_value, result.integral, result.stopped_by) == (0, False, "relaxation")
    assert result.upper_bound == pytest.approx(1)
    assert result.marginals[2] == pytest.approx([0.5, 0.5])


def test_a_tight_relaxation_keeps_its_marginals():
    result = mapsolve.solve(generate.chain(5), method="lp")
    assert (result.status, result.integral) == ("optimal", True)
    assert [weights.argmax() for weights in result.marginals.values()] == result.states.tolist()


def test_a_child_process_gives_the_same_relaxation(monkeypatch):
    model = generate.grid(4, coupling=3)
    here = mapsolve.solve(model, method="lp")
    monkeypatch.setattr(lp, "_MOST_NONZEROS_IN_PROCESS", 0)
    assert np.array_equal(mapsolve.solve(model, method="lp").multipliers, here.multipliers)


@BOTH
@pytest.mark.parametrize("reason", ["time_limit", "interrupt"])
def test_a_stopped_run_leaves_nothing_behind(method, reason, tmp_path, monkeypatch):
    model, before = generate.complete(100, states=6), set(psutil.Process().children())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    if reason == "interrupt":
        threading.Timer(1, _thread.interrupt_main).start()
    result = mapsolve.solve(model, method=method, time_limit=1 if reason == "time_limit" else None)
    assert result.status in ("feasible", "unknown")
    assert result.stopped_by == reason
    assert result.upper_bound >= model.log_value([0] * 100)
    assert set(psutil.Process().children()) <= before
    assert not list(tmp_path.iterdir())


def test_ilp_stops_at_a_gap():
    model = generate.complete(9)
    result = mapsolve.solve(model, method="ilp", gap=3)
    assert result.log_value <= mapsolve.solve(model).log_value <= result.upper_bound <= result.log_value + 3


@BOTH
def test_a_program_past_the_memory_limit_is_refused(method):
    with pytest.raises(mapsolve.LimitError, match="memory limit"):
        mapsolve.solve(generate.grid(30), method=method, memory_limit="1M")


def test_a_cbc_that_cannot_start_is_our_error_and_check_skips_it(monkeypatch, tmp_path):
    monkeypatch.setattr("pulp.PULP_CBC_CMD.pulp_cbc_path", str(tmp_path / "cbc"))
    with pytest.raises(mapsolve.LimitError, match="CBC cannot start"):
        mapsolve.solve(generate.complete(5), method="ilp")
    check = mapsolve.cross_check(generate.complete(5))
    assert (check.agree, list(check.results), list(check.skipped)) == (True, ["auto", "lp", "ve"], ["ilp"])
