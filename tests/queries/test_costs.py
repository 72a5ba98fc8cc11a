"""Every query on cost files: a limit on the total, and large costs beside small ones, against exact arithmetic."""

import itertools
import math
from contextlib import nullcontext, suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from distributions import assert_marginals, log_sum, marginal, posterior
from oracle import Case, exact_joint, mixed_case, random_case

import mapsolve
from mapsolve.queries import distribution, ranking

CASES = Path(__file__).parents[1] / "cases"
TRIANGLE = Case(
    [2] * 3, [*((pair, -1e20 * np.eye(2)) for pair in itertools.combinations(range(3), 2)), ([0], np.log([0.2, 0.8]))]
).model


def sum_checks(model, evidence, joint, soft=None):
    """A function per query that compares it with the log values in `joint`, which may lack a common constant."""
    given, chances = {"soft_evidence": soft}, posterior(joint)

    def marginals(found):
        assert_marginals(found.arrays, joint, 1e-6 if found.exact else 1)

    def probability():
        found = mapsolve.probability(model, {0: 0}, evidence, **given)
        assert found == pytest.approx(chances[0].sum(), abs=1e-6)

    def joint_marginal():
        found = mapsolve.joint_marginal(model, [1, 0], evidence, **given).table
        assert found == pytest.approx(marginal(chances, [1, 0]), abs=1e-6)

    def marginal_map():
        found, sums = mapsolve.marginal_map(model, [1, 0], evidence, **given), marginal(chances, [1, 0])
        assert found.stopped_by == "precision" or sums[tuple(found.states)] == pytest.approx(sums.max(), abs=1e-5)

    def sample():
        assert (chances[tuple(mapsolve.sample(model, 50, evidence, **given).states.T)] > 1e-12).all()

    return [
        lambda: marginals(mapsolve.marginals(model, evidence, **given)),
        lambda: marginals(mapsolve.JunctionTree(model).marginals(evidence, **given)),
        lambda: marginals(mapsolve.belief_propagation(model, evidence, **given)),
        *(probability, joint_marginal, marginal_map, sample),
    ]


@pytest.mark.parametrize("is_small", [True, False])
@pytest.mark.parametrize("seed", range(24))
def test_a_limit_is_honoured_or_refused(seed, is_small, monkeypatch):
    plain = random_case(seed)
    case = Case(plain.sizes, [(scope, np.round(table, 1)) for scope, table in plain.factors], plain.evidence)
    model, evidence, totals = case.model, case.evidence, case.joint().round(1)
    if len(levels := np.unique(totals[totals > -np.inf])) < 2:
        return
    model.floor, model.objective_sign = float(levels[-min(len(levels), 2 + seed)]), -1
    joint, soft = np.where(totals > model.floor, totals, -np.inf), None
    assert mapsolve.solve_many(model, [evidence])[0].objective == -joint.max()
    if seed % 2:
        soft = {joint.ndim - 1: np.exp(np.arange(case.sizes[-1]))}
        joint = joint + np.arange(case.sizes[-1])
    if not is_small:
        monkeypatch.setattr(distribution, "_MOST_LISTED", 0)

    def partition():
        assert mapsolve.log_partition(model, evidence, soft_evidence=soft) == pytest.approx(log_sum(joint))
        assert mapsolve.JunctionTree(model).log_partition(evidence, soft_evidence=soft) == pytest.approx(log_sum(joint))

    def max_marginals():
        for variable, found in enumerate(mapsolve.max_marginals(model, evidence, soft_evidence=soft).arrays):
            assert found == pytest.approx(marginal(joint, [variable], np.max))

    for check in partition, max_marginals, *sum_checks(model, evidence, joint, soft):
        with nullcontext() if is_small else suppress(mapsolve.LimitError):
            check()
    lower, upper, exact = mapsolve.log_partition_bounds(model, evidence, soft_evidence=soft)
    assert lower - 1e-9 <= log_sum(joint) <= upper + 1e-9
    assert exact or not is_small


def test_a_limit_that_excludes_next_to_nothing_is_no_obstacle():
    model = mapsolve.FactorGraph()
    model.add_factors(model.add_variables(100, 2)[:, None], [0, -5], log=True)
    model.floor = -400
    assert mapsolve.log_partition(model) == pytest.approx(100 * np.log1p(np.exp(-5)))
    model.floor = -7
    for query in mapsolve.log_partition, mapsolve.marginals, mapsolve.belief_propagation:
        with pytest.raises(mapsolve.LimitError, match="limit on the total"):
            query(model)


def test_nothing_below_the_limit():
    model = mapsolve.read(CASES / "nothing-below-limit.wcsp")
    first, tree = model.variables.name(0), mapsolve.JunctionTree(model)
    answers = [mapsolve.marginal_map(model, [first]), mapsolve.top(model, 2), tree.solve()]
    answers += [*mapsolve.solve_many(model, [{}]), *mapsolve.cross_check(model).results.values()]
    assert {answer.status for answer in [*answers, mapsolve.tightness(model)]} == {"infeasible"}
    assert mapsolve.log_partition(model) == tree.log_partition() == -math.inf
    assert mapsolve.log_partition_bounds(model) == (-math.inf, -math.inf, True)
    for query in (
        *(mapsolve.marginals, mapsolve.max_marginals, mapsolve.belief_propagation, lambda _: tree.marginals()),
        *(lambda model: mapsolve.sample(model, 1), lambda model: mapsolve.sample(model, 1, method="gibbs")),
        *(lambda model: mapsolve.joint_marginal(model, [first]), lambda model: mapsolve.probability(model, {})),
    ):
        with pytest.raises(mapsolve.InputError, match="probability zero"):
            query(model)


def test_a_penalty_that_must_be_paid_leaves_a_small_factor_its_say():
    tree = mapsolve.JunctionTree(TRIANGLE)
    for found in mapsolve.marginals(TRIANGLE), tree.marginals():
        assert (found.exact, found[0][1]) == (True, pytest.approx(0.8))
    assert mapsolve.probability(TRIANGLE, {0: 1, 1: 0, 2: 0}) == pytest.approx(0.8 / 3)
    assert mapsolve.sample(TRIANGLE, 4000).states[:, 0].mean() == pytest.approx(0.8, abs=0.03)
    assert mapsolve.log_partition(TRIANGLE) == -1e20
    best = [tree.solve(), *mapsolve.solve_many(TRIANGLE, [{}]), mapsolve.marginal_map(TRIANGLE, [0])]
    assert {(each.status, each.states[0]) for each in [*best, *mapsolve.top(TRIANGLE, 3)]} == {("optimal", 1)}
    assert mapsolve.tightness(TRIANGLE, relaxations=["cycle"])["cycle"].tight is None


def test_whole_objectives_come_in_full():
    model = mapsolve.read(CASES / "two-levels.wcnf")
    names = model.variables.names()
    for result in *mapsolve.solve_many(model, [{}]), mapsolve.marginal_map(model, names):
        assert (result.status, repr(result.objective)) == ("optimal", "1000000000000003")
    ranked = mapsolve.top(model, 2)
    assert (ranked.status, ranked[0].objective) == ("optimal", 1000000000000003)
    assert "-1000000000000003" in str(mapsolve.cross_check(model, methods=["auto"]))


def test_costs_that_no_double_holds_are_not_called_exact(tmp_path):
    (path := tmp_path / "huge.wcnf").write_text(f"{2**60 + 1} 1 0\n{2**60} -1 0\n1 2 0\n")
    assert not mapsolve.marginals(path).exact
    assert not mapsolve.JunctionTree(path).marginals().exact
    assert mapsolve.marginal_map(path, [mapsolve.read(path).variables.name(0)]).stopped_by == "precision"
    assert mapsolve.solve_many(path, [{}])[0].stopped_by == "precision"


@pytest.mark.parametrize("seed", range(36))
def test_sums_beside_large_costs_are_right_or_not_called_exact(seed):
    case = mixed_case(seed)
    values = exact_joint(case)
    if (best := values.max()) == -math.inf:
        return
    joint = np.array([-math.inf if value == -math.inf else float(value - best) for value in values.flat])
    has_one_level = seed % 6 in (0, 5)
    for check in sum_checks(case.model, {}, joint.reshape(values.shape)):
        with nullcontext() if has_one_level else suppress(mapsolve.LimitError):
            check()
    assert mapsolve.marginals(case.model).exact if has_one_level else True
    lower, upper, _ = mapsolve.log_partition_bounds(case.model, work=40, search_seconds=1)
    assert lower <= float(best + Fraction(log_sum(joint))) <= upper or lower == upper == pytest.approx(float(best))


@pytest.mark.parametrize("eliminates", [True, False])
@pytest.mark.parametrize("seed", range(24))
def test_ranks_beside_large_costs_are_right_or_not_called_optimal(seed, eliminates, monkeypatch):
    if not eliminates:
        monkeypatch.setattr(ranking.Ranker, "eliminate", lambda *_, **__: False)
    case = mixed_case(seed)
    values = exact_joint(case)
    expected = sorted((value for value in values.flat if value > -math.inf), reverse=True)[:4]
    found = mapsolve.top(case.model, 4)
    assert len(found) == len(expected)
    for result, value in [*zip(found, expected, strict=True), *zip(mapsolve.solve_many(case.model, [{}]), expected)]:  # noqa: B905
        assert result.upper_bound >= float(value) - 1e-6
        assert result.stopped_by == "precision" or abs(values[tuple(result.states)] - value) <= 1e-6
    assert found.stopped_by is None or seed % 6 not in (0, 5)


def test_a_limit_counts_constraints_and_weights():
    model = mapsolve.FactorGraph()
    variables = model.add_variables(10, 2)
    model.add_count(variables, 1, at_least=4, penalty=0.3)
    model.add_factors(variables[:, None], [0, -0.1], log=True, weights=1 + variables % 3)
    model.floor = -0.9
    ones = np.array(list(np.ndindex(*[2] * 10)))
    tenths = 3 * (4 - ones.sum(axis=1)).clip(0) + ones @ (1 + variables % 3)
    assert mapsolve.log_partition(model) == pytest.approx(log_sum(-tenths[tenths < 9] / 10))
