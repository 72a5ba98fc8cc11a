from collections import Counter

import numpy as np
import pytest
from binary_cases import binary_case
from oracle import Case, complete_case, grid_case, random_case
from proofs import hobble

import mapsolve
from mapsolve.strategy import certified, proof_search, proof_survey, proof_tactics


def solve_and_verify(case, **options):
    result = mapsolve.solve(case.model, case.evidence, certificate=True, threads=1, **options)
    verdict = mapsolve.verify(case.model, result.certificate, case.evidence)
    assert verdict.valid, verdict.reason
    assert verdict.status == result.status
    assert verdict.log_value == pytest.approx(result.log_value, rel=1e-14, abs=1e-12)
    return result, verdict


def test_small_models_are_certified():
    for seed in range(100):
        case = random_case(seed)
        case.assert_solved(solve_and_verify(case)[0])


@pytest.fixture
def no_elimination(monkeypatch):
    hobble(monkeypatch)


def test_one_flow_certifies_an_attractive_model(no_elimination):
    for seed in range(60):
        case = binary_case(seed, attractive=True)
        result, _ = solve_and_verify(case)
        case.assert_solved(result)
        assert [step.kind for step in result.certificate.steps if step.kind not in ("prune", "leaf")] in ([], ["shift"])


@pytest.mark.parametrize("penalty", [-1e9, -1e20])
def test_huge_penalties_do_not_drown_the_proof(no_elimination, penalty):
    for seed in range(10):
        case = complete_case(seed, 3)
        case = Case(case.sizes, [(scope, np.where(table < -1.3, penalty, table)) for scope, table in case.factors])
        result, _ = solve_and_verify(case)
        if case.optimum() > penalty / 2:
            case.assert_solved(result)
        else:  # A penalty must be paid, beside which the checker's sums lose the tolerance.
            assert result.log_value == pytest.approx(case.optimum(), rel=1e-13)


@pytest.mark.parametrize("patience", [0, 4])
def test_every_kind_of_step_closes_gaps(monkeypatch, patience):
    hobble(monkeypatch, clusters=patience)
    kinds = Counter()
    for seed in range(45):
        case = [random_case(seed, density=3), complete_case(seed, 2), complete_case(seed, 3)][seed % 3]
        result, verdict = solve_and_verify(case)
        case.assert_solved(result)
        assert verdict.upper_bound >= verdict.log_value
        kinds.update(step.kind for step in result.certificate.steps)
    assert set(kinds) >= {"shift", "parity", "leaf", *(["merge", "prune"] if patience else ["branch"])}


def kinds_of(result):
    return Counter(step.kind for step in result.certificate.steps)


@pytest.mark.parametrize("kind", ["search", "semidefinite"])
@pytest.mark.parametrize("scale", [1, 1e-8, 1e5])
def test_one_search_closes_a_gap(monkeypatch, kind, scale):
    hobble(monkeypatch, **{kind: True})
    kinds = Counter()
    for seed in range(16):
        plain = complete_case(seed, 2 if kind == "semidefinite" else 3, 9)
        least = -2 if kind == "search" and seed % 2 else -np.inf
        factors = [(scope, np.where(table > least, scale * table, -np.inf)) for scope, table in plain.factors]
        case = Case(plain.sizes, factors, {0: 1} if seed % 3 == 0 else {})
        result, _ = solve_and_verify(case)
        case.assert_solved(result)
        kinds += kinds_of(result)
    assert kinds[kind] > 4
    assert scale > 1 or not kinds["branch"]


@pytest.mark.parametrize("kind", ["search", "semidefinite"])
@pytest.mark.parametrize("has_start", [False, True])
def test_a_search_bounds_the_optimum_that_the_scout_missed(monkeypatch, kind, has_start):
    hobble(monkeypatch, search=True, semidefinite=kind == "semidefinite")
    monkeypatch.setattr(certified.Scout, "run", lambda *_: None)
    for seed in range(5):
        case = complete_case(seed, 2 if kind == "semidefinite" else 3, 9)
        second_best = np.array(np.unravel_index(case.joint().argsort(axis=None)[-2], case.sizes))
        result = mapsolve.solve(case.model, certificate=True, start=second_best if has_start else None)
        verdict = mapsolve.verify(case.model, result.certificate)
        assert verdict.valid
        assert verdict.upper_bound == pytest.approx(case.optimum(), abs=1e-5)


def test_searches_that_fall_short_or_overrun_leave_a_true_proof(monkeypatch):
    hobble(monkeypatch, search=True, clusters=1)
    for name in "_PER_TABLE", "_PER_PAIR":
        monkeypatch.setattr(proof_survey, name, 0)
    monkeypatch.setattr(proof_survey, "_SAMPLE", 1)
    monkeypatch.setattr(proof_search, "_SURVEY_WORK", 0)
    monkeypatch.setattr(proof_search, "_MOST_EFFORT", 5e4)
    kinds = Counter()
    for seed in range(2):
        case = complete_case(seed, 3, 13)
        result, _ = solve_and_verify(case)
        case.assert_solved(result)
        kinds += kinds_of(result)
    assert kinds["branch"]
    assert kinds["search"]


def test_an_unfinished_semidefinite_tree_is_a_step(monkeypatch):
    hobble(monkeypatch, semidefinite=True)
    monkeypatch.setattr(proof_tactics, "_SEMIDEFINITE_WORK", 1e5)
    result, verdict = solve_and_verify(complete_case(0, 2, 30))
    assert (verdict.status, kinds_of(result)["semidefinite"]) == ("optimal", 1)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (mapsolve.generate.bayesian_network(100, 3), "search"),
        (mapsolve.generate.complete(45, field=0.1), "semidefinite"),
    ],
)
def test_a_model_too_wide_for_elimination_is_closed_without_a_branch(model, kind):
    result = mapsolve.solve(model, certificate=True, threads=1)
    assert mapsolve.verify(model, result.certificate).status == "optimal"
    assert (kinds_of(result)[kind], kinds_of(result)["branch"]) == (1, 0)


@pytest.mark.parametrize(
    ("scale", "offset", "closes"), [(1e-8, 0, True), (1, 1e6, True), (1e-7, 1e6, False), (1e9, 0, False)]
)
def test_scales_and_offsets(scale, offset, closes):
    """The checker's sums cannot resolve the tolerance of the last two, and the result says so."""
    plain = grid_case(0, 3, 3)
    case = Case(plain.sizes, [(scope, table * scale + offset) for scope, table in plain.factors])
    result, _ = solve_and_verify(case)
    assert (result.status, result.stopped_by) == (("optimal", None) if closes else ("feasible", "precision"))
    assert result.log_value == pytest.approx(case.optimum(), rel=1e-14)


def test_a_model_without_variables():
    assert solve_and_verify(Case([], [([], 2.0)]))[1].upper_bound == 2


def test_a_floor_above_the_optimum_is_certified_infeasible():
    case = grid_case(0, 3, 3)
    case.model.floor = case.optimum() + 0.1
    assert solve_and_verify(case)[1].status == "infeasible"


def test_a_grid_too_wide_for_elimination_is_closed_by_cycles():
    result, verdict = solve_and_verify(grid_case(1, 26, 26, coupling=3))
    assert verdict.status == "optimal"
    assert "parity" in {step.kind for step in result.certificate.steps}


def test_a_sparse_graph_that_cycles_leave_open_is_split_and_cut_again():
    model = mapsolve.generate.random_graph(150, 6, field=0.3, seed=1)
    result = mapsolve.solve(model, certificate=True, threads=1)
    assert mapsolve.verify(model, result.certificate).status == "optimal"
    assert kinds_of(result)["parity"] > kinds_of(result)["branch"] > 0


@pytest.mark.parametrize("options", [{"time_limit": 0}, {"time_limit": 0.4}, {"gap": 400}])
def test_a_stopped_run_certifies_its_bound(options):
    case = complete_case(0, 4, 30)
    result = mapsolve.solve(case.model, certificate=True, **options)
    verdict = mapsolve.verify(case.model, result.certificate)
    assert result.stopped_by == next(iter(options))
    assert verdict.valid
    assert verdict.log_value < verdict.upper_bound <= result.upper_bound + 1e-9


def test_other_methods_leave_no_certificate():
    with pytest.raises(mapsolve.InputError, match="comes from the method 'auto'"):
        mapsolve.solve(grid_case(0, 2, 2).model, method="ve", certificate=True)


def test_the_memory_limit_ends_a_proof_or_refuses_it():
    model = complete_case(0, 4, 14).model
    result = mapsolve.solve(model, certificate=True, threads=1, memory_limit="300K")
    assert (result.status, result.stopped_by) == ("feasible", "memory_limit")
    assert mapsolve.verify(model, result.certificate).upper_bound == pytest.approx(result.upper_bound)
    with pytest.raises(mapsolve.LimitError, match="above the memory limit"):
        mapsolve.solve(model, certificate=True, memory_limit="10K")
