import itertools
import sys

import numpy as np
import pytest
from oracle import random_case

import mapsolve

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def network():
    model = mapsolve.BayesianNetwork()
    for name, states in {"rain": ["no", "yes"], "sun": ["low", "mid", "high"], "wet": ["dry", "damp"]}.items():
        model.add_variable(name, states)
    model.add_cpt("rain", [], [0.75, 0.25])
    model.add_cpt("sun", [], [0.125, 0.375, 0.5])
    dry = np.arange(1, 7).reshape(3, 2) / 8
    model.add_cpt("wet", ["sun", "rain"], np.stack([dry, 1 - dry], axis=-1))
    return model


def assert_same_values(model, other):
    for states in itertools.product(*map(range, model.flat.sizes)):
        assignment = model.variables.decode(np.array(states))
        assert other.log_value(assignment) == pytest.approx(model.log_value(assignment))


def test_pgmpy_sees_the_same_probabilities(network):
    pytest.importorskip("pgmpy")
    theirs = mapsolve.to_pgmpy(network)
    assert theirs.get_cpds("wet").get_value(wet="dry", sun="high", rain="no") == pytest.approx(5 / 8)


def test_markov_networks_and_factor_graphs_go_both_ways():
    models = pytest.importorskip("pgmpy.models")
    for seed in range(20):
        model = random_case(seed, variables=4).model
        assert_same_values(model, mapsolve.from_pgmpy(theirs := mapsolve.to_pgmpy(model)))
    graph = models.FactorGraph()
    graph.add_edges_from((name, factor) for factor in theirs.factors for name in factor.variables)
    graph.add_factors(*theirs.factors)
    assert_same_values(model, mapsolve.from_pgmpy(graph))


def test_a_limit_that_can_bind_is_not_dropped(network):
    pytest.importorskip("pgmpy")
    network.floor = -100
    assert_same_values(network, mapsolve.from_pgmpy(mapsolve.to_pgmpy(network)))
    network.floor = -2
    with pytest.raises(mapsolve.InputError, match="cannot hold a limit on the total"):
        mapsolve.to_pgmpy(network)


def test_a_missing_extra_names_the_install_command(network, monkeypatch):
    monkeypatch.setitem(sys.modules, "pgmpy.models", None)
    with pytest.raises(mapsolve.MapsolveError, match=r'pip install "\.\[pgmpy\]"'):
        mapsolve.to_pgmpy(network)


def test_a_long_clause_is_refused_with_its_place():
    model = mapsolve.FactorGraph()
    model.add_clause(dict.fromkeys(model.add_variables(60, 2).tolist(), 1))
    with pytest.raises(mapsolve.LimitError, match=r"whole tables only.*factor 0, on 60 variables"):
        mapsolve.to_pgmpy(model)
