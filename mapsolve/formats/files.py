"""Bytes from files, which may be compressed or be standard input."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from io import BufferedIOBase, BytesIO
from typing import Any, NamedTuple

import numpy as np

from mapsolve.kernels.io.scanner import PADDING, ScanError, Scanner
from mapsolve.model.limits import MOST_UNPACKED_BYTES, format_bytes
from mapsolve.support.errors import InputError, LimitError

PathLike = str | os.PathLike[str]
Bytes = np.ndarray[Any, np.dtype[np.uint8]]

_PADDING = np.zeros(PADDING, np.uint8)
_CHUNK = 1 << 20
_KEPT_BYTES = 256 << 20  # Of a compressed file, while it is not yet known to be within the limit.
# zlib-ng unpacks tables twice as fast as zlib, and long runs, as in a file past the limit, forty times.
GZIP = "zlib_ng.gzip_ng"
_COMPRESSORS = {".gz": GZIP, ".xz": "lzma", ".bz2": "bz2"}


class InMemoryFile(NamedTuple):
    """A file's name with its bytes, which every reader accepts in place of a path."""

    name: str
    data: bytes
    error: str | None = None

    def __fspath__(self) -> str:
        return self.name

    @classmethod
    def of(cls, path: PathLike) -> "InMemoryFile":
        """A file that cannot be read fails only when a reader opens it."""
        try:
            with open(path, "rb") as file:
                return cls(os.fspath(path), file.read())
        except OSError as error:
            return cls(os.fspath(path), b"", error.strerror)

    def open(self) -> BytesIO:
        if self.error:
            raise OSError(self.error)
        return BytesIO(self.data)


def split_compression(path: PathLike) -> tuple[str, str | None]:
    """The path without its compression suffix, and the module that handles that suffix."""
    stem, suffix = os.path.splitext(path)
    module = _COMPRESSORS.get(suffix.lower())
    return (stem if module else os.fspath(path)), module


def beside(path: str, suffix: str) -> str | None:
    """The file that goes with a model by its name, if there is one."""
    candidate = split_compression(path)[0] + suffix
    return candidate if path != "-" and os.path.isfile(candidate) else None


def shown_name(path: PathLike) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def read_padded(path: PathLike) -> Bytes:
    """The file's bytes, unpacked, followed by the padding that `Scanner` needs."""
    module = split_compression(path)[1]
    try:
        if path == "-":
            return padded(sys.stdin.buffer.read())
        with path.open() if isinstance(path, InMemoryFile) else open(path, "rb") as file:
            if module:
                with import_module(module).open(file) as packed:
                    return _unpack(packed, shown_name(path))
            return _read_sized(file) if file.seekable() else padded(file.read())
    except MemoryError:
        raise LimitError(f"{shown_name(path)}: the file does not fit in memory") from None
    except LimitError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise InputError(f"{shown_name(path)}: {getattr(error, 'strerror', None) or error}") from None


def read_bytes(path: PathLike) -> bytes:
    return read_padded(path)[:-PADDING].tobytes()


def require_decoded(name: str) -> str:
    """A name must not have lost a letter in decoding, as a comment may."""
    if "\ufffd" in name:
        raise InputError(f"the name {name!r} is not UTF-8; save the file in that encoding")
    return name


def padded(*parts: bytes) -> Bytes:
    return np.concatenate([*(np.frombuffer(part, np.uint8) for part in parts), _PADDING])


def _read_sized(file: BufferedIOBase) -> Bytes:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    # NumPy asks for huge pages, which fill three times as fast as those of a `bytes` object.
    data = np.empty(size + PADDING, np.uint8)
    filled = 0
    while count := file.readinto(data[filled : min(size, filled + _CHUNK)].data):
        filled += count
    data[filled : filled + PADDING] = 0
    return data[: filled + PADDING]


def _unpack(file: BufferedIOBase, name: str) -> Bytes:
    """A large file is measured first and unpacked again, so that one past the limit takes little memory."""
    chunks, size = [], 0
    while chunk := file.read(_CHUNK):
        size += len(chunk)
        if size > MOST_UNPACKED_BYTES:
            raise LimitError(f"{name}: it unpacks to over {format_bytes(MOST_UNPACKED_BYTES)}; unpack it first")
        if size <= _KEPT_BYTES:
            chunks.append(chunk)
    if size <= _KEPT_BYTES:
        return padded(*chunks)
    chunks.clear()
    return _read_sized(file)


@contextmanager
def scan(path: PathLike, text: Bytes | None = None, *, c_comments: bool = False) -> Iterator[Scanner]:
    """A scanner over the file, or over `text` made from it. Errors come out with the file's name and the line."""
    scanner = Scanner(read_padded(path) if text is None else text, c_comments)
    try:
        try:
            yield scanner
        except InputError as error:
            raise scanner.error(str(error)) from None
    except ScanError as error:
        line, cause = error.args
        raise InputError(f"{shown_name(path)}, line {line}: {cause}") from None
    except LimitError as error:
        raise LimitError(f"{shown_name(path)}: {error}") from None
