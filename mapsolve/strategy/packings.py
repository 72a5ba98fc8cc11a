"""Starting the engines for packings: models that choose among states which exclude each other."""

import numpy as np

from mapsolve.relaxation.packing import Packing, mildest_penalty
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.strategy.scheduler import Scheduler

_MOST_CLASHING = 0.3  # The share of pairs of items. Beyond it so few fit together that a plain search ends sooner.
_MOST_PACKED, _BYTES_PER_PACKED = 6e6, 100  # Entries times the widest scope, which bounds the states in clashes.


def pack_when_possible(scheduler: Scheduler, problem: Problem) -> Steps:
    """Start on cliques once the best assignment shows that no factor of several variables can afford a penalty."""
    model = problem.model
    size = model.entry_count * model.counts.largest_arity
    if size > _MOST_PACKED or not problem.limits.memory.allows(_BYTES_PER_PACKED * size):
        return
    yield Pause(3e6)
    penalty = mildest_penalty(model, model.ceiling - problem.bound)
    for wait in 1e6 * 1.5 ** np.arange(40):
        if model.ceiling - problem.bound >= penalty:
            return
        if (margin := model.ceiling - (cutoff := problem.cutoff)) < penalty:
            break
        yield Pause(wait)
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
