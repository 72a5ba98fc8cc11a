"""Finding the variables and states that users name in text."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from functools import cached_property

from mapsolve.model.variables import Variables
from mapsolve.support.display import listing
from mapsolve.support.errors import InputError


def _loosely(text: str) -> str:
    """Without what spreadsheets and data frames change: blanks around it, letter case, and `.0` after a number."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.strip().casefold())


class _Spellings:
    def __init__(self, names: Iterable[Hashable]) -> None:
        self._exact: dict[str, list[Hashable]] = {}
        self._loose: dict[str, list[Hashable]] = {}
        for name in names:
            self._exact.setdefault(str(name), []).append(name)
            self._loose.setdefault(_loosely(str(name)), []).append(name)

    def matches(self, text: str) -> list[Hashable]:
        return self._exact.get(text) or self._exact.get(text.strip()) or self._loose.get(_loosely(text), [])


class _Indices:
    """The spellings of the default names 0, 1, 2..., which take no memory."""

    def __init__(self, count: int) -> None:
        self._count = count

    def matches(self, text: str) -> list[Hashable]:
        text = _loosely(text)
        return [int(text)] if text.isdecimal() and len(text) < 19 and int(text) < self._count else []


def _only(matches: list[Hashable], text: str, missing: str) -> Hashable:
    if len(matches) != 1:
        raise InputError(f"{text!r} could mean {' or '.join(map(repr, matches))}" if matches else missing)
    return matches[0]


class Speller:
    """An exact spelling wins; a loose one counts only if it fits one name."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._states: dict[Hashable, _Spellings | _Indices] = {}

    @cached_property
    def _names(self) -> _Spellings | _Indices:
        return _Spellings(self._variables.names()) if self._variables.are_named else _Indices(len(self._variables))

    def is_variable(self, text: str) -> bool:
        return bool(self._names.matches(text))

    @cached_property
    def _all_states(self) -> tuple[_Spellings, _Indices]:
        lists = [self._variables.state_names(index) for index in range(len(self._variables))]
        named = {name for names in lists if not isinstance(names, range) for name in names}
        return _Spellings(named), _Indices(max(map(len, lists), default=0))

    def is_state(self, text: str) -> bool:
        """Whether any variable has such a state, or that index."""
        return any(spellings.matches(text) for spellings in self._all_states)

    def variable(self, text: str) -> Hashable:
        return _only(self._names.matches(text), text, f"there is no variable named {text!r}")

    def states(self, variable: Hashable, text: str) -> list[Hashable]:
        if variable not in self._states:
            names = self._variables.state_names(self._variables.index(variable))
            self._states[variable] = _Indices(len(names)) if isinstance(names, range) else _Spellings(names)
        return self._states[variable].matches(text)

    def state(self, variable: Hashable, text: str) -> Hashable:
        if len(matches := self.states(variable, text)) == 1:
            return matches[0]
        names = self._variables.state_names(self._variables.index(variable))
        missing = f"variable {variable!r} has no state {text!r}; its states are {listing(names, len(names), 8)}"
        return _only(matches, text, missing)

    def observations(self, given: Iterable[str], option: str = "--given") -> dict[Hashable, Hashable]:
        """Evidence from texts of the form NAME=STATE, where either side may hold an equals sign itself."""
        observed: dict[Hashable, Hashable] = {}
        for text in given:
            try:
                cuts = [found.start() for found in re.finditer("=", text)]
                if not cuts:
                    raise InputError("expected NAME=STATE")
                cut = next((cut for cut in cuts if self.is_variable(text[:cut])), cuts[0])
                state = self.state(name := self.variable(text[:cut]), text[cut + 1 :])
                if observed.setdefault(name, state) != state:
                    raise InputError(f"variable {name!r} is given two different states")
            except InputError as error:
                raise InputError(f"{option} {text!r}: {error}") from None
        return observed
