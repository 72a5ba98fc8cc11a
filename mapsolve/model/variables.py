"""Names of variables and states, and their translation to indices."""

from __future__ import annotations

import copy
from array import array
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from mapsolve.kernels.tables import first_misfit
from mapsolve.model.limits import MOST_STATES, MOST_VARIABLES, require_variables
from mapsolve.support.arrays import Ints
from mapsolve.support.checks import as_list, check_ordered, wrong
from mapsolve.support.display import PREVIEW, listing
from mapsolve.support.errors import InputError

Assignment = Mapping[Any, Any]
States = int | Iterable[Hashable]

# The search for a name like a wrong one must stay quick, and should suggest only near misses.
_MOST_COMPARED, _LONGEST_COMPARED, _LEAST_LIKENESS = 10_000, 100, 0.75


def _is_index(name: object) -> bool:
    return isinstance(name, int | np.integer)


def _is_hashable(name: object) -> bool:
    try:
        hash(name)
    except TypeError:
        return False
    return True


def _parse_states(states: States, owner: str) -> tuple[int, dict[Hashable, int] | None]:
    """The number of states, and the index of each name unless the names are the default ones."""
    index_of: dict[Hashable, int] | None = None
    states = states.tolist() if isinstance(states, np.ndarray) else states
    if isinstance(states, int | np.integer) and not isinstance(states, bool):
        size = int(states)
    elif isinstance(states, str | bytes) or not isinstance(states, Iterable):
        raise InputError(f"{owner}: states must be a count or a list of names, not {states!r}")
    else:
        check_ordered(f"{owner}: the states", states)
        index_of = {}
        for index, name in enumerate(states):
            try:
                if index_of.setdefault(name, index) != index:
                    raise InputError(f"{owner}: the state name {name!r} is used twice")
            except TypeError:
                raise InputError(f"{owner}: {name!r} cannot be the name of a state: it is not hashable") from None
        size = len(index_of)
    if not 1 <= size <= MOST_STATES:
        raise InputError(f"{owner}: the number of states must be 1 to {MOST_STATES:,}, not {size}")
    return size, index_of


class Variables:
    """A list of variables that only grows. Default names (0, 1, 2...) take no memory."""

    def __init__(self) -> None:
        self._sizes = array("q")
        self._name_of: dict[int, Hashable] = {}
        self._index_of: dict[Hashable, int] = {}
        self._states_of: dict[int, dict[Hashable, int]] = {}
        self._state_count = 0

    def __iter__(self) -> Iterator[Hashable]:
        return map(self.name, range(len(self)))

    def __len__(self) -> int:
        return len(self._sizes)

    def __repr__(self) -> str:
        return f"<Variables: {listing(map(repr, self), len(self), PREVIEW)}>"

    def __contains__(self, name: Hashable) -> bool:
        return self._find(name) is not None

    def copy(self) -> Variables:
        copied = Variables()
        vars(copied).update({name: copy.copy(part) for name, part in vars(self).items()})
        return copied

    def select(self, indices: Iterable[int]) -> Variables:
        """These variables alone, in this order, with their names."""
        selected = Variables()
        for variable in indices:
            selected.add(self.name(variable), self._states_of.get(variable, self._sizes[variable]))
        return selected

    def add(self, name: Hashable, states: States) -> None:
        size, state_index = _parse_states(states, f"variable {name!r}")
        if name in self:
            raise InputError(f"the variable name {name!r} is used twice")
        index = len(self)
        self._count_in(1, size)
        if not (type(name) is int and name == index):
            self._name_of[index], self._index_of[name] = name, index
        if state_index is not None:
            self._states_of[index] = state_index
        self._sizes.append(size)

    def add_many(self, count: int, states: States) -> Ints:
        size, state_index = _parse_states(states, "add_variables")
        if not _is_index(count) or isinstance(count, bool) or not 0 <= count <= MOST_VARIABLES - len(self):
            raise InputError(f"add_variables: a model holds 0 to {MOST_VARIABLES:,} variables; cannot add {count!r}")
        names = self.add_sizes(np.full(count, size))
        if state_index is not None:
            self._states_of.update(dict.fromkeys(names.tolist(), state_index))
        return names

    def add_sizes(self, sizes: Ints) -> Ints:
        """Add variables with default names and these checked sizes."""
        names = range(len(self), len(self) + len(sizes))
        for name in self._index_of:
            if isinstance(name, int | np.integer) and int(name) in names:
                raise InputError(f"the variable name {name!r} is used twice")
        self._count_in(len(sizes), int(sizes.sum()))
        self._sizes.frombytes(np.ascontiguousarray(sizes).view(np.uint8).data)
        return np.arange(names.start, names.stop)

    def _count_in(self, count: int, states: int) -> None:
        require_variables(len(self._sizes) + count, self._state_count + states)
        self._state_count += states

    @property
    def are_named(self) -> bool:
        return bool(self._name_of)

    @property
    def have_named_states(self) -> bool:
        return bool(self._states_of)

    def sizes(self) -> Ints:
        return np.array(self._sizes, np.int64)

    def size(self, variable: int) -> int:
        return self._sizes[variable]

    def name(self, variable: int) -> Hashable:
        return self._name_of.get(variable, variable)

    def names(self) -> list[Hashable]:
        return list(self)

    def state_names(self, variable: int) -> Sequence[Hashable]:
        return list(self._states_of[variable]) if variable in self._states_of else range(self._sizes[variable])

    def _find(self, name: Any) -> int | None:
        try:
            index = self._index_of.get(name)
        except TypeError:
            raise InputError(f"{name!r} cannot be the name of a variable: it is not hashable") from None
        if index is None and _is_index(name) and 0 <= name < len(self._sizes) and name not in self._name_of:
            return int(name)
        return index

    def index(self, name: Hashable) -> int:
        if (index := self._find(name)) is None:
            raise InputError(self.unknown(name))
        return index

    def unknown(self, name: object) -> str:
        """The message for a name that no variable has."""
        from difflib import get_close_matches

        message = f"there is no variable named {name!r}"
        if len(self) and not self.are_named:
            return f"{message}; they are numbered 0 to {len(self) - 1}"
        known = {str(each): each for each in islice(self._index_of, _MOST_COMPARED)}
        alike = get_close_matches(str(name)[:_LONGEST_COMPARED], known, 1, _LEAST_LIKENESS)
        return f"{message}; did you mean {known[alike[0]]!r}?" if alike else message

    def indices(self, names: Any) -> Ints:
        """A new array of the indices of an array of names. Whole numbers may pass as they are: see `check_scopes`."""
        given = np.asarray(names)
        if given.dtype.kind in "iu" and not self._name_of:
            return np.array(given, np.int64, order="C")
        given = np.asarray(names, object)
        return np.array([self.index(name) for name in given.flat], np.int64).reshape(given.shape)

    def check_scopes(self, scopes: Ints, shape: tuple[int, ...], owner: str) -> None:
        """Refuse rows of indices unless each holds distinct variables whose sizes are this shape."""
        if (row := first_misfit(scopes, self._sizes, shape)) < 0:
            return
        scope = scopes[row].tolist()
        for variable in scope:
            if not 0 <= variable < len(self):
                raise InputError(f"{owner}: {self.unknown(variable)}")
        if (needed := tuple(map(self.size, scope))) != shape:
            raise InputError(f"{owner}: the table has shape {shape}, but scope {row} needs {needed}")
        raise InputError(f"{owner}: a variable appears twice in scope {row}")

    def distinct(self, names: Iterable[Hashable]) -> list[int]:
        """The indices of names that must all differ."""
        indices: dict[int, None] = {}
        for name in names:
            if (index := self.index(name)) in indices:
                raise InputError(f"variable {name!r} is listed twice")
            indices[index] = None
        return list(indices)

    def ordering(self, names: Iterable[Hashable]) -> Ints:
        """The indices of a list that must hold every variable once."""
        check_ordered("order", names)
        order = self.distinct(as_list("order", names, "a list of variables"))
        if missing := set(range(len(self))).difference(order):
            raise InputError(f"the order leaves out variable {self.name(min(missing))!r}")
        return np.array(order, np.int64)

    def state_index(self, variable: int, state: Any) -> int:
        if variable in self._states_of:
            if _is_hashable(state) and state in self._states_of[variable]:
                return self._states_of[variable][state]
        elif isinstance(state, int | float | np.number | np.bool_) and state in range(self._sizes[variable]):
            return int(state)
        names = self.state_names(variable)
        listed = ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
        raise InputError(f"variable {self.name(variable)!r} has no state {state!r}; its states are {listed}")

    def observed(self, evidence: Assignment | None) -> dict[int, int]:
        """Evidence by name, as indices."""
        if evidence is not None and not hasattr(evidence, "items"):
            raise InputError(f"evidence must map variables to states, not be a {type(evidence).__name__}")
        pairs = [] if evidence is None else [(self.index(name), state) for name, state in evidence.items()]
        return {variable: self.state_index(variable, state) for variable, state in pairs}

    def named(self, observed: Mapping[int, int]) -> dict[Hashable, Hashable]:
        """The reverse of `observed`."""
        return {self.name(variable): self.state_names(variable)[state] for variable, state in observed.items()}

    def encode(self, assignment: Assignment | Sequence[int] | Ints) -> Ints:
        """A whole assignment, given by name or as state indices, as a new and checked array of indices."""
        if isinstance(assignment, Mapping):
            given = self.observed(assignment)
            if len(given) < len(self):
                missing = next(variable for variable in range(len(self)) if variable not in given)
                raise InputError(f"the assignment has no state for variable {self.name(missing)!r}")
            return np.array([given[variable] for variable in range(len(self))], np.int64)
        try:
            states = np.asarray(assignment)
        except ValueError:
            raise wrong("states", f"{len(self)} whole numbers", assignment) from None
        if states.shape != (len(self),) or (states.size and states.dtype.kind not in "iub"):
            raise InputError(f"states must be {len(self)} whole numbers, not {states.dtype} of shape {states.shape}")
        for variable in np.flatnonzero((states < 0) | (states >= self.sizes()))[:1].tolist():
            raise InputError(f"variable {self.name(variable)!r} has no state with index {states[variable]}")
        return states.astype(np.int64)

    def decode(self, states: Ints) -> dict[Hashable, Hashable]:
        """State indices of the first variables, by name."""
        named = states.tolist()
        for variable in self._states_of:
            if variable < len(named):
                named[variable] = self.state_names(variable)[named[variable]]
        names = list(map(self.name, range(len(named)))) if self._name_of else list(range(len(named)))
        return dict(zip(names, named, strict=True))
