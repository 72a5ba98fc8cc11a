"""A single table over named variables, for people to inspect and to compute with."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mapsolve.kernels.tables import to_log_values
from mapsolve.model.flat import FlatModel
from mapsolve.model.limits import MOST_ENTRIES, MemoryLimit
from mapsolve.model.variables import Assignment, Variables
from mapsolve.support.arrays import Floats
from mapsolve.support.checks import check_count, check_flag, check_kind, check_ordered, wrong
from mapsolve.support.display import PREVIEW, columns_table, listing, printable
from mapsolve.support.errors import InputError, LimitError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_MOST_ROWS_SHOWN = 64
_MOST_AXES = 64  # Of a NumPy array.
KIND_NAMES = "table", "clause", "sparse table", "linear constraint", "all-different", "automaton", "noisy-MAX"


def log_table(table: ArrayLike, log: bool, owner: object, if_negative: str = "") -> Floats:
    """A checked copy of a table, as log values. `owner` names it in errors, and `if_negative` adds advice."""
    check_flag("log", log)
    if type(table).__name__ == "MaskedArray" and np.ma.is_masked(table):  # `numpy.ma` is slow to load.
        raise InputError(f"{owner}: the table has masked entries; fill them in")
    try:
        given = np.asarray(table)
        if given.size > MOST_ENTRIES:  # A broadcast array may stand for any number.
            raise LimitError(f"{owner}: the table has {given.size:.3g} entries, above the limit of {MOST_ENTRIES:,}")
        values = given.astype(np.float64, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{owner}: the table must be a rectangular array of real numbers") from None
    if (bad := to_log_values(values.reshape(-1), bool(log))) >= 0:
        place = tuple(map(int, np.unravel_index(bad, values.shape)))
        allowed = "between -1e100 and 1e100, or -inf" if log else "finite and 0 or more"
        advice = f"; {if_negative}" if if_negative and not log and given[place] < 0 else ""
        raise InputError(f"{owner}: entry {place} is {given[place]}, but must be {allowed}{advice}")
    return values


def require_axes(count: int) -> None:
    if count > _MOST_AXES:
        raise LimitError(f"a table has at most {_MOST_AXES} variables, not {count:,}")


def name_list(names: Iterable[Hashable], role: str | None = None) -> list[Hashable]:
    """Variables' names as a list. Without a role they are a scope, whose order counts."""
    if role is None:
        check_ordered("a scope", names)
    listed = names.tolist() if isinstance(names, np.ndarray) else names
    if isinstance(listed, str | bytes) or not hasattr(listed, "__iter__"):  # Text would be taken letter by letter.
        raise InputError(f"{role or 'a scope'} must be a list of variables, such as [{listed!r}]")
    return list(listed)


class Factor:
    """A table with one axis per variable of `scope`. It is held as logs, and every operation returns a new factor.

    `states` gives the state names of some or all variables; the others have 0, 1, 2...
    """

    def __init__(
        self,
        scope: Iterable[Hashable],
        table: ArrayLike,
        states: Mapping[Hashable, Sequence[Hashable]] | None = None,
        *,
        log: bool = False,
    ) -> None:
        self.scope = tuple(name_list(scope))
        owner = f"factor on {list(self.scope)}"
        self.log_table = log_table(table, log, owner)
        self.log_table.flags.writeable = False
        if self.log_table.ndim != len(self.scope):
            raise InputError(f"{owner}: the table needs one axis per variable, but has shape {self.log_table.shape}")
        self._variables = Variables()
        states = {} if states is None else states
        check_kind("states", states, Mapping)
        for axis, (name, size) in enumerate(zip(self.scope, self.log_table.shape, strict=True)):
            self._variables.add(name, states.get(name, size) if isinstance(name, Hashable) else size)
            if self._variables.size(axis) != size:
                raise InputError(f"{owner}: the table has {size} states of {name!r}, not {self._variables.size(axis)}")
        for name in states:
            if name not in self._variables:
                raise InputError(f"{owner}: states are given for {name!r}, which is not in the scope")

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or hasattr(type(self), name):
            raise AttributeError(f"a factor's {name} cannot be changed; make a new factor")
        super().__setattr__(name, value)

    @classmethod
    def over(cls, variables: Variables, scope: Iterable[int], log_values: Floats) -> Factor:
        """A factor with the names that a model gives to these variables and their states."""
        states = {variables.name(variable): variables.state_names(variable) for variable in scope}
        return cls(states, log_values, states, log=True)

    @property
    def table(self) -> Floats:
        """Read-only, since an edit would change neither this factor nor its model."""
        table = np.asarray(np.exp(self.log_table))
        table.flags.writeable = False
        return table

    @property
    def states(self) -> dict[Hashable, Sequence[Hashable]]:
        return {name: self._variables.state_names(axis) for axis, name in enumerate(self.scope)}

    def __getitem__(self, assignment: Assignment) -> float:
        """The entry at an assignment by name, which may hold other variables too."""
        entry = self.restrict(assignment)
        if entry.scope:
            raise InputError(f"the assignment has no state for variable {entry.scope[0]!r}")
        return float(entry.table)

    def __mul__(self, other: Factor) -> Factor:
        if not isinstance(other, Factor):
            return NotImplemented
        states = self.states
        for name, names in other.states.items():
            if list(states.setdefault(name, names)) != list(names):
                raise InputError(f"the factors give variable {name!r} different states")
        require_axes(len(states))
        needed = 16.0 * math.prod(map(len, states.values()))
        MemoryLimit().require(needed, "this product of factors", "sum out variables first")
        return Factor(states, self._aligned(states) + other._aligned(states), states, log=True)

    def _aligned(self, scope: Iterable[Hashable]) -> Floats:
        """The log table with axes for a scope that includes its own."""
        axes = [self.scope.index(name) if name in self.scope else None for name in scope]
        shape = [1 if axis is None else self.log_table.shape[axis] for axis in axes]
        return self.log_table.transpose([axis for axis in axes if axis is not None]).reshape(shape)

    def _own(self, assignment: Assignment) -> Assignment:
        if not hasattr(assignment, "items"):
            raise wrong("an assignment", "a mapping from variables to states", assignment)
        return {name: assignment[name] for name in self.scope if name in assignment}

    def restrict(self, evidence: Assignment) -> Factor:
        """The slice at the observed states, without those variables. Evidence on other variables is ignored."""
        observed = self._variables.observed(self._own(evidence))
        index = tuple(observed.get(axis, slice(None)) for axis in range(len(self.scope)))
        return self._without(observed, self.log_table[index])

    def sum_out(self, *names: Hashable) -> Factor:
        axes = tuple({self._variables.index(name) for name in names})
        return self._without(axes, np.logaddexp.reduce(self._gathered(axes), axis=-1))

    def max_out(self, *names: Hashable) -> Factor:
        axes = tuple({self._variables.index(name) for name in names})
        return self._without(axes, self._gathered(axes).max(axis=-1))

    def _gathered(self, axes: tuple[int, ...]) -> Floats:
        """The log table with these axes joined into one, the last."""
        moved = np.moveaxis(self.log_table, axes, range(-len(axes), 0))
        return moved.reshape(*moved.shape[: moved.ndim - len(axes)], -1)

    def _without(self, axes: Iterable[int], log_values: Floats) -> Factor:
        return Factor.over(self._variables, sorted(set(range(len(self.scope))).difference(axes)), log_values)

    def normalize(self) -> Factor:
        """The factor scaled to sum to one."""
        if (greatest := self.log_table.max()) == -np.inf:
            raise InputError(f"factor on {list(self.scope)}: every entry is zero, so it cannot be normalised")
        shifted = self.log_table - greatest
        return self._without((), shifted - np.log(np.exp(shifted).sum()))

    def __repr__(self) -> str:
        return f"<Factor on {list(self.scope)}: shape {self.log_table.shape}>"

    def rows(self, most: int | None = None) -> list[str]:
        """A heading, then a line of text for each of the first `most` entries."""
        if most is not None:
            check_count("most", most, 0)
        entries = zip(itertools.product(*self.states.values()), self.table.reshape(-1)[:most], strict=False)
        rows = [[*map(str, self.scope), "value"], *([*map(str, states), f"{value:.6g}"] for states, value in entries)]
        return columns_table([[*map(printable, row)] for row in rows]).split("\n")

    def __str__(self) -> str:
        hidden = self.log_table.size - _MOST_ROWS_SHOWN
        return "\n".join(self.rows(_MOST_ROWS_SHOWN) + [f"... and {hidden:,} more"] * (hidden > 0))


class StructuredFactor(Factor):
    """A clause, a constraint or the like, whose `kind` says which. Its table is written out only if it is asked for."""

    def __init__(self, variables: Variables, alone: FlatModel) -> None:
        self.scope, self._variables, self._alone = tuple(variables.names()), variables, alone
        self.kind = KIND_NAMES[alone.factor_kinds[0]]

    @cached_property
    def log_table(self) -> Floats:  # type: ignore[override]
        require_axes(len(self.scope))
        table = self._alone.table(0)
        table.flags.writeable = False
        return table

    def __getitem__(self, assignment: Assignment) -> float:
        return math.exp(self._alone.score(self._variables.encode(self._own(assignment))))

    def __repr__(self) -> str:
        return printable(f"<{self.kind} on [{listing(map(repr, self.scope), len(self.scope), PREVIEW)}]>")

    __str__ = __repr__
