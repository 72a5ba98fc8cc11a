"""Optional dependencies."""

from importlib import import_module
from typing import Any

from mapsolve.support.errors import MapsolveError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """A module that an extra installs, or an error that says how to install it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise MapsolveError(
            f'{purpose} needs {package}; in the mapsolve checkout, run: pip install ".[{extra}]"'
        ) from None
