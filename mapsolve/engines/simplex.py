"""A relaxation kept in HiGHS, so that cuts start from the last basis."""

from __future__ import annotations

from typing import Any

import highspy
import numpy as np
from scipy import sparse

from mapsolve.elimination.buckets import StoppedError
from mapsolve.engines.highs import quiet_highs
from mapsolve.kernels.base import Stop
from mapsolve.relaxation.program import Costs, Program, Solution
from mapsolve.relaxation.splits import Cuts, SplitGraph
from mapsolve.support.arrays import Floats
from mapsolve.support.errors import MapsolveError

# A callback slows every iteration, and a smaller program ends before anyone could ask it to.
_LEAST_NONZEROS_TO_WATCH = 10_000
_ROUNDS_PER_BOUND = 3
_LEAST_NONZEROS_FOR_PDLP = 20_000
# PDLP cannot be interrupted, so it runs in slices; and only a few, as it can take longer than the simplex method.
_PDLP_SLICES, _PDLP_ITERATIONS = 4, 3000
_PDLP_TOLERANCE = 1e-10


def _basis_of_peaks(program: Program) -> Any:
    """Each factor on its best entry, and no agreement yet. It is dual feasible, and saves a pivot per factor."""
    basis, status, factors = highspy.HighsBasis(), highspy.HighsBasisStatus, program.model.factor_count
    peaks, columns = np.flatnonzero(program.loss == 0), np.full(len(program.loss), status.kLower, object)
    columns[peaks[np.searchsorted(peaks, program.column_start[:-1])]] = status.kBasic
    basis.col_status = columns.tolist()
    basis.row_status = [status.kLower] * factors + [status.kBasic] * (len(program.rhs) - factors)
    basis.alien = False
    return basis


class Simplex:
    """`least_loss` is the best bound so far, which a caller that stops the work can still use.

    `overlapping` says that the program has many small clusters, on which the simplex method stalls, and gets no cuts.
    """

    def __init__(self, program: Program, stop: Stop, *, overlapping: bool = False) -> None:
        self.program, self.stop = program, stop
        rows, columns = program.matrix.shape
        self._tries_pdlp = overlapping and program.matrix.nnz >= _LEAST_NONZEROS_FOR_PDLP and 2 * rows > columns
        self._duals = np.empty(0)
        self.cuts: list[Cuts] = []
        self.least_loss = 0.0
        self._costs: Costs | None = None
        # Presolve pays only for the rows that wide separators make dependent.
        wide = len(program.regions.separator_vars) > program.model.variable_count
        self._highs = highs = quiet_highs(presolve="on" if wide else "off")
        if program.matrix.nnz >= _LEAST_NONZEROS_TO_WATCH:
            highs.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(stop.raised))
        width = len(program.loss)
        highs.addVars(width, np.zeros(width), program.upper)
        self._add_rows(program.matrix, program.rhs, program.rhs)
        if not wide and program.lengths.all() and not len(program.side.rhs):
            highs.setBasis(_basis_of_peaks(program))

    def _add_rows(self, rows: sparse.csr_array, lower: Floats, upper: Floats) -> None:
        self._highs.addRows(len(lower), lower, upper, rows.nnz, rows.indptr, rows.indices, rows.data)

    def solve(self, *, cycles: bool = False) -> Solution | None:
        """The optimal vertex, or None if there is no point. With `cycles`, cut until no inequality is violated."""
        values = self._optimise()
        if cycles and values is not None and len(self.program.fractional(values)):
            graph = SplitGraph(self.program, self.stop)
            while values is not None and (cuts := graph.violated(values)):
                if len(self.cuts) % _ROUNDS_PER_BOUND == _ROUNDS_PER_BOUND - 1:
                    self._solution(values)
                self.cuts.append(cuts)
                self._add_rows(cuts.rows, np.full(len(cuts.limits), -np.inf), cuts.limits)
                values = self._optimise()
        if self.stop.raised:
            raise StoppedError
        return None if values is None else self._solution(values)

    def _solution(self, values: Floats) -> Solution:
        assert self._costs
        duals, added = self._duals / self._costs.scale, None
        if self.cuts:
            rows = sparse.csr_array(sparse.vstack([cuts.rows for cuts in self.cuts], format="csr"))
            added = rows, np.concatenate([cuts.limits for cuts in self.cuts])
        solution = self.program.solution(values, duals, added)
        self.least_loss = solution.loss
        return solution

    def _optimise(self) -> Floats | None:
        found: list[Floats | None] = []

        def attempt(costs: Costs) -> Floats | None:
            if self._costs is None or not np.array_equal(costs.values, self._costs.values):
                self._highs.changeColsCost(len(costs.values), np.arange(len(costs.values)), costs.values)
            self._costs = costs
            values = self._through_pdlp(costs.values) if self._tries_pdlp else None
            found.append(self._run() if values is None else values)
            return found[-1]

        self.program.minimise(attempt)
        return found[-1]

    def _run(self) -> Floats | None:
        self._highs.run()
        status: Any = self._highs.getModelStatus()
        if self.stop.raised:
            raise StoppedError
        if status == highspy.HighsModelStatus.kInfeasible:
            return None
        if status not in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kModelEmpty):
            raise MapsolveError(f"HiGHS could not solve the relaxation: {self._highs.modelStatusToString(status)}")
        solution = self._highs.getSolution()
        self._duals = np.array(solution.row_dual)
        return np.array(solution.col_value)

    def _through_pdlp(self, costs: Floats) -> Floats | None:
        """The best vertex on the columns that a first-order method uses, if that method's multipliers prove it."""
        program = self.program
        highs = quiet_highs(
            solver="pdlp", presolve="off", kkt_tolerance=_PDLP_TOLERANCE, pdlp_iteration_limit=_PDLP_ITERATIONS
        )
        highs.passModel(lp := self._highs.getLp())
        for _ in range(_PDLP_SLICES):
            highs.run()
            point = highs.getSolution()
            if self.stop.raised:
                raise StoppedError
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
        values, self._duals = np.array(highs.getSolution().col_value), np.array(point.row_dual)
        least = np.minimum.reduceat(costs - self._duals @ program.matrix, program.column_start[:-1])
        gap = costs @ values - self._duals @ program.rhs - least.sum()
        return values if gap <= 1e-6 + _PDLP_TOLERANCE * (costs @ values) else None
