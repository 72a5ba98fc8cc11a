import itertools

import numpy as np
import pytest
from oracle import Case
from watched import Watched

import mapsolve
from mapsolve.engines.clique_program import CliqueProgram
from mapsolve.engines.packing import add_cliques, branch_on_cliques
from mapsolve.engines.tree import Tree
from mapsolve.relaxation.packing import Packing, mildest_penalty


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
        if 0 < margin < mildest_penalty(model, 0) and len((packing := Packing(model, margin)).gains):
            tree = Tree(problem, problem.bound)
            tree.close(problem.cutoff)
            watched.run(add_cliques(tree, root := CliqueProgram(packing)), seed % 3)
            watched.assert_proves(zip(branch_on_cliques(tree, root), branch_on_cliques(tree, root), strict=False))
            searched += 1
    assert searched > 25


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
