"""`mapsolve tightness`."""

from typing import Any

import click

from mapsolve import plots
from mapsolve.cli import common
from mapsolve.relaxation.hierarchy import NAMES
from mapsolve.studies.tightness import tightness
from mapsolve.support.errors import LimitError

_EXAMPLES = """\b
Examples:
  mapsolve tightness model.uai
  mapsolve tightness grid.uai --relaxations local,cycle --plot grid.png
"""


@click.command("tightness", epilog=_EXAMPLES)
@common.takes_model
@click.option("--relaxations", metavar="NAME,...", help=f"Of {NAMES}.")
@click.option("--plot", type=common.FILE, metavar="FILE", help="Draw the model's graph with the fractional variables.")
@common.time_limit_option
@common.threads_option
@common.memory_limit_option
def command(
    job: common.Job, relaxations: str | None, plot: str | None, time_limit: float | None, **options: Any
) -> int:
    """Compare the bounds of relaxations with the optimum."""
    if plot is not None:
        job.check_outputs(plot)
        plots.check_picture(plot)
        plots.check_drawable(job.model)
    names = None if relaxations is None else relaxations.replace(",", " ").split()
    report = tightness(job.model, job.evidence, relaxations=names, time_limit=common.time_left(time_limit), **options)
    if not report.relaxations:
        raise LimitError(next(iter(report.skipped.values())))
    shown = report.solutions.get("local", next(iter(report.solutions.values())))
    with job.writing(
        None if report.interrupted else plot, lambda path: plots.save(plots.fractional_graph(job.model, shown), path)
    ):
        job.emit(report.to_dict(), lambda: [str(report)])
    return 130 if report.interrupted else int(report.result.states is None)
