"""Every method and query on factors with structure, against tables worked out from the definitions."""

import itertools
import math

import numpy as np
import pulp
import pytest
from scipy.special import logsumexp
from structured import KINDS, structured_case

import mapsolve
from mapsolve.model import decomposition
from mapsolve.model.limits import MemoryLimit

pytestmark = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def _chains_everywhere(monkeypatch):
    """Factors this small would be written out."""
    monkeypatch.setattr(decomposition, "SMALL_ENTRIES", 0)
    monkeypatch.setattr(decomposition, "_WORTH_A_CHAIN", math.inf)


def cases(kind, count):
    """Each with the log value of every assignment, given its evidence."""
    for seed in range(count):
        case = structured_case(seed, [kind], variables=6, states=3)
        joint, grid = np.zeros(case.sizes), np.indices(case.sizes)
        for scope, table in case.factors:
            joint = joint + np.asarray(table)[tuple(grid[list(scope)])]
        for variable, state in case.evidence.items():
            joint[grid[variable] != state] = -np.inf
        yield case, joint


def onto(joint, variable, reduce):
    return reduce(joint, axis=tuple(axis for axis in range(joint.ndim) if axis != variable))


def test_helpers_follow_from_the_assignment(kind):
    helpers = 0
    for case, _ in cases(kind, 12):
        flat = case.model.compact
        parts = decomposition.Decomposition(flat, MemoryLimit())
        helpers += parts.model.variable_count - flat.variable_count
        for states in np.random.default_rng(0).integers(flat.sizes, size=(40, 6)):
            assert parts.model.score(parts.project(states)) == pytest.approx(flat.score(states))
    assert helpers or kind == "noisy_max"


def test_methods(kind):
    for number, (case, joint) in enumerate(cases(kind, 12)):
        for method in ["ve", "ilp"][: 1 + (number < 6)]:
            case.assert_solved(mapsolve.solve(case.model, case.evidence, method=method))
        relaxed = mapsolve.solve(case.model, case.evidence, method="lp")
        assert relaxed.log_value - 1e-9 <= joint.max() <= relaxed.upper_bound + 1e-9
        case.assert_solved(mapsolve.JunctionTree(case.model, [3, 1, 5, 0, 2, 4]).solve(case.evidence))
        case.assert_solved(mapsolve.solve_many(case.model, [case.evidence])[0])
        case.assert_solved(certified := mapsolve.solve(case.model, case.evidence, certificate=True))
        verdict = mapsolve.verify(case.model, certified.certificate, case.evidence)
        assert (verdict.valid, verdict.status) == (True, certified.status)


def test_relaxations_are_ordered_and_end_at_the_optimum(kind):
    for case, joint in cases(kind, 8):
        levels = "singleton", "local", "cycle", "junction-tree"
        bounds = [mapsolve.relax(case.model, level, case.evidence).bound for level in levels]
        assert all(first >= second - 1e-6 for first, second in itertools.pairwise(bounds)), bounds
        assert bounds[-1] == pytest.approx(joint.max(), abs=1e-6)
        local = mapsolve.solve(case.model, case.evidence, method="lp").upper_bound
        assert joint.max() - 1e-9 <= local <= bounds[1] + 1e-6
        assert mapsolve.tightness(case.model, case.evidence).result.log_value == pytest.approx(joint.max())


@pytest.mark.filterwarnings("ignore:PULP_CBC_CMD is deprecated")
def test_programs_in_pulp_and_in_files(kind, tmp_path):
    import highspy

    for case, joint in cases(kind, 5):
        if joint.max() == -np.inf:
            continue
        program = mapsolve.integer_program(case.model, case.evidence)
        assert program.matrix.shape == (len(program.rows), len(program.columns))
        assert {name for column in program.columns for name in column.states} <= set(range(6))
        (problem := program.to_pulp()).solve(pulp.PULP_CBC_CMD(msg=False))
        assert case.model.log_value(program.decode(problem)) == pytest.approx(joint.max())
        for name, sign in ("p.lp", 1), ("p.mps", -1):
            program.write(tmp_path / name)
            (highs := highspy.Highs()).silent()
            highs.readModel(str(tmp_path / name))
            highs.run()
            assert sign * highs.getObjectiveValue() == pytest.approx(joint.max(), abs=1e-3)


def test_sums_and_max_marginals(kind):
    for case, joint in cases(kind, 15):
        model, evidence = case.model, case.evidence
        total = logsumexp(joint)
        assert mapsolve.log_partition(model, evidence) == pytest.approx(total)
        assert mapsolve.info(model, evidence).free_variables == 6 - len(evidence)
        if total == -np.inf:
            continue
        chances = np.exp(joint - total)
        for found in mapsolve.marginals(model, evidence), mapsolve.JunctionTree(model).marginals(evidence):
            for variable, own in enumerate(found.arrays):
                np.testing.assert_allclose(own, onto(chances, variable, np.sum), atol=1e-9)
        for variable, own in enumerate(mapsolve.max_marginals(model, evidence).arrays):
            np.testing.assert_allclose(own, onto(joint, variable, np.max), atol=1e-9)
        pair = chances.sum(axis=(2, 3, 4, 5))
        np.testing.assert_allclose(mapsolve.joint_marginal(model, [0, 1], evidence).table, pair, atol=1e-9)
        assert mapsolve.marginal_map(model, [0, 1], evidence).log_value == pytest.approx(total + np.log(pair.max()))
        lower, upper, _ = mapsolve.log_partition_bounds(model, evidence)
        assert lower - 1e-9 <= total <= upper + 1e-9
        assert len(mapsolve.belief_propagation(model, evidence, iterations=3).arrays) == 6


@pytest.mark.parametrize(("method", "count"), [("exact", 4000), ("gibbs", 400)])
def test_samples(kind, method, count):
    for case, joint in cases(kind, 4 if method == "exact" else 1):
        if joint.max() > -np.inf:
            options = {"burn_in": 20} if method == "gibbs" else {}
            rows = mapsolve.sample(case.model, count, case.evidence, method=method, **options).states
            assert (joint[tuple(rows.T)] > -np.inf).all()
            expected = onto(np.exp(joint - logsumexp(joint)), 0, np.sum)
            np.testing.assert_allclose(
                np.bincount(rows[:, 0], minlength=len(expected)) / count, expected, atol=3 / count**0.5
            )


@pytest.mark.parametrize("distance", [1, 3])
@pytest.mark.parametrize("by_solver", [False, True])
def test_top(kind, distance, by_solver, monkeypatch):
    if by_solver:
        monkeypatch.setattr("mapsolve.queries.top._Listing.rank", lambda _: False)
    for case, joint in cases(kind, 6):
        ranking, grid = mapsolve.top(case.model, 4, case.evidence, distance=distance), np.indices(joint.shape)
        for result in ranking:
            assert result.log_value == pytest.approx(joint.max()) == joint[tuple(result.states)]
            joint[(np.moveaxis(grid, 0, -1) != result.states).sum(axis=-1) < distance] = -np.inf
        assert len(ranking) == 4 or joint.max() == -np.inf
        assert ranking.stopped_by is None
