"""Output files, which appear whole or not at all."""

import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import IO, Any

from mapsolve.formats.files import GZIP, PathLike, split_compression
from mapsolve.support.errors import InputError, OutputError


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse a path that is one of the inputs or cannot be written. Call it before the work, so that none is lost."""
    name = os.fspath(path)
    if name == "-":
        return
    if os.path.isfile(name) and any(each and os.path.isfile(each) and os.path.samefile(name, each) for each in inputs):
        raise InputError(f"{name}: this is an input file; choose another name for the output")
    folder = os.path.dirname(os.path.realpath(name))
    if os.path.isdir(name or "."):
        raise OutputError(f"{name}: this is a folder; name a file")
    if not os.path.exists(name) and not os.path.isdir(folder):
        raise OutputError(f"{name}: its folder does not exist")
    if not os.access(name if os.path.exists(name) else folder, os.W_OK):
        raise OutputError(f"{name}: no permission to write it")


@contextmanager
def naming_errors(path: PathLike) -> Iterator[None]:
    """Turn the system's errors, such as a full disk, into one that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"{os.fspath(path)}: {error.strerror or error}") from None


@contextmanager
def _replacing(path: PathLike) -> Iterator[IO[bytes]]:
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe must stay one.
        with open(path, "wb") as file:
            yield file
    else:
        target = os.path.realpath(path)
        temporary = os.path.join(os.path.dirname(target), f".mapsolve-{os.urandom(6).hex()}.tmp")
        try:
            with open(temporary, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if os.path.exists(target):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            os.replace(temporary, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)


def _compressor(module: str, file: IO[bytes], name: str) -> Any:
    """The highest levels take several times as long on tables of numbers, and save a few percent."""
    library = import_module(module)
    if module == GZIP:  # It stores the unpacked file's name, which it would take from the temporary file.
        return library.GzipNGFile(name, "wb", 4, file)
    return library.open(file, "wb", **{"preset": 2} if module == "lzma" else {})


@contextmanager
def create(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that takes the name `path` once the block ends without an error.

    The suffixes .gz, .xz and .bz2 compress, and `-` is standard output.
    """
    check_output(path)
    with naming_errors(path), _replacing(path) as file:
        name, module = split_compression(path)
        if module:
            with _compressor(module, file, name) as compressor:
                yield compressor
        else:
            yield file


@contextmanager
def create_text(path: PathLike) -> Iterator[IO[str]]:
    """Like `create`, for UTF-8 text."""
    file: Any
    with create(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        try:
            yield text
        finally:
            try:
                text.detach()
            except OSError:  # Left open, it would fail again when it is collected, and print that.
                with suppress(OSError):
                    text.close()
                raise
