"""`mapsolve partition`."""

from __future__ import annotations

import math

import click

from mapsolve.cli import common
from mapsolve.cli.named import soft_evidence
from mapsolve.formats.results import write_partition
from mapsolve.formats.spelling import NameMatcher
from mapsolve.model.result import finite_or_none
from mapsolve.queries.sums import log_partition, probability
from mapsolve.support.display import text_table
from mapsolve.support.errors import InputError

_EXAMPLES = """\b
Examples:
  mapsolve partition model.uai --output model.uai.PR
  mapsolve partition wide.uai --method wmb
  mapsolve partition asia.bif --given xray=yes --event lung=yes
"""


@click.command("partition", epilog=_EXAMPLES)
@common.takes_model
@common.soft_option
@click.option("--method", type=click.Choice(["exact", "wmb"]), default="exact", help="wmb gives bounds on wide models.")
@click.option("--work", type=click.FloatRange(1), help="Table entries per pass of wmb. Default: 1e7.")
@click.option("--event", multiple=True, metavar="NAME=STATE", help="Also give the posterior probability of these.")
@common.memory_limit_option
@common.output_option
def command(
    job: common.Job,
    soft: list[str],
    method: str,
    work: float | None,
    event: list[str],
    memory_limit: str | None,
    output: str | None,
) -> int:
    """Give log Z, or the probability of the evidence."""
    job.check_outputs(output)
    wanted, likelihoods = NameMatcher(job.model.variables).observations(event, "--event"), soft_evidence(job, soft)
    if method == "exact":
        common.refuse_options("the method exact", "work")
        lower = upper = log_partition(job.model, job.evidence, soft_evidence=likelihoods, memory_limit=memory_limit)
        exact = True
    elif wanted:
        raise InputError("--event needs the method exact")
    else:
        from mapsolve.queries.bounds import log_partition_bounds

        lower, upper, exact = log_partition_bounds(
            job.model, job.evidence, soft_evidence=likelihoods, work=work, memory_limit=memory_limit
        )
    logs = {"log_partition": upper, "lower_bound": lower, "upper_bound": upper}
    if exact:
        rows = [("log Z", f"{upper:.10g}"), ("log10 Z", f"{upper / math.log(10):.10g}"), ("exact", "yes")]
    else:
        rows = [("log Z", f"between {lower:.10g} and {upper:.10g}"), ("exact", "no")]
    if wanted:
        logs["log_event_probability"] = log_event = probability(
            job.model, wanted, job.evidence, soft_evidence=likelihoods, log=True, memory_limit=memory_limit
        )
        rows.append(("P(event)", f"{math.exp(log_event):.10g}"))
    answer = {key: finite_or_none(value) for key, value in logs.items()} | {"exact": exact}
    with job.writing(output, lambda path: write_partition(path, upper)):
        job.emit(answer, lambda: [text_table(rows)])
    return 0
