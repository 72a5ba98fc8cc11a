"""A relaxation kept in HiGHS, so that cuts start from the last basis."""

from __future__ import annotations

import highspy
import numpy as np
from scipy import sparse

from mapsolve.elimination.buckets import StoppedError, poll
from mapsolve.engines.highs import quiet_highs
from mapsolve.kernels.base import Stop
from mapsolve.relaxation.program import Costs, Program, Solution
from mapsolve.relaxation.splits import Cuts, SplitGraph, stacked
from mapsolve.runtime.problem import Limits
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import MapsolveError

# A callback slows every iteration, and a smaller program ends before anyone could ask it to.
_LEAST_NONZEROS_TO_WATCH = 10_000
_LEAST_NONZEROS_FOR_PDLP = 20_000
# PDLP cannot be interrupted, so it runs in slices; and only a few, as it can take longer than the simplex method.
_PDLP_SLICES, _PDLP_ITERATIONS = 4, 3000
_PDLP_TOLERANCE = 1e-10


class WarmSimplex:
    """Equations and inequalities on columns from 0 up. After each solve, `duals` are the rows', in units of loss."""

    def __init__(self, program: Program, stop: Stop, *, presolve: bool, watched: bool) -> None:
        self.program, self.stop = program, stop
        self.duals = np.empty(0)
        self._costs: Costs | None = None
        self._highs = quiet_highs(presolve="on" if presolve else "off")
        if watched:
            self._highs.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(stop.raised))

    def add_columns(self, columns: sparse.csc_array) -> None:
        zeros = np.zeros(columns.shape[1])
        entries = columns.nnz, columns.indptr, columns.indices, columns.data
        self._highs.addCols(len(zeros), zeros, zeros, zeros + np.inf, *entries)

    def add_rows(self, rows: sparse.csr_array, limits: Floats, *, equal: bool) -> None:
        lower = limits if equal else np.full(len(limits), -np.inf)
        self._highs.addRows(len(limits), lower, limits, rows.nnz, rows.indptr, rows.indices, rows.data)

    def start_from(self, peaks: Ints) -> None:
        """Each factor on a column without loss, and no agreement yet. That is dual feasible, and saves a pivot each."""
        basis, status = highspy.HighsBasis(), highspy.HighsBasisStatus
        columns = np.full(self._highs.getNumCol(), status.kLower, object)
        columns[peaks] = status.kBasic
        basis.col_status = columns.tolist()
        basis.row_status = [status.kLower] * len(peaks) + [status.kBasic] * (self._highs.getNumRow() - len(peaks))
        basis.alien = False
        self._highs.setBasis(basis)

    def optimise(self, loss: Floats | None = None) -> Floats | None:
        """The optimal vertex, or None if there is no point. A stop leaves the `duals` reached, if HiGHS has any."""
        found: list[Floats | None] = []

        def attempt(costs: Costs) -> Floats | None:
            if self._costs is None or not np.array_equal(costs.values, self._costs.values):
                self._highs.changeColsCost(len(costs.values), np.arange(len(costs.values)), costs.values)
            self._costs = costs
            found.append(self._run(costs))
            return found[-1]

        self.program.minimise(attempt, loss=loss)
        return found[-1]

    def _run(self, costs: Costs) -> Floats | None:
        self._highs.run()
        status, solution = self._highs.getModelStatus(), self._highs.getSolution()
        self.duals = np.array(solution.row_dual) / costs.scale if solution.dual_valid else np.empty(0)
        poll(self.stop)
        if status == highspy.HighsModelStatus.kInfeasible:
            return None
        if status not in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kModelEmpty):
            raise MapsolveError(f"HiGHS could not solve the relaxation: {self._highs.modelStatusToString(status)}")
        return np.array(solution.col_value)


class Simplex(WarmSimplex):
    """A whole program. `least_loss` is the best bound so far, which a caller that stops the work can still use.

    `overlapping` says that the program has many small clusters, on which the simplex method stalls, and gets no cuts.
    """

    def __init__(self, program: Program, limits: Limits, overlapping: bool) -> None:
        # Presolve pays only for the rows that wide separators make dependent.
        wide = len(program.regions.separator_vars) > program.model.variable_count
        super().__init__(program, limits.stop, presolve=wide, watched=program.matrix.nnz >= _LEAST_NONZEROS_TO_WATCH)
        rows, columns = program.matrix.shape
        self._tries_pdlp = overlapping and program.matrix.nnz >= _LEAST_NONZEROS_FOR_PDLP and 2 * rows > columns
        self.cuts: list[Cuts] = []
        self.least_loss = 0.0
        self._highs.addVars(columns, np.zeros(columns), program.upper)
        self.add_rows(program.matrix, program.rhs, equal=True)
        if not wide and program.lengths.all() and not len(program.side.rhs):
            peaks = np.flatnonzero(program.loss == 0)
            self.start_from(peaks[np.searchsorted(peaks, program.column_start[:-1])])

    def solve(self, *, cycles: bool = False) -> Solution | None:
        """The optimal vertex, or None if there is no point. With `cycles`, cut until no inequality is violated."""
        program = self.program
        try:
            values = self.optimise()
            if cycles and values is not None and len(program.fractional(values)):
                graph = SplitGraph(program, self.stop)
                while values is not None and (cuts := graph.violated(values)):
                    self.cuts.append(cuts)
                    self.add_rows(cuts.rows, cuts.limits, equal=False)
                    values = self.optimise()
            poll(self.stop)
        except (StoppedError, MemoryError):
            self._solution(np.empty(0))
            raise
        return None if values is None else self._solution(values)

    def _solution(self, values: Floats) -> Solution:
        duals = np.zeros(len(self.program.rhs) + sum(len(cuts.limits) for cuts in self.cuts))
        duals[: len(self.duals)] = self.duals
        solution = self.program.solution(values, duals, stacked(self.cuts))
        self.least_loss = max(self.least_loss, solution.loss)
        return solution

    def _run(self, costs: Costs) -> Floats | None:
        values = self._through_pdlp(costs) if self._tries_pdlp else None
        return super()._run(costs) if values is None else values

    def _through_pdlp(self, costs: Costs) -> Floats | None:
        """The best vertex on the columns that a first-order method uses, if that method's multipliers prove it."""
        program = self.program
        highs = quiet_highs(
            solver="pdlp", presolve="off", kkt_tolerance=_PDLP_TOLERANCE, pdlp_iteration_limit=_PDLP_ITERATIONS
        )
        highs.passModel(lp := self._highs.getLp())
        for _ in range(_PDLP_SLICES):
            highs.run()
            point = highs.getSolution()
            self.duals = (duals := np.array(point.row_dual)) / costs.scale
            poll(self.stop)
            if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                break
            highs.setSolution(point)
        else:
            return None
        lp.col_upper_ = np.where(np.array(point.col_value) > 100 * _PDLP_TOLERANCE, np.inf, 0)
        highs = quiet_highs()
        highs.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(self.stop.raised))
        highs.passModel(lp)
        highs.run()
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        values = np.array(highs.getSolution().col_value)
        least = np.minimum.reduceat(costs.values - duals @ program.matrix, program.column_start[:-1])
        gap = costs.values @ values - duals @ program.rhs - least.sum()
        return values if gap <= 1e-6 + _PDLP_TOLERANCE * (costs.values @ values) else None
