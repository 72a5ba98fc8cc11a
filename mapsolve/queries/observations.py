"""The rows of evidence that `solve_many` takes, as one array."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.variables import Variables
from mapsolve.queries.evidence import as_evidence, separate
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.checks import as_list
from mapsolve.support.errors import InputError


class Observations(NamedTuple):
    """`states[row, variable]` is -1 where no single state is observed. `sets[row][variable]` is a set of allowed
    states, as a log likelihood of 0 or -inf for each."""

    states: Ints
    sets: dict[int, dict[int, Floats]]

    def by_index(self, row: int) -> tuple[dict[int, int], dict[int, Floats]]:
        variables = np.flatnonzero(self.states[row] >= 0)
        return dict(zip(variables.tolist(), self.states[row, variables].tolist(), strict=True)), self.sets.get(row, {})

    def by_name(self, row: int, variables: Variables) -> dict[Any, Any]:
        observed, sets = self.by_index(row)
        allowed = {variable: set(np.flatnonzero(logs == 0).tolist()) for variable, logs in sets.items()}
        return variables.named(observed) | as_evidence(variables, allowed)

    def biases(self, flat: FlatModel, chunk: slice, scores: Floats | None) -> Floats:
        """For each of these rows and each state, its score, or -inf if it contradicts the evidence.

        `flat` may have further variables, after the user's.
        """
        starts, states = flat.state_start, self.states[chunk]
        with_sets = self.sets.keys() & range(chunk.start, chunk.stop) if self.sets else ()
        if scores is not None and scores.shape[1] == starts[-1] and not with_sets and states.max(initial=-1) < 0:
            return scores
        sizes, biases = flat.sizes[: states.shape[1]], np.zeros((len(states), starts[-1]))
        contradicted = np.repeat(states >= 0, sizes, axis=1)
        rows, variables = np.nonzero(states >= 0)
        contradicted[rows, starts[variables] + states[rows, variables]] = False
        biases[:, : sizes.sum()] = np.where(contradicted, -np.inf, 0.0 if scores is None else scores)
        for row in with_sets:
            for variable, logs in self.sets[row].items():
                biases[row - chunk.start, starts[variable] : starts[variable + 1]] += logs
        return biases


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "notna") and hasattr(rows, "columns")


def read_rows(model: FactorGraph, rows: Any, scores: Floats | None, memory: MemoryLimit) -> Observations:
    """Checked rows, one for each row of `scores` if there are any."""
    if is_frame(rows):
        from mapsolve.formats.evidence_rows import frame_rows

        rows = frame_rows(rows, model)
    if rows is None and scores is not None:
        count = len(scores)
    elif isinstance(rows, np.ndarray):
        count = len(rows) if rows.ndim else 0
    else:
        count = len(rows := as_list("rows", rows, "a list of mappings, an array or a data frame"))
    memory.require(16.0 * count * len(model.variables), "the results", "solve fewer rows at a time")
    if rows is None:
        return Observations(np.broadcast_to(np.int64(-1), (count, len(model.variables))), {})
    observations = (_from_array if isinstance(rows, np.ndarray) else _from_names)(model.variables, rows)
    if scores is not None and len(scores) != count:
        raise InputError(f"there are {count:,} rows of evidence, but {len(scores):,} of scores")
    return observations


def _from_names(variables: Variables, rows: list[Any]) -> Observations:
    states, sets = np.full((len(rows), len(variables)), -1), {}
    for number, row in enumerate(rows):
        try:
            if hasattr(row, "items"):
                row = {name: state for name, state in row.items() if not _is_missing(state)}
            observed, allowed = separate(variables, row)
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None
        states[number, list(observed)] = list(observed.values())
        if allowed:
            sets[number] = allowed
    return Observations(states, sets)


def _is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def _from_array(variables: Variables, rows: Any) -> Observations:
    if rows.ndim != 2 or rows.shape[1] != len(variables) or rows.dtype.kind not in "iufb":
        wanted = f"{len(variables)} columns of state indices"
        raise InputError(f"an array of rows needs {wanted}, not {rows.dtype} of shape {rows.shape}")
    cells = np.asarray(np.ma.filled(rows.astype(float), -1))
    cells[np.isnan(cells)] = -1
    wrong = (cells < -1) | (cells >= variables.sizes()) | (cells != cells.round())
    for row, column in np.argwhere(wrong)[:1].tolist():
        name = variables.name(column)
        raise InputError(f"row {row}: variable {name!r} has no state with index {rows[row, column]}")
    return Observations(cells.astype(np.int64), {})
