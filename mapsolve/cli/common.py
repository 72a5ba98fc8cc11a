"""Options and output that the commands share."""

from __future__ import annotations

import functools
import json
import math
import os
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import click

from mapsolve.formats import READABLE, read, suffix_of
from mapsolve.formats.evidence import read_evidence
from mapsolve.formats.files import beside
from mapsolve.formats.output import check_output
from mapsolve.model.graph import FactorGraph
from mapsolve.support.checks import check_amount
from mapsolve.support.display import printable
from mapsolve.support.errors import InputError

# Starting up is all computation, so the processor time used so far says when the process began.
_PROCESS_STARTED = time.monotonic() - time.process_time()

Command = Callable[..., int]


class _File(click.Path):
    """The readers give better messages than click, which gives completion."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # As from a shell variable that is not set. It must not pass for an option left out.
            self.fail("the name is empty", param, ctx)
        return super().convert(value, param, ctx)


FILE = _File(readable=False, allow_dash=True)


def _without_dask_tracebacks(context: object, option: object, address: str | None) -> str | None:
    """Dask logs several when it loses a connection, which one line of ours reports."""
    if address:
        import logging

        logging.getLogger("distributed.client").disabled = True
    return address


format_option = click.option(
    "--format",
    "model_format",
    type=click.Choice(READABLE, case_sensitive=False),
    metavar="NAME",
    help="The model's format, such as wcsp. Default: by its suffix.",
)
time_limit_option = click.option(
    "--time-limit", type=click.FloatRange(0), metavar="SECONDS", help="Stop this long after the process started."
)
memory_limit_option = click.option(
    "--memory-limit", metavar="SIZE", help="Such as 4G. Default: half of the available memory."
)
threads_option = click.option("--threads", type=click.IntRange(1), metavar="N", help="Default: the available cores.")
output_option = click.option(
    "--output", type=FILE, metavar="FILE", help="Also write the answer in the UAI result format."
)
workers_option = click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Local processes. Default: the available cores."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", callback=_without_dask_tracebacks, help="Run on this Dask cluster."
)
soft_option = click.option(
    "--soft", multiple=True, metavar="NAME=L1,L2...", help="Soft evidence: one likelihood per state of a variable."
)
variable_option = click.option(
    "--variable", "names", multiple=True, metavar="NAME", help="Ask about this one; repeatable."
)
seed_option = click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Seed of random choices.")


class Job(NamedTuple):
    """A model and evidence, as the command line named them."""

    path: str
    format: str
    model: FactorGraph
    evidence: dict[Hashable, Hashable]
    evidence_path: str | None
    as_json: bool

    def check_outputs(self, *paths: str | None) -> None:
        """Refuse, before the work starts, an output that cannot be written or would replace another file of the job."""
        given = [path for path in paths if path is not None]
        _refuse_sharing(self.as_json, given)
        for path in given:
            check_output(path, [self.path, self.evidence_path])
        if len(set(map(os.path.realpath, given))) < len(given):
            raise InputError("two outputs have the same name")

    @staticmethod
    @contextmanager
    def writing(output: str | None, write: Callable[[str], None], *, found: bool = True) -> Iterator[None]:
        """Write after the block: a closed pipe must not cost the file, nor a full disk the printed answer."""
        try:
            yield
        finally:
            if output is not None and not found:
                if os.path.isfile(output):
                    note(f"there is no answer to write, so {output} still holds what it held before")
            elif output is not None:
                click.get_current_context().obj.disarm()  # The answer is all that a signal could ask for.
                write(output)

    def emit(self, answer: Mapping[str, Any], lines: Callable[[], Iterable[str]]) -> None:
        """Print the answer as one JSON object, or as lines for people."""
        if self.as_json:
            click.echo(json.dumps({**answer, "evidence_file": self.evidence_path}, allow_nan=False))
        else:
            note = [f"evidence     {shown(self.evidence_path)}"] if self.evidence_path else []
            click.echo("\n".join([*note, *lines()]))


def shown(name: object) -> str:
    """A user's name as text that a terminal will not act on."""
    return printable(str(name))


def note(message: str) -> None:
    """One line on standard error."""
    click.echo(f"mapsolve: {printable(message)}", err=True)


def note_losses(losses: Iterable[str], output: str) -> None:
    """Tell what a model's file could not hold."""
    for loss in losses:
        note(f"in {output}, {loss}")


def rows_output(output: str | None, as_json: bool) -> str | None:
    """Where a batch or a study writes its rows: to standard output, unless a file is named or JSON goes there."""
    _refuse_sharing(as_json, [output])
    return output or (None if as_json else "-")


def _refuse_sharing(as_json: bool, outputs: Iterable[str | None]) -> None:
    if as_json and "-" in outputs:
        raise InputError("--json and --output - would share standard output")


def note_failures(rows: list[dict[str, str]], output: str | None) -> int:
    """Tell of the jobs of a batch or a study that failed, and return the exit status."""
    if failed := [row for row in rows if row["error"]]:
        count = f"{len(failed):,} of {len({row['job'] for row in rows}):,} jobs failed"
        redo = "" if output in (None, "-") else " (delete their rows to redo them)"
        note(f"{count}{redo}; the first, {failed[0]['job']}: {failed[0]['error']}")
    return int(bool(failed))


def refuse_options(cause: str, *names: str) -> None:
    """Refuse these options, which would have no effect, if the user gave any."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise InputError(f"--{name.replace('_', '-')} does not go with {cause}")


def time_left(time_limit: float | None) -> float | None:
    check_amount("--time-limit", time_limit)
    return None if time_limit is None else max(0.0, time_limit - (time.monotonic() - _PROCESS_STARTED))


def takes_model(command: Command) -> Command:
    """Give a command the MODEL argument and the evidence and JSON options, and pass them to it as one `Job`."""

    @click.argument("path", metavar="MODEL", type=FILE)
    @format_option
    @click.option("--evidence", type=FILE, metavar="FILE", help="An evidence file. Default: MODEL.evid, if it exists.")
    @click.option("--no-evidence", is_flag=True, help="Ignore MODEL.evid.")
    @click.option("--given", multiple=True, metavar="NAME=STATE", help="Observe a variable; overrides the file.")
    @click.option("--ignore-limit", is_flag=True, help="Do without a cost file's limit on the total.")
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @functools.wraps(command)
    def load(
        path: str, evidence: str | None, no_evidence: bool, given: list[str], as_json: bool, **options: Any
    ) -> int:
        if evidence and no_evidence:
            raise InputError("--evidence and --no-evidence contradict each other")
        if evidence and "=" in evidence and not os.path.exists(evidence):
            raise InputError(f"--evidence takes a file, and there is none named {evidence}; --given takes NAME=STATE")
        model = read(path, model_format := options.pop("model_format"))
        if options.pop("ignore_limit"):
            model.floor = -math.inf
        evidence_path = evidence or (None if no_evidence else beside(path, ".evid"))
        observed = read_evidence(evidence_path, model) if evidence_path else {}
        if given:
            from mapsolve.formats.spelling import NameMatcher

            observed |= NameMatcher(model.variables).observations(given)
        return command(Job(path, model_format or suffix_of(path), model, observed, evidence_path, as_json), **options)

    return load
