import itertools

import networkx
import numpy as np
import pytest
from oracle import Case
from watched import Watched, tangled_case

import mapsolve
from mapsolve.engines import packing_search
from mapsolve.engines.clique_program import CliqueProgram
from mapsolve.engines.packing import add_cliques, branch_on_cliques
from mapsolve.engines.packing_search import PackingSearch, push_items
from mapsolve.engines.tree import Tree
from mapsolve.relaxation.packing import as_packing, may_have_safe_states, mildest_penalty, spin_packing
from mapsolve.relaxation.rivals import RivalGraph, degeneracy_order, rival_matrix
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.tracker import Tracker
from mapsolve.runtime.tuning import Tuning
from mapsolve.strategy.packings import pack_when_possible
from mapsolve.strategy.scheduler import Scheduler


def exclusive_case(seed, variables, states, arity):
    """Joint factors only forbid, by zeros or by a large penalty. By the seed, each variable has a safe state."""
    rng = np.random.default_rng(seed)
    sizes, safe = rng.integers(2, states + 1, variables).tolist(), rng.random() < 0.5
    penalty, scale = rng.choice([-np.inf, -1e4, -1e20]), rng.choice([1, 1, 1e-7, 10])
    factors = [([v], scale * rng.normal(size=sizes[v]).round(seed % 5)) for v in rng.integers(variables, size=20)]
    for _ in range(3 * variables):
        scope = rng.permutation(variables)[: rng.integers(2, arity + 1)].tolist()
        forbidden = rng.random([sizes[variable] for variable in scope]) < (0.7 if safe else 0.08)
        forbidden &= np.indices(forbidden.shape).min(axis=0) > 0 if safe else True
        factors.append((scope, np.where(forbidden, penalty, 0) + rng.integers(3)))
    return Case(sizes, factors)


@pytest.mark.parametrize(("variables", "states", "arity"), [(14, 2, 2), (12, 2, 4), (8, 4, 2), (8, 3, 3)])
def test_cliques_prove_the_optimum(variables, states, arity):
    searched = 0
    for seed in range(50):
        case = exclusive_case(seed, variables, states, arity)
        watched = Watched(case, brute_force=True)
        problem, model = watched.tracker, watched.tracker.model
        rows = np.random.default_rng(seed).integers(model.sizes, size=(200, variables))
        problem.offer(max([0 * rows[0], *rows], key=model.score))
        margin = model.ceiling - problem.cutoff
        if (
            0 < margin < mildest_penalty(model, 0)
            and (packing := as_packing(model, problem.cutoff))
            and len(packing.gains)
        ):
            tree = Tree(problem, problem.bound)
            tree.close(problem.cutoff)
            watched.run(add_cliques(tree, root := CliqueProgram(packing)), seed % 3)
            watched.assert_proves(zip(branch_on_cliques(tree, root), branch_on_cliques(tree, root), strict=False))
            searched += 1
    assert searched > 25


def soft_case(seed, variables, states, arity):
    """The same, with penalties that are about as large as the gains."""
    case, rng = exclusive_case(seed, variables, states, arity), np.random.default_rng(seed)
    factors = [
        (scope, np.where(table < -1e3, table.max(initial=0) - rng.exponential(size=table.shape), table))
        for scope, table in case.factors
    ]
    return Case(case.sizes, factors)


def graph_of(packing):
    return RivalGraph(packing, rivals := rival_matrix(packing), degeneracy_order(rivals, packing.gains))


@pytest.mark.parametrize("make_case", [exclusive_case, soft_case, tangled_case])
@pytest.mark.parametrize(("variables", "states", "arity"), [(12, 2, 2), (11, 2, 4), (7, 4, 2), (7, 3, 3)])
def test_the_search_on_bit_sets_proves_the_optimum(make_case, variables, states, arity, monkeypatch):
    monkeypatch.setattr(packing_search, "_SLICE_WORK", 300)
    searched = 0
    for seed in range(30):
        watched = Watched(make_case(seed, variables, states, arity), brute_force=True)
        problem, model = watched.tracker, watched.tracker.model
        problem.offer(max(np.random.default_rng(seed).integers(model.sizes, size=(200, variables)), key=model.score))
        if not problem.finished and (packing := as_packing(model, problem.cutoff)) and len(packing.gains):
            search = PackingSearch(problem, graph_of(packing), 1 + seed % 3)
            gap = watched.run(search.steps()).gap
            assert gap <= 1e-6 + 1e-14 * packing.magnitude
            searched += 1
    assert searched > 12


def test_repelling_spins_are_packed_however_their_tables_are_written():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        factors = [([v], rng.choice([-1, 1]) * np.array([0, rng.uniform(0, 12)])) for v in range(11)]
        for pair in itertools.combinations(range(11), 2):
            shifts = rng.integers(3, size=(2, 1)) + rng.integers(3, size=2)
            factors.append((list(pair), shifts - rng.integers(3) * np.eye(2)))
        watched = Watched(Case([2] * 11, factors), brute_force=True)
        packing = spin_packing(watched.tracker.model, -np.inf)
        watched.assert_proves(PackingSearch(watched.tracker, graph_of(packing), 1).steps())
    assert spin_packing(Case([2, 2], [([0, 1], np.eye(2))]).model.flat, -np.inf) is None


def independent_sets(seed, count, density):
    """A model with a clause per edge, and its optimum by another library."""
    rng = np.random.default_rng(seed)
    graph, gains = networkx.gnp_random_graph(count, 1 - density, seed), rng.integers(1, [2, 100][seed % 2], count)
    networkx.set_node_attributes(graph, dict(enumerate(gains.tolist())), "weight")
    model = mapsolve.FactorGraph()
    items = model.add_variables(count, 2)
    model.add_factors(items[:, None], np.outer(gains, [0, 1]), log=True)
    for first, second in networkx.non_edges(graph):
        model.add_clause({first: 0, second: 0}, penalty=[None, 100][seed // 2 % 2])
    return model, networkx.max_weight_clique(graph)[1]


@pytest.mark.parametrize(("seed", "count", "density"), [(0, 64, 0.3), (1, 65, 0.2), (2, 100, 0.5), (3, 140, 0.5)])
def test_clauses_over_several_words_of_items_are_packed(seed, count, density):
    model, optimum = independent_sets(seed, count, density)
    problem = Tracker(model, {}, Limits())
    next(push_items(problem, graph_of(as_packing(problem.model, -np.inf)), seed))
    assert problem.value == optimum
    problem = Tracker(model, {}, Limits())
    list(PackingSearch(problem, graph_of(as_packing(problem.model, -np.inf)), 1 + seed).steps())
    assert (problem.result("test").status, problem.value) == ("optimal", optimum)


@pytest.mark.parametrize("engine", ["bit sets", "cliques"])
def test_limits_on_counts_are_packed(engine):
    for seed in range(15):
        rng, model = np.random.default_rng(seed), mapsolve.FactorGraph()
        items = model.add_variables(8, 3)
        model.add_factors(items[:, None], np.c_[np.zeros(8), rng.uniform(0, 5, (8, 2))], log=True)
        for most in 1, 1, 1, 2, 2, 3:
            model.add_count(rng.permutation(8)[:5].tolist(), [[1], [2], [1, 2]][rng.integers(3)], at_most=most)
        others = frozenset({"bit sets", "cliques"} - {engine})
        scheduler = Scheduler(problem := Tracker(model, {}, Limits(tuning=Tuning(switched_off=others))))
        scheduler.add(pack_when_possible(scheduler, problem), problem, 1, 1)
        scheduler.run()
        optimum = model.flat.scores(np.array(list(np.ndindex(*[3] * 8)))).max()
        assert (problem.result("test").status, problem.value) == ("optimal", pytest.approx(optimum))


def test_other_structure_is_declined():
    model = mapsolve.FactorGraph()
    items = model.add_variables(4, 2)
    model.add_count(items.tolist(), 1, at_least=1)
    assert as_packing(model.compact, -1.0) is None
    assert not may_have_safe_states(Case([2, 2], [([0, 1], np.eye(2))]).model.flat)


def test_the_mildest_penalty_is_of_any_joint_entry():
    table = [[0, -9], [-2, -np.inf]]
    model = Case([2, 2], [([0], np.array([0, -0.5])), ([0, 1], np.array(table))]).model.flat
    assert mildest_penalty(model, 0) == 2
    assert mildest_penalty(model, 10) <= 10


def test_auto_schedules_intervals_on_machines():
    """With unit gains, taking each interval by its end and putting it on the fullest machine that fits is optimal."""
    rng, machines = np.random.default_rng(0), 3
    starts = rng.uniform(0, 60, 120)
    ends = starts + rng.uniform(2, 12, 120)
    model = mapsolve.FactorGraph()
    jobs = model.add_variables(120, machines + 1)
    model.add_factors(jobs[:, None], [1] * machines + [0], log=True)
    overlaps = [(a, b) for a, b in itertools.combinations(jobs, 2) if starts[a] < ends[b] and starts[b] < ends[a]]
    model.add_factors(overlaps, 1 - np.diag([1] * machines + [0]))
    busy_until, taken = [0.0] * machines, 0
    for job in ends.argsort():
        if idle := [time for time in busy_until if time <= starts[job]]:
            busy_until[busy_until.index(max(idle))], taken = ends[job], taken + 1
    result = mapsolve.solve(model, threads=1)
    assert (result.status, result.log_value) == ("optimal", taken)
