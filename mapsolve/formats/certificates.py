"""Certificate files: a NumPy archive of arrays of plain numbers, so that loading one executes nothing."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import Any
from zipfile import ZipFile

import numpy as np

from mapsolve.formats.files import PathLike, read_bytes, shown_name
from mapsolve.formats.output import create
from mapsolve.model.certificate import VERSION, Certificate, Step, integer_arrays
from mapsolve.model.limits import MemoryLimit
from mapsolve.support.checks import as_list, check_kind, check_path
from mapsolve.support.errors import InputError

_READABLE = range(1, VERSION + 1)
_INTEGER_MEMBERS = "states", "kinds", "integer_counts", "integers", "number_counts"
_MEMBERS = dict.fromkeys(_INTEGER_MEMBERS, np.int64) | dict.fromkeys(["claims", "numbers"], np.float64)


def plain_copy(certificate: Certificate) -> Certificate:
    """The certificate as its file would hold it, in arrays that nobody else can change.

    The checker's rounding is sound for 64-bit numbers alone: in `float32`, infinity passes for less than 1e200.
    """
    if not (isinstance(certificate.version, int) and certificate.version in _READABLE):
        raise InputError(f"the certificate's version must be 1 to {VERSION}, not {certificate.version!r}")
    steps, arrays = list[Step](), integer_arrays(certificate.version)
    for number, step in enumerate(as_list("the steps", certificate.steps), 1):
        check_kind(f"step {number}", step, Step)
        place = f"step {number} ({step.kind})"
        if not (isinstance(step.kind, str) and step.kind in arrays):
            raise InputError(f"{place}: it is of no known kind")
        if not isinstance(step.integers, tuple | list) or len(step.integers) != arrays[step.kind]:
            raise InputError(f"{place}: it needs {arrays[step.kind]} arrays of integers")
        integers = tuple(_plain_array(array, np.int64, place) for array in step.integers)
        steps.append(Step(step.kind, integers, _plain_array(step.numbers, np.float64, place)))
    claims = _plain_array([certificate.log_value, certificate.upper_bound], np.float64, "the claims").tolist()
    states = None if certificate.states is None else _plain_array(certificate.states, np.int64, "the assignment")
    return Certificate(claims[0], claims[1], states, tuple(steps), certificate.version)


def _plain_array(given: Any, kind: type, place: str) -> Any:
    with suppress(TypeError, ValueError):
        if (array := np.asarray(given)).ndim == 1:
            return array.astype(kind, casting="safe" if array.size else "unsafe")
    raise InputError(f"{place}: expected a flat array of numbers that fit {kind.__name__}")


def write_certificate(certificate: Certificate, path: PathLike) -> None:
    check_kind("certificate", certificate, Certificate, "the `certificate` of solve(..., certificate=True)")
    check_path("path", path)
    certificate = plain_copy(certificate)
    steps, kinds = certificate.steps, list(integer_arrays(certificate.version))
    integers = [array for step in steps for array in step.integers]
    members = {
        "claims": [certificate.log_value, certificate.upper_bound],
        "states": [-1] if certificate.states is None else certificate.states,
        "kinds": [kinds.index(step.kind) for step in steps],
        "integer_counts": [len(array) for array in integers],
        "integers": np.concatenate([np.empty(0, np.int64), *integers]),
        "number_counts": [len(step.numbers) for step in steps],
        "numbers": np.concatenate([np.empty(0), *(step.numbers for step in steps)]),
    }
    arrays: dict[str, Any] = {name: np.asarray(members[name], kind) for name, kind in _MEMBERS.items()}
    archive = io.BytesIO()  # A zip file is written with seeks, which pipes and compressors lack.
    np.savez(archive, mapsolve_certificate=certificate.version, **arrays)
    with create(path) as file:
        file.write(archive.getbuffer())


def read_certificate(path: PathLike) -> Certificate:
    """Load a certificate. Only `verify` can tell whether it is true."""
    check_path("path", path)
    name = shown_name(path)
    members = _read_members(read_bytes(path), name)
    try:
        return _unpack(members)
    except ValueError as error:
        raise InputError(f"{name}: the certificate is malformed: {error}") from None


def _read_members(data: bytes, name: str) -> dict[str, Any]:
    try:
        archive = np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False)
        unpacked = sum(member.file_size for member in ZipFile(io.BytesIO(data)).infolist())
        version = archive["mapsolve_certificate"].item()
        if version in _READABLE and MemoryLimit().allows(unpacked):
            return {member: archive[member] for member in _MEMBERS} | {"version": int(version)}
    except Exception as error:  # The zip and array readers have many errors of their own.
        raise InputError(f"{name}: not a mapsolve certificate, or a truncated or damaged one ({error})") from None
    if version in _READABLE:
        MemoryLimit().require(unpacked, f"reading {name}", "use a larger machine")
    raise InputError(f"{name}: the certificate has version {version!r}, and this mapsolve reads up to {VERSION}")


def _unpack(members: dict[str, Any]) -> Certificate:
    for member, kind in _MEMBERS.items():
        if np.ndim(members[member]) != 1 or members[member].dtype != kind:
            raise ValueError(f"{member} must be a flat array of {kind.__name__}")
    arrays = integer_arrays(members["version"])
    if len(members["claims"]) != 2 or not np.isin(members["kinds"], range(len(arrays))).all():
        raise ValueError("there must be two claims, and only known kinds of step")
    kinds = list(map(list(arrays).__getitem__, members["kinds"].tolist()))
    integers = iter(_split(members["integers"], members["integer_counts"], sum(arrays[kind] for kind in kinds)))
    steps = tuple(
        Step(kind, tuple(next(integers) for _ in range(arrays[kind])), numbers)
        for kind, numbers in zip(kinds, _split(members["numbers"], members["number_counts"], len(kinds)), strict=True)
    )
    log_value, upper_bound = members["claims"].tolist()
    states = None if members["states"].tolist() == [-1] else members["states"]
    return Certificate(log_value, upper_bound, states, steps, members["version"])


def _split(pool: Any, counts: Any, expected: int) -> list[Any]:
    if len(counts) != expected or (counts < 0).any() or sum(counts.tolist()) != len(pool):
        raise ValueError("the counts do not fit the steps and their arrays")
    return np.split(pool, counts.cumsum())[:-1]
