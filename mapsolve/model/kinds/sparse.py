"""Tables that list some assignments, and have one value for the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapsolve.model.kinds.automaton import Automaton, closed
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

    def automaton(self, sizes: Ints) -> Automaton:
        """A node for each start of a row, and node 0 for all other starts."""
        nodes, width, layers = np.ones(len(self.rows), np.int64), 2, []
        for states, size in zip(self.rows.T, sizes.tolist(), strict=True):
            arcs, nodes = np.unique(nodes * size + states, return_inverse=True)
            layer = np.zeros((width * size, 2))
            layer[arcs, 0] = np.arange(1, len(arcs) + 1)
            layers.append(layer.reshape(width, size, 2))
            nodes, width = nodes + 1, len(arcs) + 1
        final_values = np.full(width, self.default)
        final_values[nodes] = self.values
        return Automaton([*layers[:-1], closed(layers[-1], final_values)], start=1)
