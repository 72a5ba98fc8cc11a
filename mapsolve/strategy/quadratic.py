"""Starting the engines for binary pairwise models."""

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.runtime.problem import Problem, Steps
from mapsolve.strategy.scheduler import Scheduler

# Average degrees above which the semidefinite bound earns its time, and below which flows and cycle cuts do.
_DENSE_DEGREE, _SPARSE_DEGREE = 6.5, 12
_MOST_DENSE_SPINS = 1000


def _degree(model: FlatModel) -> float:
    return 2 * np.count_nonzero(model.arities == 2) / model.variable_count


def is_dense(model: FlatModel) -> bool:
    return _degree(model) > _DENSE_DEGREE and model.variable_count <= _MOST_DENSE_SPINS


def is_sparse(model: FlatModel) -> bool:
    return _degree(model) < _SPARSE_DEGREE


def add_quadratic_engines(scheduler: Scheduler, problem: Problem) -> None:
    model = problem.model
    trust = 0.05 if model.ranges.has_zeros else 1.0  # A penalty in place of a zero weakens both relaxations.
    if is_dense(model):
        from mapsolve.engines.semidefinite import semidefinite_search
        from mapsolve.engines.tree import Tree
        from mapsolve.relaxation.spins import spin_form

        tree, form = Tree(problem, problem.bound), spin_form(model)
        for thread in range(scheduler.threads):
            scheduler.add(semidefinite_search(tree, form, problem.limits.seed + thread), problem, 10 * trust, 6 * trust)
    if is_sparse(model):
        scheduler.add(_cut_then_branch(scheduler, problem, 4 * trust), problem, 20, 4 * trust)


def _cut_then_branch(scheduler: Scheduler, problem: Problem, least_share: float) -> Steps:
    from mapsolve.engines.cuts import CutRounds, branch_and_cut, cut_root
    from mapsolve.engines.tree import Tree
    from mapsolve.relaxation.cut_program import CutProgram
    from mapsolve.relaxation.spins import spin_form

    root = CutRounds(CutProgram(spin_form(problem.model), problem.limits.stop))
    yield from cut_root(problem, root)
    tree = Tree(problem, problem.bound)
    for _ in range(scheduler.threads):
        scheduler.add(branch_and_cut(tree, root), problem, 20, least_share)
