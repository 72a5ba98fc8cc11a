import pickle

import numpy as np
import pytest
from structured import KINDS, structured_case

import mapsolve
from mapsolve.presolve.restriction import Restriction

EVERY_KIND = pytest.mark.parametrize("kind", KINDS)


@EVERY_KIND
def test_tables_and_ranges_follow_the_definitions(kind):
    for seed in range(25):
        case = structured_case(seed, [kind])
        model = pickle.loads(pickle.dumps(case.model))
        least, greatest = map(model.compact.per_factor, model.compact.ranges[:2])
        for index, (factor, (scope, table)) in enumerate(zip(model.factors, case.factors, strict=True)):
            assert list(factor.scope) == scope
            np.testing.assert_allclose(factor.log_table, table, atol=1e-11)
            finite = table[table > -np.inf]
            assert (least[index] - 1e-11 <= finite).all()
            assert (finite <= greatest[index] + 1e-11).all()
            assert model.compact.ranges.has_zeros or finite.size == table.size


@EVERY_KIND
@pytest.mark.parametrize("most_entries", [0, 12, np.inf])
def test_restricting_twice_keeps_every_value(kind, most_entries):
    for seed in range(25):
        case, rng = structured_case(seed, [kind]), np.random.default_rng(seed)
        flat, steps = case.model.compact, []
        for nest in False, True:
            live = rng.random(flat.state_start[-1]) < 0.75
            live[flat.state_start[:-1] + rng.integers(flat.sizes)] = True
            steps.append(Restriction(flat, live, nest=nest, most_entries=most_entries, weighted=most_entries < np.inf))
            flat = steps[-1].model
        assert flat.is_plain or most_entries < np.inf
        for states in rng.integers(flat.sizes, size=(20, flat.variable_count)):
            original = steps[0].undo(steps[1].undo(states))
            assert flat.score(states) == pytest.approx(case.model.log_value(original), abs=1e-11)


@EVERY_KIND
@pytest.mark.parametrize("soft", [False, True])
def test_solve_matches_brute_force(kind, soft):
    for seed in range(25):
        case = structured_case(seed, [kind], soft)
        case.assert_solved(mapsolve.solve(case.model, case.evidence))


def named():
    model = mapsolve.FactorGraph()
    model.add_variable("a", ["no", "yes"])
    model.add_variable("b", ["low", "mid", "yes"])
    return model


def test_states_go_by_name():
    model = named()
    model.add_all_different(["a", "b"], penalty=2)
    model.add_clause({"a": "yes", "b": ["low", "mid"]})
    model.add_linear({"a": {"yes": 0.1}, "b": [0, 0.2, 0.5]}, at_most=0.3, penalty=10)
    model.add_count(["a", "b"], "yes", at_least=1)
    assert [factor.kind for factor in model.factors[:3]] == ["all-different", "clause", "linear constraint"]
    assert model.log_value({"a": "yes", "b": "mid"}) == 0
    assert model.log_value({"a": "yes", "b": "yes"}) == -5
    assert model.log_value({"a": "no", "b": "low"}) == model.log_value({"a": "no", "b": "yes"}) == -np.inf
    assert model.factors[0][{"a": "yes", "b": "yes"}] == pytest.approx(np.exp(-2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.add_clause({}), "add_clause: literals must name at least one"),
        (lambda m: m.add_clause(["a"]), "literals must be a mapping"),
        (lambda m: m.add_clause({"c": "yes"}), "no variable named 'c'"),
        (lambda m: m.add_clause({"a": "low"}), "variable 'a' has no state 'low'"),
        (lambda m: m.add_clause({"a": "yes"}, penalty=-1), "penalty must be 0 or more"),
        (lambda m: m.add_clause({"a": "yes"}, penalty=np.nan), "penalty must be a number"),
        (lambda m: m.add_linear({"a": [1, 2]}), "give at_least, at_most or both"),
        (lambda m: m.add_linear({"a": [1, 2, 3]}, at_most=1), "the weights of 'a' must be finite numbers of shape"),
        (lambda m: m.add_linear({"a": [1, 2]}, at_least=2, at_most=1), "at_least is 2, above"),
        (lambda m: m.add_count("ab", "yes", at_most=1), "variables must be a list"),
        (lambda m: m.add_count(["a", "a"], "yes", at_most=1), "'a' is listed twice"),
        (lambda m: m.add_count(["a", "b"], {"a": "yes"}, at_most=1), "'b' must be in both"),
        (lambda m: m.add_all_different(["a", "b"], ignore="none"), "ignore is 'none'"),
        (lambda m: m.add_automaton(["a"], [(0, "no")], 0, [0]), "transition 0 must be"),
        (lambda m: m.add_automaton(["a"], [(0, "low", 0)], 0, [0]), "transition 0 reads 'low'"),
        (lambda m: m.add_automaton(["a"], [(0, "no", 0)], 0, [1]), "accept names 1"),
        (lambda m: m.add_sparse_factor(["a"], [["no"], ["no"]], [1, 2], 0), "add_sparse_factor: row 1 repeats row 0"),
        (lambda m: m.add_sparse_factor(["a", "b"], [["no"]], [1], 0), "row 0 has 1 states"),
        (lambda m: m.add_sparse_factor(["a"], [["no"]], [1], -1), "default: entry"),
        (lambda m: m.add_noisy_or("a", ["b"], [0.5]), "'b' must have 2 states"),
        (lambda m: m.add_noisy_or("a", [], [], 2), "leak must lie from 0 to 1"),
        (lambda m: m.add_noisy_max("b", ["a"], [[[1, 0, 0], [1, 1, 0]]]), "the effects of 'a' must be probabilities"),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(call, message):
    with pytest.raises(mapsolve.InputError, match=message):
        call(model := named())
    assert not model.factors


def test_a_network_takes_noisy_tables_and_no_constraints():
    network = mapsolve.BayesianNetwork()
    network.add_variables(3, 2)
    network.add_factors([[0], [1]], [0.9, 0.1])
    network.add_noisy_or(2, [0, 1], [0.8, 0.5], leak=0.01)
    assert network.parents(2) == [0, 1]
    assert network.cpt(2)[{0: 1, 1: 1, 2: 0}] == pytest.approx(0.99 * 0.2 * 0.5)
    with pytest.raises(mapsolve.InputError, match="to_factor_graph"):
        network.add_clause({0: 1})


def test_weights_take_one_number_per_edge():
    model = mapsolve.FactorGraph()
    pixels = model.add_variables(1001, 100)
    model.add_factors(np.column_stack([pixels[:-1], pixels[1:]]), np.eye(100), log=True, weights=np.arange(1, 1001))
    assert (model.compact.values.size, model.compact.weights.size) == (100 * 100, 1000)
