"""`mapsolve batch`."""

import json
from collections import Counter
from typing import Any

import click

from mapsolve.cli import common
from mapsolve.cli.progress import job_progress
from mapsolve.formats import suffix_of
from mapsolve.jobs.batches import batch
from mapsolve.queries.solve import METHODS
from mapsolve.support.errors import InputError

_EXAMPLES = """\b
Examples:
  mapsolve batch models/ --time-limit 20 --output results.csv
  mapsolve batch alarm.bif --evidence patients.csv --output results.csv
"""


@click.command("batch", epilog=_EXAMPLES)
@click.argument("paths", metavar="MODEL_OR_FOLDER...", nargs=-1, required=True, type=common.FILE)
@click.option("--evidence", type=common.FILE, metavar="CSV", help="Solve one model for each row of this file.")
@click.option("--no-evidence", is_flag=True, help="Ignore each MODEL.evid.")
@click.option("--given", multiple=True, metavar="NAME=STATE", help="Observe a variable in every job.")
@click.option("--output", type=common.FILE, metavar="CSV", help="Created, or resumed. Default: standard output.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object: the counts and the rows.")
@click.option("--method", type=click.Choice(METHODS), default="auto", show_default=True, help="What runs.")
@click.option("--time-limit", type=click.FloatRange(0), metavar="SECONDS", help="Per job, reading included.")
@click.option("--gap", type=click.FloatRange(0), metavar="G", help="Stop a job once bound and value are this close.")
@click.option("--threads", type=click.IntRange(1), default=1, metavar="N", help="Per job. Default: 1.")
@click.option("--memory-limit", metavar="SIZE", help="Per job. Default: a share of half of the available memory.")
@common.seed_option
@common.workers_option
@common.scheduler_option
def command(
    paths: tuple[str, ...], evidence: str | None, no_evidence: bool, output: str | None, as_json: bool, **options: Any
) -> int:
    """Solve many models, or one under many rows of evidence."""
    if evidence is None and len(paths) == 2 and suffix_of(paths[1]) in ("csv", "tsv"):
        evidence, paths = paths[1], paths[:1]
    if evidence is not None and no_evidence:
        raise InputError("--evidence and --no-evidence contradict each other")
    output = common.rows_output(output, as_json)
    with job_progress(output) as show:
        rows = batch(paths, output, evidence=evidence, evidence_files=not no_evidence, on_progress=show, **options)
    counts = Counter(row["status"] or "error" for row in rows)
    if as_json:
        click.echo(json.dumps({"jobs": len(rows), "counts": counts, "rows": rows}))
    elif output != "-":
        click.echo(", ".join([f"{len(rows):,} jobs", *(f"{count:,} {status}" for status, count in counts.items())]))
    return common.note_failures(rows, output)
