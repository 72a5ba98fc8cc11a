"""No false claim is accepted, whatever its numbers and their types."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import mapsolve
from mapsolve.model.certificate import Certificate, Step

LEAF = Step("leaf")
LINK = tuple(np.array(array) for array in ([0, 1], [0], [0], [0]))
FIRST, SECOND = np.array([0]), np.array([1])


def elimination(table_count):
    return Step("eliminate", ([0], [0, 0], [], [0] * table_count + [1]))


def one_variable(*tables):
    model = mapsolve.FactorGraph()
    model.add_variable(0, 2)
    for table in tables:
        model.add_factor([0], table, log=True)
    return model


@pytest.mark.parametrize(
    "step",
    [
        *(Step("shift", LINK, np.array([a, 0], k)) for a in (math.inf, math.nan) for k in (np.float16, np.float32)),
        *(Step("shift", LINK, np.zeros(2, kind)) for kind in (complex, object, str)),
        Step("shift", LINK, np.ma.array([math.inf, 0], mask=[True, False])),
        Step("shift", LINK, np.zeros((2, 1))),
        Step("shift", LINK[:3], np.zeros(2)),
        Step("shift", None, None),
        *(Step("branch", (array,)) for array in (np.zeros(2), np.zeros((2, 1), int), np.zeros(2, np.uint64), None)),
        Step("round", (), np.array(1.0)),
        Step("round", (), [[1], [1, 2]]),
        Step(["leaf"]),
        "leaf",
    ],
)
def test_a_step_of_odd_types_is_rejected(step):
    model = one_variable([0, -5])
    for claimed_bound in -5, math.inf:
        verdict = mapsolve.verify(model, Certificate(-5, claimed_bound, SECOND, (step, LEAF)))
        assert (verdict.valid, verdict.upper_bound) == (False, 0)
        assert verdict.status != "optimal"
        assert verdict.reason.startswith("step 1")


def test_narrow_types_are_checked_in_full_precision():
    shift = Step("shift", tuple(array.astype(np.uint8) for array in LINK), np.array([1e30, 1e30], np.float32))
    verdict = mapsolve.verify(one_variable([1e-3, -5]), Certificate(-5, math.inf, [1], [shift, LEAF]))
    assert (verdict.valid, verdict.log_value, verdict.upper_bound) == (True, -5, 1e-3)


@pytest.mark.parametrize(
    "fields",
    [
        (0, 0, np.array([0.5]), (LEAF,)),
        (0, 0, np.array([[0]]), (LEAF,)),
        ("0", 0, FIRST, (LEAF,)),
        (0, None, FIRST, (LEAF,)),
        (0, np.zeros(2), FIRST, (LEAF,)),
        (0, 0, FIRST, None),
    ],
)
def test_a_malformed_certificate_is_rejected_and_not_written(fields, tmp_path):
    assert not mapsolve.verify(one_variable([0, -5]), Certificate(*fields))
    with pytest.raises(mapsolve.InputError):
        mapsolve.write_certificate(Certificate(*fields), tmp_path / "proof")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("tables", "value", "bound"),
    [
        ([[0, -1e20]], -1e20, -1e6),
        ([[0, -1e20]], -1e20, -1e-9),
        ([[1e20, 1e20], [-1e20, -1e20], [0, -0.123456789123]], 0, math.inf),
        ([[-1e15, -1e15], [-3, -8]], -1e15 - 8, -1e15 - 4),
        ([[-1e15, -1e15], [-3, -8]], -1e15 - 7, 0),
        ([[-5, 1]], 1, math.nextafter(1, 0)),
        ([[-5, 1]], math.inf, math.inf),
        ([[-5, 1]], -math.inf, -math.inf),
    ],
)
def test_large_numbers_excuse_no_false_claim(tables, value, bound, tmp_path):
    mapsolve.write_certificate(certificate := Certificate(value, bound, SECOND, (LEAF,)), tmp_path / "proof")
    for given in certificate, tmp_path / "proof":
        assert not mapsolve.verify(one_variable(*tables), given)


def test_optimal_is_true_in_exact_arithmetic_at_every_scale():
    rng, statuses = np.random.default_rng(0), set()
    for large, small, _ in itertools.product([0, 1e6, 1e11, 1e15, 1e20], [1, 0.01, math.pi / 1e4], range(5)):
        tables = [[-large, -large], *(small * rng.integers(-3, 3, (2, 2))).tolist(), [0, -2], [-2, 0]]
        totals = [sum(Fraction(table[state]) for table in tables) for state in (0, 1)]
        for state in 0, 1:
            proof = Certificate(-math.inf, math.inf, np.array([state]), (elimination(len(tables)), LEAF))
            verdict = mapsolve.verify(one_variable(*tables), proof)
            assert verdict.upper_bound >= max(totals)
            assert verdict.status == "feasible" or max(totals) - totals[state] <= 1e-6
            assert verdict.status == "optimal" or large > 1e6 or totals[state] < max(totals)
            statuses.add(verdict.status)
    assert statuses == {"optimal", "feasible"}


def test_weights_and_structured_factors_count():
    model = one_variable([0, -1])
    model.add_factors([[0], [0]], [-1, 0], log=True, weights=[0.5, 4])
    steps = elimination(3), LEAF
    verdict = mapsolve.verify(model, Certificate(-4.5, 0, FIRST, steps))
    assert (verdict.status, verdict.log_value, verdict.upper_bound) == ("feasible", -4.5, pytest.approx(-1))
    model.add_clause({0: 0}, penalty=7)
    verdict = mapsolve.verify(model, Certificate(-4.5, -4.5, FIRST, (elimination(4), LEAF)))
    assert (verdict.valid, verdict.status) == (True, "optimal")
