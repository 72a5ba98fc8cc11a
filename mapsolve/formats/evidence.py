"""UAI evidence files."""

from collections.abc import Hashable

from mapsolve.formats.files import PathLike, scan, shown_name
from mapsolve.formats.sources import ModelSource, as_model
from mapsolve.support.checks import check_path
from mapsolve.support.errors import InputError


def read_evidence(path: PathLike, model: ModelSource) -> dict[Hashable, Hashable]:
    """The observations in an evidence file of either layout, by name."""
    check_path("path", path)
    model = as_model(model)
    with scan(path, c_comments=True) as scanner:
        numbers = []
        while not scanner.at_end():
            numbers.append(scanner.integer("a whole number"))
    variables = model.variables
    states: dict[int, int] = {}
    pairs = _pairs(numbers, shown_name(path))
    for count, (variable, state) in enumerate(zip(pairs[::2], pairs[1::2], strict=True), 1):
        place = f"{shown_name(path)}, observation {count}"
        if variable >= len(variables):
            raise InputError(f"{place}: there is no variable {variable}; the model has {len(variables)}")
        if state >= variables.size(variable):
            raise InputError(f"{place}: variable {variable} has no state {state}; it has {variables.size(variable)}")
        if states.setdefault(variable, state) != state:
            raise InputError(f"{place}: variable {variable} is given both state {states[variable]} and state {state}")
    return variables.named(states)


def _pairs(numbers: list[int], name: str) -> list[int]:
    """The numbers after the count, or after the sample count and the count of the old layout."""
    if not numbers or len(numbers) == 1 + 2 * numbers[0]:
        return numbers[1:]
    if numbers[0] == 1 and len(numbers) > 1 and len(numbers) == 2 + 2 * numbers[1]:
        return numbers[2:]
    raise InputError(
        f"{name}, first number: {numbers[0]} observations need {2 * numbers[0]} more numbers, but {len(numbers) - 1} "
        "follow (a file of several samples must be split into one file each)"
    )
