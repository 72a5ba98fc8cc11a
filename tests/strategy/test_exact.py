"""Large costs beside small ones, against exact arithmetic."""

import itertools
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from oracle import Case, exact_joint, mixed_case

import mapsolve
from mapsolve.runtime.tuning import tuned

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("eliminates", [True, False])
@pytest.mark.parametrize("seed", range(60))
def test_no_large_cost_hides_a_small_one(seed, eliminates):
    case = mixed_case(seed)
    values = exact_joint(case)
    with tuned(**{} if eliminates else {"cheap_work": 1, "cheap_passes": 0.1}):
        optimum, result = values.max(), mapsolve.solve(case.model, method=["auto", "ve"][seed % 7 == 0])
    if optimum == -np.inf:
        assert result.status == "infeasible"
    else:
        assert result.status == "optimal"
        assert optimum - values[tuple(result.states)] <= 1e-6
        assert result.upper_bound >= float(optimum) - 1e-6


@pytest.mark.parametrize("seed", [2, 3, 6, 7, 8, 9, 12, 13])
@pytest.mark.parametrize("below", [0, 1])
def test_a_limit_is_compared_exactly(seed, below):
    case = mixed_case(seed)
    optimum = exact_joint(case).max()
    case.model.floor, case.model.objective_sign = float(optimum - below), -1
    result = mapsolve.solve(case.model)
    assert (result.status, result.objective) == (("optimal", -optimum) if below else ("infeasible", np.inf))


@pytest.mark.parametrize(
    ("name", "objective"),
    [
        ("two-levels.wcnf", "1000000000000003"),
        ("two-levels-at-limit.wcsp", "1000000000000003"),
        ("large-and-small.cfn", "1000000.0003"),
        ("limit-above-2-52.wcsp", "5000000000000000"),
    ],
)
def test_files_with_large_costs(name, objective):
    result = mapsolve.solve(mapsolve.read(CASES / name))
    assert (result.status, result.gap) == ("optimal", 0)
    assert dict(result.summary())["objective"] == repr(result.to_dict()["objective"]) == objective


@pytest.mark.parametrize("method", ["auto", "ve", "ilp"])
def test_a_penalty_that_must_be_paid_leaves_a_small_factor_its_say(method):
    triangle = [(pair, -1e20 * np.eye(2)) for pair in itertools.combinations(range(3), 2)]
    result = mapsolve.solve(Case([2] * 3, [*triangle, ([0], np.log([0.2, 0.8]))]).model, method=method)
    assert (result.status, result.states[0]) == ("optimal", 1)


def test_costs_that_no_double_holds_are_not_called_optimal(tmp_path):
    (path := tmp_path / "huge.wcnf").write_text(f"{2**60 + 1} 1 0\n{2**60} -1 0\n")
    result = mapsolve.solve(mapsolve.read(path))
    assert (result.status, result.stopped_by) == ("feasible", "precision")
    assert result.objective_bound <= 2**60


def test_decimals_are_added_exactly(tmp_path):
    functions = '"f": {"scope": [0], "costs": [0.1, 5]}, "g": {"scope": [0], "costs": [0.2, 5]}'
    for limit, status in ("0.3", "infeasible"), ("0.4", "optimal"):
        text = f'{{"problem": {{"name": "p", "mustbe": "<{limit}"}}, "variables": [2], "functions": {{{functions}}}}}'
        (path := tmp_path / "tenths.cfn").write_text(text)
        assert (result := mapsolve.solve(mapsolve.read(path))).status == status
    assert result.objective == 0.3


def test_a_bound_over_a_million_factors_keeps_its_digits():
    from mapsolve.engines.ascent import DualAscent
    from mapsolve.runtime.problem import Limits
    from mapsolve.runtime.tracker import Tracker

    model = mapsolve.FactorGraph()
    model.add_factors(model.add_variables(1_000_000, 2)[:, None], [0.7, 0.1])
    exact = float(Fraction(np.log(0.7)) * 1_000_000)
    assert exact <= DualAscent(Tracker(model, {}, Limits())).bound <= exact + 1e-8
