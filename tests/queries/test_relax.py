"""The relaxations, and the theorems about them."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest
from oracle import Case, random_case
from watched import tangled_case

import mapsolve
from mapsolve import generate, relax
from mapsolve.engines import simplex
from mapsolve.relaxation.splits import SplitGraph

HIERARCHY = ["singleton", "local", "cycle", "clusters-3", "clusters-4", "junction-tree"]


def optimum(model, evidence=None):
    return pytest.approx(mapsolve.solve(model, evidence, method="ve").log_value, abs=1e-7)


def test_bounds_are_ordered_and_end_at_the_optimum():
    cases = [*map(random_case, range(40)), *(tangled_case(seed, variables=7, arity=2 + seed % 2) for seed in range(40))]
    for case in cases:
        bounds = [relax(case.model, name, case.evidence).bound for name in HIERARCHY]
        assert all(high >= low - 1e-7 - 1e-10 * abs(low) for high, low in itertools.pairwise(bounds) if low > -np.inf)
        assert bounds[-1] == pytest.approx(case.optimum(), rel=1e-10, abs=1e-7)


@pytest.mark.parametrize("seed", range(8))
class TestTheorems:
    def test_local_is_tight_on_trees_and_attractive_binary_models(self, seed):
        for model in generate.tree(30, states=4, seed=seed), generate.complete(8, kind="attractive", seed=seed):
            relaxation = relax(model)
            assert relaxation.integral
            assert relaxation.bound == optimum(model)

    def test_local_vertices_are_half_integral_and_their_integral_part_persists(self, seed):
        model = generate.grid(7, coupling=1.5, seed=seed)
        relaxation = relax(model)
        assert relaxation.fractional
        assert np.allclose(2 * relaxation.values, np.round(2 * relaxation.values))
        decided = {name: int(weights.argmax()) for name, weights in relaxation.marginals.items() if weights.max() > 0.9}
        assert mapsolve.solve(model, decided).log_value == optimum(model)

    def test_cycle_is_tight_on_planar_ising_models_without_a_field(self, seed):
        model = generate.grid(6, field=0, seed=seed)
        assert relax(model).bound > relax(model, "cycle").bound == optimum(model)

    def test_cycle_equals_all_triangles_on_a_complete_binary_graph(self, seed):
        model = generate.complete(9, kind="repulsive", field=0.3, seed=seed)
        assert relax(model, "cycle").bound == pytest.approx(relax(model, itertools.combinations(range(9), 3)).bound)


@pytest.mark.parametrize("seed", [153, 389])
def test_cuts_on_large_log_values(seed):
    case = tangled_case(seed, variables=7, arity=3, density=2 + seed % 3)
    assert case.optimum() <= relax(case.model, "cycle").bound < relax(case.model).bound


def test_singleton_can_be_weaker_than_local():
    model = Case([2, 2], [([0, 1], np.eye(2)), ([1, 0], 1 - np.eye(2))]).model
    assert [relax(model, name).bound for name in ("singleton", "local")] == pytest.approx([2, 1])


def test_cycles_close_a_gap_without_pairwise_factors():
    differ = np.repeat(1 - np.eye(2)[:, :, None], 2, axis=2)
    model = Case([2] * 6, [(scope, differ) for scope in [(0, 1, 3), (1, 2, 4), (2, 0, 5)]]).model
    assert [relax(model, name).bound for name in ("local", "cycle", [[0, 1, 2]])] == pytest.approx([3, 2, 2])
    assert sorted(relax(model, "cycle").cycles[0]) == [(0, 1), (0, 2), (1, 2)]


def test_multipliers_solve_the_dual():
    model = generate.grid(4, states=3, coupling=2)
    for relaxation in relax(model, "local", {0: 1}), mapsolve.solve(model, {0: 1}, method="lp").relaxation:
        program, multipliers = relaxation.program, relaxation.multipliers
        assert (multipliers @ program.matrix >= program.objective - 1e-9).all()
        assert multipliers @ program.rhs + program.constant == pytest.approx(relaxation.bound)
        assert relaxation.values @ program.objective + program.constant == pytest.approx(relaxation.bound)
        assert relaxation.marginals[0].tolist() == [0, 1, 0]


def test_stopped_cuts_keep_their_progress(monkeypatch):
    model, rounds, violated = generate.complete(20), itertools.count(), SplitGraph.violated
    local, cycle = relax(model).bound, relax(model, "cycle").bound

    def exhausting(graph, values):
        if next(rounds) == 4:
            raise MemoryError
        return violated(graph, values)

    monkeypatch.setattr(SplitGraph, "violated", exhausting)
    stopped = relax(model, "cycle")
    assert stopped.stopped_by == "memory_limit"
    assert cycle < stopped.bound < local - 1


def test_a_stopped_relaxation_keeps_a_valid_bound():
    model = generate.grid(12)
    relaxation = relax(model, "clusters-5", time_limit=0.2)
    assert (relaxation.stopped_by, relaxation.integral) == ("time_limit", None)
    assert relaxation.bound >= mapsolve.solve(model).log_value


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("clusters-0", "unknown"),
        ([[0, 0]], "twice"),
        ([["x"]], "no variable"),
        (3, "name"),
        ("junction-tree", "memory"),
    ],
)
def test_refusals(name, cause):
    with pytest.raises(mapsolve.MapsolveError, match=cause):
        relax(generate.grid(40), name)


def test_a_users_own_highs_with_other_threads_does_not_clash():
    def users_thread():
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("threads", 2)
        highs.addVars(1, np.zeros(1), np.ones(1))
        before = highs.run()
        bound = mapsolve.relax(generate.chain(5), "local").bound
        return before, bound, highs.run()

    with ThreadPoolExecutor(1) as pool:
        before, bound, after = pool.submit(users_thread).result()
    assert before == after == highspy.HighsStatus.kOk
    assert bound == pytest.approx(mapsolve.solve(generate.chain(5)).log_value)


def test_the_first_order_route_gives_the_simplex_bound_and_a_vertex(monkeypatch):
    cases = [(case.model, case.evidence) for case in [*map(random_case, range(25)), *map(tangled_case, range(3))]]
    cases += [(generate.complete(7, kind="repulsive", field=0.1, seed=seed), None) for seed in (0, 2)]
    expected = [relax(model, "clusters-3", evidence) for model, evidence in cases]
    monkeypatch.setattr(simplex, "_LEAST_NONZEROS_FOR_PDLP", 1)
    for (model, evidence), plain in zip(cases, expected, strict=True):
        relaxation = relax(model, "clusters-3", evidence)
        assert relaxation.bound == pytest.approx(plain.bound, rel=1e-9, abs=1e-7)
        if plain.bound > -np.inf:
            program, values = relaxation.program, relaxation.values
            assert program.matrix @ values == pytest.approx(program.rhs, abs=1e-7)
            assert program.objective @ values == pytest.approx(program.objective @ plain.values, rel=1e-9, abs=1e-7)
            used = program.matrix.toarray()[:, values > 1e-7]
            assert not used.size or np.linalg.matrix_rank(used) == used.shape[1]
    assert relaxation.fractional
