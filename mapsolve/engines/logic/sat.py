"""A problem inside a SAT solver, which works in counted slices."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

from pysat import solvers

from mapsolve.engines.logic.core_log import CoreLog
from mapsolve.model.certificate import LEMMAS
from mapsolve.model.flat import LINEAR, FlatModel
from mapsolve.relaxation.cnf.encoding import Encoding, PlainEncoding
from mapsolve.relaxation.cnf.states import MOST_PAIRWISE
from mapsolve.runtime.problem import Problem, Steps

_SLICE = 5e6  # Work. The solver cannot see the stop flag, but it loses little by a restart this often.
# Work, fitted to times. An item is a literal that passes between Python and the solver, or a slot of a scope.
_PER_PROPAGATION, _PER_CONFLICT, _PER_CALL, _PER_ITEM, _PER_CLAUSE = 40, 8000, 8000, 30, 300
_PER_WRITTEN_CLAUSE = 2000  # For those that Python makes one by one.
_DOUBLING_CONFLICTS = 20_000  # After so many, the learnt clauses make each take twice as long.
_CACHED_LITERALS, _MOST_MISSES = 1e6, 4  # A formula that outgrows the cache propagates up to this many times slower.
# Symmetries are looked for once a call has had so many conflicts, for up to so many times the work done before.
_HARD_CONFLICTS, _LITERALS_PER_CONFLICT, _SYMMETRY_PART = 2000, 30, 6
_BYTES_PER_LITERAL = 60
# Literals that a formula may have, beside a few per slot of the model's scopes. Costs need far more search per literal.
_MOST_WITH_COSTS, _MOST_WITHOUT, _MOST_PER_SLOT = 3e6, 3e7, 4


class Answer(NamedTuple):
    """There is a solution; or a `core`, assumptions that cannot all hold; or, out of budget, neither is known."""

    satisfied: bool = False
    core: list[int] | None = None


def can_log(model: FlatModel) -> bool:
    """Whether a search for cores can justify its bounds. Of the two solvers, only Ergo writes what it learns."""
    return bool(solvers.ergo_present) and LINEAR not in model.kind_codes and model.counts.largest_size <= MOST_PAIRWISE


class Sat:
    """Invariant: the clauses exclude no assignment that scores above `discarded`, unless they keep one as good.

    Without `costs`, they say only what is forbidden. Factors that would take too many clauses are left out.
    """

    def __init__(self, problem: Problem, *, costs: bool) -> None:
        self.problem, self.discarded, model = problem, problem.cutoff, problem.model
        self._most_literals = (_MOST_WITH_COSTS if costs else _MOST_WITHOUT) + _MOST_PER_SLOT * len(model.scope_vars)
        margin, logged = model.ceiling - self.discarded, costs and problem.certified
        self.encoding = (PlainEncoding if logged else Encoding)(model, margin, problem.slack if costs else math.inf)
        self.formula = self.encoding.formula
        # Glucose overruns its budgets by seconds, CaDiCaL is slow under assumptions, and Ergo is not built on Windows.
        self._solver = solvers.Ergo(with_proof=logged) if solvers.ergo_present else solvers.Minisat22()
        self.log: CoreLog | None = None
        if isinstance(self.encoding, PlainEncoding):
            self.log = CoreLog(self._solver.prfile, self.encoding.steps, self.formula.unit)
        self.work = self._yielded = 0.0
        self._may_break_symmetry = problem.limits.tuning.allows("symmetry") and not logged
        self._propagations = self.conflicts = self._loading = 0

    def _has_room(self, literals: float) -> bool:
        return literals <= self._most_literals and self.problem.limits.memory.allows(_BYTES_PER_LITERAL * literals)

    def start(self) -> Steps:
        """Load the model."""
        for work in self.encoding.write(self._has_room, self.problem.limits.stop):
            self.work += work
            yield from self.load()

    def _break_symmetry(self) -> Steps:
        from mapsolve.relaxation.cnf.symmetry import MOST_ITEMS, break_symmetry

        self._may_break_symmetry, problem, last = False, self.problem, (1 + _SYMMETRY_PART) * self.work
        items = self.formula.literal_count
        if items <= MOST_ITEMS and problem.limits.memory.allows(_BYTES_PER_LITERAL * 4 * items):
            for work in break_symmetry(problem.model, self.formula, self.encoding.literals.has, problem.limits.stop):
                self.work += work
                yield from self.pause()
                if self.work > last:
                    break
        yield from self.load()

    def pause(self) -> Steps:
        """Yield the work done, if that is a slice."""
        if self.work - self._yielded >= _SLICE:
            work, self._yielded = self.work - self._yielded, self.work
            yield work

    def load(self) -> Steps:
        """Pass on the clauses that wait in the formula."""
        add, formula = self._solver.add_clause, self.formula
        self.work += _PER_WRITTEN_CLAUSE * len(formula.clauses)
        for clauses in formula.take_clauses():
            for clause in clauses:
                add(clause)
            loading = _PER_CLAUSE * formula.clause_count + _PER_ITEM * formula.literal_count
            self.work, self._loading = self.work + loading - self._loading, loading
            yield from self.pause()
        if self._solver.nof_vars() < self.formula.variable_count:  # It learns of variables from clauses.
            add((self.formula.variable_count, -self.formula.variable_count))

    @property
    def _propagation_work(self) -> float:
        formula = self.formula
        misses = min(_MOST_MISSES, 1 + formula.literal_count / _CACHED_LITERALS)
        return misses * (_PER_PROPAGATION + formula.clause_count / formula.variable_count / 2)

    @property
    def _conflict_work(self) -> float:
        return _PER_CONFLICT * (1 + math.sqrt(self.conflicts / _DOUBLING_CONFLICTS))

    def _count(self, items: int) -> None:
        counts = self._solver.accum_stats()
        self.work += _PER_CALL + _PER_ITEM * items + self._conflict_work * (counts["conflicts"] - self.conflicts)
        self.work += self._propagation_work * (counts["propagations"] - self._propagations)
        self._propagations, self.conflicts = counts["propagations"], counts["conflicts"]

    def solve(
        self, assumptions: Sequence[int] = (), conflicts: float = math.inf, until: float = math.inf
    ) -> Generator[float, None, Answer]:
        """Give up after so many more `conflicts`, or once `work` reaches `until`."""
        yield from self.load()
        solver, first, last = self._solver, self.conflicts, self.conflicts + conflicts
        # Each slice starts afresh, so it must have room to assign every variable a few times.
        longest = 2 * _SLICE + 4 * self.formula.variable_count * self._propagation_work
        while self.conflicts < last and self.work < until:
            is_hard = self.conflicts - first >= _HARD_CONFLICTS + self.formula.literal_count / _LITERALS_PER_CONFLICT
            yield from self._break_symmetry() if is_hard and self._may_break_symmetry else self.pause()
            solver.conf_budget(int(min(last - self.conflicts, longest / self._conflict_work)))
            solver.prop_budget(math.ceil(min(longest, until - self.work) / self._propagation_work))
            # Expecting an interrupt releases the interpreter's lock, and leaves the handler of Ctrl-C alone.
            satisfiable = solver.solve_limited(assumptions, expect_interrupt=True)
            self._count(len(assumptions))
            if satisfiable:
                self.work += _PER_ITEM * self.formula.variable_count
                return Answer(satisfied=True)
            if satisfiable is not None:
                if (core := solver.get_core() or []) and self.log:  # The clauses that show it may soon be deleted.
                    self.log.note(LEMMAS, [*(-literal for literal in core), 0])
                return Answer(core=core)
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
    sat.prefer(sat.encoding.literals.has[sat.encoding.unary == 0].tolist())
    if (yield from sat.solve()).satisfied:
        sat.offer_solution()
    else:
        sat.problem.tighten(sat.discarded)
