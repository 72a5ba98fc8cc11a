"""toulbar2 reads what we write as the same model."""

import itertools
import json
import math
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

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


@pytest.mark.parametrize("suffix", ["uai", "LG", "wcsp", "cfn"])
def test_every_solution_has_the_same_cost(tmp_path, suffix):
    models = [make(seed) for make in (cost_model, network) for seed in range(15)]
    paths = [tmp_path / f"{index}.{suffix}" for index in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        mapsolve.write(model, path)
    subprocess.run([sys.executable, "-c", LIST_SOLUTIONS, tmp_path / "answers", *paths], check=True, timeout=120)
    for model, path, answer in zip(models, paths, json.loads((tmp_path / "answers").read_text()), strict=True):
        copy, floor = mapsolve.read(path), model.floor if suffix in ("wcsp", "cfn") else -math.inf
        theirs = {tuple(states): cost for cost, states in answer}
        solutions = [s for s in itertools.product(*map(range, model.flat.sizes)) if model.log_value(s) > floor]
        assert sorted(theirs) == solutions, path
        costs = np.array([theirs[states] for states in solutions])
        ours = np.array([copy.log_value(states) for states in solutions]) * (copy.objective_sign or -1)
        if suffix in ("uai", "LG"):  # toulbar2 shifts each table.
            costs, ours = costs - costs[:1], ours - ours[:1]
        assert costs == pytest.approx(ours, rel=1e-15, abs=1e-5 if suffix in ("uai", "LG") else 1e-13), path


def test_notes_say_what_toulbar2_will_change(tmp_path):
    model = mapsolve.FactorGraph()
    model.add_factor(model.add_variables(1, 3), [0.33333, 0.66666, 0])
    assert "toulbar2 will change their last entries" in mapsolve.write(model, tmp_path / "x.uai")[0]
    assert mapsolve.write(model, tmp_path / "x.LG") == []
    model.floor = -0.5
    assert "toulbar2 will misread the limit" in mapsolve.write(model, tmp_path / "x.cfn")[-1]
