"""Reading the assignment in a result file, whether we wrote it or toulbar2 did."""

import json
import re
from typing import Any

from mapsolve.formats.files import PathLike, read_bytes, shown_name
from mapsolve.formats.spelling import NameMatcher
from mapsolve.model.variables import Variables
from mapsolve.support.arrays import Ints
from mapsolve.support.errors import InputError

_TASKS = "MPE", "MAP"  # Each year's UAI competition used one of the two names.
_LONGEST_INDEX = 18  # Digits; more would not fit an integer array.


def read_assignment(path: PathLike, variables: Variables) -> Ints:
    """The state indices in the output of `solve --json`, or on the last line of a UAI result or a solution file.

    toulbar2 adds a line for each better solution, with indices, with names of states, or with NAME=STATE.
    """
    text = read_bytes(path).decode("utf-8-sig", errors="replace").strip()
    is_json, place = text.startswith("{"), shown_name(path)
    try:
        if is_json:
            return _from_words(list(map(str, _json_states(text))), variables)
        lines = re.split(r"[\r\n]+", text)
        words = lines[-1].split()
        if lines[0].strip() in _TASKS:
            if words[0] != str(len(words) - 1):
                raise InputError("the last line must hold a count, and then that many states")
            del words[0]
        return _from_words(words, variables)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _json_states(text: str) -> list[Any]:
    try:
        states = json.loads(text).get("states")
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}") from None
    if not isinstance(states, list):
        raise InputError('it has no list of "states"')
    return states


def _from_words(words: list[str], variables: Variables) -> Ints:
    if len(words) != len(variables):
        raise InputError(f"the assignment has {len(words):,} states, but the model has {len(variables):,} variables")
    if all(word.isdecimal() and len(word) <= _LONGEST_INDEX for word in words):
        return variables.encode(list(map(int, words)))
    matcher, assignment = NameMatcher(variables), {}
    for variable, (name, word) in enumerate(zip(variables, words, strict=True)):
        # toulbar2 calls unnamed variables x0, x1..., and unnamed states v0, v1...
        state = word.removeprefix(f"{name}=").removeprefix(f"x{variable}=")
        is_unnamed = isinstance(variables.state_names(variable), range)
        assignment[name] = matcher.state(name, state.removeprefix("v") if is_unnamed else state)
    return variables.encode(assignment)
