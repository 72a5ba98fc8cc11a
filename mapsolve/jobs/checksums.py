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
from mapsolve.model.limits import MemoryLimit

_DIGITS = 20  # Rows are known by their checksums, so no two among billions may share one.
_MOST_DECIMALS = 18  # Of a cost in 64 bits.


def _digest(parts: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(b"%d:" % memoryview(part).nbytes)
        total.update(part)
    return f"x{total.hexdigest()[:_DIGITS]}"


def _crc(parts: Iterable[Any], total: int = 0) -> str:
    for part in parts:
        total = zlib.crc32(part, total)
    return f"x{total:08x}"


def _arrays(model: FactorGraph) -> list[Any]:
    flat = model.compact
    return [flat.sizes, flat.scope_start, flat.scope_vars, flat.table_of, flat.values]


def _totals(model: FactorGraph, floor: float) -> bytes:
    return repr((model.compact.constant, floor)).encode()


def model_digest(model: FactorGraph) -> str:
    variables = model.variables
    names = [
        (str(variables.name(index)), [] if isinstance(states, range) else list(map(str, states)))
        for index, states in enumerate(map(variables.state_names, range(len(variables))))
    ]
    extras = [b"" if array is None else array for array in (model.compact.kinds, model.compact.weights)]
    return _digest(
        [*_arrays(model), _totals(model, model.floor), *extras, ascii((names, model.objective_sign)).encode()]
    )


def files_digest(name: str, files: ModelFiles) -> str:
    return _digest([ascii(name).encode(), *files.contents()])


def evidence_digest(model: FactorGraph, name: str, evidence: Evidence) -> str:
    return _digest([ascii((name, sorted(model.variables.observed(evidence).items()))).encode()])


# The checksums of `batch-1` and `study-1`, which cover neither a job's name nor the names in a model.


def model_crcs(model: FactorGraph) -> set[str]:
    """Those that the model may have had. A cost file's floor then lay half of its last decimal place higher."""
    from mapsolve.certificate.earlier.old_layout import old_layout

    if (old := old_layout(model, MemoryLimit())) is None:
        return set()
    fewest = None if model.objective_sign is None else model.compact.decimals
    halves = [] if fewest is None else [0.5 * 10.0**-decimals for decimals in range(fewest, _MOST_DECIMALS + 1)]
    of_arrays = int(_crc(_arrays(old))[1:], 16)
    return {_crc([_totals(old, model.floor + half)], of_arrays) for half in (0, *halves)}


def files_crc(name: str, files: ModelFiles) -> str:
    return _crc(files.contents())


def evidence_crc(name: str, evidence: Evidence) -> str:
    return _crc(sorted(repr(pair).encode() for pair in evidence.items()))
