"""Whatever a public function is given, it answers or raises an error of ours, and what it returns can be pickled."""

import inspect
import pickle
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from oracle import complete_case

import mapsolve
from mapsolve import generate, plots
from mapsolve.jobs import pools

NONSENSE = object()
WRONG = [None, "x", "", "a\0", b"x", -1, 1.5, True, 10**400, np.nan, 1j, [], [None], [[]], [[0], [1, 2]]]
WRONG += [{}, {"x": "y"}, {0: []}, {0}, np.array(1.5), np.zeros((2, 2)), np.array(["a", "b"])]
# Modules, records that only we make, and functions that would need a cluster or an extra.
UNTRIED = {
    "generate",
    "plots",
    "Marginals",
    "Progress",
    "Result",
    "Samples",
    "Status",
    "solve_on_cluster",
    "from_dimod",
}
FUNCTIONS = [name for name in mapsolve.__all__ if name not in UNTRIED and not name.endswith("Error")]
MEMBERS = {
    "generate": [*generate.FAMILIES, "segmentation", "denoising"],
    "plots": ["convergence", "fractional_graph", "model_gaps", "phase_diagram", "save", "tight_share"],
    "BayesianNetwork": ["add_cpt", "states", "parents", "children", "cpt", "from_factor_graph", "from_networkx"],
    "MarkovRandomField": [
        "add_variables",
        "add_factor",
        "add_factors",
        "log_value",
        "factor",
        "states",
        "from_networkx",
    ],
    "Factor": ["restrict", "__getitem__", "rows"],
    "IntegerProgram": ["decode", "indicator", "write"],
    "JunctionTree": ["solve", "marginals", "log_partition"],
    "MarkovChain": ["distribution", "unroll"],
}
NAMES = [*FUNCTIONS, *(f"{owner}.{name}" for owner, names in MEMBERS.items() for name in names)]


@pytest.fixture(autouse=True)
def _in_a_folder_with_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mapsolve.write(network(), "model.uai")
    mapsolve.write_certificate(mapsolve.solve(network(), certificate=True).certificate, "proof")
    Path("zero").write_text("0\n")


def network():
    model = mapsolve.BayesianNetwork()
    model.add_variables(3, 2)
    model.add_cpt(0, [], [0.4, 0.6])
    model.add_factors([[0, 1], [1, 2]], [[0.9, 0.1], [0.3, 0.7]])
    return model


def open_network():
    model = mapsolve.BayesianNetwork()
    model.add_variables(2, 2)
    return model


def field():
    model = mapsolve.MarkovRandomField()
    model.add_variables(2, 2)
    model.add_factor([0, 1], [[1, 2], [3, 4]])
    return model


def function_named(name):
    """A method comes from a new object, since a call may change it."""
    if "." not in name:
        return getattr(mapsolve, name)
    owners = {
        "generate": lambda: generate,
        "plots": lambda: plots,
        "BayesianNetwork": open_network if name.endswith("add_cpt") else network,
        "MarkovRandomField": field,
        "Factor": lambda: network().factors[0],
        "IntegerProgram": lambda: mapsolve.integer_program(network()),
        "JunctionTree": lambda: mapsolve.JunctionTree(network()),
        "MarkovChain": lambda: mapsolve.MarkovChain(np.eye(2)),
    }
    owner, member = name.split(".")
    return getattr(owners[owner](), member)


def good_arguments(name):
    model, rows = network(), [{"relaxation": "local", "tight": "True", "a": 1, "b": 2}]
    relaxation = mapsolve.relax(model)
    usual = {"model": model, "network": model, "certificate": mapsolve.read_certificate("proof"), "path": "new.uai"}
    usual |= {"variables": [0], "first": [0], "second": [2], "order": [0, 1, 2], "scope": [0], "scopes": [[0]]}
    usual |= {"event": {0: 0}, "evidence": {0: 1}, "assignment": {0: 1, 1: 0}, "rows": [{0: 1}], "table": [1, 2]}
    usual |= {"count": 2, "steps": 2, "states": 2, "name": 0, "index": 0, "variable": 0, "state": 1, "tables": [1, 2]}
    usual |= {"image": np.eye(3), "transition": np.eye(2), "solution": relaxation.values, "relaxation": relaxation}
    special = {
        "BayesianNetwork.add_cpt": {"child": 1, "parents": [0], "table": np.eye(2)},
        "BayesianNetwork.from_networkx": {"graph": model.to_networkx()},
        "MarkovRandomField.from_networkx": {"graph": field().to_networkx()},
        "IntegerProgram.write": {"path": "program.lp"},
        "batch": {"models": "model.uai", "evidence": "zero"},
        "explain": {"assignment": [0, 1, 0]},
        "from_pgmpy": {"model": mapsolve.to_pgmpy(model) if name == "from_pgmpy" else None},
        "from_ising": {"h": [1, 2], "J": np.eye(2)},
        "from_qubo": {"Q": np.eye(2)},
        "cross_check": {"methods": ["ve"]},
        "plots.convergence": {"history": [mapsolve.Progress(0, 1, 2)]},
        "plots.model_gaps": {"rows": [rows[0] | {"job": "a", "gap": 1, "status": "optimal", "stopped_by": ""}]},
        "plots.phase_diagram": {"rows": rows, "x": "a", "y": "b"},
        "plots.save": {"figure": plots.convergence([]) if name == "plots.save" else None, "path": "picture.svg"},
        "plots.tight_share": {"rows": rows, "parameter": "a"},
        "read": {"path": "model.uai"},
        "read_certificate": {"path": "proof"},
        "read_evidence": {"path": "zero"},
        "read_query": {"path": "zero"},
        "solve_many": {"rows": [{0: 1}]},
        "study": {"source": "chain", "parameters": {"variables": 2}, "seeds": 1, "workers": 1},
        "tightness": {"relaxations": ["local"]},
    }
    parameters = inspect.signature(function_named(name)).parameters
    required = [key for key, each in parameters.items() if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    return {key: usual.get(key) for key in required} | special.get(name, {})


@pytest.mark.parametrize("name", NAMES)
def test_wrong_arguments_get_our_errors_and_answers_pickle(name, monkeypatch):
    monkeypatch.setattr(pools._LocalPool, "_call", lambda self, jobs: pickle.loads(self._function)(jobs))  # For speed.
    good = good_arguments(name)
    pickle.loads(pickle.dumps(function_named(name)(**good)))
    for parameter in inspect.signature(function_named(name)).parameters:
        with pytest.raises(mapsolve.InputError):
            function_named(name)(**good | {parameter: NONSENSE})
        for value in WRONG:
            if not (parameter == "scheduler" and isinstance(value, str) and value):  # Text is for Dask to judge.
                with suppress(mapsolve.MapsolveError):
                    function_named(name)(**good | {parameter: value})


def takes_a_model(name):
    return "model" in inspect.signature(getattr(mapsolve, name)).parameters


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if takes_a_model(name) and name != "from_pgmpy"])
def test_a_path_serves_as_a_model(name):
    function, good = function_named(name), good_arguments(name)
    for path in "model.uai", Path("model.uai"):
        assert type(function(**good | {"model": path})) is type(function(**good))
    with pytest.raises(mapsolve.InputError, match=r"missing\.uai: No such file"):
        function(**good | {"model": "missing.uai"})


def test_pickled_objects_give_the_same_answers():
    def again(thing):
        return pickle.loads(pickle.dumps(thing))

    model = complete_case(0, 2).model
    tree, report = mapsolve.JunctionTree(model, [4, 2, 0, 1, 3, 5]), mapsolve.tightness(model)
    assert again(tree).cliques == tree.cliques
    assert dict(again(tree).marginals({0: 1})) == dict(tree.marginals({0: 1}))
    assert again(report).to_dict() == report.to_dict()
    program = mapsolve.integer_program(model)
    assert str(program.to_pulp()) == str(again(program).to_pulp())
    for method in "auto", "lp":
        result = mapsolve.solve(model, method=method, certificate=method == "auto")
        assert again(result).to_dict() == result.to_dict()
    assert again(mapsolve.top(model, 2)).status == "optimal"


def test_an_edit_that_would_change_nothing_raises():
    factor, program = network().factors[0], mapsolve.integer_program(network())
    for table in factor.table, factor.log_table, mapsolve.MarkovChain(np.eye(2)).transition:
        with pytest.raises(ValueError, match="read-only"):
            table[:] = 0
    for thing, name in (factor, "table"), (factor, "log_table"), (factor, "scope"), (program, "objective"):
        with pytest.raises(AttributeError, match="cannot be"):
            setattr(thing, name, None)


def graph_with(edge=(), node=()):
    graph = nx.Graph([("a", "b", dict(edge))])
    graph.add_nodes_from("ab", states=["no", "yes"], **dict(node))
    return mapsolve.MarkovRandomField.from_networkx(graph)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: graph_with(edge={"weight": 2}), "has the attribute 'weight', but only 'potential'"),
        (lambda: graph_with(node={"Potentials": [1, 2]}), "node 'a' has the attribute 'Potentials'"),
        (lambda: graph_with(node={"potential": mapsolve.Factor(["a"], [1, 2])}), "node 'b': its potential is on"),
        (
            lambda: graph_with(edge={"potential": mapsolve.Factor(["a", "b"], np.eye(2), {"a": ["yes", "no"]})}),
            "but its node has",
        ),
        (lambda: mapsolve.Factor(["a"], [1, 2], {"A": ["no", "yes"]}), "not in the scope"),
        (lambda: field().add_factor({0, 1}, np.eye(2)), "a set has no order"),
        (lambda: field().add_variable("a", {"no", "yes"}), "a set has no order"),
        (lambda: field().add_factor([0], np.ma.array([1, 2], mask=[0, 1])), "masked"),
        (lambda: field().add_factor([0], [1, 2], log="no"), "true or false"),
        (lambda: mapsolve.sample(field(), 5, thin=10), "go with the method gibbs"),
        (lambda: mapsolve.cross_check(field(), methods=[]), "one method at least"),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(call, cause):
    with pytest.raises(mapsolve.InputError, match=cause):
        call()


def test_a_bare_edge_stays_an_edge():
    assert not mapsolve.separated(graph_with(edge={"colour": "red"}), ["a"], ["b"])


def test_a_table_of_forty_parents_is_refused_or_works():
    def with_parents(count, states):
        model = mapsolve.BayesianNetwork()
        for parent in model.add_variables(count, states):
            model.add_cpt(parent, [], np.full(states, 1 / states))
        model.add_cpt(model.add_variable("child", 2), range(count), np.broadcast_to([0.2, 0.8], [states] * count + [2]))
        return model

    with pytest.raises(mapsolve.LimitError, match="entries"):
        with_parents(40, 2)
    model = with_parents(40, 1)
    assert mapsolve.verify(model, mapsolve.solve(model, certificate=True).certificate).status == "optimal"
    assert str(model.cpt("child")).endswith("0.8")
    assert str(mapsolve.joint_marginal(model, model.variables.names())).endswith("0.8")
    with pytest.raises(mapsolve.LimitError):
        mapsolve.joint_marginal(generate.chain(70, states=1), range(70))
