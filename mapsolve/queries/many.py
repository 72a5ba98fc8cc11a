"""One model, many rows of evidence."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import Any

import numpy as np

from mapsolve.elimination.buckets import StoppedError
from mapsolve.kernels.elimination.rows import ROWS_PER_TILE, Rows
from mapsolve.model.decomposition import SMALL_ENTRIES, Decomposition
from mapsolve.model.flat import FlatModel
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.precision import ALLOWANCE, TOLERANCE, magnitude_at
from mapsolve.model.results import Results
from mapsolve.model.variables import Variables
from mapsolve.queries.distribution import excluded_value, limit_binds
from mapsolve.queries.evidence import SoftEvidence, as_evidence, log_likelihoods, separate
from mapsolve.queries.junction import Compiled
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.queries.posterior import centred, kept_plan
from mapsolve.queries.scores import per_state, with_scores
from mapsolve.queries.solve import solve
from mapsolve.runtime.problem import Limits
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.checks import as_list
from mapsolve.support.errors import InputError, LimitError
from mapsolve.support.interrupts import single_interrupt

# Up to this many table entries per row, one shared elimination beats a fresh start of the full solver.
_MOST_SHARED_WORK = 3e7
_MOST_CHAINED_SLOTS = 10_000  # Of long constraints, whose chains of tables are built in Python.
_LEAST_TILED_ROWS = ROWS_PER_TILE // 4  # Fewer are sooner solved one by one.
_MOST_TILE_BYTES = 5e7  # Beyond it, one row's messages are long enough to vectorise by themselves.
_CHUNK_WORK, _CHUNK_STATES = 2e8, 2e5  # Of the rows between two looks at Ctrl-C; so many states fit the cache.

# A row's observed states, and for each of its sets of states a log likelihood of 0 or -inf per state.
Row = tuple[dict[int, int], dict[int, Floats]]


@single_interrupt()
def solve_many(
    model: ModelSource,
    rows: Any = None,
    *,
    scores: Any = None,
    soft_evidence: SoftEvidence | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    seed: int = 0,
) -> Results:
    """The most probable assignment for each row of evidence; an impossible row gets the status "infeasible".

    `rows` holds mappings, with None or NaN for an unobserved cell, or is a data frame, which is read as `batch` reads
    a CSV file. An array has a column per variable and holds state indices, with -1 or NaN where nothing is observed.
    `scores[row, variable, state]` are log values added for that row, and `soft_evidence` applies to every row.
    `time_limit` applies to each row. After Ctrl-C the rows not reached have the status "unknown".
    """
    limits = make_limits(time_limit, threads, memory_limit, seed)
    model = as_model(model)
    added = None if scores is None else per_state(model, scores)
    observations = _observations(model, rows, added)
    added = _with_likelihoods(model, added, soft_evidence, len(observations))
    limits.memory.require(8.0 * len(observations) * len(model.variables), "the results", "solve fewer rows at a time")
    tops = np.zeros(len(observations)) if added is None else len(model.variables) * added.max(axis=1, initial=0)
    results = Results(model, model.compact.ceiling + tops, rows.index if _is_frame(rows) else None)
    options: dict[str, Any] = {"time_limit": time_limit, "threads": threads, "memory_limit": memory_limit, "seed": seed}
    with suppress(KeyboardInterrupt):
        compiled, left = _shared_plan(model, limits), np.arange(len(results))
        if compiled and _suits_tiles(compiled, len(results), added, limits.memory):
            left = _solve_in_tiles(compiled, observations, added, tops, results)
        for row in left.tolist():
            result = compiled.solve(*observations[row]) if compiled and added is None else None
            if result is None:
                evidence = _by_name(model.variables, observations[row])
                result = solve(model if added is None else with_scores(model, added[row]), evidence, **options)
            results.record(row, result)
            if result.stopped_by == "interrupt":
                break
    if added is not None and excluded_value(model, {}) > -math.inf:  # An optimum within the limit is one under it.
        found, precision = results.states[results.log_values > -math.inf], model.precision()
        if any(model.evaluate(states, precision)[0] == -math.inf for states in found):
            raise limit_binds()
    return results


def _by_name(variables: Variables, row: Row) -> dict[Any, Any]:
    sets = {variable: set(np.flatnonzero(logs == 0).tolist()) for variable, logs in row[1].items()}
    return variables.named(row[0]) | as_evidence(variables, sets)


def _is_frame(rows: Any) -> bool:
    return hasattr(rows, "notna") and hasattr(rows, "columns")


def _observations(model: FactorGraph, rows: Any, scores: Floats | None) -> list[Row]:
    if rows is None and scores is not None:
        return [({}, {})] * len(scores)
    if _is_frame(rows):
        from mapsolve.formats.evidence_rows import frame_rows

        rows = frame_rows(rows, model)
    observations = (_from_array if isinstance(rows, np.ndarray) else _from_names)(model.variables, rows)
    if scores is not None and len(scores) != len(observations):
        raise InputError(f"there are {len(observations):,} rows of evidence, but {len(scores):,} of scores")
    return observations


def _with_likelihoods(
    model: FactorGraph, scores: Floats | None, soft_evidence: SoftEvidence | None, count: int
) -> Floats | None:
    if not (likelihoods := log_likelihoods(model.variables, soft_evidence)):
        return scores
    starts = model.compact.state_start
    logs = np.zeros(starts[-1])
    for variable, own in likelihoods.items():
        logs[starts[variable] : starts[variable + 1]] = own
    return np.tile(logs, (count, 1)) if scores is None else scores + logs


def _shared_plan(model: FactorGraph, limits: Limits) -> Compiled | None:
    """Looking for it may take as long as one row."""
    flat = model.compact
    try:
        if not flat.is_plain:
            if flat.arities[(flat.factor_kinds > 0) & (flat.table_entries > SMALL_ENTRIES)].sum() > _MOST_CHAINED_SLOTS:
                return None
            flat = Decomposition(flat, MemoryLimit(min(limits.memory.bytes, 8 * _MOST_SHARED_WORK))).model
        flat, offset = centred(flat)
        plan = kept_plan(flat, _MOST_SHARED_WORK, limits)
    except LimitError:
        return None
    except StoppedError as error:
        if error.args[0] == "interrupt":
            raise KeyboardInterrupt from None
        return None
    return Compiled(model, plan, offset, limits.stop) if plan else None


def _suits_tiles(compiled: Compiled, count: int, scores: Floats | None, memory: MemoryLimit) -> bool:
    """A cost file's own totals are added exactly, row by row."""
    plan, model = compiled.plan, compiled.model
    needed = 8 * ROWS_PER_TILE * (2 * plan.message_sizes.sum() + 3 * plan.model.state_start[-1])
    pays = scores is not None or (count >= _LEAST_TILED_ROWS and not model.objective_sign and model.floor == -math.inf)
    return pays and needed <= _MOST_TILE_BYTES and memory.allows(needed)


def _solve_in_tiles(
    compiled: Compiled, observations: list[Row], scores: Floats | None, tops: Floats, results: Results
) -> Ints:
    """Returns the rows whose optimum floating point cannot tell. A row's scores add at most `tops`."""
    plan, flat = compiled.plan, compiled.model.compact
    kernel, unsure = Rows(plan.buckets), np.zeros(len(results), bool)
    tolerances = np.full(len(results), compiled.model.precision().fine)
    if scores is not None and flat.variable_count:  # They spread at least as far as those of the first variable.
        own = scores[:, : flat.sizes[0]]
        spreads = own.max(axis=1) - own.min(axis=1, where=own > -np.inf, initial=np.inf)
        tolerances = np.maximum(tolerances, TOLERANCE * spreads.clip(max=1))
    tiles = min(_CHUNK_WORK / (plan.work + 1), _CHUNK_STATES / (plan.model.state_start[-1] + 1)) // ROWS_PER_TILE
    length = ROWS_PER_TILE * max(1, int(tiles))
    for first in range(0, len(results), length):
        started, chunk = time.monotonic(), slice(first, first + length)
        biases = _biases(plan.model, observations[chunk], None if scores is None else scores[chunk])
        states, values = kernel.maximise(biases)
        states, values = np.ascontiguousarray(states[:, : flat.variable_count]), values + compiled.offset
        possible = np.flatnonzero(values > -np.inf)
        values[possible] = flat.scores(states[possible])
        values[possible] += biases[possible[:, None], flat.state_start[:-1] + states[possible]].sum(axis=1)
        terms = magnitude_at(flat, flat.ceiling) + 2 * tops[chunk][possible] + (flat.ceiling - values[possible])
        unsure[first + possible] = ALLOWANCE * terms > tolerances[first + possible]
        sure = np.flatnonzero(~unsure[chunk])
        results.record_optima(first + sure, states[sure], values[sure], (time.monotonic() - started) / len(values))
    return np.flatnonzero(unsure)


def _biases(flat: FlatModel, observations: list[Row], scores: Floats | None) -> Floats:
    """A log value per row and state: the scores, and -inf for what contradicts the evidence."""
    starts = flat.state_start
    if scores is not None and scores.shape[1] == starts[-1] and not any(map(any, observations)):
        return scores
    biases = np.zeros((len(observations), starts[-1]))
    if scores is not None:
        biases[:, : scores.shape[1]] = scores
    observed = np.full((len(observations), flat.variable_count), -1)
    for row, (given, sets) in enumerate(observations):
        observed[row][list(given)] = list(given.values())
        for variable, logs in sets.items():
            biases[row, starts[variable] : starts[variable + 1]] += logs
    wanted = np.repeat(observed, flat.sizes, axis=1)
    biases[(wanted >= 0) & (wanted != np.arange(starts[-1]) - np.repeat(starts[:-1], flat.sizes))] = -np.inf
    return biases


def _from_names(variables: Variables, rows: Any) -> list[Row]:
    observations = []
    for number, row in enumerate(as_list("rows", rows, "a list of mappings, an array or a data frame")):
        try:
            if hasattr(row, "items"):
                row = {name: state for name, state in row.items() if not _is_missing(state)}
            observations.append(separate(variables, row))
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None
    return observations


def _is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def _from_array(variables: Variables, rows: Any) -> list[Row]:
    if rows.ndim != 2 or rows.shape[1] != len(variables) or rows.dtype.kind not in "iufb":
        wanted = f"{len(variables)} columns of state indices"
        raise InputError(f"an array of rows needs {wanted}, not {rows.dtype} of shape {rows.shape}")
    cells = np.ma.filled(rows.astype(float), -1)
    cells[np.isnan(cells)] = -1
    wrong = (cells < -1) | (cells >= variables.sizes()) | (cells != cells.round())
    for row, column in np.argwhere(wrong)[:1].tolist():
        name = variables.name(column)
        raise InputError(f"row {row}: variable {name!r} has no state with index {rows[row, column]}")
    states = cells.astype(int).tolist()
    return [({column: state for column, state in enumerate(row) if state >= 0}, {}) for row in states]
