import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import Case, grid_case, random_case
from watched import tangled_case

import mapsolve
from mapsolve import generate

NEVER = -math.inf
EVERY_METHOD = pytest.mark.parametrize("method", ["auto", "ilp", "lp", "ve"])
DIRECT = pytest.mark.parametrize("method", ["auto", "ve"])


@DIRECT
def test_matches_brute_force(method):
    for seed in range(300):
        case = random_case(seed) if seed % 3 else tangled_case(seed, variables=7)
        case.assert_solved(mapsolve.solve(case.model, case.evidence, method=method))


@EVERY_METHOD
@pytest.mark.parametrize(
    ("sizes", "factors", "answers"),
    [
        ([2, 2], [([0, 1], [[NEVER, math.log(3)], [math.log(2), math.log(2)]])], [[0, 1]]),
        ([2, 2], [([0, 1], [[NEVER, 0], [0, NEVER]])], [[0, 1], [1, 0]]),
        ([2], [([0], np.log([1, 2])), ([0], np.log([1, 2])), ([0], np.log([3, 1]))], [[1]]),
        ([2], [([0], [NEVER, math.log(1e-300)])], [[1]]),
        ([3], [([0], [0, -1e20, -2e20]), ([0], [NEVER, 0, 0])], [[1]]),
        ([3], [([0], [0, 1e-8, 0.5e-8])], [[1]]),
        ([3], [([0], 1e6 + np.array([0, 1e-4, 0.5e-4]))], [[1]]),
        ([2, 1, 2, 1], [([], 2.0), ([0, 1], [[0], [1]]), ([2], [1, 0])], [[1, 0, 0, 0]]),
        ([2], [], [[0], [1]]),
        ([], [], [[]]),
    ],
)
def test_small_traps(method, sizes, factors, answers):
    result = mapsolve.solve(Case(sizes, factors).model, method=method)
    assert result.status == "optimal" or (method, result.log_value, result.stopped_by) == ("lp", -1e20, "precision")
    assert result.states.tolist() in answers


@EVERY_METHOD
def test_forbidden_evidence_is_infeasible(method):
    model = Case([2, 2], [([0], [NEVER, 0]), ([0, 1], np.zeros((2, 2)))]).model
    assert mapsolve.solve(model, {0: 0}, method=method).status == "infeasible"


@EVERY_METHOD
@pytest.mark.parametrize("entry", [1e-5, 1e10])
def test_a_long_chain_neither_underflows_nor_overflows(method, entry):
    table = np.log(np.array([[1, 3], [2, 1]]) * entry)
    model = Case([2] * 2001, [([variable, variable + 1], table) for variable in range(2000)]).model
    result = mapsolve.solve(model, method=method)
    assert result.status == "optimal"
    assert result.log_value == pytest.approx(2000 * math.log(entry) + 1000 * math.log(6))


@EVERY_METHOD
def test_seventy_one_state_variables_in_one_bucket(method):
    factors = [([0, variable], [[0.0], [1.0]]) for variable in range(1, 71)]
    assert mapsolve.solve(Case([2] + [1] * 70, factors).model, method=method).log_value == 70


@EVERY_METHOD
def test_state_names_are_read_as_names(method):
    model = mapsolve.FactorGraph()
    model.add_variable("x", [1, 0])
    model.add_factor(["x"], [1, 5])
    result = mapsolve.solve(model, {"x": 1}, method=method)
    assert (result.assignment, result.states.tolist(), result.log_value) == ({"x": 1}, [0], 0)


@EVERY_METHOD
def test_solving_changes_nothing_and_repeats_across_threads(method):
    first, second = (generate.grid(3, seed=seed) for seed in range(2))
    before = first.flat.values.copy()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda model: mapsolve.solve(model, method=method), [first, second] * 2))
    assert [result.log_value for result in results[:2]] == [result.log_value for result in results[2:]]
    assert np.array_equal(first.flat.values, before)


def test_elimination_too_wide_is_refused_with_its_price_and_the_alternative():
    with pytest.raises(mapsolve.LimitError, match=r"width 80\) would need .* bytes.*auto"):
        mapsolve.solve(generate.grid(80), method="ve")


def test_elimination_follows_the_users_order():
    case = grid_case(0, 3, 3)
    case.evidence = {4: 1}
    case.assert_solved(mapsolve.solve(case.model, case.evidence, method="ve", order=[8, 0, 4, 7, 1, 6, 2, 5, 3]))
    star = Case([2] * 61, [([0, leaf], np.eye(2)) for leaf in range(1, 61)]).model
    with pytest.raises(mapsolve.LimitError, match="width 60"):
        mapsolve.solve(star, method="ve", order=range(61))


@DIRECT
def test_a_start_is_returned_when_there_is_no_time_to_beat_it(method):
    model = generate.complete(25, states=2)
    best = mapsolve.solve(model)
    assert mapsolve.solve(model, method=method, start=best.assignment, time_limit=0).log_value == best.log_value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "unknown method"),
        ({"time_limit": -1}, "time_limit"),
        ({"gap": math.nan}, "gap"),
        ({"threads": 0}, "threads"),
        ({"start": [0, 5]}, "no state with index 5"),
        ({"order": [0, 1]}, "applies to the method 've'"),
        ({"method": "ve", "order": [0]}, "leaves out variable 1"),
        ({"method": "ve", "order": [0, 0, 1]}, "twice"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(mapsolve.InputError, match=message):
        mapsolve.solve(generate.chain(2), **options)
