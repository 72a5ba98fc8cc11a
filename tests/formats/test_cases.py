"""The files in tests/cases whose answers depend on how they are read."""

import math
from pathlib import Path

import pytest

import mapsolve

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize(
    ("name", "objective"),
    [
        ("more-decimals.cfn", 0.1),
        ("slash-comment.cfn", 1),
        ("slash-in-states.cfn", 1),
        ("shared-default.wcsp", 5),
        ("implicit-variable.cfn", 0),
        ("implicit-state.cfn", 0),
        ("hash-in-name.wcsp", 1),
        ("comment-word.wcnf", 0),
        ("decimal-weights.wcnf", 6.25),
    ],
)
def test_cost_files(name, objective):
    result = mapsolve.solve(mapsolve.read(CASES / name))
    assert (result.status, result.objective) == ("optimal", objective)


@pytest.mark.parametrize(
    ("name", "assignment", "probability"),
    [
        ("noisy-max.xdsl", {"A": "no", "B": "no"}, 0.45),
        ("commented-states.net", {"A": "high", "B": "yes"}, 0.72),
        ("commented-rows.net", {"A": "no", "B": "no"}, 0.45),
        ("blank-in-state.net", {"A": "high", "B": "no"}, 0.45),
        ("counts.net", {"A": "low", "B": "yes"}, 0.45),
        ("default-row.bif", {"A": "no", "B": "no"}, 0.45),
        ("letter-case.bif", {"A": "no", "a": "no"}, 0.45),
    ],
)
def test_network_files(name, assignment, probability):
    result = mapsolve.solve(mapsolve.read(CASES / name))
    assert (result.status, result.assignment) == ("optimal", assignment)
    assert math.exp(result.log_value) == pytest.approx(probability)


def test_a_dynamic_network_is_refused():
    with pytest.raises(mapsolve.InputError, match="node 'Tide': the network is dynamic"):
        mapsolve.read(CASES / "three-slices.xdsl")
