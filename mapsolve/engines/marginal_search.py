"""Marginal MAP by branch and bound on the query variables.

Any order bounds the answer, since moving a maximum inside a sum only raises it, and so do mini-buckets. A node's
downward pass shows where its bound cheats: on the query variables whose best state depends on a summed one.
"""

from __future__ import annotations

from collections.abc import Generator
from functools import partial

import numpy as np

from mapsolve.elimination.minibuckets import MiniBuckets, usual_work
from mapsolve.engines.tree import Node, Tree
from mapsolve.runtime.marginal import MarginalProblem
from mapsolve.runtime.problem import Steps
from mapsolve.structure.orders import Plan, best_plan
from mapsolve.support.arrays import Ints, Mask

_NODE_WORK = 0.1  # What one node's bound may cost, as a share of the usual work of mini-buckets.
_TEMPERATURES, _ROUNDS = (0.5, 0.2, 0.1), 6  # Falling, so that the softened maxima come close to the real ones.
_PASS_WORK = 6  # Per table entry, for a pass up and down with its exponentials.


def tightened_buckets(problem: MarginalProblem, plan: Plan, most_work: float) -> Generator[float, None, MiniBuckets]:
    buckets = MiniBuckets(plan, problem.maximised, most_work, problem.limits.memory, problem.limits.stop)
    for temperature in _TEMPERATURES if buckets.is_split else ():
        buckets.tighten(_ROUNDS, temperature)
        yield (_ROUNDS + 1) * (_PASS_WORK * buckets.plan.work + 3 * problem.call_work)
    return buckets


def search_query(problem: MarginalProblem) -> Steps:
    most_work, relaxed = _NODE_WORK * usual_work(problem.model), []
    for plan in problem.constrained_plan, best_plan(problem.model, stop=problem.limits.stop):
        buckets = yield from tightened_buckets(problem, plan, most_work)
        relaxed.append((buckets.run().log_value, buckets))
    bound, buckets = min(relaxed, key=lambda pair: pair[0])
    tree = Tree(problem, min(bound, problem.bound))
    yield from tree.steps(partial(_expand, problem, tree, buckets))


def _live(problem: MarginalProblem, decisions: Ints) -> Mask:
    """A decision is a state that is ruled out."""
    live = np.ones(problem.model.state_start[-1], bool)
    live[decisions] = False
    return live


def _expand(
    problem: MarginalProblem, tree: Tree, buckets: MiniBuckets, _: float, decisions: Ints
) -> tuple[list[Node], float]:
    """Bound a node, score its likeliest states, and branch on the least certain of them."""
    live, starts, query = _live(problem, decisions), problem.model.state_start, problem.query
    elimination, work = buckets.run(live), _PASS_WORK * buckets.plan.work + problem.call_work
    if (bound := elimination.log_value) <= problem.cutoff:
        tree.close(bound)
        return [], work / 2
    beliefs = np.where(live, buckets.merged(elimination.marginals()), -1)
    certainty = np.maximum.reduceat(beliefs, starts[:-1])
    likeliest = np.flatnonzero(beliefs == np.repeat(certainty, problem.model.sizes))
    likeliest = likeliest[np.searchsorted(likeliest, starts[:-1])]
    problem.offer(states := likeliest[query] - starts[query])
    problem.suggest(states)
    work += problem.scoring_work
    undecided = query[np.add.reduceat(live, starts[:-1], dtype=np.int64)[query] > 1]
    if not len(undecided):
        tree.close(problem.score(states))
        return [], work
    variable = undecided[certainty[undecided].argmin()]
    own, chosen = np.arange(starts[variable], starts[variable + 1]), likeliest[variable]
    return [(bound, np.append(decisions, out)) for out in (chosen, own[live[own] & (own != chosen)])], work
