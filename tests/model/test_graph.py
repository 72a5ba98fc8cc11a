import math
import pickle

import numpy as np
import pytest

import mapsolve
from mapsolve import FactorGraph, InputError

EDGES = [[0, 1], [2, 1], [3, 0]]


def model_of(count, states=2):
    model = FactorGraph()
    model.add_variables(count, states)
    return model


def tables_of(model):
    return [(factor.scope, factor.log_table.tolist()) for factor in model.factors]


def test_a_name_is_always_a_name():
    model = FactorGraph()
    model.add_variable(1, [1, 0])
    model.add_variable(0, ["x", ("y", 2), None])
    model.add_factor([0, 1], [[1, 2], [3, 4], [5, 6]])
    assert model.log_value({1: 1, 0: ("y", 2)}) == pytest.approx(math.log(3))
    assert model.log_value(np.array([1, 2])) == pytest.approx(math.log(6))
    assert mapsolve.solve(model, {1: 1}).assignment == {1: 1, 0: None}
    model.add_factors(np.array([[0]]), [9, 1, 1])
    assert model.factors[-1].states == {0: ["x", ("y", 2), None]}


def test_named_and_bulk_variables_mix():
    model = FactorGraph()
    model.add_variable("a", 2)
    assert model.add_variables(2, ["off", "on"]).tolist() == [1, 2]
    model.add_factors([["a", 2], [1, "a"]], [[1, 2], [3, 4]])
    assert [factor.scope for factor in model.factors] == [("a", 2), (1, "a")]
    assert 0 not in model.variables
    model.add_variable(4, 2)
    with pytest.raises(InputError, match="name 4 is used twice"):
        model.add_variables(1, 2)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("weights", [None, 2.0, [1.0, -2.0, 0.0]])
def test_bulk_factors_equal_single_ones(shared, weights):
    tables = np.random.default_rng(0).normal(size=(3, 2, 2))
    tables[:, 0, 1] = -np.inf
    bulk, single = model_of(4), model_of(4)
    bulk.add_factors(EDGES, tables[0] if shared else tables, log=True, weights=weights)
    for row, weight in enumerate(np.broadcast_to(1 if weights is None else weights, 3)):
        table = tables[0 if shared else row]
        single.add_factor(EDGES[row], [[weight * table[0, 0], -np.inf], weight * table[1]], log=True)
    assert tables_of(bulk) == tables_of(single)


def test_a_shared_table_is_stored_once_and_factors_keep_their_order():
    model = model_of(4)
    model.add_factor([3], [1, 2])
    model.add_factors(EDGES, [[1, 2], [3, 4]])
    model.add_factors([], [1, 2])
    model.add_factor([], 5)
    assert [factor.scope for factor in model.factors] == [(3,), *map(tuple, EDGES), ()]
    assert len(model.flat.values) == 2 + 4 + 1


def test_the_model_shares_nothing_with_its_arguments_or_its_copies():
    model, scopes, table = model_of(4), np.array(EDGES), np.zeros((2, 2))
    model.add_factors(scopes, table, log=True)
    model.add_factor([0, 1], table.T, log=True)
    before, flat, copies = tables_of(model), model.flat, [model.to_factor_graph(), pickle.loads(pickle.dumps(model))]
    scopes[:], table[:] = 0, 7
    assert tables_of(model) == before
    model.add_factor([model.add_variable("new", 2)], [1, 2])
    assert (flat.factor_count, flat.variable_count) == (4, 4)
    assert all(tables_of(copy) == before and len(copy.variables) == 4 for copy in copies)


def test_axes_follow_the_scope_as_written():
    model, table = FactorGraph(), np.arange(24.0).reshape(3, 4, 2)
    for variable, size in enumerate([4, 2, 3]):
        model.add_variable(variable, size)
    model.add_factor([2, 0, 1], np.asfortranarray(table), log=True)
    assert model.log_value([3, 0, 1]) == table[1, 3, 0]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m: m.add_variable(1, 2), "name 1 is used twice"),
        (lambda m: m.add_variable([1], 2), "not hashable"),
        (lambda m: m.add_variable("a", 0), "number of states"),
        (lambda m: m.add_variable("a", 10**12), "number of states"),
        (lambda m: m.add_variable("a", 2.5), "count or a list"),
        (lambda m: m.add_variable("a", "xy"), "count or a list"),
        (lambda m: m.add_variable("a", ["x", "x"]), "'x' is used twice"),
        (lambda m: m.add_variable("a", [["x"], ["y"]]), "not hashable"),
        (lambda m: m.add_variables(-1, 2), "cannot add -1"),
        (lambda m: m.add_variables(10**12, 2), "cannot add"),
        (lambda m: m.add_factor(0, [1, 1]), "must be a list"),
        (lambda m: m.add_factor([-1], [1, 1]), "no variable named -1"),
        (lambda m: m.add_factor([0, 0], np.ones((2, 2))), "twice"),
        (lambda m: m.add_factor([0, 1], np.ones(4)), r"scope needs \(2, 2\)"),
        (lambda m: m.add_factor([0], [1, -1]), r"entry \(1,\) is -1"),
        (lambda m: m.add_factor([0], [1, np.nan], log=True), "is nan"),
        (lambda m: m.add_factor([0], [1, np.inf]), "is inf"),
        (lambda m: m.add_factor([0], ["1", "2"]), "real numbers"),
        (lambda m: m.add_factor([0], [1j, 1]), "real numbers"),
        (lambda m: m.add_factor([0, 1], [[1, 1], [1]]), "rectangular"),
        (lambda m: m.add_factors([0, 1], [1, 1]), "shape"),
        (lambda m: m.add_factors([[0], [1, 2]], [1, 1]), "add_factors"),
        (lambda m: m.add_factors([[4]], [1, 1]), "no variable named 4"),
        (lambda m: m.add_factors([[0], [-(10**12)]], [1, 1]), "no variable named -1000000000000"),
        (lambda m: m.add_factors([[0.5]], [1, 1]), "no variable named 0.5"),
        (lambda m: m.add_factors([[0, 1], [2, 2]], np.ones((2, 2))), "twice in scope 1"),
        (lambda m: m.add_factors(EDGES, np.ones((2, 2, 2))), "do not fit"),
        (lambda m: m.add_factors(EDGES, np.ones((2, 3))), "scope 0 needs"),
        (lambda m: m.add_factors(EDGES, np.ones((2, 2)), weights=[1, 2]), "weights"),
        (lambda m: m.add_factors(EDGES, np.ones((2, 2)), weights=np.nan), "weights"),
        (lambda m: m.add_factors(EDGES, np.full((2, 2), 1e99), log=True, weights=1e9), "beyond"),
        (lambda m: m.log_value({0: 0}), "no state for variable 1"),
        (lambda m: m.log_value([0, 0, 0]), "4 whole numbers"),
        (lambda m: m.log_value([0, 0, 0, 2]), "no state with index 2"),
        (lambda m: mapsolve.solve(m, {0: "yes"}), "no state 'yes'"),
        (lambda m: mapsolve.solve(m, [0]), "evidence must map"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(action, message):
    model = model_of(4)
    with pytest.raises(InputError, match=message):
        action(model)
    assert (len(model.variables), model.factors) == (4, [])


def test_states_are_listed_by_a_variables_name():
    model = FactorGraph()
    model.add_variable("rain", ["no", "yes"])
    model.add_variable(0, 3)
    assert (model.states("rain"), list(model.states(0))) == (["no", "yes"], [0, 1, 2])
    assert repr(model.variables) == "<Variables: 'rain', 0>"
    with pytest.raises(InputError, match="need log=True"):
        model.add_factor(["rain"], [-1, 2])
