"""The model that a public function was given: itself, or the file that holds it."""

import os

from mapsolve.formats import read
from mapsolve.formats.files import PathLike
from mapsolve.model.graph import FactorGraph
from mapsolve.support.errors import InputError

ModelSource = FactorGraph | PathLike


def as_model(source: ModelSource) -> FactorGraph:
    """The model itself, or the one read from this path."""
    if isinstance(source, FactorGraph):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"model must be a FactorGraph or the path of a model file, not a {type(source).__name__}")
    return read(source)
