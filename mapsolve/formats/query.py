"""UAI query files."""

from collections.abc import Hashable

from mapsolve.formats.files import PathLike, scan, shown_name
from mapsolve.formats.sources import ModelSource, as_model
from mapsolve.support.checks import check_path
from mapsolve.support.errors import InputError


def read_query(path: PathLike, model: ModelSource) -> list[Hashable]:
    """The names of the variables that a query file lists: a count, then their indices."""
    check_path("path", path)
    model = as_model(model)
    with scan(path) as scanner:
        indices = [scanner.integer("a variable") for _ in range(scanner.count("the number of query variables"))]
        if not scanner.at_end():
            raise scanner.unexpected(f"the end of the file after {len(indices)} variables")
    seen = set()
    for position, variable in enumerate(indices, 1):
        place = f"{shown_name(path)}, entry {position}"
        if variable >= len(model.variables):
            raise InputError(f"{place}: there is no variable {variable}; the model has {len(model.variables)}")
        if variable in seen:
            raise InputError(f"{place}: variable {variable} is listed twice")
        seen.add(variable)
    return list(map(model.variables.name, indices))
