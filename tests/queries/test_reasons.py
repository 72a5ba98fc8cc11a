"""`explain` and `conflict`."""

import numpy as np
import pytest
from oracle import Case, random_case

import mapsolve


@pytest.mark.parametrize("seed", range(20))
def test_losses_match_the_tables(seed):
    case = random_case(seed)
    states = np.random.default_rng(seed).integers(case.sizes)
    expected = {}
    for index, (scope, table) in enumerate(case.factors):
        entry = table[tuple(states[scope])]
        if entry == -np.inf or entry < table.max():
            expected[index] = np.inf if entry == -np.inf else table.max() - entry
    found = mapsolve.explain(case.model, states, count=None)
    assert {loss.factor: loss.loss for loss in found} == expected
    assert [loss.loss for loss in found] == sorted(expected.values(), reverse=True)
    assert all(loss.states == {v: states[v] for v in case.factors[loss.factor][0]} for loss in found)
    short = mapsolve.explain(case.model, dict(enumerate(states.tolist())), count=1)
    assert (short, short.losing, short.total) == (found[:1], len(expected), pytest.approx(sum(expected.values())))


def test_constraints_and_weights_are_explained_by_name():
    model = mapsolve.FactorGraph()
    names = [model.add_variable(name, ["off", "on"]) for name in "abc"]
    model.add_count(names, "on", at_most=1, penalty=2)
    model.add_all_different(["a", "b"])
    model.add_factors([["a"], ["c"]], [0, -1], log=True, weights=[3, -1])
    found = mapsolve.explain(model, dict.fromkeys(names, "on"))
    assert [(loss.kind, loss.loss) for loss in found] == [
        ("all-different", np.inf),
        ("linear constraint", 4),
        ("table", 3),
    ]
    assert "forbidden  1       all-different      a=on b=on" in str(found)
    with pytest.raises(mapsolve.InputError, match="no assignment to explain"):
        mapsolve.explain(model, mapsolve.solve(model, {"a": "on", "b": "on"}))


@pytest.mark.parametrize("seed", range(40))
def test_a_conflict_is_impossible_and_needs_all_of_its_observations(seed):
    rng, plain = np.random.default_rng(seed), random_case(seed, variables=9)
    floor = plain.optimum() - 2.5 if seed % 2 else -np.inf
    plain.model.floor = floor

    def is_possible(evidence):
        return Case(plain.sizes, plain.factors, evidence).optimum() > floor

    evidence = dict(enumerate(rng.integers(plain.sizes).tolist()[1:], 1))
    found = mapsolve.conflict(plain.model, evidence)
    assert (found is None) == is_possible(evidence)
    if found is not None:
        assert found.items() <= evidence.items()
        assert not is_possible(found)
        assert found.stopped_by is None
        assert all(is_possible({name: found[name] for name in found if name != left_out}) for left_out in found)


def test_a_conflict_among_many_observations_and_one_without_time():
    model = mapsolve.FactorGraph()
    variables = model.add_variables(400, 2)
    model.add_factors(np.column_stack([variables[:-1], variables[1:]]), [[1, 1], [0, 1]])
    evidence = {variable: int(variable > 200 and variable != 300) for variable in range(0, 400, 2)}
    assert list(mapsolve.conflict(model, evidence).values()) == [1, 0]
    rushed = mapsolve.conflict(model, evidence, time_limit=0)
    assert (rushed, rushed.stopped_by) == (evidence, "time_limit")
