"""A program as LP or MPS text, in pieces, so that a large one needs little memory. Columns are x0, x1..."""

from collections.abc import Iterator
from itertools import pairwise

from mapsolve.relaxation.program import Program
from mapsolve.support.arrays import Floats

_PIECE = 5000
_TERMS_PER_LINE = 8


def _pieces(count: int) -> Iterator[range]:
    return (range(start, min(count, start + _PIECE)) for start in range(0, count, _PIECE))


def _slack_limits(program: Program) -> Iterator[tuple[int, float]]:
    return enumerate(program.side.upper.tolist(), program.binary_count)


def _signed(weight: float) -> str:
    return f" {'+' if weight > 0 else '-'} " + ("" if abs(weight) == 1 else f"{abs(weight):.17g} ")


def mps_text(
    program: Program, costs: Floats, constant: float = 0.0, *, integer: bool = True, most: float | None = None
) -> Iterator[str]:
    """Free MPS that minimises `costs @ mu + constant`, which may be `most` at most.

    Not every reader can be told to maximise.
    """
    matrix = program.matrix.tocsc()
    yield "NAME mapsolve FREE\nROWS\n N cost\n" + " L limit\n" * (most is not None)
    cost_line = "cost {0!r}\n" if most is None else "cost {0!r} limit {0!r}\n"
    for rows in _pieces(matrix.shape[0]):
        yield "".join([f" E r{row}\n" for row in rows])
    yield "COLUMNS\n"
    for columns in _pieces(len(costs)):
        starts = matrix.indptr[columns.start : columns.stop + 1]
        span = slice(starts[0], starts[-1])
        entries = zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True)
        terms = [f"r{row} {weight:.17g}\n" for row, weight in entries]
        cost_lines = map(cost_line.format, costs[columns].tolist())
        own = zip(columns, cost_lines, pairwise((starts - starts[0]).tolist()), strict=True)
        yield "".join([f" x{j} ".join(["", cost, *terms[first:end]]) for j, cost, (first, end) in own])
    yield "RHS\n" + (f" rhs cost {-constant!r}\n" if constant else "")
    if most is not None:
        yield f" rhs limit {most - constant!r}\n"
    for rows in _pieces(len(program.rhs)):
        sides = zip(rows, program.rhs[rows].tolist(), strict=True)
        yield "".join([f" rhs r{row} {side:.17g}\n" for row, side in sides if side])
    yield "BOUNDS\n"
    for columns in _pieces(program.binary_count * integer):
        yield "".join([f" BV bound x{column}\n" for column in columns])
    yield "".join([f" UP bound x{column} {upper:.17g}\n" for column, upper in _slack_limits(program)])
    yield "ENDATA\n"


def _wrapped(terms: list[str]) -> str:
    return "\n".join("".join(terms[at : at + _TERMS_PER_LINE]) for at in range(0, len(terms), _TERMS_PER_LINE))


def _objective_terms(program: Program) -> Iterator[str]:
    for columns in _pieces(len(program.objective)):
        values = zip(columns, program.objective[columns].tolist(), strict=True)
        yield _wrapped([f" {value:+} x{column}" for column, value in values]) + "\n"


def lp_text(program: Program, *, integer: bool = True, least: float | None = None) -> Iterator[str]:
    """The CPLEX LP format, maximising the log value, which must be `least` at least."""
    matrix, constant = program.matrix, program.constant
    yield "Maximize\n log_value:\n"
    yield from _objective_terms(program)
    yield (f" {constant:+}\n" if constant else "") + "Subject To\n"
    for row, (first, end) in enumerate(pairwise(matrix.indptr.tolist())):
        entries = zip(matrix.indices[first:end].tolist(), matrix.data[first:end].tolist(), strict=True)
        terms = [f"{_signed(weight)}x{column}" for column, weight in entries] or [" 0 x0"]
        yield f" r{row}:{_wrapped(terms)} = {program.rhs[row]:.17g}\n"
    if least is not None:
        yield " limit:\n"
        yield from _objective_terms(program) if len(program.objective) else [" 0 x0"]
        yield f" >= {least - constant:.17g}\n"
    if limits := [f" x{column} <= {upper:.17g}\n" for column, upper in _slack_limits(program)]:
        yield "".join(["Bounds\n", *limits])
    yield "Binary\n" * integer
    for columns in _pieces(program.binary_count * integer):
        yield _wrapped([f" x{column}" for column in columns]) + "\n"
    yield "End\n"
