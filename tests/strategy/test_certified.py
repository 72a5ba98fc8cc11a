from collections import Counter
from functools import partial

import numpy as np
import pytest
from binary_cases import binary_case
from oracle import Case, complete_case, grid_case, random_case
from proofs import CASES, NO_ELIMINATION, certified_by, clause_case, packing_case, spin_case

import mapsolve
from mapsolve.runtime.tuning import tuned


def solve_and_verify(case, course=None, **options):
    solve = partial(certified_by, course) if course else partial(mapsolve.solve, certificate=True, threads=1)
    result = solve(case.model, case.evidence, **options)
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
def no_elimination():
    with tuned(**NO_ELIMINATION):
        yield


def test_one_flow_certifies_an_attractive_model(no_elimination):
    for seed in range(60):
        case = binary_case(seed, attractive=True)
        result, _ = solve_and_verify(case)
        case.assert_solved(result)
        assert case.model.compact.ranges.has_zeros or set(kinds_of(result)) <= {"merge", "shift", "leaf"}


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


def kinds_of(result):
    return Counter(step.kind for step in result.certificate.steps)


@pytest.mark.parametrize("course", CASES)
@pytest.mark.parametrize("threads", [1, 2])
def test_each_prover_justifies_its_bounds(course, threads):
    (make, kind), kinds = CASES[course], Counter()
    for seed in range(12 * threads - 12, 12 * threads):
        result, _ = solve_and_verify(case := make(seed), course, threads=threads)
        case.assert_solved(result)
        kinds += kinds_of(result)
    assert kinds[kind] > 2


@pytest.mark.parametrize("course", ["search", "cuts", "semidefinite"])
@pytest.mark.parametrize("scale", [1e-8, 1e3])
def test_provers_close_gaps_at_any_scale(course, scale):
    for seed in range(4):
        case = Case([2] * 9, [(scope, scale * table) for scope, table in spin_case(seed).factors])
        case.assert_solved(solve_and_verify(case, course)[0])


def test_shifts_that_cancel_large_costs_are_allowed_for():
    rng = np.random.default_rng(0)
    for seed in range(20):
        plain = grid_case(seed, 3, 4)
        factors = [
            (scope, np.round(table) - 1e14 * (rng.random(np.shape(table)) < 0.2)) for scope, table in plain.factors
        ]
        solve_and_verify(Case(plain.sizes, factors), "search")


def large_clause_model(seed):
    rng, model = np.random.default_rng(seed), mapsolve.FactorGraph()
    model.add_variables(40, 2)
    for _ in range(220):
        scope = rng.permutation(40)[: rng.integers(2, 4)].tolist()
        model.add_clause({variable: int(rng.integers(2)) for variable in scope}, penalty=int(rng.integers(1, 4)))
    return model


LARGER = {
    "search": mapsolve.generate.random_graph(60, 6, states=3, seed=1),
    "ascent": mapsolve.generate.potts(14, states=3, seed=2),
    "cuts": mapsolve.generate.random_graph(70, 10, field=0.1, seed=1),
    "semidefinite": mapsolve.generate.complete(70, field=0.1, seed=1),
    "cores": large_clause_model(0),
    "covering": clause_case(1, count=14, rows=2).model,
    "bit sets": packing_case(1, 120, soft=True).model,
    "cliques": packing_case(1, 80).model,
}


@pytest.mark.parametrize("course", LARGER)
def test_every_bound_on_the_way_is_certified(course):
    """A gap stops the solve at once, so each of these leaves an unfinished tree or list of cores."""
    history, model = [], LARGER[course]
    final = certified_by(course, model, on_progress=history.append)
    assert mapsolve.verify(model, final.certificate).status == "optimal"
    gaps = sorted({each.upper_bound - each.log_value for each in history} - {np.inf})
    for gap in gaps[1 :: len(gaps) // 5 + 1]:
        result = certified_by(course, model, gap=gap)
        verdict = mapsolve.verify(model, result.certificate)
        assert verdict.valid, verdict.reason
        assert final.log_value - 1e-9 <= verdict.upper_bound <= result.upper_bound + 1e-6


def test_a_knapsack_too_large_as_tables_is_certified_by_its_prices():
    rng, model = np.random.default_rng(0), mapsolve.FactorGraph()
    weights = rng.integers(10**8, 10**9, 40)
    model.add_factors(model.add_variables(40, 2)[:, None], (weights / 1e8 + rng.random(40))[:, None] * [0, 1], log=True)
    model.add_linear({item: [0, int(weight)] for item, weight in enumerate(weights)}, at_most=int(weights.sum() // 2))
    with tuned(covering_trial=0, covering_presolves=0, most_chain_bytes=1e6):
        result = mapsolve.solve(model, certificate=True)
    assert mapsolve.verify(model, result.certificate).status == "optimal"
    assert result.log_value == pytest.approx(mapsolve.solve(model).log_value)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (mapsolve.generate.bayesian_network(100, 3), "search"),
        (mapsolve.generate.complete(45, field=0.1), "semidefinite"),
        (mapsolve.generate.grid(30, coupling=3), "cycles"),
    ],
)
def test_a_model_too_wide_for_elimination_is_closed(model, kind):
    result = mapsolve.solve(model, certificate=True, threads=1)
    assert mapsolve.verify(model, result.certificate).status == "optimal"
    assert kinds_of(result)[kind]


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


def test_a_proof_does_without_what_does_not_fit_or_is_refused():
    model = complete_case(0, 4, 14).model
    result = mapsolve.solve(model, certificate=True, threads=1, memory_limit="150K")
    assert mapsolve.verify(model, result.certificate).status == result.status == "optimal"
    with pytest.raises(mapsolve.LimitError, match="above the memory limit"):
        mapsolve.solve(model, certificate=True, memory_limit="10K")
