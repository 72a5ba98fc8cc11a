"""The semidefinite relaxations, against closed forms and an interior-point solver."""

import itertools
import math

import numpy as np
import pytest
from oracle import Case
from scipy import sparse

import mapsolve
from mapsolve import generate, relax, tightness

NAMES = ["semidefinite", "semidefinite-triangles"]


def max_cut(count, edges):
    return Case([2] * count, [(edge, 1 - np.eye(2)) for edge in edges]).model


def by_clarabel(model, triangles):
    """The coefficients come from the scores of all assignments. Spin 0 is held at 1."""
    clarabel = pytest.importorskip("clarabel")
    states = np.array(list(itertools.product([0, 1], repeat=len(model.variables))))
    scores, spins = model.flat.scores(states), np.column_stack([np.ones(len(states)), 1 - 2 * states])
    count = spins.shape[1]
    pairs = list(itertools.combinations(range(count), 2))
    units = dict(zip(pairs, np.eye(len(pairs)), strict=True))
    gains = np.array([(scores * spins[:, i] * spins[:, j]).mean() for i, j in pairs])
    cells = [(i, j) for j in range(count) for i in range(j + 1)]
    rows = [-math.sqrt(2) * units.get(cell, 0 * gains) for cell in cells]
    limits, cones = [float(i == j) for i, j in cells], [clarabel.PSDTriangleConeT(count)]
    if triangles:
        for (i, j, k), (a, b) in itertools.product(itertools.combinations(range(count), 3), spins[:4, -2:]):
            rows.append(-(a * units[i, j] + b * units[i, k] + a * b * units[j, k]))
            limits.append(1.0)
        cones.append(clarabel.NonnegativeConeT(len(rows) - len(cells)))
    settings, nothing = clarabel.DefaultSettings(), sparse.csc_matrix((len(pairs), len(pairs)))
    settings.verbose = False
    found = clarabel.DefaultSolver(nothing, -gains, sparse.csc_matrix(rows), np.array(limits), cones, settings).solve()
    assert str(found.status) in ("Solved", "AlmostSolved")
    return scores.mean() - found.obj_val


@pytest.mark.parametrize("name", NAMES)
def test_bounds_match_an_independent_solver(name):
    rng, loose = np.random.default_rng(0), 0
    for seed in range(12):
        edges = list(itertools.combinations(range(count := 4 + seed // 2), 2))
        tables = [rng.normal(size=(2, 2)) if seed % 2 else (1 + rng.random() / 9) * (1 - np.eye(2)) for _ in edges]
        case = Case([2] * count, list(zip(edges, tables, strict=True)))
        relaxation, expected = relax(case.model, name), by_clarabel(case.model, name != "semidefinite")
        assert relaxation.attained - 1e-6 <= expected <= relaxation.bound + 1e-6
        assert relaxation.bound - relaxation.attained < 1e-4
        assert relaxation.bound >= case.optimum()
        loose += expected > case.optimum() + 0.01
    assert loose


def test_closed_forms():
    pentagon, clique = max_cut(5, [(i, (i + 1) % 5) for i in range(5)]), max_cut(5, itertools.combinations(range(5), 2))
    bounds = [relax(model, name).bound for model in (pentagon, clique) for name in NAMES]
    assert bounds == pytest.approx([2.5 * (1 + math.cos(math.pi / 5)), 4, 6.25, 6.25], abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_verdicts_are_exact_and_a_tight_point_is_the_optimum(seed):
    model = generate.complete(14, field=seed % 2, seed=seed)
    report = tightness(model, {3: 1}, relaxations=NAMES)
    assert [(each.tight, each.integral) for each in report.relaxations] == [(False, False), (True, True)]
    marginals = report.solutions["semidefinite-triangles"].marginals
    assert {name: weights.argmax() for name, weights in marginals.items()} == report.result.assignment


def test_forbidden_entries_and_nothing_to_choose():
    model = Case([2, 2], [([0, 1], np.array([[-np.inf, 1], [2, 0]]))]).model
    for name in NAMES:
        assert relax(model, name).bound >= 2
        assert relax(model, name, {0: 0, 1: 1}).bound == 1
        assert relax(model, name, {0: 0, 1: 0}).bound == -np.inf


def test_other_models_are_refused_or_skipped():
    with pytest.raises(mapsolve.LimitError, match="binary"):
        relax(generate.potts(3), "semidefinite")
    with pytest.raises(mapsolve.InputError, match="no linear program"):
        mapsolve.integer_program(generate.grid(3), relaxation="semidefinite")
    assert list(tightness(generate.higher_order(), relaxations=["local", *NAMES]).skipped) == NAMES


def test_one_that_never_started_claims_nothing():
    model = max_cut(4, [(0, 1), (2, 3)])
    assert relax(model, "semidefinite", time_limit=0).bound == np.inf
