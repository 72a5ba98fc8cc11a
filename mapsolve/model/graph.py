"""The factor graph that users build."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mapsolve.model.factor import Factor, StructuredFactor, log_table, name_list
from mapsolve.model.flat import Block, FlatModel
from mapsolve.model.limits import LARGEST_LOG_VALUE
from mapsolve.model.precision import Precision, Total
from mapsolve.model.variables import Assignment, States, Variables
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.display import PREVIEW, html_table, listing
from mapsolve.support.errors import InputError, MapsolveError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_USE_LOG = "scores that add up need log=True"


class FactorGraph:
    """Discrete variables, and factors whose product scores each assignment.

    `floor` is a log value that an assignment must exceed to count as a solution; cost files set it. They also
    set `objective_sign`, by which a log value is multiplied to give the file's own objective.
    """

    def __init__(self) -> None:
        self.variables = Variables()
        self.floor = -math.inf
        self.objective_sign: int | None = None
        # Sparse factors whose default only a file's limit forbids. Certificates of versions 1 and 2 tell those apart.
        self.defaults_past_limit: frozenset[int] = frozenset()
        # Factors in order: those that are packed, if any, then the blocks added since. One tuple,
        # so that threads that only read the model can pack it at the same time.
        self._factors: tuple[FlatModel | None, list[Block]] = (None, [])

    @classmethod
    def from_flat(cls, flat: FlatModel) -> FactorGraph:
        """A model with default names around arrays that are already checked."""
        model = cls()
        model.variables.add_sizes(flat.sizes)
        model._factors = (flat, [])
        return model

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.variables):,} variables, {self.compact.factor_count:,} factors>"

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

    def states(self, name: Hashable) -> Sequence[Hashable]:
        """The names of a variable's states, in the order of its axis in a table."""
        return self.variables.state_names(self.variables.index(name))

    def add_factor(self, scope: Iterable[Hashable], table: ArrayLike, *, log: bool = False) -> None:
        """Add a factor whose table has one axis per variable, in scope order. A zero forbids a combination."""
        names = name_list(scope)
        owner = f"factor on {names}"
        variables = [self.variables.index(name) for name in names]
        if len(set(variables)) < len(variables):
            raise InputError(f"{owner}: a variable appears twice in the scope")
        values = log_table(table, log, owner, _USE_LOG)
        if values.shape != (shape := tuple(map(self.variables.size, variables))):
            raise InputError(f"{owner}: the table has shape {values.shape}, but the scope needs {shape}")
        self._admit(variables, values)
        self._factors[1].append(Block(np.array([variables], np.int64), values.reshape(1, -1)))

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
        values = log_table(tables, log, "add_factors", _USE_LOG)
        shared = values.ndim == arity
        if not shared and (values.ndim != arity + 1 or len(values) != count):
            raise InputError(f"add_factors: {count} scopes of {arity} variables do not fit tables of {values.shape}")
        shape = values.shape[not shared :]
        self.variables.check_scopes(variables, shape, "add_factors")
        block = Block(variables, values.reshape(-1, math.prod(shape)))
        if weights is not None:
            block = _weighted(block, weights)
        self._admit_block(block)
        self._factors[1].append(block)

    def set_table(self, index: int, table: ArrayLike, *, log: bool = False) -> None:
        """Give `factors[index]` another table, on the same scope. Factors that shared the old one keep it."""
        flat, index = self._packed(), self._factor_index(index)
        owner, scope = f"factor {index}", flat.scope(index)
        values = log_table(table, log, owner, _USE_LOG)
        if values.shape != (shape := tuple(flat.sizes[scope].tolist())):
            raise InputError(f"{owner}: the table has shape {values.shape}, but the scope needs {shape}")
        self._admit_again(scope.tolist(), values)
        self._factors = (flat.with_table(index, values), [])

    def remove_factor(self, index: int) -> None:
        """Drop `factors[index]`. Later factors move down by one."""
        flat, index = self._packed(), self._factor_index(index)
        self._forget(flat.scope(index).tolist())
        rest = flat.select(np.delete(np.arange(flat.factor_count), index))
        self._factors = (rest.replace(constant=flat.constant), [])

    def _factor_index(self, index: int) -> int:
        count = self._packed().factor_count
        if isinstance(index, bool) or not isinstance(index, int | np.integer) or not -count <= index < count:
            raise InputError(f"index must be the place of one of the model's {count:,} factors, not {index!r:.60}")
        return int(index) % count

    def add_clause(self, literals: Mapping[Any, Any], *, penalty: float | None = None) -> None:
        """At least one of these variables has its state, or one from its list of states.

        Here and below a violation is forbidden; or, with a `penalty`, each unit of it loses that much log value.
        """
        self._add_structured("clause", literals, penalty)

    def add_linear(
        self,
        terms: Mapping[Any, Any],
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        penalty: float | None = None,
    ) -> None:
        """Limit a sum. Each variable has a list with a weight per state, or a mapping from some states to weights."""
        self._add_structured("linear", terms, at_least, at_most, penalty)

    def add_count(
        self,
        variables: Iterable[Hashable],
        state: Any,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        penalty: float | None = None,
    ) -> None:
        """Limit how many variables have a state, or one from a list. A mapping gives each variable its own."""
        self._add_structured("count", variables, state, at_least, at_most, penalty)

    def add_all_different(
        self, variables: Iterable[Hashable], *, penalty: float | None = None, ignore: Hashable | None = None
    ) -> None:
        """No two have states of one name, except `ignore`. The violation is how many variables would have to change."""
        self._add_structured("all_different", variables, penalty, ignore)

    def add_automaton(
        self, variables: Iterable[Hashable], transitions: Iterable[Sequence[Any]], start: Hashable, accept: Any
    ) -> None:
        """The variables' states spell a path from the node `start` to one in `accept`.

        A transition is (from, state, to) or (from, state, to, log value). Of several paths, the best counts.
        """
        self._add_structured("automaton", variables, transitions, start, accept)

    def add_sparse_factor(
        self, scope: Iterable[Hashable], rows: Iterable[Any], values: ArrayLike, default: float, *, log: bool = False
    ) -> None:
        """A factor with a value for each row of states, and `default` for all other assignments."""
        self._add_structured("sparse", scope, rows, values, default, log)

    def add_noisy_or(self, child: Hashable, parents: Iterable[Hashable], strengths: ArrayLike, leak: float = 0) -> None:
        """P(child | parents): each parent that is on turns the child on with its strength, and so does the leak.

        State 1 of each variable is "on".
        """
        self._add_structured("noisy_or", child, parents, strengths, leak)

    def add_noisy_max(
        self,
        child: Hashable,
        parents: Iterable[Hashable],
        effects: Iterable[ArrayLike],
        leak: ArrayLike | None = None,
        *,
        strongest_first: bool = False,
    ) -> None:
        """P(child | parents): the child has the highest of the states that its parents and the leak each draw for it.

        Each parent has a table of effects, with a distribution over the child's states for each of its own. The
        child's states rise from the first, which the default leak always draws; with `strongest_first`, from the last.
        """
        self._add_structured("noisy_max", child, parents, effects, leak, strongest_first)

    def _add_structured(self, builder: str, *arguments: Any) -> None:
        from mapsolve.model import structured

        try:
            block: Block = getattr(structured, builder)(self.variables, *arguments)
            self._admit_structured(block)
        except MapsolveError as error:
            raise type(error)(f"add_{builder}{'_factor' * (builder == 'sparse')}: {error}") from None
        self._factors[1].append(block)

    def _admit(self, scope: list[int], log_values: Floats) -> None:
        """Where a kind of model with more rules refuses a well-formed factor."""

    def _admit_block(self, block: Block) -> None:
        """The same for several factors, all or none."""

    def _admit_structured(self, block: Block) -> None:
        """The same for one factor with structure."""

    def _admit_again(self, scope: list[int], log_values: Floats) -> None:
        """The same for a new table of a factor that is there."""

    def _forget(self, scope: list[int]) -> None:
        """A factor is about to go."""

    @property
    def flat(self) -> FlatModel:
        """`compact` with every factor as a plain table, for methods that take nothing else."""
        return self.compact.written_out

    @property
    def compact(self) -> FlatModel:
        """The model as it stands, in flat arrays that later changes leave alone."""
        return self._packed()

    def _packed(self) -> FlatModel:
        packed, blocks = self._factors
        if packed is None or blocks or packed.variable_count != len(self.variables):
            added = FlatModel.of_blocks(self.variables.sizes(), blocks)
            packed = added if packed is None else FlatModel.joined(added.sizes, [packed, added] if blocks else [packed])
            self._factors = (packed, [])
        return packed

    def copy(self) -> Self:
        """A model of the same class. Later changes to either leave the other alone."""
        flat = self._packed()
        return copy.deepcopy(self, {id(flat): flat, id(self.variables): self.variables.copy()})

    def to_factor_graph(self) -> FactorGraph:
        """A copy as a plain factor graph. Later additions to either leave the other alone."""
        return self.with_flat(self.compact)

    def with_flat(self, flat: FlatModel) -> FactorGraph:
        """Other factors under these names and this floor, over the same variables."""
        model = FactorGraph()
        model.variables, model.floor, model._factors = self.variables.copy(), self.floor, (flat, [])
        model.objective_sign, model.defaults_past_limit = self.objective_sign, self.defaults_past_limit
        return model

    def factor(self, index: int) -> Factor:
        """A copy of one factor, by its position."""
        flat, index = self.compact, self._factor_index(index)
        scope = flat.scope(index)
        if flat.kinds is not None and flat.kinds[flat.table_of[index]]:
            return StructuredFactor(self.variables.select(scope.tolist()), flat.alone(index))
        return Factor.over(self.variables, scope.tolist(), flat.table(index))

    @property
    def factors(self) -> list[Factor]:
        """Copies of all factors, in the order in which they were added."""
        return [self.factor(index) for index in range(self.compact.factor_count)]

    def log_value(self, assignment: Assignment | Sequence[int] | Ints) -> float:
        """The sum of the factors' natural logs at an assignment, given by name or as an array of state indices."""
        return self._value(self.encode(assignment), self.precision())[0]

    def precision(self, given: FlatModel | None = None) -> Precision:
        """How close an answer must come to be optimal. `given` is the model with the evidence put in."""
        return Precision.of(self.compact, given, costs=self.objective_sign is not None)

    def _value(self, states: Ints, precision: Precision) -> tuple[float, Total | None]:
        """A cost file's decimals are added exactly, so that 0.1 and 0.2 make 0.3."""
        value = self.compact.score(states)
        exact = self.objective_sign is not None or self.floor > -math.inf
        total = precision.total(self.compact, states) if exact and value > -math.inf else None
        return (value, None) if total is None else (float(total), total)

    def evaluate(self, states: Ints, precision: Precision) -> tuple[float, Total | None]:
        """The log value of checked states as a solution, so -inf unless it beats `floor`; and a cost file's total."""
        value, total = self._value(states, precision)
        beats = (
            total.steps > precision.last_step(self.floor) if total and math.isfinite(self.floor) else value > self.floor
        )
        return (value, total) if beats else (-math.inf, None)

    def encode(self, assignment: Assignment | Sequence[int] | Ints) -> Ints:
        """A checked array of state indices."""
        return self.variables.encode(assignment)


def _weighted(block: Block, weights: ArrayLike) -> Block:
    """A shared table stays shared. A flat model's weights lie above 0, so those below take its negation, and 0 its
    pattern of forbidden entries."""
    count, scales = len(block.scopes), log_table(weights, True, "add_factors' weights")
    if scales.shape not in ((), (count,)) or np.isinf(scales).any():
        raise InputError(f"add_factors: weights must be one finite number, or {count} of them")
    forbidden = np.isinf(block.values)
    values = np.where(forbidden, 0, block.values)
    if (np.abs(values).max(axis=1) * np.abs(scales)).max() > LARGEST_LOG_VALUE:
        raise InputError("add_factors: a weighted log value lies beyond -1e100 or 1e100")
    if len(values) == count or not scales.shape:
        return block._replace(values=np.where(forbidden, -np.inf, values * scales.reshape(-1, 1)))
    if scales.min() > 0:
        return block._replace(weights=scales)
    signs, table_of = np.unique(np.sign(scales), return_inverse=True)
    tables = np.where(forbidden, -np.inf, values * signs[:, None])
    return block._replace(values=tables, weights=np.where(scales, np.abs(scales), 1), table_of=table_of)
