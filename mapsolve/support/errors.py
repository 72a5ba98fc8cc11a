"""Every error that mapsolve raises on purpose."""


class MapsolveError(Exception):
    """The base of all of them."""


class InputError(MapsolveError, ValueError):
    """A file, a model or an argument is wrong. The message names the place and the cause."""


class LimitError(MapsolveError):
    """A job was refused because it does not fit a limit."""


class OutputError(MapsolveError):
    """A file could not be written. The message names the file and the cause."""
