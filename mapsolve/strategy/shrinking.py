"""Cutting a problem down to the parts that need an engine."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.engines.ve import solve_by_plan
from mapsolve.model.certificate import LEAF, Step, proof_of
from mapsolve.model.flat import LINEAR, FlatModel
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.precision import CHECKER_ROUNDING
from mapsolve.presolve.recognition import with_implied_all_different, with_nogoods, without_low_rows
from mapsolve.presolve.restriction import Restriction, Unchanged
from mapsolve.presolve.roof import network_bytes, roof_duality
from mapsolve.presolve.simplify import SMALL_TABLE, Chain, simplify
from mapsolve.presolve.symmetry import first_labels, has_interchangeable_states
from mapsolve.runtime.parts import Split
from mapsolve.runtime.problem import Limits, Pause, Problem, Reduced, Steps
from mapsolve.runtime.tuning import Tuning
from mapsolve.structure.orders import Plan, best_plan, components, greedy_order


def with_small_weights_applied(problem: Problem) -> Problem:
    """Weights beside a shared table save little unless it is large, and most engines take none."""
    model = problem.model
    if model.weights is None or model.kinds is not None:
        return problem
    small = model.counts.largest_size == 2 or model.entry_count < problem.tuning.cheap_work
    return Reduced(problem, Unchanged(model.written_out), proof=proof_of()) if small else problem


def with_structure(problem: Problem) -> Problem:
    """The problem with the kinds that its tables turn out to have, or without the relabellings of its states."""
    if problem.certified:  # The general engines can justify their work on tables alone.
        return as_tables(problem)
    if has_interchangeable_states(problem.model):
        return Reduced(problem, Restriction(problem.model, first_labels(problem.model)))
    model = without_low_rows(with_nogoods(problem.model, SMALL_TABLE + 1, problem.tuning.worth_nogoods))
    return problem if model is problem.model else Reduced(problem, Unchanged(model))


def as_tables(problem: Problem) -> Problem:
    """Raises `LimitError` if they would not fit."""
    model, memory = problem.model, problem.limits.memory
    if model.kinds is None:
        return Reduced(problem, Unchanged(model.written_out), proof=proof_of())
    from mapsolve.model.decomposition import Decomposition

    if LINEAR in model.kind_codes:
        memory = MemoryLimit(min(memory.bytes, problem.tuning.most_chain_bytes))
    return Reduced(problem, Decomposition(model, memory), proof=proof_of(Step("expand")))


def with_implied_factors(problem: Problem) -> Problem:
    """The problem with factors that change no value, but tighten its relaxation."""
    model = problem.model if problem.certified else with_implied_all_different(problem.model)
    return problem if model is problem.model else Reduced(problem, Unchanged(model))


def simplified(problem: Problem, bits: float | None = None) -> Problem:
    """The problem after presolve, which eliminates buckets of up to 2^`bits` entries and may well solve it."""
    chain = Chain(problem.model)
    # Where the checker's rounding shows, it would not find two large entries equal.
    by_dominance = not problem.certified or CHECKER_ROUNDING * problem.model.totals.spread < problem.slack
    if not simplify(chain, bits or problem.tuning.cheap_bits, problem.limits.stop, by_dominance=by_dominance):
        problem.tighten(-math.inf, lambda: [*chain.steps(), LEAF])
        return problem
    reduced = Reduced(problem, chain, proof=chain.steps)
    problem.limits.statistics.note_presolve(problem.model, chain.model)
    if not chain.model.factor_count:
        reduced.offer(np.zeros(chain.model.variable_count, np.int64))
    reduced.tighten(chain.model.ceiling, proof_of(LEAF))
    return reduced


def fixed_by_roof_duality(problem: Problem) -> Problem:
    """A binary pairwise problem without the variables that its local relaxation decides."""
    if problem.certified or not problem.limits.memory.allows(network_bytes(problem.model, copies=2)):
        return problem
    roof = roof_duality(problem.model, problem.slack, problem.limits.stop)
    problem.tighten(roof.bound)
    return Reduced(problem, Restriction(problem.model, roof.live))


def widest_bits(model: FlatModel, tuning: Tuning) -> float | None:
    """How large the buckets of a further elimination may be, if any is worth it.

    It tightens the relaxation and spares search the easy variables, as long as the tables that it leaves stay small.
    """
    for bits in tuning.wide_bits if model.is_plain and model.entry_count < tuning.wide_entries else ():
        plan = Plan(model, greedy_order(model, bits))
        if 0 < plan.message_sizes[plan.parents == len(plan.order)].sum() < tuning.wide_entries:
            return bits
    return None


def presolve_work(problem: Problem) -> float:
    return 400_000 + 15 * problem.model.entry_count + 300 * len(problem.model.scope_vars)


def _plan_within(model: FlatModel, limits: Limits, most_work: float) -> Plan | None:
    if not model.is_plain:
        return None
    plan = best_plan(model, most_work=most_work, stop=limits.stop)
    return plan if plan.work <= most_work and limits.memory.allows(plan.memory()) else None


def cheap_plan(model: FlatModel, limits: Limits) -> Plan | None:
    """An elimination that costs about what starting the other engines would, if there is one."""
    return _plan_within(model, limits, limits.tuning.cheap_work + limits.tuning.cheap_passes * model.entry_count)


def eliminate_if_cheap(problem: Problem) -> None:
    if (
        not problem.finished
        and not problem.model.is_plain
        and problem.model.table_entries.sum() < problem.tuning.cheap_work / problem.tuning.tabulating_work
    ):
        problem = as_tables(problem) if problem.certified else Reduced(problem, Unchanged(problem.model.written_out))
    if not problem.finished and (plan := cheap_plan(problem.model, problem.limits)):
        solve_by_plan(problem, plan)


def eliminate_when_due(problem: Problem) -> Steps:
    """Solve by a dearer elimination once the other engines have spent as much, as they may need far more."""
    for most_work in problem.tuning.dearer_work:
        yield Pause(most_work / 8 + 30 * presolve_work(problem))
        if plan := _plan_within(problem.model, problem.limits, most_work):
            yield Pause(plan.work)
            solve_by_plan(problem, plan)


def independent_parts(problem: Problem) -> list[Problem]:
    # Presolve may leave no factor, and yet a gap that is all rounding.
    if problem.finished or not problem.model.factor_count:
        return []
    model = problem.model
    labels = components(model)[model.scope_vars[model.scope_start[:-1]]] % problem.tuning.most_parts
    groups = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels))]
    if len(groups) < 2:
        return [problem]
    return list(Split(problem, groups, np.zeros(model.variable_count, np.int64)).parts)
