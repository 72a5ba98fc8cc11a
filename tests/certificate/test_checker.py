"""Whatever a certificate holds, the value and the bound in the verdict must be true."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from oracle import Case, complete_case, random_case
from proofs import CASES, altered, certified_by, exact_optimum, rescaled, step

import mapsolve
from mapsolve.model.certificate import (
    BRANCH,
    CLOSE,
    CORE,
    COUNT,
    ENTER,
    INTEGER_ARRAYS,
    LEAF,
    LEAVE,
    LIMIT,
    PART,
    Certificate,
)

DIFFER = [[0.0, 1.0], [1.0, 0.0]]
TRIANGLE = Case([2] * 3, [([0, 1], DIFFER), ([1, 2], DIFFER), ([2, 0], DIFFER)])
LINKS = [0], [], [0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 2, 0]  # Of a search on it: no separators, and all variables.
# Its six entries that cost 1, with a literal for each from 5 on.
NOGOODS = step(
    "nogoods", [0, 0, 1, 1, 2, 2], range(0, 13, 2), [0, 2, 1, 3, 2, 4, 3, 5, 4, 0, 5, 1], numbers=[1] * 6 + [math.inf]
)


def verdict_of(case, *steps, **options):
    return mapsolve.verify(case.model, Certificate(-math.inf, math.inf, None, steps), case.evidence, **options)


@pytest.fixture(scope="module")
def proofs():
    """Cases with certificates that use every kind of step."""
    cases = [(course, make(seed)) for course, (make, _) in CASES.items() for seed in range(12)]
    return [(case, certified_by(course, case.model, case.evidence).certificate) for course, case in cases]


def test_altered_and_dropped_steps_never_give_a_false_bound(proofs):
    rng, rejected = np.random.default_rng(0), set()
    for case, certificate in proofs:
        best, kinds = exact_optimum(case), np.array([each.kind for each in certificate.steps])
        for kind, turn in itertools.product(np.unique(kinds), range(5)):
            steps, at = list(certificate.steps), rng.choice(np.flatnonzero(kinds == kind))
            steps[at : at + 1] = [altered(steps[at], rng)] if turn else []
            verdict = mapsolve.verify(case.model, replace(certificate, steps=tuple(steps)), case.evidence)
            assert verdict.upper_bound >= best
            rejected |= set() if verdict.valid else {kind}
    assert rejected == set(INTEGER_ARRAYS)


def test_other_models_and_evidence_never_give_a_false_bound(proofs):
    """Small changes leave every step applicable, so only the arithmetic can notice them."""
    rng, rejected = np.random.default_rng(0), 0
    for (case, certificate), (stranger, _) in itertools.pairwise(proofs):
        noisy = [
            [(scope, table + size * rng.normal(size=np.shape(table))) for scope, table in case.factors]
            for size in (1, 0.1)
        ]
        allowing = [(scope, np.where(np.isinf(table), 1, table)) for scope, table in case.factors]
        others = [Case(case.sizes, factors, case.evidence) for factors in (*noisy, allowing)]
        for other in stranger, *others, Case(case.sizes, case.factors, {0: case.sizes[0] - 1}):
            verdict = mapsolve.verify(other.model, certificate, other.evidence)
            assert verdict.log_value - 1e-13 <= exact_optimum(other) <= verdict.upper_bound
            rejected += not verdict.valid
    assert rejected > 3 * len(proofs)


def random_dives(rng, case, unit):
    """Any events in a legal order. Each dive enters the root's last open side."""

    def below(depth):
        events = rng.integers(len(case.factors), size=rng.integers(12)).tolist()
        events += [LIMIT, int(rng.uniform(1, 12) / unit)] * (rng.random() < 0.1)
        events += [PART, *below(depth + 2), 0] if rng.random() < 0.3 and depth < 6 else []
        if depth > 5 or rng.random() < 0.1:
            return [*events, CLOSE]
        return [*events, BRANCH, rng.integers(3 * sum(case.sizes)), *below(depth + 1), *below(depth + 1)]

    return [*range(len(case.factors)), ENTER, 0, *below(0)]


def test_any_log_of_a_search_is_true():
    rng, gains = np.random.default_rng(0), 0
    for seed in range(200):
        case = complete_case(seed, 3, 4) if seed % 2 else random_case(seed, variables=5, density=2)
        case = Case(case.sizes, [(scope, table) for scope, table in case.factors if len(scope)])
        links = [(table, variable) for table, (scope, _) in enumerate(case.factors) for variable in scope]
        matrices = [table for table, (scope, _) in enumerate(case.factors) if len(scope) == 2 and rng.random() < 0.5]
        unit = 2.0 ** rng.choice([-30, -3])
        log = step(
            "search", [0], [], *np.reshape(links, (-1, 2)).T, matrices, random_dives(rng, case, unit), numbers=[unit]
        )
        verdict = verdict_of(case, log, LEAF)
        assert verdict.valid
        assert verdict.upper_bound >= exact_optimum(case)
        gains += verdict.upper_bound < case.optimum() + 0.01
    assert gains > 20


def test_a_missing_branch_keeps_its_bound():
    verdict = verdict_of(Case([2], [([0], [0.0, 5.0])]), step("branch", [0]), LEAF)
    assert (verdict.valid, verdict.upper_bound, verdict.reason) == (False, 5, "the proof: a branch is missing")


def test_claims_beyond_the_proof_are_rejected():
    states = np.array([0, 1, 0])
    assert mapsolve.verify(TRIANGLE.model, Certificate(2, 3, states, (LEAF,))).status == "feasible"
    for claims in (2.001, 3), (2, 2.999), (math.nan, 3), (2, math.nan):
        assert not mapsolve.verify(TRIANGLE.model, Certificate(*claims, states, (LEAF,)))
    verdict = mapsolve.verify(TRIANGLE.model, Certificate(2, 3, states, (LEAF,)), {0: 1})
    assert (verdict.log_value, verdict.reason) == (-math.inf, "the assignment: it contradicts the evidence")


@pytest.mark.parametrize(
    "steps",
    [
        [step("cycles", [0, 3], [0, 1, 2], [1, 1, 1], numbers=[1])],
        [step("eliminate", [0, 1, 2], [0, 2, 3, 3], [1, 2, 2], [0, 1, 0, 1, 2, 3])],
        [step("merge", [0, 3], [2, 0, 1], [0, 0, 0])],
        [step("semidefinite", [], numbers=[0.25] * 3 + [0])],
        [step("semidefinite", [0, 2, 4], numbers=[0] * 4 + [0.5])],
        [NOGOODS, step("cores", [0, CORE], [0, 8, 14], [2, 5, 6, 7, 8, 9, 10, 0, 5, 6, 7, 8, 9, 10], numbers=[0, 1])],
    ],
)
def test_each_of_these_closes_a_triangle(steps):
    assert verdict_of(TRIANGLE, *steps, LEAF)[::3] == (True, 2)


def test_a_bound_is_rounded_to_steps_only_where_the_values_have_them():
    half = step("cycles", [0, 3], [0, 1, 2], [1, 1, 1], numbers=[math.pi / 2])
    case = Case(TRIANGLE.sizes, [(scope, math.pi * np.array(table)) for scope, table in TRIANGLE.factors])
    bounds = [verdict_of(case, step("round", numbers=[size]), half, LEAF).upper_bound for size in (math.pi, 2)]
    assert bounds == pytest.approx([2 * math.pi, 2.5 * math.pi])


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([step("cycles", [0, 3], [0, 1, 2], [1, 1, 0], numbers=[1])], "even total"),
        ([step("cycles", [0, 1], [0], [1], numbers=[1])], "not a closed cycle"),
        ([step("cycles", [0, 3], [0, 1, 2], [1, 1, 1], numbers=[-1])], "one weight"),
        ([step("merge", [0, 2], [0, 1], [0, 0, 0])], "does not lie within"),
        ([step("merge", [0, 4], [0, 1, 2, 0], [0, 0, 0])], "a variable twice"),
        ([step("merge", [0, 3], [0, 1, 2], [0, 0])], "one host per table"),
        ([step("shift", [0, 1], [0], [0], [0], numbers=[-math.inf, 0])], "not a number"),
        ([step("eliminate", [0], [0, 1], [1], [0, 1, 1, 1])], "a variable that is eliminated"),
        ([step("substitute", [0], [0], [0, 2], [0, 1], [0, 0, 0])], "not determined"),
        ([step("dominate", [0], [-1])], "reason does not hold"),
        ([step("dominate", [0, 1], [1, 0])], "reason does not hold"),
        ([step("restate", numbers=[-math.inf] * 12)], "forbids an entry"),
        ([step("restate", numbers=[-1e308] * 12)], "not a number"),
        ([step("mirror", [0, 2])], "one state"),
        ([step("branch", [6])], "state that does not exist"),
        ([step("search", *LINKS, [], [ENTER, 1, 0, CLOSE], numbers=[1])], "not open"),
        ([step("search", *LINKS, [], [ENTER, 0, PART, LEAVE], numbers=[1])], "out of place"),
        ([step("search", *LINKS, [], [ENTER, 0, BRANCH, 0, CLOSE], numbers=[1])], "does not end"),
        ([step("search", *LINKS, [], [LIMIT, 2**60], numbers=[1])], "too large to be exact"),
        ([step("search", *LINKS, [], [], numbers=[3])], "power of two"),
        ([step("semidefinite", [], numbers=[0] * 3)], "too few diagonals"),
        ([step("semidefinite", [0, 2, 4], numbers=[0] * 4 + [-1])], "one weight"),
        ([step("nogoods", [0], [0, 1], [4], numbers=[1, 9])], "variables of its table"),
        ([step("pack", [1], numbers=[1])], "applies to nogoods only"),
        ([NOGOODS, step("mirror", [0])], "applies to tables only"),
        ([step("mirror", [0]), step("expand")], "after the tables have changed"),
        ([NOGOODS, step("prices", [], [0, 2], [0, 2], numbers=[1])], "states that agree"),
        ([NOGOODS, step("colouring", [0, 1, 2], [0, 0, 9], numbers=[1])], "no packing"),
        ([NOGOODS, step("cores", [CORE], [0, 2], [5, 6], numbers=[1])], "does not follow"),
        ([NOGOODS, step("cores", [CORE], [0, 2], [11, -11], numbers=[1])], "no meaning"),
        ([NOGOODS, step("cores", [CORE, COUNT], [0, 2, 7], [5, -5, 0, 0, 2, 2, 6], numbers=[1, 0])], "twice"),
        ([LEAF, LEAF], "after the last leaf"),
        ([step("guess")], "no known kind"),
    ],
)
def test_a_step_that_does_not_apply_is_named(steps, cause):
    verdict = verdict_of(TRIANGLE, *steps, LEAF)
    assert (verdict.valid, verdict.upper_bound) == (False, 3)
    assert verdict.reason.startswith(f"step {len(steps)} ({steps[-1].kind})")
    assert cause in verdict.reason


def test_a_clause_that_does_not_follow_is_not_learnt():
    wishful = step("cores", [0, CORE], [0, 2, 3], [5, 0, 5], numbers=[0, 1])
    assert "does not follow" in verdict_of(TRIANGLE, NOGOODS, wishful, LEAF).reason


def test_bounds_hold_in_exact_arithmetic():
    rng = np.random.default_rng(0)
    for seed in range(150):
        tables = rng.normal(size=(3, 2, 2))
        case, scale = rescaled(
            Case([2] * 3, [(scope, table) for (scope, _), table in zip(TRIANGLE.factors, tables, strict=True)]), rng
        )
        amounts = rng.normal(size=8) * scale * 10.0 ** (seed % 20 - 4)
        shift = step("shift", [0, 1, 2], [0, 1], [0, 0, 1, 2], [0, 1, 1, 0], numbers=amounts)
        steps = [
            [shift, step("eliminate", [0, 1, 2], [0, 2, 3, 3], [1, 2, 2], [0, 1, 0, 0, 1, 1, 2, 3])],
            [shift, step("merge", [0, 3], [2, 0, 1], [0] * 5)],
            [step("excerpt", [0, 1, 0], [2, 0, 1], numbers=amounts[:6]), step("merge", [0, 3], [2, 0, 1], [0] * 6)],
        ]
        verdict = verdict_of(case, *steps[seed % 3], LEAF)
        assert verdict.valid
        assert Fraction(verdict.upper_bound) >= exact_optimum(case)
        assert verdict.upper_bound <= case.optimum() + 1e-13 * (np.abs(amounts).sum() + scale) + 1e-320


def test_a_huge_cluster_is_refused_before_it_is_allocated():
    case = Case([10] * 30, [([0], np.arange(10.0))])
    for count in 12, 30:
        with pytest.raises(mapsolve.LimitError, match="checking the certificate would need"):
            verdict_of(case, step("merge", [0, count], range(count), [0]), LEAF)
