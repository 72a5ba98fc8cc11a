"""One model, many rows of evidence."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.model.graph import FactorGraph
from mapsolve.model.result import Result, Status
from mapsolve.model.variables import Variables
from mapsolve.queries.junction import Compiled
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.queries.posterior import centred, kept_plan
from mapsolve.queries.solve import solve
from mapsolve.runtime.problem import Limits
from mapsolve.support.checks import as_list
from mapsolve.support.errors import InputError
from mapsolve.support.interrupts import single_interrupt

# Up to this many table entries per row, one shared elimination beats a fresh start of the full solver.
_MOST_SHARED_WORK = 3e7


@single_interrupt()
def solve_many(
    model: ModelSource,
    rows: Any,
    *,
    time_limit: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    seed: int = 0,
) -> list[Result]:
    """The most probable assignment for each row of evidence; an impossible row gets the status "infeasible".

    `rows` holds mappings, with None or NaN for an unobserved cell, or is a data frame, which is read as `batch` reads
    a CSV file. An array has a column per variable and holds state indices, with -1 or NaN where nothing is observed.
    `time_limit` applies to each row. After Ctrl-C the rows not reached have the status "unknown".
    """
    limits = make_limits(time_limit, threads, memory_limit, seed)
    model = as_model(model)
    variables = model.variables
    if hasattr(rows, "notna") and hasattr(rows, "columns"):
        from mapsolve.formats.evidence_rows import frame_rows

        rows = frame_rows(rows, model)
    observations = _from_array(variables, rows) if isinstance(rows, np.ndarray) else _from_names(variables, rows)
    results: list[Result] = []
    try:
        compiled = _shared_plan(model, limits)
        for observed in observations:
            if compiled and (result := compiled.solve(observed)):
                results.append(result)
                continue
            evidence = {variables.name(v): variables.state_names(v)[state] for v, state in observed.items()}
            results.append(
                solve(model, evidence, time_limit=time_limit, threads=threads, memory_limit=memory_limit, seed=seed)
            )
            if results[-1].stopped_by == "interrupt":
                break
    except KeyboardInterrupt:
        pass
    unreached = Result(Status.UNKNOWN, "auto", -math.inf, model.compact.ceiling, 0.0, "interrupt", None, variables)
    return results + [unreached] * (len(observations) - len(results))


def _shared_plan(model: FactorGraph, limits: Limits) -> Compiled | None:
    """Looking for it may take as long as one row."""
    whole = model.compact
    if not whole.is_plain:
        entries = whole.table_entries.sum()
        if entries > _MOST_SHARED_WORK or not limits.memory.allows(8 * entries):
            return None
    flat, offset = centred(whole.written_out)
    try:
        plan = kept_plan(flat, _MOST_SHARED_WORK, limits)
    except StoppedError as error:
        if error.args[0] == "interrupt":
            raise KeyboardInterrupt from None
        return None
    return Compiled(model, plan, offset, limits.stop) if plan else None


def _from_names(variables: Variables, rows: Any) -> list[dict[int, int]]:
    observations = []
    for number, row in enumerate(as_list("rows", rows, "a list of mappings, an array or a data frame")):
        try:
            if hasattr(row, "items"):
                row = {name: state for name, state in row.items() if not _is_missing(state)}
            observations.append(variables.observed(row))
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None
    return observations


def _is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def _from_array(variables: Variables, rows: Any) -> list[dict[int, int]]:
    if rows.ndim != 2 or rows.shape[1] != len(variables) or rows.dtype.kind not in "iufb":
        wanted = f"{len(variables)} columns of state indices"
        raise InputError(f"an array of rows needs {wanted}, not {rows.dtype} of shape {rows.shape}")
    cells = np.ma.filled(rows.astype(float), -1)
    cells[np.isnan(cells)] = -1
    wrong = (cells < -1) | (cells >= variables.sizes()) | (cells != cells.round())
    for row, column in np.argwhere(wrong)[:1].tolist():
        name = variables.name(column)
        raise InputError(f"row {row}: variable {name!r} has no state with index {rows[row, column]}")
    return [{column: state for column, state in enumerate(row) if state >= 0} for row in cells.astype(int).tolist()]
