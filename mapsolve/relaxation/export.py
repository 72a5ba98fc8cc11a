"""A program as LP or MPS text, in pieces, so that a large one needs little memory. Columns are x0, x1..."""

from collections.abc import Iterator
from itertools import pairwise

from mapsolve.relaxation.program import Program
from mapsolve.support.arrays import Floats

_PIECE = 5000
_TERMS_PER_LINE = 8


def _pieces(count: int) -> Iterator[range]:
    return (range(start, min(count, start + _PIECE)) for start in range(0, count, _PIECE))


def mps_text(program: Program, costs: Floats, constant: float = 0.0, *, integer: bool = True) -> Iterator[str]:
    """Free MPS that minimises `costs @ mu + constant`; not every reader can be told to maximise."""
    matrix = program.matrix.tocsc()
    yield "NAME mapsolve FREE\nROWS\n N cost\n"
    for rows in _pieces(matrix.shape[0]):
        yield "".join([f" E r{row}\n" for row in rows])
    yield "COLUMNS\n"
    for columns in _pieces(len(costs)):
        starts = matrix.indptr[columns.start : columns.stop + 1]
        span = slice(starts[0], starts[-1])
        entries = zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True)
        terms = [f"r{row} 1\n" if sign > 0 else f"r{row} -1\n" for row, sign in entries]
        own = zip(columns, costs[columns].tolist(), pairwise((starts - starts[0]).tolist()), strict=True)
        yield "".join([f" x{j} ".join(["", f"cost {cost!r}\n", *terms[first:end]]) for j, cost, (first, end) in own])
    yield "RHS\n" + (f" rhs cost {-constant!r}\n" if constant else "")
    for rows in _pieces(program.model.factor_count):
        yield "".join([f" rhs r{row} 1\n" for row in rows])
    yield "BOUNDS\n"
    for columns in _pieces(len(costs) * integer):
        yield "".join([f" BV bound x{column}\n" for column in columns])
    yield "ENDATA\n"


def _wrapped(terms: list[str]) -> str:
    return "\n".join("".join(terms[at : at + _TERMS_PER_LINE]) for at in range(0, len(terms), _TERMS_PER_LINE))


def lp_text(program: Program, *, integer: bool = True) -> Iterator[str]:
    """The CPLEX LP format, maximising the log value."""
    matrix, constant = program.matrix, program.model.constant
    yield "Maximize\n log_value:\n"
    for columns in _pieces(matrix.shape[1]):
        values = zip(columns, program.objective[columns].tolist(), strict=True)
        yield _wrapped([f" {value:+} x{column}" for column, value in values]) + "\n"
    yield (f" {constant:+}\n" if constant else "") + "Subject To\n"
    for row, (first, end) in enumerate(pairwise(matrix.indptr.tolist())):
        entries = zip(matrix.indices[first:end].tolist(), matrix.data[first:end].tolist(), strict=True)
        terms = [f" + x{column}" if sign > 0 else f" - x{column}" for column, sign in entries]
        yield f" r{row}:{_wrapped(terms)} = {program.rhs[row]:g}\n"
    yield "Binary\n" * integer
    for columns in _pieces(matrix.shape[1] * integer):
        yield _wrapped([f" x{column}" for column in columns]) + "\n"
    yield "End\n"
