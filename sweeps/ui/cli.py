"""The `sweep` command."""

import io
import sys
from typing import Annotated

import typer

from sweeps import __version__
from sweeps.core.errors import SpecError, SweepError
from sweeps.ui.commands.best import best
from sweeps.ui.commands.dashboard import dashboard
from sweeps.ui.commands.derive import derive
from sweeps.ui.commands.import_ import import_
from sweeps.ui.commands.init import init
from sweeps.ui.commands.logs import logs
from sweeps.ui.commands.report import report
from sweeps.ui.commands.run import run
from sweeps.ui.commands.schema import schema
from sweeps.ui.commands.scrape import scrape
from sweeps.ui.commands.status import status
from sweeps.ui.commands.trials import trials

app = typer.Typer(
    name="sweep",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (run, init, derive, scrape, status, trials, best, logs, dashboard, report, import_, schema):
    app.command(_command.__name__.rstrip("_"))(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sweep {__version__}")
        raise typer.Exit


@app.callback()
def _sweep(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Tune a training program that nobody edits."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label in any script, on a terminal in any encoding
    try:
        app(prog_name="sweep")
    except (SpecError, SweepError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SpecError) else 1)
