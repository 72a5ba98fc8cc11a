"""`mapsolve generate`."""

from collections.abc import Iterable
from contextlib import suppress

import click

from mapsolve.cli import common
from mapsolve.formats import WRITABLE, write
from mapsolve.formats.output import check_output
from mapsolve.generate import FAMILIES, parameters_of
from mapsolve.support.errors import InputError

_WORDS = {"true": True, "false": False, "none": None}
FAMILY_HELP = "\b\nFamilies, with their defaults:\n" + "\n".join(
    f"  {family:<17}"
    + " ".join(f"{name}={value}" for name, value in parameters_of(family, {}).items() if name != "seed")
    for family in FAMILIES
)
_EXAMPLES = """\b
Examples:
  mapsolve generate grid rows=40 torus=true coupling=5 --seed 1 --output glass.uai.xz
  mapsolve generate parity variables=60 factors=30 | mapsolve solve -
"""


def parse_value(text: str) -> object:
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.strip().lower(), text.strip().lower())


def parse_parameters(settings: Iterable[str]) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or name in parameters:
            raise InputError(f"{setting!r}: expected NAME=VALUE, with each name once")
        parameters[name] = text
    return parameters


@click.command("generate", epilog=f"{FAMILY_HELP}\n\n{_EXAMPLES}")
@click.argument("family")
@click.argument("settings", metavar="[NAME=VALUE]...", nargs=-1)
@common.seed_option
@click.option("--output", type=common.FILE, default="-", metavar="FILE", help="Default: standard output.")
@click.option("--to", type=click.Choice(WRITABLE, case_sensitive=False), help="The format. Default: by the suffix.")
def command(family: str, settings: tuple[str, ...], seed: int, output: str, to: str | None) -> int:
    """Write a seeded random model."""
    check_output(output)
    family = family.replace("-", "_")
    given = {name: parse_value(text) for name, text in parse_parameters(settings).items()}
    if "seed" in given:
        common.refuse_options("seed=", "seed")
    parameters = parameters_of(family, {"seed": seed} | given)
    common.note_losses(write(FAMILIES[family](**parameters), output, to), output)
    return 0
