"""Factors with structure stay compact here, where `auto` would write such small ones out."""

import numpy as np
import pytest
from structured import KINDS, structured_case
from watched import Watched

import mapsolve
from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.search import search
from mapsolve.engines.tree import Tree
from mapsolve.presolve import simplify
from mapsolve.runtime.tuning import tuned

EVERY_KIND = pytest.mark.parametrize("kinds", [*([kind] for kind in KINDS), list(KINDS)], ids="+".join)


def watched_cases(kinds, count):
    cases = (Watched(structured_case(seed, kinds), brute_force=True) for seed in range(count))
    return [watched for watched in cases if watched.problem.model.factor_count and not watched.tracker.finished]


@EVERY_KIND
def test_search_proves_the_optimum(kinds):
    for watched in watched_cases(kinds, 60):
        ascent = DualAscent(watched.problem, direct=True)
        watched.assert_proves(search(Tree(watched.problem, ascent.bound), ascent.dual, ascent.bound))


@EVERY_KIND
def test_ascent_bounds_and_its_shifts_keep_the_optimum(kinds):
    for watched in watched_cases(kinds, 60):
        ascent = DualAscent(watched.problem)
        watched.run(ascent.climb())
        if not watched.problem.finished:
            shifted, model = ascent.shifted().model, watched.problem.model
            for states in np.random.default_rng(0).integers(model.sizes, size=(100, model.variable_count)):
                if model.score(states) > watched.problem.cutoff + 1e-9 or shifted.score(states) > -np.inf:
                    assert shifted.score(states) == pytest.approx(model.score(states), abs=1e-9)


@EVERY_KIND
def test_auto_proves_the_optimum(kinds, monkeypatch):
    monkeypatch.setattr(simplify, "SMALL_TABLE", 0)
    for seed in range(60):
        case = structured_case(seed, kinds)
        with tuned(cheap_work=1, cheap_passes=0.1):
            case.assert_solved(mapsolve.solve(case.model, case.evidence, threads=1))
