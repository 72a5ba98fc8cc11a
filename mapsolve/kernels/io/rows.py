"""How far the rows of conditional tables are from summing to one."""

from __future__ import annotations

from cython import bint, cclass, final
from cython import longlong as i64
from cython.cimports.libc.math import INFINITY, exp, fabs
from cython.cimports.mapsolve.kernels.base import ModelKernel


@final
@cclass
class RowSums(ModelKernel):
    def worst(
        self,
        enough: float,
        least_arity: i64 = 1,
        child_first: bint = False,
        child_slowest: bint = False,
        share_of_last: float = 0.0,
    ) -> tuple[float, int]:
        """The largest error and its factor, or the first that is more than `enough`.

        By default, the child is the last variable of a scope and changes fastest. A row may err by `share_of_last`
        times its last entry for free.
        """
        worst: float = 0.0
        culprit: i64 = -1
        for factor in range(self.factor_count):
            first, end = self.scope_start[factor], self.scope_start[factor + 1]
            if end - first < max(1, least_arity):
                continue
            table, size = self.table_of[factor], self.sizes[self.scope_vars[first if child_first else end - 1]]
            entries = self.values + self.table_start[table]
            rows: i64 = (self.table_start[table + 1] - self.table_start[table]) // size
            for row in range(rows):
                total: float = 0.0
                entry: float = 0.0
                for state in range(size):
                    entry = entries[state * rows + row if child_slowest else row * size + state]
                    entry = exp(entry) if entry > -INFINITY else 0  # Many tables are mostly zeros.
                    total += entry
                error: float = fabs(total - 1) - share_of_last * min(entry, 1.0)
                if error > worst:
                    worst, culprit = error, factor
                if worst > enough:
                    return worst, culprit
        return worst, culprit
