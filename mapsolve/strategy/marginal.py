"""Marginal MAP where the order that sums first is too dear: which engines each independent part gets.

Most of the bound comes from relaxations that sum out from above, and so leave a plain MAP problem on the query
variables for the solver's own engines. Their best assignments are good ones for the real problem too.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Sequence
from contextlib import suppress

import numpy as np

from mapsolve.elimination.approximate import UpperSums
from mapsolve.engines.marginal_moves import improve_query
from mapsolve.engines.marginal_search import search_query, tightened_buckets
from mapsolve.model.flat import NOGOOD, FlatModel
from mapsolve.model.kinds.nogood import Nogood
from mapsolve.runtime.marginal import MarginalProblem
from mapsolve.runtime.problem import Pause, Problem, Steps
from mapsolve.strategy.refinement import solve_alone
from mapsolve.strategy.scheduler import Scheduler
from mapsolve.support.arrays import Ints
from mapsolve.support.errors import LimitError

# Each relaxation is solved at ever larger sizes, four times apart, so that all earlier ones cost less than the last.
_FIRST_BITS, _FIRST_ENTRIES = 8, 2.5e5
_MOST_BITS = 22  # One call of NumPy on a larger table would outlast a time limit noticeably.
_BYTES_PER_ENTRY = 200  # Of a relaxation, with the presolved copy and the duals that solving it takes.
# Flipping a variable costs about 1, so about their number times the gap lie within it.
_FEW_RIVALS, _MOST_RULED_OUT = 2.0, 6
_TIGHTENING_WORK = 100  # About what building mini-buckets costs, per table entry.
_SETBACK = 8  # A relaxation that was of no use waits for so many times its price, as the other kind suits the model.
_SLICE_WORK = 1e7
# A relaxation shows little progress until it is nearly solved, so its share fades least.
_RELAXATION_SHARE, _SEARCH_SHARE, _MOVES_SHARE = (1, 0.4), (0.4, 0.15), (0.7, 0.1)
_GUESS_SHARE = (3, 0.05)  # It ends soon, or has given what it can.
_SEARCH_DELAY = 1e8  # Work in which relaxations solve the models that are nearly MAP problems.
_HEAD_START = 0.25  # Of an elimination that fits, for the engines, which may need far less and give answers meanwhile.


def solve_parts(parts: Sequence[MarginalProblem]) -> None:
    """Work until all are solved, one is infeasible, or the stop flag is raised."""
    scheduler = Scheduler(max(parts, key=lambda part: part.model.variable_count))
    for part in parts:
        if not part.finished:
            _add_engines(scheduler, part)
    for _ in scheduler.steps():
        if any(part.bound == -math.inf for part in parts):
            return


def _add_engines(scheduler: Scheduler, part: MarginalProblem) -> None:
    scheduler.add(_guess_by_map(part), part, *_GUESS_SHARE, engine="joint MAP")
    scheduler.add(_decompose(part), part, *_RELAXATION_SHARE, engine="decomposition")
    scheduler.add(_split_buckets(part), part, *_RELAXATION_SHARE, engine="mini-buckets")
    scheduler.add(search_query(part), part, *_SEARCH_SHARE, _SEARCH_DELAY, engine="search")
    scheduler.add(improve_query(part), part, *_MOVES_SHARE, engine="moves")
    if part.limits.memory.allows(part.constrained_plan.memory()):
        scheduler.add(_eliminate_when_due(part), part, 1, 1, engine="elimination")


def _eliminate_when_due(problem: MarginalProblem) -> Steps:
    yield Pause(_HEAD_START * problem.constrained_plan.work)
    problem.eliminate()


def _guess_by_map(problem: MarginalProblem) -> Steps:
    """The best assignment of all variables is usually a far better start than what a bound decodes to."""
    return _solve_offering(_Surrogate(problem, problem.model), problem.query)


def _decompose(problem: MarginalProblem) -> Steps:
    order, limits = problem.constrained_plan.order, problem.limits
    for bits in range(_FIRST_BITS, _MOST_BITS + 1, 2):
        sums, work, reported = UpperSums(problem.model, bits, limits.stop), 0.0, 0.0
        for variable in order[~problem.maximised[order]].tolist():
            if not limits.memory.allows(_BYTES_PER_ENTRY * (sums.entries + 2**bits)):
                return
            if (work := work + sums.sum_out(variable)) > reported + _SLICE_WORK:
                yield work - reported
                reported = work
        yield work - reported
        yield from _solve_relaxed(problem, sums.over(problem.query), work)
        if sums.is_exact:
            return


def _split_buckets(problem: MarginalProblem) -> Steps:
    memory, entries, work = problem.limits.memory, _FIRST_ENTRIES + 4 * problem.model.entry_count, 0.0
    with suppress(LimitError):  # The other engines need less.
        while work < problem.constrained_plan.work and memory.allows(8 * entries):
            buckets = yield from tightened_buckets(problem, problem.constrained_plan, entries)
            if not memory.allows(_BYTES_PER_ENTRY * (relaxed := buckets.summed_out()).entry_count):
                return
            yield from _solve_relaxed(problem, relaxed, _TIGHTENING_WORK * buckets.plan.work)
            entries, work = 4 * entries, buckets.plan.work


def _solve_relaxed(problem: MarginalProblem, model: FlatModel, price: float) -> Steps:
    """Where few assignments are likely to lie within the gap, rule those out one by one, which ends in a proof."""
    before = problem.bound
    for _ in range(_MOST_RULED_OUT):
        best = yield from _maximise(problem, model)
        if problem.bound == before:
            yield Pause(_SETBACK * price)
        if best is None or not 0 < len(best) * problem.margin < _FEW_RIVALS:
            return
        blocks = [Nogood(best, -math.inf).block()]
        ruled_out = FlatModel.of_tables(model.sizes, [range(len(best))], blocks, np.array([NOGOOD]))
        model = FlatModel.joined(model.sizes, [model, ruled_out])


def _maximise(problem: MarginalProblem, model: FlatModel) -> Generator[float, None, Ints | None]:
    """Returns the relaxation's best assignment, which has been offered to the problem.

    Gives up once one shows that the relaxation cannot lower the bound by enough to matter.
    """
    relaxed = _Relaxed(problem, model)
    if problem.states is not None:
        relaxed.offer(problem.states)
    for work in _solve_offering(relaxed, np.arange(model.variable_count)):
        yield work
        if not relaxed.solved and relaxed.value - problem.value > problem.tuning.progress * problem.margin:
            return None
    return relaxed.states


def _solve_offering(surrogate: _Surrogate, query: Ints) -> Steps:
    """An assignment's true value takes a sum, so only the last of each slice is offered to the parent."""
    parent, offered = surrogate.parent, None
    for work in itertools.chain(solve_alone(surrogate), [parent.call_work]):
        if (states := surrogate.states) is not None and states is not offered:
            parent.offer(states[query])
            parent.suggest(states[query])
            offered, work = states, work + parent.scoring_work
        yield work


class _Surrogate(Problem):
    """A MAP problem that is solved for the sake of its assignments."""

    def __init__(self, parent: MarginalProblem, model: FlatModel) -> None:
        super().__init__(model, parent.limits)
        self.parent = parent

    @property
    def slack(self) -> float:
        return self.parent.slack / 2

    @property
    def cutoff(self) -> float:
        return self.value + self.slack

    def _improved(self, states: Ints) -> None:
        """See `_solve_offering`."""

    def _tightened(self) -> None:
        """Its bound says nothing about the parent."""


class _Relaxed(_Surrogate):
    """It scores each assignment of the query no lower than its parent does, but for some that have been offered."""

    @property
    def cutoff(self) -> float:
        return max(self.parent.cutoff, super().cutoff)

    def _tightened(self) -> None:
        self.parent.tighten(max(self.bound, self.parent.value))
