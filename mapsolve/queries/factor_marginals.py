"""The marginals of a model's factors, each made into a `Factor` when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mapsolve.model.factor import Factor, require_axes
from mapsolve.model.limits import MemoryLimit
from mapsolve.queries.posterior import CHAINED, SETTLED, Posterior
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import LimitError


class FactorMarginals(Sequence[Factor]):
    """In the order of `model.factors`, and with the same axes."""

    def __init__(self, posterior: Posterior, starts: Ints, beliefs: Floats) -> None:
        """`beliefs` holds the marginals of the posterior's tables, which lack the axes of observed variables."""
        self._variables, self._flat, self._observed = posterior.variables.copy(), posterior.original, posterior.observed
        self._numbers, self._starts, self._beliefs = posterior.table_numbers(), starts, beliefs

    def __len__(self) -> int:
        return self._flat.factor_count

    def __repr__(self) -> str:
        return f"<marginals of {len(self):,} factors>"

    def __getitem__(self, index: Any) -> Any:
        if isinstance(factor := range(len(self))[index], range):
            return [self[each] for each in factor]
        scope, number = self._flat.scope(factor), self._numbers[factor]
        if number == CHAINED:
            raise LimitError(f"factor {factor} is too large for a table of its marginal; ask joint_marginal for a part")
        require_axes(len(scope))
        shape = self._flat.sizes[scope]
        MemoryLimit().require(24 * shape.prod(dtype=float), "this factor's marginal", "ask joint_marginal for a part")
        table = np.zeros(shape)
        place = tuple(self._observed.get(variable, slice(None)) for variable in scope.tolist())
        if number == SETTLED:
            table[place] = 1
        else:
            beliefs = self._beliefs[self._starts[number] : self._starts[number + 1]]
            table[place] = beliefs.reshape(table[place].shape) / beliefs.sum()
        with np.errstate(divide="ignore"):
            return Factor.over(self._variables, scope.tolist(), np.log(table))
