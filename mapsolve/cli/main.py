"""The command group, and the one place where errors become messages and exit statuses."""

from __future__ import annotations

import os
import signal
import sys
import warnings
from importlib import import_module

import click

from mapsolve import __version__
from mapsolve.cli.common import note
from mapsolve.support.errors import MapsolveError
from mapsolve.support.interrupts import Interrupts, single_interrupt

# Each command is the `command` of the module of its name, which loads only when it runs.
_COMMANDS = [
    "solve",
    "check",
    "verify",
    "info",
    "partition",
    "marginals",
    "marginal-map",
    "sample",
    "tightness",
    "study",
    "generate",
    "convert",
    "batch",
]
# Each ends a command as Ctrl-C does: it prints the best answer so far, and cleans up. No system has all four.
_ENDING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"mapsolve.cli.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # The reader has gone, as after `| head`: end quietly, with the shell's status for it.
            return 141


_EPILOG = """\b
Examples:
  mapsolve solve model.uai --time-limit 20
  mapsolve solve --help

\b
Shell completion (also zsh_source and fish_source):
  eval "$(_MAPSOLVE_COMPLETE=bash_source mapsolve)"
"""


@click.group(
    cls=_Commands, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="mapsolve")
def group() -> None:
    """MAP inference in discrete factor graphs."""


def run(arguments: list[str] | None = None) -> None:
    """Run a command and exit with the status that it returns."""
    warnings.showwarning = lambda message, *_, **__: note(str(message))
    with single_interrupt(_ENDING_SIGNALS) as interrupts:
        status = _status(arguments, interrupts)
        interrupts.disarm()
        try:
            if not sys.stdout.closed:  # A writer whose pipe broke closes it.
                sys.stdout.flush()
        except OSError:  # Already reported; Python would try again at exit, and print a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(128 + interrupts.received[0] if interrupts.received else status)


def _status(arguments: list[str] | None, interrupts: Interrupts) -> int:
    try:
        return group.main(arguments, "mapsolve", standalone_mode=False, obj=interrupts) or 0
    except click.ClickException as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        return 130
    except MapsolveError as error:
        message = str(error)
    except MemoryError:
        message = "out of memory"
    except OSError as error:
        message = f"{error.filename or 'standard output'}: {error.strerror or error}"
    note(message)
    return 2
