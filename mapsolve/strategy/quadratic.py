"""Starting the engines for pairwise models that work on a quadratic form."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mapsolve.model.certificate import Step
from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import ALLOWANCE
from mapsolve.presolve.restriction import Restriction
from mapsolve.presolve.roof import is_binary_pairwise
from mapsolve.runtime.parity import with_parity
from mapsolve.runtime.problem import Pause, Problem, Reduced, Steps
from mapsolve.runtime.tuning import Tuning
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.support.team import Team

if TYPE_CHECKING:
    from mapsolve.engines.one_hot import OneHotSearch
    from mapsolve.relaxation.spins import SpinForm

_CYCLE_TERMS = 32  # About the cycles through one edge, and the steps before them.


def _degree(model: FlatModel) -> float:
    return 2 * np.count_nonzero(model.arities == 2) / model.variable_count


def is_dense(model: FlatModel, tuning: Tuning) -> bool:
    return _degree(model) > tuning.dense_degree and model.variable_count <= tuning.most_dense_spins


def is_sparse(model: FlatModel, tuning: Tuning) -> bool:
    return _degree(model) < tuning.sparse_degree


def without_mirror_images(problem: Problem) -> Problem:
    """If flipping all variables changes no factor, as in max-cut, the problem with its best connected one fixed."""
    model = problem.model
    mirrored = np.repeat(model.table_start[:-1] + model.table_start[1:] - 1, np.diff(model.table_start))
    if not np.array_equal(model.values, model.values[mirrored - np.arange(len(mirrored))]):
        return problem
    spreads = (model.ranges.greatest - model.ranges.least)[model.table_of]
    live = np.ones(2 * model.variable_count, bool)
    live[2 * np.bincount(model.scope_vars, np.repeat(spreads, model.arities)).argmax() + 1] = False
    half = Restriction(model, live)
    return Reduced(problem, half, proof=lambda: [Step("mirror", (np.flatnonzero(~live),)), *half.steps()])


def add_quadratic_engines(scheduler: Scheduler, problem: Problem) -> None:
    """Any model may be given."""
    tuning = problem.tuning
    model = problem.model
    if is_binary_pairwise(model):
        _add_spin_engines(scheduler, problem)
    elif (
        model.counts.largest_arity == 2
        and not problem.certified
        and model.state_start[-1] <= tuning.most_one_hot_states
        and is_dense(model, tuning)
    ):
        delay = tuning.one_hot_delay + tuning.one_hot_delay_per_entry * float(model.state_start[-1]) ** 2
        scheduler.add(_start_one_hot(scheduler, problem), problem, 100, 100, delay, engine="one-hot")


def _start_one_hot(scheduler: Scheduler, problem: Problem) -> Steps:
    from mapsolve.engines.one_hot import OneHotSearch, one_hot_bytes
    from mapsolve.relaxation.one_hot import one_hot_form

    tuning = problem.tuning
    for wait in tuning.one_hot_delay * 1.5 ** np.arange(40):
        if problem.cutoff > -np.inf:
            break
        yield Pause(wait)
    count, limits = int(problem.model.state_start[-1]), problem.limits
    threads = scheduler.threads if limits.memory.allows(one_hot_bytes(count, scheduler.threads)) else 1
    fits = problem.model.table_entries.sum() <= count**2 and limits.memory.allows(one_hot_bytes(count, threads))
    if not fits or problem.cutoff == -np.inf:
        return
    form, ceiling = one_hot_form(problem.model.written_out, problem.cutoff), problem.model.ceiling
    if ceiling - form.cutoff > tuning.least_frustration * (ceiling - form.constant):
        search = OneHotSearch(problem, form)
        scheduler.hold_back_blas()
        for thread in range(threads):
            _add_one_hot(scheduler, search, limits.seed + thread)


def _add_one_hot(scheduler: Scheduler, search: OneHotSearch, seed: int) -> None:
    """After a trial, it keeps its time only if its root has beaten the other engines' bound. Its nodes cost as much
    on a sparse graph as on a complete one, while those of the general search get cheaper."""
    tuning, model = search.problem.tuning, search.problem.model
    ahead = tuning.search_share / 2 + tuning.sole_share * min(1, _degree(model) / (model.variable_count - 1)) ** 2

    def steps() -> Steps:
        for work in search.steps(seed):
            if not search.branched:
                on_trial = search.root_rounds < tuning.one_hot_rounds
                behind = tuning.one_hot_share if on_trial else tuning.one_hot_spare_share
                task.share = task.least_share = ahead if search.root_bound <= search.problem.bound else behind
            yield work

    task = scheduler.add(steps(), search.problem, tuning.one_hot_share, tuning.one_hot_share, engine="one-hot")


def _add_spin_engines(scheduler: Scheduler, problem: Problem) -> None:
    tuning = problem.tuning
    model = problem.model
    trust = 0.05 if model.ranges.has_zeros else 1.0  # A penalty in place of a zero weakens both relaxations.
    problem = without_mirror_images(with_parity(problem))
    if problem.certified and ALLOWANCE * _form(problem, _CYCLE_TERMS).magnitude > problem.slack / 2:
        return  # The checker's rounding would keep even a whole assignment open.
    if is_dense(model, tuning):
        _add_semidefinite_search(
            scheduler,
            problem,
            trust * (tuning.semidefinite_share if is_sparse(model, tuning) else tuning.sole_share),
        )
    elif _degree(model) > tuning.least_degree and model.variable_count <= tuning.provable_spins:
        _add_semidefinite_search(scheduler, problem, trust * tuning.semidefinite_share, tuning.cuts_head_start)
    elif _degree(model) > tuning.dense_degree and model.variable_count <= tuning.most_plain_spins:
        _add_semidefinite_search(
            scheduler,
            problem,
            trust * tuning.semidefinite_share,
            tuning.plain_delay * model.variable_count**2,
        )
    if is_sparse(model, tuning):
        team = scheduler.team(int(problem.model.variable_count // tuning.spins_per_thread))
        _add_cuts(scheduler, problem, team, trust, _cut_then_branch(scheduler, problem, team, trust))


def _form(problem: Problem, terms: int) -> SpinForm:
    from mapsolve.relaxation.spin_steps import checked_form
    from mapsolve.relaxation.spins import spin_form

    return checked_form(problem.model, terms) if problem.certified else spin_form(problem.model)


def _add_semidefinite_search(scheduler: Scheduler, problem: Problem, share: float, delay: float = 0) -> None:
    from mapsolve.engines.scripts import Script
    from mapsolve.engines.semidefinite import SemidefiniteSearch, search_bytes
    from mapsolve.engines.tree import Tree
    from mapsolve.relaxation.spin_steps import form_steps

    tuning = problem.tuning
    count, limits = problem.model.variable_count, problem.limits
    threads = scheduler.threads if limits.memory.allows(search_bytes(count, scheduler.threads)) else 1
    is_exact_enough = not problem.certified or ALLOWANCE * _form(problem, 3 * count + 3).magnitude < problem.slack
    if is_exact_enough and limits.memory.allows(search_bytes(count, threads)):
        scheduler.hold_back_blas()
        tree, form = (
            Tree(problem, problem.bound, Script(partial(form_steps, problem.model))),
            _form(problem, 3 * count + 3),
        )
        search = SemidefiniteSearch(tree, form, with_triangles=count <= tuning.most_dense_spins)
        least_share = share * min(1, tuning.provable_spins / count) ** 3
        for thread in range(threads):
            scheduler.add(search.steps(limits.seed + thread), problem, share, least_share, delay, engine="semidefinite")


def _add_cuts(scheduler: Scheduler, problem: Problem, team: Team, trust: float, steps: Steps) -> None:
    """Each seat brings a share, as each thread of a search does."""
    share, least_share = (team.seats * each for each in problem.tuning.cuts_share)
    scheduler.add(steps, problem, share, trust * least_share, engine="cuts").seats = team.seats


def _cut_then_branch(scheduler: Scheduler, problem: Problem, team: Team, trust: float) -> Steps:
    from mapsolve.engines.cuts import CutRounds, branch_and_cut, cut_root
    from mapsolve.engines.scripts import Script
    from mapsolve.engines.tree import Tree
    from mapsolve.relaxation.cut_program import CutProgram
    from mapsolve.relaxation.spin_steps import coupling_steps

    root = CutRounds(CutProgram(_form(problem, _CYCLE_TERMS), problem.limits.stop, team))
    yield from cut_root(problem, root)
    tree = Tree(problem, problem.bound, Script(partial(coupling_steps, problem.model)))
    for _ in range(scheduler.threads // team.seats):
        _add_cuts(scheduler, problem, team, trust, branch_and_cut(tree, root))
