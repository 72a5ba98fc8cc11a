"""`mapsolve sample`."""

from __future__ import annotations

import csv
import sys
import warnings
from typing import IO, Any

import click
import numpy as np

from mapsolve.cli import common
from mapsolve.cli.named import soft_evidence
from mapsolve.formats.output import create_text
from mapsolve.formats.spreadsheet import to_cell
from mapsolve.model.result import finite_or_none
from mapsolve.model.samples import Samples
from mapsolve.queries.sampling import METHODS, sample

_ROWS_AT_A_TIME = 4096
_EXAMPLES = """\b
Examples:
  mapsolve sample asia.bif --count 1000 --output patients.csv
  mapsolve sample wide.uai --count 4000 --method gibbs --json
"""


@click.command("sample", epilog=_EXAMPLES)
@common.takes_model
@common.soft_option
@click.option("--count", type=click.IntRange(1), default=10, metavar="N", show_default=True, help="Samples to draw.")
@click.option("--method", type=click.Choice(METHODS), default="auto", help="Default: auto, which is always exact.")
@click.option("--chains", type=click.IntRange(1), metavar="N", help="For gibbs. Default: 4.")
@click.option("--burn-in", type=click.IntRange(0), metavar="N", help="Sweeps that gibbs drops first. Default: 500.")
@click.option("--thin", type=click.IntRange(1), metavar="N", help="Sweeps of gibbs per sample. Default: 1.")
@common.seed_option
@common.memory_limit_option
@click.option("--output", type=common.FILE, metavar="FILE", help="Write the CSV here instead of printing it.")
def command(job: common.Job, soft: list[str], output: str | None, **options: Any) -> int:
    """Draw random assignments, as CSV."""
    job.check_outputs(output)
    samples = draw(job, soft_evidence=soft_evidence(job, soft), **options)
    if output is not None:
        with create_text(output) as file:
            _write_csv(samples, file, False)
    if job.as_json:
        job.emit(_as_dict(samples), list)
        return 0
    if job.evidence_path:
        common.note(f"evidence from {job.evidence_path}")
    if output is None:
        _write_csv(samples, sys.stdout, sys.stdout.isatty())
    return 0


def draw(job: common.Job, **options: Any) -> Samples:
    """Sample, and say on standard error how far to trust the samples."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        samples = sample(job.model, evidence=job.evidence, **options)
    if samples.r_hat is not None:
        common.note(f"not converged: {samples.doubt}" if samples.doubt else f"converged (R-hat {samples.r_hat:.3f})")
    if samples.effective_size is not None:
        common.note(f"the weighted samples are worth {samples.effective_size:.0f} unweighted ones")
    return samples


def _as_dict(samples: Samples) -> dict[str, Any]:
    return {
        "method": samples.method,
        "exact": samples.exact,
        "samples": samples.states.tolist(),
        "log_weights": None if samples.log_weights is None else list(map(finite_or_none, samples.log_weights.tolist())),
        "r_hat": None if samples.r_hat is None else finite_or_none(samples.r_hat),
        "converged": samples.converged,
    }


def _write_csv(samples: Samples, file: IO[str], for_terminal: bool) -> None:
    def cell(name: object) -> str:
        return to_cell(common.shown(name) if for_terminal else name)

    variables, log_weights = samples.variables, samples.log_weights
    shown = range(len(variables))
    cells = [np.array([cell(state) for state in variables.state_names(variable)], object) for variable in shown]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([cell(variables.name(variable)) for variable in shown] + ["log_weight"] * (log_weights is not None))
    for start in range(0, len(samples), _ROWS_AT_A_TIME):
        rows = slice(start, start + _ROWS_AT_A_TIME)
        columns = [names[samples.states[rows, variable]] for names, variable in zip(cells, shown, strict=True)]
        writer.writerows(zip(*columns, *([] if log_weights is None else [log_weights[rows].tolist()]), strict=True))
