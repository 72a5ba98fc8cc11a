import itertools

import numpy as np
import pytest
from oracle import Case, grid_case
from watched import Watched, tangled_case

from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.cuts import CutRounds, branch_and_cut, cut_root
from mapsolve.engines.search import search
from mapsolve.engines.semidefinite import SemidefiniteSearch
from mapsolve.engines.tree import Tree
from mapsolve.relaxation.cut_program import CutProgram
from mapsolve.relaxation.spins import spin_form


def searching(watched):
    ascent = DualAscent(watched.problem, direct=True)
    return search(Tree(watched.problem, ascent.bound), ascent.dual, ascent.bound, splits=ascent.can_shift_tables)


@pytest.mark.parametrize(("variables", "states", "arity"), [(10, 2, 7), (9, 2, 4), (9, 3, 3), (9, 4, 2), (4, 16, 2)])
def test_search_proves_the_optimum(variables, states, arity):
    for seed in range(50):
        watched = Watched(tangled_case(seed, variables, states, arity), brute_force=True)
        watched.assert_proves(searching(watched))


def flower(seed, petals, size, arity):
    """Tangled cases that have nothing in common but their first two variables."""
    case = tangled_case(seed, size, 2, arity, density=4)
    rng, factors = np.random.default_rng(seed), []
    for petal in range(petals):
        names = np.r_[0, 1, 2 + petal * (size - 2) + np.arange(size - 2)]
        factors += [(names[scope].tolist(), rng.permuted(table)) for scope, table in case.factors]
    return Case([2] * (2 + petals * (size - 2)), factors)


@pytest.mark.parametrize("arity", [2, 3])
def test_search_proves_the_optimum_of_models_that_fall_apart(arity):
    for seed in range(80):
        watched = Watched(flower(seed, 3, 6, arity), brute_force=True)
        watched.assert_proves(searching(watched))


def test_independent_parts_add_to_the_work_and_do_not_multiply_it():
    for seed in range(8):
        watched = Watched(flower(seed, 40, 10, 2))
        watched.assert_proves(itertools.islice(searching(watched), 60))


def test_two_searches_share_one_tree():
    for seed in range(10):
        watched = Watched(tangled_case(seed, 20, 3, 2, density=4))
        ascent = DualAscent(watched.problem)
        tree = Tree(watched.problem, ascent.bound)
        first, second = (search(tree, ascent.dual, ascent.bound) for _ in range(2))
        watched.assert_proves(zip(first, second, strict=False))


def spin_case(seed, density):
    """The quadratic engines leave models with extreme entries to the others, so these have none."""
    case = tangled_case(seed, 13, 2, 2, density)
    return Case(case.sizes, [(scope, np.where(table == -1e20, -np.inf, table)) for scope, table in case.factors])


@pytest.mark.parametrize("density", [2, 8])
def test_branch_and_cut_proves_the_optimum(density):
    for seed in range(25):
        watched = Watched(spin_case(seed, density), brute_force=True)
        if watched.optimum > -np.inf:
            root = CutRounds(CutProgram(spin_form(watched.problem.model)))
            watched.run(cut_root(watched.problem, root), seed % 3)
            tree = Tree(watched.problem, watched.problem.bound)
            watched.assert_proves(zip(branch_and_cut(tree, root), branch_and_cut(tree, root), strict=False))


@pytest.mark.parametrize("with_triangles", [False, True])
@pytest.mark.parametrize("density", [2, 8])
def test_semidefinite_search_proves_the_optimum(density, with_triangles):
    for seed in range(25):
        watched = Watched(spin_case(seed, density), brute_force=True)
        if watched.optimum > -np.inf:
            problem = watched.problem
            shared = SemidefiniteSearch(
                Tree(problem, problem.bound), spin_form(problem.model), with_triangles=with_triangles
            )
            watched.assert_proves(zip(shared.steps(seed), shared.steps(seed + 1), strict=False))


@pytest.mark.parametrize("seed", [1023, 1072, 1096, 1321])
def test_semidefinite_bounds_hold_where_a_huge_penalty_drowns_the_rest(seed):
    watched = Watched(tangled_case(seed, 12, 2, 2, 6), brute_force=True)
    problem = watched.problem
    assert problem.model.values.min() <= -1e20
    watched.run(SemidefiniteSearch(Tree(problem, problem.bound), spin_form(problem.model)).steps(0), 150)


def test_cuts_close_a_frustrated_grid_that_ascent_leaves_open():
    grid = grid_case(0, 12, 12, coupling=8)
    spin_glass = [(scope, table if len(scope) == 1 else table[0, 0] * np.eye(2)) for scope, table in grid.factors]
    watched = Watched(Case(grid.sizes, spin_glass))
    assert watched.run(DualAscent(watched.problem).climb()).gap > 1
    root = CutRounds(CutProgram(spin_form(watched.problem.model)))
    assert watched.run(cut_root(watched.problem, root), 40).status == "optimal"


@pytest.mark.parametrize("seed", range(12))
def test_search_halves_ordered_states(seed):
    rng, gaps = np.random.default_rng(seed), np.abs(np.subtract.outer(range(14), range(14)))
    factors = [([variable], rng.normal(size=14)) for variable in range(5)]
    for scope in zip(*np.triu_indices(5, 1), strict=True):
        factors.append((list(scope), -rng.uniform(0.5, 2) * (rng.integers(3, 9) - gaps).clip(0)))
    watched = Watched(Case([14] * 5, factors))
    watched.assert_proves(searching(watched))
