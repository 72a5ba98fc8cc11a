"""Starting the engines that suit only some models: binary pairwise ones, and packings."""

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.problems.problem import Problem, Steps
from mapsolve.relaxation.packing import Packing, mildest_penalty
from mapsolve.strategy.scheduler import Scheduler

# Average degrees above which the semidefinite bound earns its time, and below which flows and cycle cuts do.
_DENSE_DEGREE, _SPARSE_DEGREE = 6.5, 12
_MOST_DENSE_SPINS = 1000
_MOST_CLASHING = 0.3  # The share of pairs of items. Beyond it so few fit together that a plain search ends sooner.
_MOST_PACKED, _BYTES_PER_PACKED = 6e6, 100  # Entries times the widest scope, which bounds the states in clashes.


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


def pack_when_possible(scheduler: Scheduler, problem: Problem) -> Steps:
    """Start on cliques once the best assignment shows that no factor of several variables can afford a penalty."""
    model = problem.model
    size = model.entry_count * model.counts.largest_arity
    if size > _MOST_PACKED or not problem.limits.memory.allows(_BYTES_PER_PACKED * size):
        return
    yield 3e6
    penalty = mildest_penalty(model, model.ceiling - problem.bound)
    for wait in 1e6 * 1.5 ** np.arange(40):
        if model.ceiling - problem.bound >= penalty:
            return
        if (margin := model.ceiling - (cutoff := problem.cutoff)) < penalty:
            break
        yield wait
    else:
        return
    packing = Packing(model, margin)
    if len(packing.clash_items) < _MOST_CLASHING * len(packing.gains) ** 2:
        scheduler.add(_pack(scheduler, problem, packing, cutoff), problem, 2.5, 0.3)


def _pack(scheduler: Scheduler, problem: Problem, packing: Packing, cutoff: float) -> Steps:
    """The tree's share follows how much the cliques close, as each of its nodes costs what a hundred others do."""
    from mapsolve.engines.clique_program import CliqueProgram
    from mapsolve.engines.packing import add_cliques, branch_on_cliques
    from mapsolve.engines.tree import Tree

    root, tree, before = CliqueProgram(packing), Tree(problem, problem.bound), problem.bound
    tree.close(cutoff)
    yield from add_cliques(tree, root)
    if (margin := problem.margin) > 0:
        share = min(8, 0.6 * (1 + (before - problem.bound) / margin))
        for _ in range(scheduler.threads):
            scheduler.add(branch_on_cliques(tree, root), problem, share, share / 6)
