"""The factor graph that users build."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mapsolve.kernels.tables import to_log_values
from mapsolve.model.factor import Factor, log_table, name_list
from mapsolve.model.flat import FlatModel
from mapsolve.model.precision import Precision, Total
from mapsolve.model.variables import Assignment, States, Variables
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.display import PREVIEW, html_table, listing
from mapsolve.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class FactorGraph:
    """Discrete variables, and factors whose product scores each assignment.

    `floor` is a log value that an assignment must exceed to count as a solution; cost files set it. They also
    set `objective_sign`, by which a log value is multiplied to give the file's own objective.
    """

    def __init__(self) -> None:
        self.variables = Variables()
        self.floor = -math.inf
        self.objective_sign: int | None = None
        # Factors in order: those that are packed, if any, then the blocks of scopes and tables added since. One tuple,
        # so that threads that only read the model can pack it at the same time.
        self._factors: tuple[FlatModel | None, list[Ints], list[Floats]] = (None, [], [])

    @classmethod
    def from_flat(cls, flat: FlatModel) -> FactorGraph:
        """A model with default names around arrays that are already checked."""
        model = cls()
        model.variables.add_sizes(flat.sizes)
        model._factors = (flat, [], [])
        return model

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.variables):,} variables, {self.flat.factor_count:,} factors>"

    def _repr_html_(self) -> str:
        variables = self.variables
        rows = [
            (variables.name(index), listing(variables.state_names(index), variables.size(index), PREVIEW))
            for index in range(min(PREVIEW, len(variables)))
        ]
        return html_table(
            repr(self)[1:-1], [("variable", "states"), *rows, *[("...", "")] * (len(variables) > PREVIEW)]
        )

    def add_variable(self, name: Hashable, states: States) -> Hashable:
        """Add a variable with a list of state names, or with that many states named 0, 1, 2..."""
        self.variables.add(name, states)
        return name

    def add_variables(self, count: int, states: States) -> Ints:
        """Add `count` like variables, named by their positions, and return those names."""
        return self.variables.add_many(count, states)

    def add_factor(self, scope: Iterable[Hashable], table: ArrayLike, *, log: bool = False) -> None:
        """Add a factor whose table has one axis per variable, in scope order. A zero forbids a combination."""
        names = name_list(scope)
        owner = f"factor on {names}"
        variables = [self.variables.index(name) for name in names]
        if len(set(variables)) < len(variables):
            raise InputError(f"{owner}: a variable appears twice in the scope")
        values = log_table(table, log, owner)
        if values.shape != (shape := tuple(map(self.variables.size, variables))):
            raise InputError(f"{owner}: the table has shape {values.shape}, but the scope needs {shape}")
        self._admit(variables, values)
        self._factors[1].append(np.array([variables], np.int64))
        self._factors[2].append(values)

    def add_factors(
        self, scopes: ArrayLike, tables: ArrayLike, *, log: bool = False, weights: ArrayLike | None = None
    ) -> None:
        """Add one factor per row of `scopes`, with a table each or one shared table.

        `weights` multiplies each factor's log values; a forbidden entry stays forbidden under any weight.
        """
        try:
            variables = self.variables.indices(scopes)
        except ValueError as error:
            raise InputError(f"add_factors: {error}") from None
        if variables.shape[:1] == (0,):
            return
        if variables.ndim != 2:
            raise InputError(f"add_factors: scopes must have shape (factors, arity), not {variables.shape}")
        count, arity = variables.shape
        values = log_table(tables, log, "add_factors")
        shared = values.ndim == arity
        if not shared and (values.ndim != arity + 1 or len(values) != count):
            raise InputError(f"add_factors: {count} scopes of {arity} variables do not fit tables of {values.shape}")
        shape = values.shape[not shared :]
        self.variables.check_scopes(variables, shape, "add_factors")
        if weights is not None:
            values = _weighted(values.reshape(-1, *shape), count, weights)
        self._admit_block(variables, values)
        self._factors[1].append(variables)
        self._factors[2].append(values)

    def _admit(self, scope: list[int], log_values: Floats) -> None:
        """Where a kind of model with more rules refuses a well-formed factor."""

    def _admit_block(self, scopes: Ints, log_values: Floats) -> None:
        """The same for several factors, all or none."""

    @property
    def flat(self) -> FlatModel:
        """The model as it stands, in flat arrays that later additions leave alone."""
        packed, scopes, tables = self._factors
        if packed is None or scopes or packed.variable_count != len(self.variables):
            added = FlatModel.of_blocks(self.variables.sizes(), scopes, tables)
            packed = added if packed is None else FlatModel.joined(added.sizes, [packed, added] if scopes else [packed])
            self._factors = (packed, [], [])
        return packed

    def to_factor_graph(self) -> FactorGraph:
        """A copy as a plain factor graph. Later additions to either leave the other alone."""
        model = FactorGraph()
        model.variables, model.floor, model._factors = self.variables.copy(), self.floor, (self.flat, [], [])
        model.objective_sign = self.objective_sign
        return model

    def factor(self, index: int) -> Factor:
        """A copy of one factor, by its position."""
        flat = self.flat
        index = range(flat.factor_count)[index]
        return Factor.over(self.variables, flat.scope(index).tolist(), flat.table(index))

    @property
    def factors(self) -> list[Factor]:
        """Copies of all factors, in the order in which they were added."""
        return [self.factor(index) for index in range(self.flat.factor_count)]

    def log_value(self, assignment: Assignment | Sequence[int] | Ints) -> float:
        """The sum of the factors' natural logs at an assignment, given by name or as an array of state indices."""
        return self._value(self.encode(assignment), self.precision())[0]

    def precision(self, given: FlatModel | None = None) -> Precision:
        """How close an answer must come to be optimal. `given` is the model with the evidence put in."""
        return Precision.of(self.flat, given, costs=self.objective_sign is not None)

    def _value(self, states: Ints, precision: Precision) -> tuple[float, Total | None]:
        """A cost file's decimals are added exactly, so that 0.1 and 0.2 make 0.3."""
        value = self.flat.score(states)
        exact = self.objective_sign is not None or self.floor > -math.inf
        total = precision.total(self.flat, states) if exact and value > -math.inf else None
        return (value, None) if total is None else (float(total), total)

    def evaluate(self, states: Ints, precision: Precision) -> tuple[float, Total | None]:
        """The log value of checked states as a solution, so -inf unless it beats `floor`; and a cost file's total."""
        value, total = self._value(states, precision)
        beats = (
            total.steps > precision.last_step(self.floor) if total and math.isfinite(self.floor) else value > self.floor
        )
        return (value, total) if beats else (-math.inf, None)

    def encode(self, assignment: Assignment | Sequence[int] | Ints) -> Ints:
        """A checked array of all state indices, from an assignment that may leave out the auxiliary variables."""
        hidden = self.variables.auxiliary
        if not hidden or len(assignment) != len(self.variables) - len(hidden):
            return self.variables.encode(assignment)
        if isinstance(assignment, Mapping):
            states = self.variables.encode({**dict.fromkeys(hidden, 0), **assignment})
        else:
            states = self.variables.encode(np.insert(assignment, hidden.start, np.zeros(len(hidden), np.int64)))
        self.flat.choose_greedily(states, hidden)
        return states


def _weighted(tables: Floats, count: int, weights: ArrayLike) -> Floats:
    """The tables, which lie along the first axis, scaled for `count` factors."""
    scales = log_table(weights, True, "add_factors' weights")
    if scales.shape not in ((), (count,)) or np.isinf(scales).any():
        raise InputError(f"add_factors: weights must be one finite number, or {count} of them")
    forbidden = np.isinf(tables)
    scaled: Floats = np.where(forbidden, 0, tables) * scales.reshape(-1, *[1] * (tables.ndim - 1))
    if forbidden.any():
        np.copyto(scaled, -np.inf, where=forbidden)
    if to_log_values(scaled.reshape(-1), True) >= 0:
        raise InputError("add_factors: a weighted log value lies beyond -1e100 or 1e100")
    return scaled
