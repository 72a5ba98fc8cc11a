import math
import pickle

import pytest

import mapsolve
from mapsolve.model.statistics import Statistics


@pytest.fixture
def model():
    graph = mapsolve.FactorGraph()
    graph.add_variable("<b>\x1b", ["<i>", "plain"])
    graph.add_variables(30, 2)
    graph.add_factor(["<b>\x1b"], [2, 1])
    return graph


def test_names_stay_text_and_long_lists_are_cut(model):
    result = mapsolve.solve(model)
    assert r"assignment   <b>\x1b=<i> 1=" in str(result)
    assert str(result).endswith("... (11 more)")
    for html in result._repr_html_(), model._repr_html_():
        assert r"&lt;b&gt;\x1b" in html
        assert "<i>" not in html


def test_models_and_results_pickle(model):
    result = mapsolve.solve(model)
    model_copy, result_copy = pickle.loads(pickle.dumps((model, result)))
    assert (result_copy.to_dict(), result_copy.assignment) == (result.to_dict(), result.assignment)
    assert model_copy.log_value(result.assignment) == result.log_value


def test_a_stopped_solve_without_an_assignment_says_so():
    statistics = Statistics()
    with statistics.running("ascent"):
        statistics.note_bound()
    fields = mapsolve.Status.UNKNOWN, "auto", -math.inf, 0.0, 1.0, "time_limit", None, mapsolve.FactorGraph().variables
    result = mapsolve.Result(*fields, statistics=statistics.snapshot())
    assert dict(result.summary())["at the end"].startswith("there was no assignment yet; the bound")
