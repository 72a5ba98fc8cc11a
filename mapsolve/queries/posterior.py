"""What every query about probabilities starts from: a model given hard and soft evidence."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from mapsolve.kernels.base import Stop
from mapsolve.model.decomposition import Decomposition
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.precision import ALLOWANCE, TOLERANCE
from mapsolve.model.variables import Assignment
from mapsolve.presolve.restriction import condition
from mapsolve.queries.evidence import SoftEvidence as SoftEvidence
from mapsolve.queries.evidence import separate, with_likelihoods
from mapsolve.queries.options import memory_of
from mapsolve.runtime.problem import Limits
from mapsolve.runtime.supervision import interruptibly, within_limits
from mapsolve.runtime.tracker import recentred
from mapsolve.structure.barren import barren_factors
from mapsolve.structure.orders import Plan, best_plan, planning_bytes, require_planning
from mapsolve.support.arrays import Floats, Ints, gather_runs
from mapsolve.support.errors import InputError

T = TypeVar("T")

SETTLED, CHAINED = -1, -2
_MOST_NAMED = 8
UNDERFLOW = 750.0  # The exponential of minus this is zero in floating point.
ORDERING_COST = 2000  # What ordering one variable of a scope costs, in table entries visited.


def impossible(evidence: Assignment | None, soft_evidence: SoftEvidence | None = None) -> InputError:
    """The error of a query that is undefined because nothing fits the evidence."""
    named = [] if evidence is None else [f"{name!r} = {state!r}" for name, state in evidence.items()]
    named += [] if soft_evidence is None else [f"soft evidence on {name!r}" for name, _ in soft_evidence.items()]
    if not named:
        return InputError("every assignment of the model has probability zero")
    more = f" and {len(named) - _MOST_NAMED} more" * (len(named) > _MOST_NAMED)
    advice = "; `conflict` and `mapsolve solve` find those that clash" * (len(named) > 1)
    return InputError(f"the evidence has probability zero: {', '.join(named[:_MOST_NAMED])}{more}{advice}")


def has_large_costs(model: FlatModel) -> bool:
    """Whether the entries of a table lie so far apart that paying the difference could hide the other tables."""
    spread = model.totals.spread
    return spread > 4 * UNDERFLOW and ALLOWANCE * spread * model.factor_count > TOLERANCE and model.ceiling > -math.inf


def centred(model: FlatModel) -> tuple[FlatModel, float]:
    """The model without an offset that would drown its ratios in rounding, and that offset."""
    if has_large_costs(model):  # Moving a table would round away what its large entries differ by.
        return model.with_values(model.values, 0.0), model.constant
    return recentred(model, 1.0)


def find_plan(model: FlatModel, stop: Stop, stages: Ints | None = None, memory: MemoryLimit | None = None) -> Plan:
    memory, cost = memory or MemoryLimit(), ORDERING_COST * len(model.scope_vars)
    require_planning(model, memory)
    return interruptibly(lambda: best_plan(model, stages, stop=stop), stop, cost, memory)


def kept_plan(model: FlatModel, most_work: float, limits: Limits) -> Plan | None:
    """A plan within this work whose messages can all be kept, if one is found. Raises `StoppedError` at a limit."""
    if model.entry_count > most_work or not limits.memory.allows(planning_bytes(model)):
        return None
    cost = ORDERING_COST * len(model.scope_vars)
    plan = within_limits(lambda: best_plan(model, most_work=most_work, stop=limits.stop), limits, cost)
    return (
        plan
        if plan.kernel.planned and plan.work <= most_work and limits.memory.allows(plan.memory(keep=True))
        else None
    )


def greedy_states(model: FlatModel, stop: Stop) -> Ints:
    """Something to show when time has run out."""
    from mapsolve.kernels.local.greedy import Greedy

    states: Ints = Greedy(model, stop).choose(1)
    return states


def require_memory(memory: MemoryLimit, plan: Plan, needed: float, advice: str) -> None:
    width = f"{'' if plan.kernel.planned else 'at least '}{plan.width}"
    memory.require(needed, f"the exact answer (induced width {width})", advice)


class Posterior:
    """`model` covers the variables that the evidence leaves `free`; its log values plus `offset` are the user's.

    With `needed`, the other variables are only going to be summed out, so those that sum to one are left out. Factors
    with structure become tables, whose helper variables end `free`; unless those are `summed`, they keep maxima too.
    """

    def __init__(
        self,
        graph: FactorGraph,
        evidence: Assignment | None,
        soft_evidence: SoftEvidence | None = None,
        memory_limit: float | str | None = None,
        needed: Iterable[int] | None = None,
        *,
        summed: bool = True,
    ) -> None:
        self.variables, self.memory, self.stop = graph.variables, memory_of(memory_limit), Stop()
        self._evidence = evidence, soft_evidence
        self.original = model = graph.compact
        self.observed, self.likelihoods = separate(graph.variables, evidence, soft_evidence)
        fixed = self.observed
        if needed is not None and len(barren := barren_factors(model, [*needed, *fixed, *self.likelihoods])):
            fixed = fixed | dict.fromkeys(model.scope_vars[model.scope_start[barren + 1] - 1].tolist(), 0)
            model = model.select(np.delete(np.arange(model.factor_count), barren))
            model.constant = self.original.constant
        self._conditioning = condition(with_likelihoods(model, self.likelihoods), fixed)
        self._decomposition = Decomposition(self._conditioning.model, self.memory, summed=summed)
        self.model, self.offset = centred(self._decomposition.model)
        own = self._conditioning.free_variables
        self.free = np.append(own, model.variable_count + np.arange(self.model.variable_count - len(own)))

    def undo(self, states: Ints) -> Ints:
        """The user's assignment for one of `model`, or one for each row."""
        return self._conditioning.undo(self._decomposition.undo(states))

    def table_numbers(self) -> Ints:
        """For each of the user's factors, its table in `model`. Not with `needed`.

        That is `SETTLED` if it has no free variable, and `CHAINED` if it became several tables.
        """
        count, origins = self.original.factor_count, self._conditioning.kept_factors[self._decomposition.origin]
        numbers, own = np.full(count, SETTLED), np.flatnonzero(origins < count)
        numbers[origins[own]] = own
        numbers[np.bincount(origins[own], minlength=count) > 1] = CHAINED
        return numbers

    def impossible(self) -> InputError:
        return impossible(*self._evidence)

    def plan(self, price: Callable[[Plan], float], advice: str, stages: Ints | None = None) -> Plan:
        """The best plan, unless its `price` in bytes is above the limit."""
        plan = find_plan(self.model, self.stop, stages, self.memory)
        require_memory(self.memory, plan, price(plan), advice)
        return plan

    def run(self, plan: Plan, work: Callable[[], T]) -> T:
        return interruptibly(work, self.stop, plan.work, self.memory)

    def per_state(self, values: Floats, certain: float, excluded: float) -> Floats:
        """Extend a number per state of the free variables to the states of all."""
        starts = self.original.state_start
        extended = np.full(starts[-1], excluded)
        extended[starts[:-1] + self.undo(np.zeros(len(self.free), np.int64))] = certain
        places = gather_runs(starts, self._conditioning.free_variables)[1]
        extended[places] = values[: len(places)]
        return extended
