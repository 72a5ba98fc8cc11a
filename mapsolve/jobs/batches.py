"""Solving many models, or one model under many rows of evidence."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mapsolve.formats import READABLE, read, suffix_of
from mapsolve.formats.evidence import read_evidence
from mapsolve.formats.evidence_rows import Evidence, read_evidence_rows
from mapsolve.formats.files import Carried, PathLike, beside
from mapsolve.formats.output import check_output
from mapsolve.formats.spelling import Speller
from mapsolve.jobs.ledger import Row
from mapsolve.jobs.runner import run_jobs
from mapsolve.model.graph import FactorGraph
from mapsolve.model.limits import MemoryLimit
from mapsolve.model.result import Result
from mapsolve.queries.options import available_cores
from mapsolve.queries.solve import solve
from mapsolve.support.errors import InputError

_VERSION = "batch-1"
_COLUMNS = ("status", "log_value", "upper_bound", "gap", "objective", "seconds", "stopped_by", "states")


class ModelFiles(NamedTuple):
    model: PathLike
    evidence: PathLike | None


def _row(result: Result) -> dict[str, object]:
    row = result.to_dict()
    return {**row, "states": " ".join(map(str, row["states"] or ()))}


def _solve_file(given: Sequence[str], options: Mapping[str, Any], files: ModelFiles) -> list[dict[str, object]]:
    started = time.monotonic()
    model = read(files.model)
    evidence = read_evidence(files.evidence, model) if files.evidence else {}
    evidence |= Speller(model.variables).observations(given)
    if options["time_limit"] is not None:
        options = {**options, "time_limit": max(0.0, options["time_limit"] - (time.monotonic() - started))}
    row = _row(solve(model, evidence, **options))
    return [
        {**row, "seconds": time.monotonic() - started, "evidence_file": files.evidence and os.fspath(files.evidence)}
    ]


def _solve_case(
    model: FactorGraph, columns: Mapping[Hashable, str], options: Mapping[str, Any], evidence: Evidence
) -> list[dict[str, object]]:
    result = solve(model, evidence, **options)
    states = result.assignment if columns else None
    return [{**_row(result), **({column: states[name] for name, column in columns.items()} if states else {})}]


def _checksum(parts: Iterable[Any]) -> str:
    """Eight hexadecimal digits after a letter, so that a spreadsheet does not take them for a number."""
    total = 0
    for part in parts:
        total = zlib.crc32(part, total)
    return f"x{total:08x}"


def files_checksum(files: ModelFiles) -> str:
    return _checksum(Carried.of(path).data for path in files if path)


def _model_checksum(model: FactorGraph) -> str:
    flat = model.flat
    numbers = repr((flat.constant, model.floor)).encode()
    return _checksum([flat.sizes, flat.scope_start, flat.scope_vars, flat.table_of, flat.values, numbers])


def carried(files: ModelFiles) -> ModelFiles:
    """The files' bytes travel with the job, as the workers of a cluster need not share our disk."""
    return ModelFiles(Carried.of(files.model), Carried.of(files.evidence) if files.evidence else None)


def find_models(paths: Iterable[PathLike]) -> dict[str, str]:
    """The files named and the models in the folders named, each under its path from its folder, or else as given."""
    found: dict[str, str] = {}
    given = list(dict.fromkeys(map(Path, paths)))
    for path in given:
        if not path.exists():
            raise InputError(f"{path}: No such file or directory")
        if not path.is_dir():
            found[str(path)] = str(path)
            continue
        inside = sorted(file.relative_to(path) for file in path.rglob("*") if suffix_of(file) in READABLE)
        models = [file for file in inside if (path / file).is_file() and all(part[0] != "." for part in file.parts)]
        if not models:
            raise InputError(f"{path}: the folder holds no model files")
        found |= {str(file if len(given) == 1 else path / file): str(path / file) for file in models}
    return found


def model_files(
    paths: Iterable[PathLike], output: PathLike | None, *, with_evidence: bool = True
) -> dict[str, ModelFiles]:
    """The models found, with their evidence files; `output` must be none of them."""
    files = {
        name: ModelFiles(path, beside(path, ".evid") if with_evidence else None)
        for name, path in find_models(paths).items()
    }
    check_output(output or "-", [path for job in files.values() for path in job])
    return files


def _state_columns(model: FactorGraph) -> dict[Hashable, str]:
    """A column for each variable of a model with names, headed by its name unless that is taken."""
    variables, columns = model.variables, {}
    taken = {"job", "error", "input", "format", "model", "method", "time_limit", "wanted_gap", "seed", *_COLUMNS}
    for name in variables.visible(variables.names()) if variables.are_named or variables.have_named_states else []:
        column = str(name)
        while column in taken:
            column += " (state)"
        taken.add(column)
        columns[name] = column
    return columns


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
    options: dict[str, Any] = {"method": method, "time_limit": time_limit, "gap": gap, "threads": threads, "seed": seed}
    solve(FactorGraph(), None, **options, memory_limit=memory_limit)  # Refuses a wrong option once, not in each row.
    if memory_limit is None and scheduler is None:
        memory_limit = MemoryLimit().bytes / (workers or available_cores())
    options["memory_limit"] = memory_limit
    amounts = {"time_limit": time_limit, "wanted_gap": gap}
    settings = {"method": method, "seed": seed} | {
        name: None if value is None else float(value) for name, value in amounts.items()
    }
    run = partial(run_jobs, version=_VERSION, workers=workers, scheduler=scheduler, on_progress=on_progress)
    paths = [] if isinstance(models, FactorGraph) else [models] if isinstance(models, str | os.PathLike) else [*models]
    if evidence is None:
        if isinstance(models, FactorGraph):
            raise InputError("a batch on one model needs a CSV file of evidence")
        files = model_files(paths, output, with_evidence=evidence_files)
        return run(
            partial(_solve_file, given, options),
            files,
            output,
            columns=[*_COLUMNS, "evidence_file"],
            settings={**settings, "given": " ".join(given)},
            checksum=files_checksum,
            load=carried if scheduler else lambda job: job,
        )
    if len(paths) > 1 or any(map(os.path.isdir, paths)):
        raise InputError("a CSV file of evidence goes with one model, not with several or a folder")
    check_output(output or "-", [*paths, evidence])
    model = models if isinstance(models, FactorGraph) else read(paths[0])
    stated, columns = Speller(model.variables).observations(given), _state_columns(model)
    return run(
        partial(_solve_case, model, columns, options),
        {name: observed | stated for name, observed in read_evidence_rows(evidence, model).items()},
        output,
        columns=[*_COLUMNS, *columns.values()],
        settings={**settings, "model": _model_checksum(model)},
        checksum=lambda observed: _checksum(sorted(repr(pair).encode() for pair in observed.items())),
    )
