"""Finding the variables and states that users name in text, or in the cells of a data frame."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from functools import cached_property

from mapsolve.formats.spreadsheet import loosely
from mapsolve.model.variables import Variables
from mapsolve.support.display import listing
from mapsolve.support.errors import InputError


class Spellings:
    """The one rule for matching what users wrote to names.

    Text means the names that print as it does, and another value the name that it equals. Failing that, either means
    the names that a spreadsheet or a data frame would not tell from it.
    """

    def __init__(self, names: Iterable[Hashable]) -> None:
        self._values: dict[Hashable, list[Hashable]] = {}
        self._texts: dict[str, list[Hashable]] = {}
        self._loose: dict[Hashable, list[Hashable]] = {}
        for name in names:
            self._values[name] = [name]
            self._texts.setdefault(str(name), []).append(name)
            self._loose.setdefault(loosely(str(name)), []).append(name)

    def matches(self, given: object) -> list[Hashable]:
        if isinstance(given, str):
            exact = self._texts.get(given) or self._texts.get(given.strip())
        else:
            exact = self._values.get(given) if isinstance(given, Hashable) else None
        return exact or self.resembling(given)

    def resembling(self, given: object) -> list[Hashable]:
        return self._loose.get(loosely(str(given)), [])


class _Indices:
    """The spellings of the default names 0, 1, 2..., which take no memory."""

    def __init__(self, count: int) -> None:
        self._count = count

    def matches(self, given: object) -> list[Hashable]:
        number = given if isinstance(given, int | float) else loosely(str(given))
        return [int(number)] if not isinstance(number, str) and 0 <= number < self._count and not number % 1 else []


def _no_single_match(matches: list[Hashable], given: object, missing: str) -> InputError:
    return InputError(f"{given!r} could mean {' or '.join(map(repr, matches))}" if matches else missing)


class NameMatcher:
    """An exact spelling wins; a loose one counts only if it fits one name."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._states: dict[Hashable, Spellings | _Indices] = {}

    @cached_property
    def _names(self) -> Spellings | _Indices:
        return Spellings(self._variables.names()) if self._variables.are_named else _Indices(len(self._variables))

    def is_variable(self, given: object) -> bool:
        return bool(self._names.matches(given))

    @cached_property
    def _all_states(self) -> tuple[Spellings, _Indices]:
        lists = [self._variables.state_names(index) for index in range(len(self._variables))]
        named = {name for names in lists if not isinstance(names, range) for name in names}
        return Spellings(named), _Indices(max(map(len, lists), default=0))

    def is_state(self, given: object) -> bool:
        """Whether any variable has such a state, or that index."""
        return any(spellings.matches(given) for spellings in self._all_states)

    def variable(self, given: object) -> Hashable:
        if len(matches := self._names.matches(given)) == 1:
            return matches[0]
        raise _no_single_match(matches, given, self._variables.unknown(given))

    def states(self, variable: Hashable, given: object) -> list[Hashable]:
        if variable not in self._states:
            names = self._variables.state_names(self._variables.index(variable))
            self._states[variable] = _Indices(len(names)) if isinstance(names, range) else Spellings(names)
        return self._states[variable].matches(given)

    def state(self, variable: Hashable, given: object) -> Hashable:
        if len(matches := self.states(variable, given)) == 1:
            return matches[0]
        names = self._variables.state_names(self._variables.index(variable))
        missing = f"variable {variable!r} has no state {given!r}; its states are {listing(names, len(names), 8)}"
        raise _no_single_match(matches, given, missing)

    def observations(self, texts: Iterable[str], option: str = "--given") -> dict[Hashable, Hashable]:
        """Evidence from texts of the form NAME=STATE, where either side may hold an equals sign itself."""
        observed: dict[Hashable, Hashable] = {}
        for text in texts:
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
