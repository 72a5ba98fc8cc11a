"""The search with a log of its updates, which the checker replays.

Both must come to the same numbers, so the tables are rounded up to whole multiples of a unit, whose sums are exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mapsolve.engines.ascent import DualAscent
from mapsolve.engines.search import search_by
from mapsolve.engines.tree import Tree
from mapsolve.kernels.search.depth_first import Search
from mapsolve.model.certificate import LEAF, Step, proof_of
from mapsolve.presolve.restriction import Unchanged
from mapsolve.relaxation.dual import MATRICES, Dual
from mapsolve.relaxation.spin_steps import losses_of
from mapsolve.runtime.problem import Problem, Reduced, Steps
from mapsolve.support.arrays import Ints, starts_of

_EXACT_UNITS = 2.0**52
_RAISED_SHARE = 2.0**-44  # Of an entry: more than the checker's rounding has raised it by.
_HEADROOM = 32  # How far a shift may drift, in margins.
_USUAL_LINKS = 14  # Per table. With more, a sum has more terms, and the unit must be larger.
_WORTH_ROUNDING_AGAIN = 1e-3  # The share of the margin for which the unit was chosen.


def logged_search(problem: Problem) -> Steps:
    """If the unit is too coarse to close the gap, it starts again once the margin has shrunk. Should it end first, no
    engine is left that could, so the solve stops."""
    while not problem.finished:
        depth, links = _depth(problem), _USUAL_LINKS
        while (ascent := _rounded(problem, depth, unit := _unit(depth, links))).dual.most_links > links:
            links = ascent.dual.most_links
        is_coarse = unit * problem.model.factor_count > problem.slack / 4
        for work in _search(ascent, unit):
            yield work
            if is_coarse and _depth(problem) < _WORTH_ROUNDING_AGAIN * depth:
                break
        else:
            if not problem.finished and _depth(problem) > depth / 2:
                problem.limits.stop.raised = True


def _depth(problem: Problem) -> float:
    """A loss that no assignment of interest reaches."""
    return min(
        problem.model.ceiling - problem.cutoff + problem.slack, 2 * float(problem.model.spreads.sum()) + problem.slack
    )


def _unit(depth: float, links: int) -> float:
    return max(2.0 ** math.frexp(depth * _HEADROOM * (links + 2) / _EXACT_UNITS)[1], math.ulp(0))


def _rounded(problem: Problem, depth: float, unit: float) -> DualAscent:
    """A dual without shifts, in which no entry that is allowed lies below the depth."""
    model, losses = problem.model, losses_of(problem.model)
    values = np.where(losses > -np.inf, np.ceil(losses.clip(-depth) * (1 - _RAISED_SHARE) / unit) * unit, -np.inf)
    table_start = starts_of(np.diff(model.table_start)[model.table_of])
    arrays = {"table_of": np.arange(model.factor_count), "table_start": table_start, "values": values}
    rounded = Unchanged(model.replace(**arrays, constant=model.ceiling))
    return DualAscent(Reduced(problem, rounded, proof=proof_of(Step("restate", (), values))), direct=True)


def _search(ascent: DualAscent, unit: float) -> Steps:
    problem, dual, log = ascent.problem, ascent.dual, list[Ints]()
    tree = Tree(problem, ascent.bound, lambda: _steps(dual, unit, log))
    kernel = Search(dual, ascent.bound, True, problem.limits.stop)
    # What falls further than all tables can lose is impossible, and the checker knows that too.
    kernel.start_log(log, unit, problem.model.spreads.sum() + unit)
    yield from search_by(tree, kernel)


def _steps(dual: Dual, unit: float, log: list[Ints]) -> Iterator[Step]:
    start, count = dual.regions.separator_start, dual.model.variable_count
    separators = start[count:] - count, dual.regions.separator_vars[count:]
    matrices, events = np.flatnonzero(np.isin(dual.layouts, MATRICES)), np.concatenate([start[:0], *log])
    yield Step("search", (*separators, dual.link_factor, dual.link_node, matrices, events), np.array([unit]))
    yield LEAF
