"""`mapsolve study`."""

import json
import os
from collections import Counter
from typing import Any

import click
import numpy as np

from mapsolve import plots
from mapsolve.cli import common
from mapsolve.cli.generate import FAMILY_HELP, parse_parameters, parse_value
from mapsolve.cli.progress import job_progress
from mapsolve.jobs.ledger import Row
from mapsolve.studies.study import family_named, study
from mapsolve.support.errors import InputError

_MOST_STEPS = 10_000
_EXAMPLES = """\b
A value may be a list, such as 1,2,4, or FROM:TO:COUNT for evenly spaced numbers.

\b
Examples:
  mapsolve study grid rows=10 coupling=0:2:9 --seeds 100 --output grids.csv --plot grids.png
  mapsolve study models/ --time-limit 20 --output models.csv --plot gaps.pdf
"""


def _values(text: str) -> list[object]:
    match [parse_value(part) for part in text.split(":")]:
        case [_]:
            return [parse_value(part) for part in text.split(",")]
        case [int() | float() as first, int() | float() as last, int() as count] if 0 < count <= _MOST_STEPS:
            return [float(f"{value:.12g}") for value in np.linspace(first, last, count)]
    raise InputError(f"{text!r}: expected FROM:TO:COUNT, with a count of 1 to {_MOST_STEPS:,}")


def _tally(rows: list[Row]) -> str:
    counts = Counter("skipped" if row["skipped"] else row["tight"].lower() for row in rows)
    skipped = f", {counts['skipped']:,} skipped" if counts["skipped"] else ""
    return f"{counts['true']:,} tight, {counts['false']:,} not, {counts['']:,} open{skipped}"


@click.command("study", epilog=f"{FAMILY_HELP}\n\n{_EXAMPLES}")
@click.argument("source", metavar="FAMILY_OR_FOLDER")
@click.argument("settings", metavar="[NAME=VALUES]...", nargs=-1)
@click.option("--seeds", type=click.IntRange(1), metavar="N", help="Seeds 0 to N-1 for each combination. Default: 10.")
@click.option("--relaxations", default="local,cycle", show_default=True, metavar="NAME,...", help="What to compare.")
@click.option("--output", type=common.FILE, metavar="CSV", help="Created, or resumed. Default: standard output.")
@click.option("--plot", type=common.FILE, metavar="FILE", help="Draw a folder's gaps, or a family's tight share.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object with the rows.")
@click.option("--time-limit", type=click.FloatRange(0), metavar="SECONDS", help="Per model.")
@click.option("--memory-limit", metavar="SIZE", help="Per model. Default: a share of half of the available memory.")
@common.workers_option
@common.scheduler_option
def command(
    source: str,
    settings: tuple[str, ...],
    relaxations: str,
    output: str | None,
    plot: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Measure tightness over a family or a folder of models."""
    if settings and os.path.isfile(source):
        raise InputError(f"{source}: a study takes one folder, not a list of files")
    parameters = {name: _values(text) for name, text in parse_parameters(settings).items()}
    swept = [name for name, values in parameters.items() if len(values) > 1]
    output = common.rows_output(output, as_json)
    if plot is not None:
        if plot == output:
            raise InputError("--plot needs a file of its own")
        if family_named(source) and len(swept) not in (1, 2):
            raise InputError("for a family, --plot needs one or two parameters with several values")
        plots.check_picture(plot)
    names = relaxations.replace(",", " ").split()
    with job_progress(output) as show:
        rows = study(source, parameters, relaxations=names, output=output, on_progress=show, **options)
    if as_json:
        click.echo(json.dumps({"rows": rows}))
    elif output != "-":
        for name in names:
            click.echo(f"{name}: {_tally([row for row in rows if row['relaxation'] == name])}")
    if plot is not None:
        draw: Any = [plots.model_gaps, plots.tight_share, plots.phase_diagram][len(swept)]
        plots.save(draw(rows, *swept), plot)
    return common.note_failures(rows, output)
