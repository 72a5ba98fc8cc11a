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
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.precision import ALLOWANCE, TOLERANCE, magnitude_at
from mapsolve.model.results import Results
from mapsolve.queries.distribution import excluded_value, limit_binds
from mapsolve.queries.evidence import SoftEvidence, log_likelihoods
from mapsolve.queries.junction import Compiled
from mapsolve.queries.observations import Observations, is_frame, read_rows
from mapsolve.queries.options import ModelSource, as_model, make_limits
from mapsolve.queries.posterior import centred, kept_plan
from mapsolve.queries.scores import per_state, with_scores
from mapsolve.queries.solve import solve
from mapsolve.runtime.problem import Limits
from mapsolve.support.arrays import Floats, Ints
from mapsolve.support.errors import LimitError
from mapsolve.support.interrupts import single_interrupt

# Up to this many table entries per row, one shared elimination beats a fresh start of the full solver.
_MOST_SHARED_WORK = 3e7
_MOST_CHAINED_SLOTS = 10_000  # Of long constraints, whose chains of tables are built in Python.
_LEAST_TILED_ROWS = ROWS_PER_TILE // 4  # Fewer are sooner solved one by one.
_MOST_TILE_BYTES = 5e7  # Beyond it, one row's messages are long enough to vectorise by themselves.
_CHUNK_WORK, _CHUNK_STATES = 2e8, 2e5  # Of the rows between two looks at Ctrl-C; so many states fit the cache.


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
    observations = read_rows(model, rows, added, limits.memory)
    count = len(observations.states)
    added = _scores_plus_soft_evidence(model, added, soft_evidence, count)
    tops = np.zeros(count) if added is None else len(model.variables) * added.max(axis=1, initial=0)
    results = Results(model, model.compact.ceiling + tops, rows.index if is_frame(rows) else None)
    options: dict[str, Any] = {"time_limit": time_limit, "threads": threads, "memory_limit": memory_limit, "seed": seed}
    with suppress(KeyboardInterrupt):
        compiled, left = _shared_plan(model, limits), np.arange(len(results))
        if compiled and _suits_tiles(compiled, len(results), added, limits.memory):
            left = _solve_in_tiles(compiled, observations, added, tops, results)
        for row in left.tolist():
            result = compiled.solve(*observations.by_index(row)) if compiled and added is None else None
            if result is None:
                evidence = observations.by_name(row, model.variables)
                result = solve(model if added is None else with_scores(model, added[row]), evidence, **options)
            results.record(row, result)
            if result.stopped_by == "interrupt":
                break
    if added is not None and excluded_value(model, {}) > -math.inf:  # An optimum within the limit is one under it.
        found, precision = results.states[results.log_values > -math.inf], model.precision()
        if any(model.evaluate(states, precision)[0] == -math.inf for states in found):
            raise limit_binds()
    return results


def _scores_plus_soft_evidence(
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
    compiled: Compiled, observations: Observations, scores: Floats | None, tops: Floats, results: Results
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
        biases = observations.biases(plan.model, chunk, None if scores is None else scores[chunk])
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
