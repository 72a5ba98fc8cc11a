"""Which models get clause learning, and when."""

import itertools
import subprocess
import sys

import numpy as np

import mapsolve
from mapsolve import generate
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.strategy.logic import Logic
from mapsolve.strategy.scheduler import Scheduler


def planted_clauses(variables=150):
    """Nearly as many as can be satisfied, and a few wishes."""
    rng, model = np.random.default_rng(0), mapsolve.FactorGraph()
    hidden = rng.integers(2, size=len(model.add_variables(variables, 2)))
    for _ in range(4 * variables):
        scope, states = rng.permutation(variables)[:3], rng.integers(2, size=3)
        if (states == hidden[scope]).any():
            model.add_clause(dict(zip(scope.tolist(), states.tolist(), strict=True)))
    model.add_factors(np.arange(20)[:, None], [0, -1], log=True)
    return model


def logic_of(model):
    tracker = Tracker(model, {}, Limits())
    return Logic(Scheduler(tracker), tracker)


def test_cores_go_first_on_clauses():
    (logic := logic_of(planted_clauses())).start()
    assert logic.problem.result("test").status == "optimal"


def test_tables_of_costs_are_not_logical():
    assert not logic_of(generate.grid(6, 6, seed=0)).is_logical
    assert not logic_of(generate.higher_order(20, 40, 3, seed=0)).is_logical


def test_too_few_colours_are_infeasible():
    model = mapsolve.FactorGraph()
    model.add_variables(40, 6)
    rng = np.random.default_rng(0)
    model.add_factors([pair for pair in itertools.combinations(range(40), 2) if rng.random() < 0.6], 1 - np.eye(6))
    assert mapsolve.solve(model, threads=1).status == "infeasible"


def test_an_easy_model_does_not_load_the_library():
    solving = "mapsolve.solve(generate.potts(12, 12, states=4, seed=0), threads=1)"
    program = f"import sys, mapsolve; from mapsolve import generate; {solving}; assert 'pysat' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
