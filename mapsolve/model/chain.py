"""Markov chains over one finite set of states."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from mapsolve.model.factor import log_table
from mapsolve.model.networks import BayesianNetwork
from mapsolve.model.precision import SUM_TOLERANCE
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats
from mapsolve.support.checks import check_count
from mapsolve.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _scaled(rows: Floats) -> Floats:
    scaled: Floats = rows / rows.sum(axis=-1, keepdims=True)
    return scaled


class MarkovChain:
    """`transition[i][j]` is the probability of going from state i to state j. `initial` defaults to uniform."""

    def __init__(
        self, transition: ArrayLike, initial: ArrayLike | None = None, states: Iterable[Hashable] | None = None
    ) -> None:
        log_table(transition, False, "the transition matrix")
        self.transition = matrix = np.array(transition, float)
        if matrix.ndim != 2 or not matrix.shape[0] == matrix.shape[1] > 0:
            raise InputError(f"the transition matrix must be square, not of shape {matrix.shape}")
        for row in np.flatnonzero(np.abs(matrix.sum(axis=1) - 1) > SUM_TOLERANCE)[:1]:
            hint = "; its columns do, so transpose it" * np.allclose(matrix.sum(axis=0), 1)
            raise InputError(f"row {row} of the transition matrix sums to {matrix[row].sum():.7g}, not 1{hint}")
        self._names = Variables()
        self._names.add("chain", len(matrix) if states is None else states)
        self.states = self._names.state_names(0)
        if len(self.states) != len(matrix):
            raise InputError(f"{len(self.states)} state names do not fit a transition matrix of {len(matrix)} rows")
        initial = np.full(len(matrix), 1 / len(matrix)) if initial is None else initial
        log_table(initial, False, "the initial distribution")
        self.initial = np.array(initial, float)
        if self.initial.shape != (len(matrix),) or abs(self.initial.sum() - 1) > SUM_TOLERANCE:
            raise InputError(f"the initial distribution must be {len(matrix)} probabilities that sum to 1")
        self.transition.flags.writeable = self.initial.flags.writeable = False  # An edit would escape these checks.

    def distribution(self, steps: int, start: Hashable | None = None) -> Floats:
        """The distribution after that many steps, from the state `start` or from the initial distribution."""
        check_count("steps", steps, 0)
        vector, power = self.initial, self.transition
        if start is not None:
            vector = (np.arange(len(power)) == self._names.state_index(0, start)).astype(float)
        while steps > len(power):  # Squaring costs as much as that many single steps.
            vector = vector @ power if steps % 2 else vector
            power, steps = _scaled(power @ power), steps // 2
        for _ in range(steps):
            vector = vector @ power
        return _scaled(vector)

    def stationary_distributions(self) -> list[Floats]:
        """One per closed class of states. Every stationary distribution is a mixture of these."""
        from scipy.sparse.csgraph import connected_components

        count, labels = connected_components(self.transition > 0, connection="strong")
        leaves = ((self.transition > 0) & (labels[:, None] != labels)).any(axis=1)
        distributions = []
        for label in np.setdiff1d(np.arange(count), labels[leaves]):
            members = np.flatnonzero(labels == label)
            distributions.append(np.zeros(len(labels)))
            distributions[-1][members] = _fixed_point(self.transition[np.ix_(members, members)])
        return distributions

    def stationary(self) -> Floats:
        """The one distribution that a step leaves unchanged; an error if there are several."""
        first, *others = self.stationary_distributions()
        if others:
            raise InputError(
                f"the stationary distribution is not unique: the chain has {1 + len(others)} closed classes of states; "
                "stationary_distributions gives one for each"
            )
        return first

    def unroll(self, steps: int) -> BayesianNetwork:
        """The network of the states at the times 0 to `steps`, which name its variables."""
        check_count("steps", steps, 0)
        network = BayesianNetwork()
        times = network.add_variables(steps + 1, self.states)
        network.add_cpt(0, [], self.initial)
        network.add_factors(np.column_stack([times[:-1], times[1:]]), self.transition)
        return network


def _fixed_point(matrix: Floats) -> Floats:
    """Grassmann, Taksar and Heyman's elimination, in place. It never subtracts, so rare moves keep their digits."""
    for last in range(len(matrix) - 1, 0, -1):
        matrix[:last, last] /= matrix[last, :last].sum()
        matrix[:last, :last] += np.outer(matrix[:last, last], matrix[last, :last])
    vector = np.ones(len(matrix))
    for state in range(1, len(matrix)):
        vector[state] = vector[:state] @ matrix[:state, state]
        vector[: state + 1] = _scaled(vector[: state + 1])
    return vector
