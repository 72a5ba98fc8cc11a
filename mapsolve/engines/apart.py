"""The integer program with rows that keep its answer away from given assignments."""

from __future__ import annotations

import highspy
import numpy as np
from scipy import sparse

from mapsolve.engines.simplex import Simplex
from mapsolve.model.flat import FlatModel
from mapsolve.relaxation.program import Program, column_count
from mapsolve.runtime.problem import Limits
from mapsolve.support.arrays import Ints

_BYTES_PER_COLUMN = 3000


class Apart(Simplex):
    """For a model in which some assignment is possible."""

    def __init__(self, model: FlatModel, limits: Limits) -> None:
        needed = _BYTES_PER_COLUMN * column_count(model)
        limits.memory.require(needed, "the integer program for this distance", "ask for a smaller one")
        super().__init__(Program(model, stop=limits.stop), limits.stop)
        # Whole indicators of single variables make all others whole, and HiGHS does better with few to branch on.
        highs, whole = self._highs, np.unique(self.program.indicators.indices)
        highs.changeColsIntegrality(len(whole), whole, np.full(len(whole), highspy.HighsVarType.kInteger))
        highs.setOptionValue("mip_rel_gap", 0.0)
        highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(limits.stop.raised))

    def avoid(self, states: Ints, variables: Ints, distance: int) -> None:
        """Require other states than these in at least `distance` of the variables."""
        same = self.program.indicators[self.program.model.state_start[variables] + states[variables]].sum(axis=0)
        self._add_rows(sparse.csr_array(same[None]), np.array([-np.inf]), np.array([len(variables) - distance], float))

    def best(self) -> Ints | None:
        values = self._optimise()
        return None if values is None else self.program.likeliest(values)
