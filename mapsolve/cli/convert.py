"""`mapsolve convert`."""

import click

from mapsolve.cli import common
from mapsolve.formats import WRITABLE, read, suffix_of, write
from mapsolve.formats.output import check_output

_PROGRAMS = ("lp", "mps")
_EXAMPLES = """\b
Examples:
  mapsolve convert alarm.net alarm.bif
  mapsolve convert costs.wcsp costs.LG.xz
  mapsolve convert model.uai program.mps
"""


@click.command("convert", epilog=_EXAMPLES)
@click.argument("source", metavar="IN", type=common.FILE)
@click.argument("target", metavar="OUT", type=common.FILE)
@common.format_option
@click.option(
    "--to",
    type=click.Choice([*WRITABLE, *_PROGRAMS], case_sensitive=False),
    help="OUT's format. Default: by its suffix.",
)
def command(source: str, target: str, model_format: str | None, to: str | None) -> int:
    """Write a model in another format, and say what is lost."""
    check_output(target, [source])
    model = read(source, model_format)
    if (to or suffix_of(target)) in _PROGRAMS:
        from mapsolve.queries.program import integer_program

        integer_program(model).write(target, to)
    else:
        common.note_losses(write(model, target, to), target)
    return 0
