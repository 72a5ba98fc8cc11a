"""Tables that list some assignments, and have one value for the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.support.arrays import Floats, Ints


class Sparse(NamedTuple):
    """A log value for each row of states, and the `default` for all other assignments."""

    rows: Ints
    values: Floats
    default: float

    @classmethod
    def of(cls, block: Floats, sizes: Ints) -> Sparse:
        count = int(block[1])
        return cls(
            block[2 + count :].astype(np.int64).reshape(count, len(sizes)), block[2 : 2 + count], float(block[0])
        )

    def block(self) -> Floats:
        """Of a row that is repeated, the last counts."""
        rows, last = np.unique(self.rows[::-1], axis=0, return_index=True)
        return np.concatenate([[self.default, len(rows)], self.values[::-1][last], rows.ravel()])
