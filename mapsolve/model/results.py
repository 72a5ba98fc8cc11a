"""What `solve_many` returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Result, Status
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.extras import import_extra


class Results(Sequence[Result]):
    """A result per row. `states` and `log_values` hold them all, with -1 and -inf where a row has no assignment.

    Rows that were solved together get their `Result` only when it is asked for.
    """

    def __init__(self, model: FactorGraph, ceilings: Floats, index: Any = None) -> None:
        """`ceilings` bound the rows that are never reached, and `index` labels the rows of a frame."""
        self._variables, self._sign, self._index = model.variables, model.objective_sign, index
        self.states: Ints = np.full((len(ceilings), len(model.variables)), -1)
        self.log_values: Floats = np.full(len(ceilings), -math.inf)
        self._ceilings, self._seconds = ceilings, np.full(len(ceilings), math.nan)
        self._single: dict[int, Result] = {}

    def record(self, row: int, result: Result) -> None:
        self.states[row], self.log_values[row] = -1 if result.states is None else result.states, result.log_value
        self._single[row] = result

    def record_optima(self, rows: Ints, states: Ints, log_values: Floats, seconds: float) -> None:
        self.states[rows], self.log_values[rows] = np.where(log_values[:, None] > -np.inf, states, -1), log_values
        self._seconds[rows] = seconds

    def __len__(self) -> int:
        return len(self.log_values)

    def __repr__(self) -> str:
        return f"<Results of {len(self):,} rows>"

    def __getitem__(self, index: Any) -> Any:
        if isinstance(row := range(len(self))[index], range):
            return [self[each] for each in row]
        if row in self._single:
            return self._single[row]
        value, seconds = float(self.log_values[row]), float(self._seconds[row])
        if math.isnan(seconds):
            fields = Status.UNKNOWN, "auto", value, float(self._ceilings[row]), 0.0, "interrupt"
            return Result(*fields, None, self._variables, objective_sign=self._sign)
        states = self.states[row] if value > -math.inf else None
        status = Status.of(states is not None, True)
        return Result(status, "ve", value, value, seconds, None, states, self._variables, objective_sign=self._sign)

    def to_frame(self) -> Any:
        """A pandas frame with `status`, `log_value`, and each variable's state by name, under the rows' own index."""
        pandas, variables = import_extra("pandas", "pandas", "to_frame"), self._variables
        shown = range(self.states.shape[1])
        columns: list[Any] = [[result.status.value for result in self], self.log_values]
        for variable in shown:
            names = np.fromiter([*variables.state_names(variable), None], object)
            columns.append(names[self.states[:, variable]])
        frame = pandas.DataFrame(dict(enumerate(columns)), self._index).infer_objects()
        frame.columns = pandas.Index(["status", "log_value", *map(variables.name, shown)], tupleize_cols=False)
        return frame
