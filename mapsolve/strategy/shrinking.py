"""Cutting a problem down to the parts that need an engine."""

from __future__ import annotations

import math

import numpy as np

from mapsolve.engines.ve import solve_by_plan
from mapsolve.model.flat import FlatModel
from mapsolve.presolve.recognition import with_implied_all_different, with_nogoods, without_low_rows
from mapsolve.presolve.restriction import Restriction, Unchanged
from mapsolve.presolve.roof import network_bytes, roof_duality
from mapsolve.presolve.simplify import SMALL_TABLE, Chain, simplify
from mapsolve.runtime.parts import Split
from mapsolve.runtime.problem import Limits, Pause, Problem, Reduced, Steps
from mapsolve.structure.orders import Plan, best_plan, components, greedy_order

_CHEAP_WORK, _CHEAP_PASSES = 1e7, 8
_TABULATING_WORK = 200  # Per entry of a factor with structure, with room for the elimination itself.
_DEARER_WORK = (1e9, 5e10)
CHEAP_BITS, _WIDE_BITS, _WIDE_ENTRIES = 8, (14, 12, 10), 100_000
_WORTH_NOGOODS = 0.3  # The share of entries. A few save little, and shut out the engines that need plain tables.
_MOST_PARTS = 16  # More components are bundled, and split again once they have shrunk.


def with_small_weights_applied(problem: Problem) -> Problem:
    """Weights beside a shared table save little unless it is large, and most engines take none."""
    model = problem.model
    if model.weights is None or model.kinds is not None:
        return problem
    small = model.counts.largest_size == 2 or model.entry_count < _CHEAP_WORK
    return Reduced(problem, Unchanged(model.written_out)) if small else problem


def with_structure(problem: Problem) -> Problem:
    """The problem with the kinds that its tables turn out to have."""
    model = without_low_rows(with_nogoods(problem.model, SMALL_TABLE + 1, _WORTH_NOGOODS))
    return problem if model is problem.model else Reduced(problem, Unchanged(model))


def with_implied_factors(problem: Problem) -> Problem:
    """The problem with factors that change no value, but tighten its relaxation."""
    model = with_implied_all_different(problem.model)
    return problem if model is problem.model else Reduced(problem, Unchanged(model))


def simplified(problem: Problem, bits: float | None = None) -> Problem:
    """The problem after presolve, which eliminates buckets of up to 2^`bits` entries and may well solve it."""
    chain = Chain(problem.model)
    if not simplify(chain, bits or CHEAP_BITS, problem.limits.stop):
        problem.tighten(-math.inf)
        return problem
    reduced = Reduced(problem, chain)
    problem.limits.statistics.note_presolve(problem.model, chain.model)
    if not chain.model.factor_count:
        reduced.offer(np.zeros(chain.model.variable_count, np.int64))
    reduced.tighten(chain.model.ceiling)
    return reduced


def fixed_by_roof_duality(problem: Problem) -> Problem:
    """A binary pairwise problem without the variables that its local relaxation decides."""
    if not problem.limits.memory.allows(network_bytes(problem.model, copies=2)):
        return problem
    roof = roof_duality(problem.model, problem.slack, problem.limits.stop)
    problem.tighten(roof.bound)
    return Reduced(problem, Restriction(problem.model, roof.live))


def widest_bits(model: FlatModel) -> float | None:
    """How large the buckets of a further elimination may be, if any is worth it.

    It tightens the relaxation and spares search the easy variables, as long as the tables that it leaves stay small.
    """
    for bits in _WIDE_BITS if model.is_plain and model.entry_count < _WIDE_ENTRIES else ():
        plan = Plan(model, greedy_order(model, bits))
        if 0 < plan.message_sizes[plan.parents == len(plan.order)].sum() < _WIDE_ENTRIES:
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
    return _plan_within(model, limits, _CHEAP_WORK + _CHEAP_PASSES * model.entry_count)


def eliminate_if_cheap(problem: Problem) -> None:
    if (
        not problem.finished
        and not problem.model.is_plain
        and problem.model.table_entries.sum() < _CHEAP_WORK / _TABULATING_WORK
    ):
        problem = Reduced(problem, Unchanged(problem.model.written_out))
    if not problem.finished and (plan := cheap_plan(problem.model, problem.limits)):
        solve_by_plan(problem, plan)


def eliminate_when_due(problem: Problem) -> Steps:
    """Solve by a dearer elimination once the other engines have spent as much, as they may need far more."""
    for most_work in _DEARER_WORK:
        yield Pause(most_work / 8 + 30 * presolve_work(problem))
        if plan := _plan_within(problem.model, problem.limits, most_work):
            yield Pause(plan.work)
            solve_by_plan(problem, plan)


def independent_parts(problem: Problem) -> list[Problem]:
    # Presolve may leave no factor, and yet a gap that is all rounding.
    if problem.finished or not problem.model.factor_count:
        return []
    model = problem.model
    labels = components(model)[model.scope_vars[model.scope_start[:-1]]] % _MOST_PARTS
    groups = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels))]
    if len(groups) < 2:
        return [problem]
    return list(Split(problem, groups, np.zeros(model.variable_count, np.int64)).parts)
