"""Starting the engines for packings: models that choose among states which exclude each other."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mapsolve.model.flat import LINEAR, NOGOOD, SPARSE, TABLE, FlatModel
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.relaxation.packing import (
    Packing,
    as_packing,
    may_have_safe_states,
    mildest_penalty,
    packing_steps,
    spin_packing,
)
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.runtime.tuning import Tuning
from mapsolve.strategy.scheduler import Scheduler

if TYPE_CHECKING:
    from mapsolve.engines.packing_search import PackingSearch

_BYTES_PER_PACKED, _BYTES_PER_PAIR = 100, 4  # Per state in a clash, and per pair of items.


def pack_when_possible(scheduler: Scheduler, problem: Problem) -> Steps:
    """At once if each variable has a state that clashes with nothing. Otherwise once the best assignment shows that
    no factor of several variables can afford a penalty. Any model may be given."""
    tuning = problem.tuning
    model = problem.model
    if (
        model.counts.largest_size > 2
        or model.arities @ (model.arities - 1) < tuning.dense_packing * model.variable_count**2
    ):
        yield Pause(tuning.sparse_packing_delay)
    size = _packed_size(model)
    if problem.certified and LINEAR in model.kind_codes:
        return
    if size > tuning.most_packed or not problem.limits.memory.allows(_BYTES_PER_PACKED * size):
        return
    if early := _evident_packing(problem):
        _add_cliques(scheduler, problem, early)
        yield _search(scheduler, problem, early)
        if early.clashes.all_forbid:
            return
    penalty = mildest_penalty(model, model.ceiling - problem.bound)
    for wait in 1e6 * 1.5 ** np.arange(40):
        if model.ceiling - problem.bound >= penalty:
            return
        if model.ceiling - problem.cutoff < penalty:
            if packing := as_packing(model, problem.cutoff):
                _add_cliques(scheduler, problem, packing)
                yield 0 if early else _search(scheduler, problem, packing)
            return
        yield Pause(wait)


def _evident_packing(problem: Problem) -> Packing | None:
    model = problem.model
    if may_have_safe_states(model):
        return as_packing(model, problem.cutoff)
    has_spins = is_binary_pairwise(model) and not model.ranges.has_zeros
    return spin_packing(model, problem.cutoff) if has_spins and not problem.certified else None


def _packed_size(model: FlatModel) -> float:
    if not set(model.kind_codes) <= {NOGOOD, SPARSE, LINEAR}:
        return math.inf
    lengths = np.diff(model.table_start)[model.table_of]
    return float(np.where(model.factor_kinds == TABLE, model.arities, 1) @ lengths)


def _is_mostly_rivals(packing: Packing, tuning: Tuning) -> bool:
    """Whether enough pairs of items exclude each other, beside all pairs and beside the clashes that colours miss."""
    clashes = packing.clashes
    exclusive = (clashes.limits == 1) & (clashes.costs == np.inf)
    sizes = np.append(clashes.sizes[exclusive], packing.siblings.sizes)
    pairs = int(sizes @ (sizes - 1)) / 2
    return pairs > max(tuning.least_rivals * len(packing.gains) ** 2 / 2, float(np.count_nonzero(~exclusive)))


def _search(scheduler: Scheduler, problem: Problem, packing: Packing) -> float:
    """The work of a trial of tabu search and search on bit sets, which then go on beside the other engines."""
    tuning = problem.tuning
    count, limits = len(packing.gains), problem.limits
    if count > tuning.most_searched or not _is_mostly_rivals(packing, tuning) or not limits.tuning.allows("bit sets"):
        return 0
    part_count = 1 if scheduler.threads == 1 else tuning.parts_per_thread * scheduler.threads
    if not limits.memory.allows((_BYTES_PER_PAIR + part_count / 2) * count**2):
        return 0
    from mapsolve.engines.packing_search import PackingSearch, push_items
    from mapsolve.relaxation.rivals import RivalGraph, degeneracy_order, rival_matrix

    rivals = rival_matrix(packing)
    graph = RivalGraph(packing, rivals, degeneracy_order(rivals, packing.gains))
    search, work = PackingSearch(problem, graph, part_count), 10.0 * count**2
    if not len(graph.clashes.limits) and limits.tuning.allows("packing tabu"):
        work += next(tabu := push_items(problem, graph, limits.seed), 0)
        scheduler.add(tabu, problem, *tuning.packing_tabu_share, engine="packing tabu", heuristic=True)
    for _ in search.steps():
        if search.work > (
            tuning.most_packing_trial if search.projected_work < tuning.short_search else tuning.least_packing_trial
        ):
            break
    # It finds assignments as well, so it takes the heuristics' time too, if it is about to end.
    for heuristic in [False] * scheduler.threads + [True]:
        _add_paced(scheduler, search, heuristic)
    return work + search.work


def _add_paced(scheduler: Scheduler, search: PackingSearch, heuristic: bool) -> None:
    """Its bound says little until the search ends, so the share follows the size of the tree."""

    tuning = search.problem.tuning

    def share() -> float:
        excess = max(1.0, search.projected_work / tuning.short_search)
        return max(
            tuning.bit_set_share[1],
            tuning.bit_set_share[0] * math.pow(excess, -2 if heuristic else -tuning.bit_set_fading),
        )

    def steps() -> Steps:
        for work in search.steps():
            task.share = task.least_share = share()
            yield work

    task = scheduler.add(steps(), search.problem, share(), share(), engine="bit sets", heuristic=heuristic)


def _add_cliques(scheduler: Scheduler, problem: Problem, packing: Packing) -> None:
    tuning = problem.tuning
    if packing.clashes.all_forbid and len(packing.clashes.items) < tuning.most_rivals * len(packing.gains) ** 2:
        steps = _cut_cliques(scheduler, problem, packing)
        scheduler.add(steps, problem, *tuning.clique_root_share, tuning.clique_delay, engine="cliques")


def _cut_cliques(scheduler: Scheduler, problem: Problem, packing: Packing) -> Steps:
    """The tree's share follows how much the cliques close, as each of its nodes costs what a hundred others do."""
    from mapsolve.engines.clique_program import CliqueProgram
    from mapsolve.engines.packing import add_cliques, branch_on_cliques
    from mapsolve.engines.scripts import Script
    from mapsolve.engines.tree import Tree

    root, before = CliqueProgram(packing), problem.bound
    tree = Tree(problem, problem.bound, Script(partial(packing_steps, problem.model, packing)))
    tree.close(packing.cutoff)
    yield from add_cliques(tree, root)
    if (margin := problem.margin) > 0:
        share = min(
            problem.tuning.most_clique_share, problem.tuning.clique_share * (1 + (before - problem.bound) / margin)
        )
        for _ in range(scheduler.threads):
            scheduler.add(branch_on_cliques(tree, root), problem, share, share / 6, engine="cliques")
