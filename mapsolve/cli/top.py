"""`mapsolve solve --top`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from mapsolve.cli import common
from mapsolve.cli.named import variables_named
from mapsolve.formats.results import write_map
from mapsolve.model.result import Result
from mapsolve.queries.top import Ranking, top
from mapsolve.support.display import text_table
from mapsolve.support.errors import InputError

_SHARED_OPTIONS = ("threads", "memory_limit", "seed", "soft_evidence")


def list_top(
    job: common.Job,
    output: str | None,
    time_limit: float | None,
    options: dict[str, Any],
    count: int | None,
    distance: int | None,
    names: list[str],
) -> int:
    """Print the ranking, and write its first assignment to `output`. `options` are the other ones of `solve`."""
    if count is None:
        raise InputError(f"{'--distance' if distance else '--variable'} needs --top")
    for name, value in options.items():
        if name not in _SHARED_OPTIONS and value not in (None, "auto"):
            raise InputError(f"--top does not go with --{name.replace('_', '-')}")
    shared: dict[str, Any] = {name: options.get(name) for name in _SHARED_OPTIONS}
    shared["variables"] = variables_named(job, names, "--variable") or None
    ranking = top(
        job.model, count, job.evidence, distance=distance or 1, time_limit=common.time_left(time_limit), **shared
    )
    nothing = Result(
        ranking.status, "auto", -math.inf, ranking.upper_bound, ranking.seconds, None, None, job.model.variables
    )
    solutions = [result.to_dict() for result in ranking]
    answer = (solutions[0] if ranking else nothing.to_dict()) | {
        "status": ranking.status,
        "stopped_by": ranking.stopped_by,
    }
    with job.writing(output, lambda path: write_map(path, solutions[0]["states"]), found=bool(ranking)):
        job.emit(answer | {"solutions": solutions}, lambda: _describe(ranking))
    return 130 if ranking.stopped_by == "interrupt" else int(not ranking)


def _describe(ranking: Ranking) -> Iterator[str]:
    stopped = f" (stopped by {ranking.stopped_by})" if ranking.stopped_by else ""
    yield text_table([("status", f"{ranking.status}{stopped}"), ("seconds", f"{ranking.seconds:.3f}")])
    for place, result in enumerate(ranking, 1):
        facts = dict(result.summary(None))
        label = "objective" if "objective" in facts else "log value"
        doubt = "" if result.status == "optimal" else " (place not proved)"
        yield text_table([(str(place), f"{label} {facts[label]}{doubt}  {facts['assignment']}")])
