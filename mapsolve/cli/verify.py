"""`mapsolve verify`."""

from __future__ import annotations

import click

from mapsolve.certificate.checker import Verdict
from mapsolve.cli import common
from mapsolve.queries.verify import verify
from mapsolve.support.display import text_table

_EXAMPLES = """\b
Examples:
  mapsolve solve model.uai --certificate model.cert
  mapsolve verify model.uai model.cert
"""


@click.command("verify", epilog=_EXAMPLES)
@common.takes_model
@click.argument("certificate", type=common.FILE)
@common.memory_limit_option
def command(job: common.Job, certificate: str, memory_limit: str | None) -> int:
    """Check a certificate without trusting the solver."""
    verdict = verify(job.model, certificate, job.evidence, memory_limit=memory_limit)
    job.emit(verdict.to_dict(), lambda: [_describe(verdict)])
    return int(not verdict.valid)


def _describe(verdict: Verdict) -> str:
    outcome = "valid" if verdict.valid else f"rejected: {verdict.reason}"
    figures = [("log value", f"{verdict.log_value:.10g}"), ("upper bound", f"{verdict.upper_bound:.10g}")]
    return text_table([("certificate", outcome), ("status", verdict.status.value), *figures])
