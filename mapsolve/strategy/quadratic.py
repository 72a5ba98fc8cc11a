"""Starting the engines for pairwise models that work on a quadratic form."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.presolve.restriction import Restriction
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.runtime.parity import with_parity
from mapsolve.runtime.problem import Pause, Problem, Reduced, Steps
from mapsolve.strategy.scheduler import Scheduler

if TYPE_CHECKING:
    from mapsolve.engines.one_hot import OneHotSearch

# Average degrees above which the semidefinite bound earns its time, and below which flows and cycle cuts do.
_DENSE_DEGREE, _SPARSE_DEGREE = 6.5, 12
_MOST_DENSE_SPINS = 1000  # One node then takes a tenth of a second.
# Beyond, only the plain bound is affordable. It waits for about its own work, which is so much per pair of spins.
_MOST_PLAIN_SPINS, _PLAIN_DELAY = 2500, 150
_PROVABLE_SPINS = 300  # Beyond, the search seldom ends, and keeps its share only while its bound falls.
# Beside cuts, and without. The other engines have about 6 between them, and prove few of these models.
_SEARCH_SHARE, _SOLE_SHARE = 12, 40
_LEAST_DEGREE, _CUTS_HEAD_START = 4.5, 2e8  # From here a small model gets the search as well, once cuts have had a try.
_MOST_STATES = 1500  # A proof on one-hot vectors then takes half a second, and cannot be interrupted throughout.
_LEAST_DELAY, _DELAY_PER_ENTRY = 1e8, 1000  # Work for the other engines first, about half that of the trial.
_TRIAL_ROUNDS, _TRIAL_SHARE, _SPARE_SHARE = 18, 6, 0.2  # Its bound is seldom the best before the tenth round.
# What the best assignment loses, over what a random one does. Where most tables can have their way, as in frequency
# assignment, the bound on one-hot vectors is no better than the ceiling.
_LEAST_FRUSTRATION = 0.35


def _degree(model: FlatModel) -> float:
    return 2 * np.count_nonzero(model.arities == 2) / model.variable_count


def is_dense(model: FlatModel) -> bool:
    return _degree(model) > _DENSE_DEGREE and model.variable_count <= _MOST_DENSE_SPINS


def is_sparse(model: FlatModel) -> bool:
    return _degree(model) < _SPARSE_DEGREE


def without_mirror_images(problem: Problem) -> Problem:
    """If flipping all variables changes no factor, as in max-cut, the problem with its best connected one fixed."""
    model = problem.model
    mirrored = np.repeat(model.table_start[:-1] + model.table_start[1:] - 1, np.diff(model.table_start))
    if not np.array_equal(model.values, model.values[mirrored - np.arange(len(mirrored))]):
        return problem
    spreads = (model.ranges.greatest - model.ranges.least)[model.table_of]
    live = np.ones(2 * model.variable_count, bool)
    live[2 * np.bincount(model.scope_vars, np.repeat(spreads, model.arities)).argmax() + 1] = False
    return Reduced(problem, Restriction(model, live))


def add_quadratic_engines(scheduler: Scheduler, problem: Problem) -> None:
    """Any model may be given."""
    model = problem.model
    if is_binary_pairwise(model):
        _add_spin_engines(scheduler, problem)
    elif model.counts.largest_arity == 2 and model.state_start[-1] <= _MOST_STATES and is_dense(model):
        delay = _LEAST_DELAY + _DELAY_PER_ENTRY * float(model.state_start[-1]) ** 2
        scheduler.add(_start_one_hot(scheduler, problem), problem, 100, 100, delay, engine="one-hot")


def _start_one_hot(scheduler: Scheduler, problem: Problem) -> Steps:
    from mapsolve.engines.one_hot import OneHotSearch, one_hot_bytes
    from mapsolve.relaxation.one_hot import one_hot_form

    for wait in _LEAST_DELAY * 1.5 ** np.arange(40):
        if problem.cutoff > -np.inf:
            break
        yield Pause(wait)
    count, limits = int(problem.model.state_start[-1]), problem.limits
    threads = scheduler.threads if limits.memory.allows(one_hot_bytes(count, scheduler.threads)) else 1
    fits = problem.model.table_entries.sum() <= count**2 and limits.memory.allows(one_hot_bytes(count, threads))
    if not fits or problem.cutoff == -np.inf:
        return
    form, ceiling = one_hot_form(problem.model.written_out, problem.cutoff), problem.model.ceiling
    if ceiling - form.cutoff > _LEAST_FRUSTRATION * (ceiling - form.constant):
        search = OneHotSearch(problem, form)
        for thread in range(threads):
            _add_one_hot(scheduler, search, limits.seed + thread)


def _add_one_hot(scheduler: Scheduler, search: OneHotSearch, seed: int) -> None:
    """After a trial, it keeps its time only if its root has beaten the other engines' bound."""

    def steps() -> Steps:
        for work in search.steps(seed):
            if not search.branched:
                behind = _TRIAL_SHARE if search.root_rounds < _TRIAL_ROUNDS else _SPARE_SHARE
                task.share = task.least_share = _SOLE_SHARE if search.root_bound <= search.problem.bound else behind
            yield work

    task = scheduler.add(steps(), search.problem, _TRIAL_SHARE, _TRIAL_SHARE, engine="one-hot")


def _add_spin_engines(scheduler: Scheduler, problem: Problem) -> None:
    model = problem.model
    trust = 0.05 if model.ranges.has_zeros else 1.0  # A penalty in place of a zero weakens both relaxations.
    problem = without_mirror_images(with_parity(problem))
    if is_dense(model):
        _add_semidefinite_search(scheduler, problem, trust * (_SEARCH_SHARE if is_sparse(model) else _SOLE_SHARE))
    elif _degree(model) > _LEAST_DEGREE and model.variable_count <= _PROVABLE_SPINS:
        _add_semidefinite_search(scheduler, problem, trust * _SEARCH_SHARE, _CUTS_HEAD_START)
    elif _degree(model) > _DENSE_DEGREE and model.variable_count <= _MOST_PLAIN_SPINS:
        _add_semidefinite_search(scheduler, problem, trust * _SEARCH_SHARE, _PLAIN_DELAY * model.variable_count**2)
    if is_sparse(model):
        scheduler.add(_cut_then_branch(scheduler, problem, 4 * trust), problem, 20, 4 * trust, engine="cuts")


def _add_semidefinite_search(scheduler: Scheduler, problem: Problem, share: float, delay: float = 0) -> None:
    from mapsolve.engines.semidefinite import SemidefiniteSearch, search_bytes
    from mapsolve.engines.tree import Tree
    from mapsolve.relaxation.spins import spin_form

    count, limits = problem.model.variable_count, problem.limits
    threads = scheduler.threads if limits.memory.allows(search_bytes(count, scheduler.threads)) else 1
    if limits.memory.allows(search_bytes(count, threads)):
        tree, form = Tree(problem, problem.bound), spin_form(problem.model)
        search = SemidefiniteSearch(tree, form, with_triangles=count <= _MOST_DENSE_SPINS)
        least_share = share * min(1, _PROVABLE_SPINS / count) ** 3
        for thread in range(threads):
            scheduler.add(search.steps(limits.seed + thread), problem, share, least_share, delay, engine="semidefinite")


def _cut_then_branch(scheduler: Scheduler, problem: Problem, least_share: float) -> Steps:
    from mapsolve.engines.cuts import CutRounds, branch_and_cut, cut_root
    from mapsolve.engines.tree import Tree
    from mapsolve.relaxation.cut_program import CutProgram
    from mapsolve.relaxation.spins import spin_form

    root = CutRounds(CutProgram(spin_form(problem.model), problem.limits.stop))
    yield from cut_root(problem, root)
    tree = Tree(problem, problem.bound)
    for _ in range(scheduler.threads):
        scheduler.add(branch_and_cut(tree, root), problem, 20, least_share, engine="cuts")
