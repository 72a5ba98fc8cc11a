"""Whatever a certificate of versions 1 to 3 holds, the value and the bound in the verdict must be true."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from oracle import Case, complete_case, random_case
from proofs import altered, exact_optimum, rescaled, step, stored_cases

import mapsolve
from mapsolve.certificate.earlier import search
from mapsolve.model.certificate import EARLIER_INTEGER_ARRAYS, Certificate, Step

LEAF = Step("leaf")
DIFFER = [[0.0, 1.0], [1.0, 0.0]]
TRIANGLE = Case([2] * 3, [([0, 1], DIFFER), ([1, 2], DIFFER), ([2, 0], DIFFER)])
SPLIT = [0, 2, 1, 2, 3, 3, 0]  # Groups for the triangle that part the two tables of variable 0.


def verdict_of(case, *steps, **options):
    return mapsolve.verify(case.model, Certificate(-math.inf, math.inf, None, steps, 3), case.evidence, **options)


def assert_true(verdict, case):
    best = case.optimum()
    assert verdict.upper_bound >= best - 1e-13
    assert verdict.log_value <= best + 1e-13


def test_altered_and_dropped_steps_never_give_a_false_bound():
    rng, rejected = np.random.default_rng(0), set()
    for case, certificate in stored_cases("version[12]"):
        for _ in range(60):
            steps = list(certificate.steps)
            kind = steps[at := rng.integers(len(steps))].kind
            steps[at : at + 1] = [altered(steps[at], rng)] if rng.random() < 0.8 else []
            verdict = mapsolve.verify(case.model, replace(certificate, steps=tuple(steps)), case.evidence)
            assert_true(verdict, case)
            rejected |= set() if verdict.valid else {kind}
    assert rejected == set(EARLIER_INTEGER_ARRAYS)


def test_a_missing_branch_keeps_its_bound():
    case = Case([2], [([0], [0.0, 5.0])])
    verdict = verdict_of(case, step("branch", [0, 0]), LEAF)
    assert (verdict.valid, verdict.upper_bound, verdict.reason) == (False, 5, "the proof: a branch is missing")


def test_a_parity_inequality_closes_a_triangle():
    verdict = verdict_of(TRIANGLE, step("parity", [0, 3], [0, 1, 2], [1, 1, 1], numbers=[1]), LEAF)
    assert 2 <= verdict.upper_bound < 2 + 1e-12


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (step("parity", [0, 3], [0, 1, 2], [1, 1, 0], numbers=[1]), "even total"),
        (step("parity", [0, 1], [0], [1], numbers=[1]), "not a closed cycle"),
        (step("parity", [0, 3], [0, 1, 2], [1, 1, 1], numbers=[-1]), "one weight"),
        (step("merge", [0, 2], [0, 1], [0, 0, 0]), "does not lie within"),
        (step("merge", [0, 4], [0, 1, 2, 0], [0, 0, 0]), "a variable twice"),
        (step("merge", [0, 3], [0, 1, 2], [0, 0]), "one host per table"),
        (step("shift", [0, 1], [0], [0], [0], numbers=[-math.inf, 0]), "not a finite number"),
        (step("shift", [0, 1], [2], [0], [0], numbers=[0, 0]), "does not lie within"),
        (step("eliminate", [0, 0]), "a variable twice"),
        (step("prune", numbers=[math.nan]), "one margin"),
        (step("branch", [0, 2]), "state that does not exist"),
        (step("search", [0, 1, 2], SPLIT, [2, 1, 0], [3], numbers=[9]), "more nodes than its budget"),
        (step("search", [0, 1, 2], SPLIT, [2, 0, 1], [99], numbers=[9]), "before one that it depends on"),
        (step("search", [0, 1, 2], SPLIT, [2, 1, 0, 0], [99], numbers=[9]), "two turns"),
        (step("search", [0, 1, 2], SPLIT, [3], [99], numbers=[9]), "rank that does not exist"),
        (step("search", [0, 1, 2], SPLIT[:4], [2], [99], numbers=[9]), "group that does not exist"),
        (step("search", [0, 1, 2], SPLIT, [2, 1, 0], [99], numbers=[math.nan]), "one margin"),
        (step("semidefinite", [0, -1], numbers=[0] * 3), "lacks a leaf"),
        (step("semidefinite", [-1, -1], numbers=[0] * 8), "after the last leaf"),
        (step("semidefinite", [0, 0, -1, -1, -1], numbers=[0] * 9), "decided or does not exist"),
        (step("semidefinite", [3, -1, -1], numbers=[0] * 8), "decided or does not exist"),
        (step("semidefinite", [-1], numbers=[0] * 3), "too few diagonals"),
        (step("semidefinite", [-1], numbers=[0, 0, 0, math.nan]), "not a number"),
        (step("guess"), "no known kind"),
    ],
)
def test_a_step_that_does_not_apply_is_named(wrong, cause):
    verdict = verdict_of(TRIANGLE, wrong, LEAF)
    assert (verdict.valid, verdict.upper_bound) == (False, 3)
    assert verdict.reason.startswith(f"step 1 ({wrong.kind})")
    assert cause in verdict.reason


def test_bounds_hold_in_exact_arithmetic():
    rng = np.random.default_rng(0)
    for seed in range(150):
        tables = rng.normal(size=(3, 2, 2)) * 10.0 ** rng.integers(-3, 4, size=(3, 1, 1))
        case = Case([2] * 3, [(scope, table) for (scope, _), table in zip(TRIANGLE.factors, tables, strict=True)])
        exact = [[tables[0, a, b], tables[1, b, c], tables[2, c, a]] for a, b, c in np.ndindex(2, 2, 2)]
        amounts = rng.normal(size=8) * 10.0 ** (seed % 20)
        shift = step("shift", [0, 1, 2], [0, 1], [0, 0, 1, 2], [0, 1, 1, 0], numbers=amounts)
        finish = step("eliminate", [0, 1, 2]) if seed % 3 else step("merge", [0, 3], [2, 0, 1], [0] * 5)
        verdict = verdict_of(case, shift, finish, LEAF)
        assert verdict.valid
        assert Fraction(verdict.upper_bound) >= max(sum(map(Fraction, entries)) for entries in exact)


def test_a_huge_cluster_is_refused_before_it_is_allocated():
    case = Case([10] * 30, [([0], np.arange(10.0))])
    with pytest.raises(mapsolve.LimitError, match="checking the certificate would need"):
        verdict_of(case, step("merge", [0, 30], range(30), [0]), LEAF)


def test_any_search_is_true_and_a_whole_one_is_exact():
    rng = np.random.default_rng(0)
    for seed in range(200):
        case, scale = rescaled(random_case(seed, variables=6, density=3), rng)
        best, count = exact_optimum(case), len(case.sizes)
        order, groups = rng.permutation(count), rng.integers(3, size=len(case.factors) + 3)
        turns = np.arange(count)[::-1]
        whole = verdict_of(case, step("search", order, groups, turns, [10**6], numbers=[math.inf]), LEAF)
        assert whole.valid
        assert whole.upper_bound >= best
        assert whole.upper_bound == pytest.approx(float(best), abs=1e-11 * scale + 1e-320)
        margin, kept = scale * 10 ** rng.uniform(-6, 0), rng.integers(1, count + 1)
        part = step("search", order[:kept], groups, turns[-kept:][: rng.integers(kept + 1)], [10**6], numbers=[margin])
        assert verdict_of(case, part, LEAF).upper_bound >= best


@pytest.mark.parametrize("loss", [0.1, 0.3, 0.7, 1 / 3])
def test_a_search_allows_for_the_rounding_of_long_sums(loss):
    case = Case([2], [([0], [0, -loss]), ([0], [-loss, 0])] * 1000)
    verdict = verdict_of(case, step("search", [0], [0] * 2001, [0], [1], numbers=[math.inf]), LEAF)
    assert -1000 * Fraction(loss) <= verdict.upper_bound < -999.999 * loss


def test_a_search_in_batches_of_one_misses_nothing(monkeypatch):
    monkeypatch.setattr(search, "_BATCH", 1)
    for seed in range(10):
        case = complete_case(seed, 3, 5)
        whole = step("search", range(5), np.arange(20) % 4, [4, 3, 2, 1, 0], [10**6], numbers=[50])
        assert verdict_of(case, whole, LEAF).upper_bound == pytest.approx(case.optimum())


def random_tree(spins, rng, chance):
    if not spins or rng.random() > chance:
        return [-1], len(spins) + 1
    spin, *others = rng.permutation(spins).tolist()
    (first, first_count), (second, second_count) = random_tree(others, rng, chance), random_tree(others, rng, chance)
    return [spin, *first, *second], first_count + second_count


def test_any_semidefinite_tree_is_true_and_a_whole_one_is_exact():
    rng = np.random.default_rng(0)
    for seed in range(200):
        plain = complete_case(seed, 2, count := 1 + seed % 5)
        factors = [(scope[:: rng.choice([1, -1])], table) for scope, table in plain.factors * 2]
        factors += [([variable], rng.normal(size=2)) for variable in range(count)]
        case, scale = rescaled(Case(plain.sizes, factors, {0: 1} if seed % 3 == 0 else {}), rng)
        best, spins = exact_optimum(case), list(range(count - len(case.evidence)))
        for chance in 0.6, 1:
            tree, length = random_tree(spins, rng, chance)
            diagonals = rng.normal(size=length) * scale * 10 ** rng.uniform(-6, 0) * (chance < 1)
            verdict = verdict_of(case, step("semidefinite", tree, numbers=diagonals), LEAF)
            assert verdict.valid
            assert verdict.upper_bound >= best
        assert verdict.upper_bound == pytest.approx(float(best), abs=1e-11 * scale + 1e-299)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (complete_case(0, 3, 3), "not binary and pairwise"),
        (Case([2] * 3, [([0, 1, 2], np.zeros((2, 2, 2)))]), "not binary and pairwise"),
        (Case([2] * 3, [([0, 1], [[0, 1], [1, -math.inf]])]), "an entry is forbidden"),
    ],
)
def test_semidefinite_bounds_need_a_quadratic_form(case, cause):
    assert cause in verdict_of(case, step("semidefinite", [-1], numbers=[0] * 4), LEAF).reason


def test_a_search_keeps_the_bound_of_what_was_pruned():
    """Pruning leaves the triangle's tables no assignment at all, though the optimum is 2."""
    whole = step("search", [0, 1, 2], SPLIT, [2, 1, 0], [99], numbers=[9])
    assert verdict_of(TRIANGLE, step("prune", numbers=[0.5]), whole, LEAF).upper_bound == 2.5
