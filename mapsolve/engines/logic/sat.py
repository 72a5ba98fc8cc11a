"""A problem inside a SAT solver, which works in counted slices."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

from pysat import solvers

from mapsolve.relaxation.cnf.encoding import Encoding
from mapsolve.relaxation.cnf.symmetry import has_interchangeable_states, order_first_uses
from mapsolve.runtime.problem import Problem, Steps

_SLICE = 5e6  # Work. The solver cannot see the stop flag, but it loses little by a restart this often.
# Work, fitted to times. An item is a literal that passes between Python and the solver, or a slot of a scope.
_PER_PROPAGATION, _PER_CONFLICT, _PER_CALL, _PER_ITEM, _PER_CLAUSE, _PER_FACTOR = 40, 11_000, 8000, 30, 300, 100_000
_PER_ENTRY, _PER_LITERAL = 10, 100  # Work of encoding.
_BYTES_PER_LITERAL = 150  # At the peak of encoding. The solver takes less.
_MOST_LITERALS = 3e6  # Encoding more would take over half a second, in which nothing polls the stop flag.


class Answer(NamedTuple):
    """There is a solution; or a `core`, assumptions that cannot all hold; or, out of budget, neither is known."""

    satisfied: bool = False
    core: list[int] | None = None


class Sat:
    """Invariant: the clauses exclude no assignment that scores above `discarded`, unless they keep one as good.

    Without `costs`, they say only what is forbidden. Factors that would take too many clauses are left out.
    """

    def __init__(self, problem: Problem, *, costs: bool) -> None:
        self.problem, model, limits = problem, problem.model, problem.limits
        self._most_literals = _MOST_LITERALS
        while not limits.memory.allows(_BYTES_PER_LITERAL * min(self._most_literals, 10 * model.entry_count)):
            self._most_literals //= 2
        self.discarded = problem.cutoff
        margin = model.ceiling - self.discarded
        self.encoding = Encoding(model, margin, problem.slack if costs else math.inf, self._most_literals, limits.stop)
        self.formula = self.encoding.formula
        if has_interchangeable_states(model):
            order_first_uses(self.formula, self.encoding.literals, model)
        # Glucose overruns its budgets by seconds, CaDiCaL is slow under assumptions, and Ergo is not built on Windows.
        self._solver = solvers.Ergo() if solvers.ergo_present else solvers.Minisat22()
        self.work: float = _PER_ENTRY * model.entry_count + _PER_LITERAL * self.encoding.literal_count
        self._yielded = 0.0
        self._propagations = self.conflicts = self._clauses = self._literals = 0

    def start(self) -> Steps:
        """Load the model."""
        yield from self.load()
        for _ in self.encoding.add_structured():
            self.work += _PER_FACTOR + 10 * _PER_CLAUSE * len(self.formula.clauses)
            yield from self.load()
            if self._literals > self._most_literals:
                break

    def pause(self) -> Steps:
        """Yield the work done, if that is a slice."""
        if self.work - self._yielded >= _SLICE:
            work, self._yielded = self.work - self._yielded, self.work
            yield work

    def load(self) -> Steps:
        """Pass on the clauses that wait in the formula."""
        add = self._solver.add_clause
        for clauses, count, literals in self.formula.take_clauses():
            for clause in clauses:
                add(clause)
            self.work += _PER_CLAUSE * count + _PER_ITEM * literals
            self._clauses, self._literals = self._clauses + count, self._literals + literals
            yield from self.pause()
        if self._solver.nof_vars() < self.formula.variable_count:  # It learns of variables from clauses.
            add((self.formula.variable_count, -self.formula.variable_count))

    @property
    def _propagation_work(self) -> float:
        return _PER_PROPAGATION + self._clauses / self.formula.variable_count / 2

    def _count(self, items: int) -> None:
        counts = self._solver.accum_stats()
        self.work += _PER_CALL + _PER_ITEM * items + _PER_CONFLICT * (counts["conflicts"] - self.conflicts)
        self.work += self._propagation_work * (counts["propagations"] - self._propagations)
        self._propagations, self.conflicts = counts["propagations"], counts["conflicts"]

    def solve(
        self, assumptions: Sequence[int] = (), conflicts: float = math.inf, until: float = math.inf
    ) -> Generator[float, None, Answer]:
        """Give up after so many more `conflicts`, or once `work` reaches `until`."""
        yield from self.load()
        solver, last = self._solver, self.conflicts + conflicts
        # Each slice starts afresh, so it must have room to assign every variable a few times.
        longest = 2 * _SLICE + 4 * self.formula.variable_count * self._propagation_work
        while self.conflicts < last and self.work < until:
            yield from self.pause()
            solver.conf_budget(int(min(last - self.conflicts, 2 * _SLICE / _PER_CONFLICT)))
            solver.prop_budget(math.ceil(min(longest, until - self.work) / self._propagation_work))
            # Expecting an interrupt releases the interpreter's lock, and leaves the handler of Ctrl-C alone.
            satisfiable = solver.solve_limited(assumptions, expect_interrupt=True)
            self._count(len(assumptions))
            if satisfiable:
                self.work += _PER_ITEM * self.formula.variable_count
                return Answer(satisfied=True)
            if satisfiable is not None:
                return Answer(core=solver.get_core() or [])
        return Answer()

    def implied(self, literal: int) -> list[int] | None:
        """What unit propagation derives from a literal; None if it finds a conflict."""
        possible, implied = self._solver.propagate([literal])
        self._count(len(implied))
        return implied if possible else None

    def prefer(self, literals: Iterable[int]) -> None:
        """Try these first, until search has given their variables other values."""
        self._solver.set_phases(literals)

    def offer_solution(self) -> list[int]:
        """Report the solution that was just found, and return the true literal of each variable."""
        solution: list[int] = self._solver.get_model()
        self.work += _PER_CALL + _PER_ITEM * (len(solution) + len(self.problem.model.scope_vars) / 4)
        self.problem.offer(self.encoding.literals.decode(solution))
        return solution


def satisfy(problem: Problem) -> Steps:
    """Find a possible assignment, or prove that there is none, unless another engine does so first."""
    if problem.best_states() is not None:
        return
    sat = Sat(problem, costs=False)
    for work in _satisfy(sat):
        yield work
        if problem.best_states() is not None:
            return


def _satisfy(sat: Sat) -> Steps:
    yield from sat.start()
    sat.prefer(sat.encoding.cheapest_states.tolist())
    if (yield from sat.solve()).satisfied:
        sat.offer_solution()
    else:
        sat.problem.tighten(sat.discarded)
