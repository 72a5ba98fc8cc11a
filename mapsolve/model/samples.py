"""What sampling returns."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mapsolve.model.marginals import Marginals
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Floats, Ints, starts_of


@dataclass(frozen=True, eq=False)
class Samples:
    """`states` has one assignment per row. `exact` says that the rows are independent draws from the posterior.

    Likelihood weighting gives `log_weights`. Gibbs sampling gives `r_hat`, `converged` and, if that is false, the
    `doubt` about it in words.
    """

    method: str
    states: Ints = field(repr=False)
    variables: Variables = field(repr=False)
    log_weights: Floats | None = field(default=None, repr=False)
    r_hat: float | None = None
    doubt: str | None = None

    def __len__(self) -> int:
        return len(self.states)

    @property
    def exact(self) -> bool:
        return self.method in ("forward", "exact")

    @property
    def converged(self) -> bool | None:
        return None if self.r_hat is None else self.doubt is None

    @cached_property
    def weights(self) -> Floats:
        """Each row's share of the whole."""
        logs = np.zeros(len(self)) if self.log_weights is None else self.log_weights
        weights: Floats = np.exp(logs - logs.max())
        weights /= weights.sum()
        return weights

    @property
    def effective_size(self) -> float | None:
        """How many unweighted samples the weighted ones are worth."""
        return None if self.log_weights is None else float(1 / (self.weights**2).sum())

    @cached_property
    def assignments(self) -> list[dict[Hashable, Hashable]]:
        return [self.variables.decode(row) for row in self.states]

    def marginals(self) -> Marginals:
        """The weighted frequency of each state."""
        sizes = self.variables.sizes()[: self.states.shape[1]]
        counts = [np.bincount(column, self.weights, size) for column, size in zip(self.states.T, sizes, strict=True)]
        values = np.concatenate([np.empty(0), *counts], dtype=np.float64)
        return Marginals(self.variables, starts_of(sizes), values, exact=False, converged=self.converged)
