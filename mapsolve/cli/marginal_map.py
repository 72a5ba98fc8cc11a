"""`mapsolve marginal-map`."""

from __future__ import annotations

import click

from mapsolve.cli import common
from mapsolve.cli.named import soft_evidence, variables_named
from mapsolve.formats.files import beside
from mapsolve.formats.output import check_output
from mapsolve.formats.query import read_query
from mapsolve.formats.results import write_marginal_map
from mapsolve.queries.marginal_map import marginal_map
from mapsolve.support.display import text_table
from mapsolve.support.errors import InputError

_EXAMPLES = """\b
Examples:
  mapsolve marginal-map model.uai --query model.uai.query --time-limit 20
  mapsolve marginal-map asia.bif --given xray=yes --variable lung --variable tub
"""


@click.command("marginal-map", epilog=_EXAMPLES)
@common.takes_model
@click.option("--query", type=common.FILE, metavar="FILE", help="A query file. Default: MODEL.query, if it exists.")
@common.variable_option
@common.soft_option
@common.time_limit_option
@common.memory_limit_option
@common.output_option
def command(
    job: common.Job,
    query: str | None,
    names: list[str],
    soft: list[str],
    time_limit: float | None,
    memory_limit: str | None,
    output: str | None,
) -> int:
    """Maximise over some variables, summing out the rest."""
    query = query or (None if names else beside(job.path, ".query"))
    if bool(query) == bool(names):
        raise InputError("name the variables to maximise over either with --query FILE or with --variable NAME")
    job.check_outputs(output)
    if output is not None:
        check_output(output, [query])
    chosen = read_query(query, job.model) if query else variables_named(job, names, "--variable")
    result = marginal_map(
        job.model,
        chosen,
        job.evidence,
        soft_evidence=soft_evidence(job, soft),
        time_limit=common.time_left(time_limit),
        memory_limit=memory_limit,
    )
    indices, answer = job.model.variables.distinct(chosen), result.to_dict()
    rows = [("query", query)] if query else []
    found = result.states is not None
    with job.writing(output, lambda path: write_marginal_map(path, indices, answer["states"]), found=found):
        job.emit(
            answer | {"variables": indices, "query_file": query}, lambda: [text_table(rows + result.summary(None))]
        )
    return 130 if result.stopped_by == "interrupt" else int(not found)
