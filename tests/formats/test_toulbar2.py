"""toulbar2 reads what we write as the same model, and means the same by its global cost functions."""

import itertools
import json
import math
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from global_functions import FORMS, Problem

import mapsolve

pytestmark = pytest.mark.skipif(not find_spec("pytoulbar2"), reason="needs pytoulbar2")

# toulbar2 ends the process on some files that it misreads, so it gets one of its own.
LIST_SOLUTIONS = """
import json, sys, pytoulbar2
answers = []
for path in sys.argv[2:]:
    pytoulbar2.pytb2.init()  # Or the direction of the last file stays.
    network = pytoulbar2.CFN(resolution=0 if path.endswith(("wcsp", "cfn")) else 7)
    try:
        network.Read(path)
    except network.Contradiction:
        answers.append([])
        continue
    network.NoPreprocessing()
    answers.append(network.GetSolutions() if network.Solve(allSolutions=10**6) else [])
json.dump(answers, open(sys.argv[1], "w"))
"""


def cost_model(seed):
    """Costs in quarters, of both signs, with forbidden entries, shared tables of every arity and a limit that binds."""
    rng = np.random.default_rng(seed)
    model = mapsolve.FactorGraph()
    model.add_variables(5, 2)
    model.add_variable(5, 1 + seed % 3)
    for arity in 4, 4, 0, 1, 2, 3:
        table = rng.integers(-9, 9, [2] * arity) / 4 * (rng.random() < 0.7)
        table = np.where(rng.random(table.shape) < 0.03 * arity * table.any(), -np.inf, table)
        model.add_factors([rng.permutation(5)[:arity] for _ in range(2)], table, log=True)
    model.add_factor([5, 0], rng.integers(-9, 9, (1 + seed % 3, 2)) / 4, log=True)
    model.objective_sign, model.floor = rng.choice([-1, 1]).item(), rng.choice([-math.inf, -3.25, 1]).item()
    return model


def network(seed):
    rng = np.random.default_rng(seed)
    model = mapsolve.BayesianNetwork()
    for child in model.add_variables(5, 2).tolist():
        first = rng.integers(0, 11, [2] * child) / 10
        model.add_cpt(child, rng.permutation(child), np.stack([first, (1 - first).round(1)], axis=-1))
    return model


def solutions_of(paths):
    """For each file, the cost of each solution. toulbar2's own helper variables come last, and may have a choice."""
    subprocess.run(
        [sys.executable, "-c", LIST_SOLUTIONS, paths[0].with_name("answers"), *paths], check=True, timeout=120
    )
    for path, answer in zip(paths, json.loads(paths[0].with_name("answers").read_text()), strict=True):
        model = mapsolve.read(path)
        worst_first = sorted(answer, reverse=model.objective_sign != 1)
        yield {tuple(states[: len(model.variables)]): cost for cost, states in worst_first}


def structured_model(seed):
    """A factor of each kind in turn, hard and soft, with costs in quarters, minimised and maximised."""
    rng, model = np.random.default_rng(seed), mapsolve.FactorGraph()
    names, penalty = model.add_variables(4, 4).tolist(), [None, 0.75][seed % 2]
    model.add_factors([[name] for name in names], rng.integers(-9, 9, (4, 4)) / 4, log=True)
    model.add_factors([[0, 1], [3, 2]], np.eye(4), log=True, weights=[0.5, 2])
    arcs = [
        (node, state, int(rng.integers(3)), int(rng.integers(-4, 4)) / 4) for node in range(3) for state in range(4)
    ]
    [
        lambda: model.add_clause({name: [0, 1, 3] for name in names}, penalty=penalty),
        lambda: model.add_sparse_factor(
            names, [[0, 1, 2, 3], [3, 3, 0, 0]], [2, -0.5], -(penalty or math.inf), log=True
        ),
        lambda: model.add_count(names, [1, 2], at_least=1, at_most=2, penalty=penalty),
        lambda: model.add_linear(dict(enumerate(rng.integers(-3, 4, (4, 4)))), at_least=-1, at_most=2, penalty=penalty),
        lambda: model.add_all_different(names, penalty=penalty),
        lambda: model.add_all_different(names, penalty=penalty, ignore=1),
        lambda: model.add_automaton(names, arcs[1:] + [(0, 1, 0, 0.25), (0, 1, 2, 0)] * (seed % 2), 0, [0, 2]),
    ][seed // 4]()
    model.objective_sign = [-1, 1][seed // 2 % 2]
    return model


@pytest.mark.parametrize("suffix", ["uai", "LG", "wcsp", "cfn"])
def test_every_solution_has_the_same_cost(tmp_path, suffix):
    models = [make(seed) for make in (cost_model, network) for seed in range(15)]
    models += map(structured_model, range(28))
    paths = [tmp_path / f"{index}.{suffix}" for index in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        mapsolve.write(model, path)
    for model, path, theirs in zip(models, paths, solutions_of(paths), strict=True):
        copy, floor = mapsolve.read(path), model.floor if suffix in ("wcsp", "cfn") else -math.inf
        solutions = [s for s in itertools.product(*map(range, model.flat.sizes)) if model.log_value(s) > floor]
        assert sorted(theirs) == solutions, path
        costs = np.array([theirs[states] for states in solutions])
        ours = np.array([copy.log_value(states) for states in solutions]) * (copy.objective_sign or -1)
        if suffix in ("uai", "LG"):  # toulbar2 shifts each table.
            costs, ours = costs - costs[:1], ours - ours[:1]
        assert costs == pytest.approx(ours, rel=1e-15, abs=1e-5 if suffix in ("uai", "LG") else 1e-13), path


@pytest.mark.parametrize("suffix", ["wcsp", "cfn"])
def test_global_cost_functions_mean_the_same(tmp_path, suffix):
    # toulbar2 1.4 takes the first two in .wcsp alone, and reads the others against its manual in .cfn.
    only_in_wcsp = "knapsackc", "knapsackp", "<", "<=", "sregulardp var", "salldiffdp var"
    forms = [form for form in FORMS if suffix == "wcsp" or form not in only_in_wcsp]
    problems = [Problem.random(form, seed) for form in forms for seed in range(3)]
    paths = [tmp_path / f"{index}.{suffix}" for index in range(len(problems))]
    for problem, path in zip(problems, paths, strict=True):
        path.write_text(getattr(problem, suffix)())
    for problem, path, theirs in zip(problems, paths, solutions_of(paths), strict=True):
        model = mapsolve.read(path)
        values = {states: model.log_value(states) for states in itertools.product(*map(range, problem.sizes))}
        ours = {states: -value for states, value in values.items() if value > model.floor}
        assert theirs == pytest.approx(ours), path.read_text()


def test_notes_say_what_toulbar2_will_change(tmp_path):
    model = mapsolve.FactorGraph()
    model.add_factor(model.add_variables(1, 3), [0.33333, 0.66666, 0])
    assert "toulbar2 will change their last entries" in mapsolve.write(model, tmp_path / "x.uai")[0]
    assert mapsolve.write(model, tmp_path / "x.LG") == []
    model.floor = -0.5
    assert "toulbar2 will misread the limit" in mapsolve.write(model, tmp_path / "x.cfn")[-1]
