"""Tightness over a family's parameters and seeds, or over a folder of models."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, cast

import numpy as np

from mapsolve import __version__
from mapsolve.formats.files import PathLike
from mapsolve.generate import FAMILIES, parameters_of
from mapsolve.jobs.checksums import files_crc
from mapsolve.jobs.ledger import Row
from mapsolve.jobs.model_files import ModelFiles, model_files
from mapsolve.jobs.pools import memory_per_job
from mapsolve.jobs.runner import Format, run_jobs
from mapsolve.model.graph import FactorGraph
from mapsolve.model.variables import Assignment
from mapsolve.queries.options import make_limits
from mapsolve.studies.tightness import Comparison, check_levels, tightness
from mapsolve.support.checks import as_list, check_count, check_kind, check_path
from mapsolve.support.errors import InputError

_VERSION = "study-1"
_COLUMNS = ("relaxation", "log_value", "status", *Comparison._fields[1:], "skipped")
_MOST_JOBS = 1_000_000


def _rows(model: FactorGraph, evidence: Assignment, options: Mapping[str, Any]) -> list[dict[str, object]]:
    report = tightness(model, evidence, threads=1, **options)
    rows = {each.name: each._asdict() for each in report.relaxations}
    rows |= {name: {"skipped": why} for name, why in report.skipped.items()}
    exact = {"log_value": report.log_value, "status": str(report.status)}
    return [{"relaxation": name, **exact, **rows[name]} for name in options["relaxations"]]


def _run_generated(family: str, options: Mapping[str, Any], point: Mapping[str, Any]) -> list[dict[str, object]]:
    return [{**point, **row} for row in _rows(FAMILIES[family](**point), {}, options)]


def _run_file(options: Mapping[str, Any], files: ModelFiles) -> list[dict[str, object]]:
    return _rows(*files.read(), options)


def _with_parameters(row: Row, point: Mapping[str, Any]) -> Row:
    """A stored row with its parameters as we spell them, so that it falls into one group with new rows."""
    return row if row["error"] else row | {name: "" if value is None else str(value) for name, value in point.items()}


def _plain(value: Any) -> Any:
    """One spelling for 2, 2.0 and NumPy's numbers, so that a resumed study knows its jobs."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _axis(name: str, given: Any) -> list[Any]:
    values = [given] if given is None or np.isscalar(given) else as_list(name, given, "a value or a list of values")
    return list(map(_plain, values))


def _points(family: str, parameters: Mapping[str, Any], seeds: int | Iterable[int]) -> dict[str, dict[str, Any]]:
    """Every combination of values with every seed, by its name."""
    if "seed" in parameters:
        raise InputError("a study takes its seeds from the option seeds, not from a parameter")
    seeds = seeds.tolist() if isinstance(seeds, np.ndarray) else seeds
    if not isinstance(seeds, Iterable) or isinstance(seeds, str | bytes):
        check_count("seeds", seeds, 1)
        seeds = range(cast(int, seeds))
    axes = {name: _axis(name, given) for name, given in parameters_of(family, parameters).items() if name != "seed"}
    seeds = list(itertools.islice(seeds, _MOST_JOBS + 1))
    if not 0 < (count := len(seeds) * math.prod(map(len, axes.values()))) <= _MOST_JOBS:
        raise InputError(f"a study needs 1 to {_MOST_JOBS:,} models, not {count:,}")
    for seed in seeds:
        check_count("a seed", seed, 0)
    # A wrong value is refused here once, not in each row.
    first = {name: values[0] for name, values in axes.items()}
    for change in [{}, *({name: value} for name, values in axes.items() for value in values[1:])]:
        FAMILIES[family](**first | change)
    # Seeds vary slowest, so that an unfinished study covers every point.
    combinations = itertools.product(map(int, seeds), *axes.values())
    points = (dict(zip([*axes, "seed"], [*values, seed], strict=True)) for seed, *values in combinations)
    return {" ".join(f"{name}={value}" for name, value in point.items()): point for point in points}


def family_named(source: PathLike) -> str | None:
    name = source.replace("-", "_") if isinstance(source, str) else ""
    return name if name in FAMILIES else None


def study(
    source: PathLike,
    parameters: Mapping[str, Any] | None = None,
    *,
    seeds: int | Iterable[int] | None = None,
    relaxations: Sequence[str] = ("local", "cycle"),
    output: PathLike | None = None,
    time_limit: float | None = None,
    memory_limit: float | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> list[Row]:
    """Run `tightness` on many models, and return a row of text per model and relaxation. Limits are per model.

    `source` is a family of `generate`, or a folder of models. `parameters` gives a family's parameters a value or a
    list each; all combinations run with each of `seeds` (a count or a list; default 10). Rows go to the CSV file
    `output` as they finish, and models that it already holds are skipped.
    """
    check_path("source", source)
    if output is not None:
        check_path("output", output)
    if parameters is not None:
        check_kind("parameters", parameters, Mapping)
    levels = check_levels(relaxations)
    if len(names := [level for level in levels if isinstance(level, str)]) < len(levels):
        raise InputError("a study takes relaxations by name")
    make_limits(time_limit, memory_limit=memory_limit)
    options: dict[str, Any] = {"relaxations": names, "time_limit": time_limit}
    settings = {"relaxations": " ".join(names), "time_limit": _plain(time_limit)}
    options["memory_limit"] = memory_per_job(memory_limit, workers, scheduler)
    run = partial(
        run_jobs,
        output=output,
        parts=("relaxation", names),
        remarks={"mapsolve": __version__, **{package: version(package) for package in ("numpy", "highspy")}},
        workers=workers,
        scheduler=scheduler,
        on_progress=on_progress,
    )
    if family := family_named(source):
        points = _points(family, parameters or {}, 10 if seeds is None else seeds)
        form = Format(_VERSION, {"family": family, **settings}, restore=_with_parameters)
        columns = [*parameters_of(family, {}), *_COLUMNS]
        return run(partial(_run_generated, family, options), points, columns=columns, formats=[form])
    if not os.path.exists(source):
        raise InputError(f"{source}: neither a folder nor a family; the families are {', '.join(FAMILIES)}")
    if parameters or seeds is not None:
        raise InputError("parameters and seeds go with a family, not with a folder")
    files, form = model_files([source], output), Format(_VERSION, settings, files_crc)
    load = ModelFiles.in_memory if scheduler else lambda job: job
    return run(partial(_run_file, options), files, columns=_COLUMNS, formats=[form], load=load)
