"""Checksums of what a job solves. Each begins with a letter, so that a spreadsheet does not take it for a number.

Stored files hold them, so a change to one needs a new version of those files.
"""

import hashlib
import zlib
from collections.abc import Iterable
from typing import Any

from mapsolve.formats.evidence_rows import Evidence
from mapsolve.jobs.model_files import ModelFiles
from mapsolve.model.graph import FactorGraph

_DIGITS = 20  # Rows are known by their checksums, so no two among billions may share one.


def _digest(parts: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(b"%d:" % memoryview(part).nbytes)
        total.update(part)
    return f"x{total.hexdigest()[:_DIGITS]}"


def _crc(parts: Iterable[Any]) -> str:
    total = 0
    for part in parts:
        total = zlib.crc32(part, total)
    return f"x{total:08x}"


def _numbers(model: FactorGraph) -> list[Any]:
    flat = model.compact
    totals = repr((flat.constant, model.floor)).encode()
    return [flat.sizes, flat.scope_start, flat.scope_vars, flat.table_of, flat.values, totals]


def model_digest(model: FactorGraph) -> str:
    variables = model.variables
    names = [
        (str(variables.name(index)), [] if isinstance(states, range) else list(map(str, states)))
        for index, states in enumerate(map(variables.state_names, range(len(variables))))
    ]
    extras = [b"" if array is None else array for array in (model.compact.kinds, model.compact.weights)]
    return _digest([*_numbers(model), *extras, ascii((names, model.objective_sign, variables.auxiliary)).encode()])


def files_digest(name: str, files: ModelFiles) -> str:
    return _digest([ascii(name).encode(), *files.contents()])


def evidence_digest(model: FactorGraph, name: str, evidence: Evidence) -> str:
    return _digest([ascii((name, sorted(model.variables.observed(evidence).items()))).encode()])


# The checksums of `batch-1` and `study-1`, which cover neither a job's name nor the names in a model.


def model_crc(model: FactorGraph) -> str | None:
    """None for a model that holds more than this checksum covers."""
    return _crc(_numbers(model)) if model.compact.is_plain else None


def files_crc(name: str, files: ModelFiles) -> str:
    return _crc(files.contents())


def evidence_crc(name: str, evidence: Evidence) -> str:
    return _crc(sorted(repr(pair).encode() for pair in evidence.items()))
