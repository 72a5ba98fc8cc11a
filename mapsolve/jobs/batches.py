"""Solving many models, or one model under many rows of evidence."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from mapsolve.formats.evidence_rows import Evidence, read_evidence_rows
from mapsolve.formats.files import PathLike
from mapsolve.formats.output import check_output
from mapsolve.formats.spelling import NameMatcher
from mapsolve.jobs import checksums
from mapsolve.jobs.ledger import ADVICE, Row
from mapsolve.jobs.model_files import ModelFiles, model_files
from mapsolve.jobs.pools import memory_per_job
from mapsolve.jobs.runner import Format, run_jobs
from mapsolve.model.graph import FactorGraph
from mapsolve.model.precision import ROUNDING
from mapsolve.model.result import Result
from mapsolve.queries.options import as_model, make_limits
from mapsolve.queries.solve import METHODS, solve
from mapsolve.support.checks import as_list, check_amount, check_choice, check_flag, check_kind, check_path
from mapsolve.support.errors import InputError

# Both have the same columns, and one file may hold rows of both. The checksums of the first cover no names.
_VERSION, _FIRST_VERSION = "batch-2", "batch-1"
_COLUMNS = ("status", "log_value", "upper_bound", "gap", "objective", "seconds", "stopped_by", "states")
_OTHER_COLUMNS = ("job", "error", "input", "format", "model", "method", "time_limit", "wanted_gap", "seed")


def _row(result: Result) -> dict[str, object]:
    row = result.to_dict()
    return {**row, "states": " ".join(map(str, row["states"] or ()))}


def _solve_file(given: Sequence[str], options: Mapping[str, Any], files: ModelFiles) -> list[dict[str, object]]:
    started = time.monotonic()
    model, evidence = files.read()
    evidence |= NameMatcher(model.variables).observations(given)
    if options["time_limit"] is not None:
        options = {**options, "time_limit": max(0.0, options["time_limit"] - (time.monotonic() - started))}
    row = _row(solve(model, evidence, **options))
    return [
        {**row, "seconds": time.monotonic() - started, "evidence_file": files.evidence and os.fspath(files.evidence)}
    ]


class _Cases:
    """One model under rows of evidence. If it has names, each variable has one of the `columns` for its state."""

    def __init__(self, model: FactorGraph, options: Mapping[str, Any]) -> None:
        self._model, self._options, self._matcher = model, options, NameMatcher(model.variables)
        self.columns: dict[Hashable, str] = {}
        variables, taken = model.variables, {*_COLUMNS, *_OTHER_COLUMNS}
        for name in variables.names() if variables.are_named or variables.have_named_states else []:
            column = str(name)
            while column in taken:
                column += " (state)"
            taken.add(column)
            self.columns[name] = column

    def solve(self, evidence: Evidence) -> list[dict[str, object]]:
        result = solve(self._model, evidence, **self._options)
        states = result.assignment if self.columns else None
        return [{**_row(result), **({column: states[name] for name, column in self.columns.items()} if states else {})}]

    def _named_states(self, row: Row) -> Evidence:
        """What a stored row's indices stand for in this model."""
        indices = row["states"].split()
        if not indices or not self.columns:
            return {}
        try:
            pairs = zip(self.columns, map(int, indices), strict=True)
            return {name: self._model.states(name)[index] for name, index in pairs}
        except (ValueError, IndexError):
            raise InputError("its states do not fit the model; delete the row to redo it") from None

    def restore(self, row: Row, evidence: Evidence) -> Row:
        """A spreadsheet takes names for numbers and dates, but leaves the indices alone."""
        return row | {self.columns[name]: str(state) for name, state in self._named_states(row).items()}

    def restore_first_version(self, row: Row, evidence: Evidence) -> Row:
        """Its checksums cover no names, and cover numbers as they then lay in memory. So the row must agree with the
        model's names, and what the checksum leaves in doubt is solved again."""
        states = self._named_states(row)
        if not all(state in self._matcher.states(name, row[self.columns[name]]) for name, state in states.items()):
            raise InputError(f"the names of the model's states have changed, or the file's were altered; {ADVICE}")
        in_doubt = row["model"] not in self._first_checksums or (self.columns and not states)
        if in_doubt and not row["error"] and not self._holds(row, evidence):
            raise InputError(f"the row was made with another model, or other names; {ADVICE}")
        return self.restore(row, evidence)

    @cached_property
    def _first_checksums(self) -> set[str]:
        return checksums.model_crcs(self._model)

    def _holds(self, row: Row, evidence: Evidence) -> bool:
        """Whether a row's value and bound are true of this model."""
        try:
            value, bound = (float(row[column] or "-inf") for column in ("log_value", "upper_bound"))
            indices = list(map(int, row["states"].split()))
            states = self._model.encode(indices) if indices else None
        except ValueError:
            return False
        if states is not None:
            observed = self._model.variables.observed(evidence)
            fits = all(states[variable] == state for variable, state in observed.items())
            if not (fits and math.isclose(self._model.log_value(states), value, rel_tol=ROUNDING)):
                return False
        result = solve(self._model, evidence, start=states, **self._options)
        best = result.log_value if result.status == "optimal" else result.upper_bound
        return best <= bound or math.isclose(best, bound, rel_tol=ROUNDING)


def _paths(models: PathLike | Iterable[PathLike]) -> list[PathLike]:
    paths = [models] if isinstance(models, str | os.PathLike) else as_list("models", models, "a model, or paths")
    for path in paths:
        check_path("each of models", path)
    return paths


def batch(
    models: PathLike | Iterable[PathLike] | FactorGraph,
    output: PathLike | None = None,
    *,
    evidence: PathLike | None = None,
    given: Sequence[str] = (),
    evidence_files: bool = True,
    method: str = "auto",
    time_limit: float | None = None,
    gap: float | None = None,
    threads: int = 1,
    memory_limit: float | str | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> list[Row]:
    """Solve files and folders of models, or one model for each row of the CSV file `evidence`; limits are per job.

    Rows go to the CSV file `output` as they finish, and jobs that it already holds are skipped. Without `evidence`,
    each model's `.evid` file is used unless `evidence_files` is false. `given` holds NAME=STATE texts for every job.
    """
    check_choice("method", method, METHODS)
    check_amount("gap", gap)
    check_flag("evidence_files", evidence_files)
    make_limits(time_limit, threads, memory_limit, seed)
    given = as_list("given", given, "a list of NAME=STATE texts")
    for text in given:
        check_kind("each of given", text, str, "a text NAME=STATE")
    for name, path in ("output", output), ("evidence", evidence):
        if path is not None:
            check_path(name, path)
    options: dict[str, Any] = {"method": method, "time_limit": time_limit, "gap": gap, "threads": threads, "seed": seed}
    options["memory_limit"] = memory_per_job(memory_limit, workers, scheduler)
    amounts = {"time_limit": time_limit, "wanted_gap": gap}
    settings = {"method": method, "seed": seed} | {
        name: None if value is None else float(value) for name, value in amounts.items()
    }
    run = partial(run_jobs, output=output, workers=workers, scheduler=scheduler, on_progress=on_progress)
    paths = [] if isinstance(models, FactorGraph) else _paths(models)
    if evidence is None:
        if isinstance(models, FactorGraph):
            raise InputError("a batch on one model needs a CSV file of evidence")
        return run(
            partial(_solve_file, given, options),
            model_files(paths, output, with_evidence=evidence_files),
            columns=[*_COLUMNS, "evidence_file"],
            formats=_formats_for_files({**settings, "given": " ".join(given)}),
            load=ModelFiles.in_memory if scheduler else lambda job: job,
        )
    if not isinstance(models, FactorGraph) and (len(paths) != 1 or os.path.isdir(paths[0])):
        raise InputError("a CSV file of evidence goes with one model, not with several or a folder")
    check_output("-" if output is None else output, [*paths, evidence])
    model = as_model(models if isinstance(models, FactorGraph) else paths[0])
    stated, cases = NameMatcher(model.variables).observations(given), _Cases(model, options)
    return run(
        cases.solve,
        {name: observed | stated for name, observed in read_evidence_rows(evidence, model).items()},
        columns=[*_COLUMNS, *cases.columns.values()],
        formats=_formats_for_cases(settings, model, cases),
    )


def _formats_for_files(settings: Mapping[str, object]) -> list[Format]:
    return [
        Format(_VERSION, settings, checksums.files_digest, covers_name=True),
        Format(_FIRST_VERSION, settings, checksums.files_crc),
    ]


def _formats_for_cases(settings: Mapping[str, object], model: FactorGraph, cases: _Cases) -> list[Format]:
    current = {**settings, "model": checksums.model_digest(model)}
    return [
        Format(_VERSION, current, partial(checksums.evidence_digest, model), covers_name=True, restore=cases.restore),
        Format(_FIRST_VERSION, settings, checksums.evidence_crc, restore=cases.restore_first_version),
    ]
