"""The `sweep` command."""

import contextlib
import functools
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from sweeps import __version__
from sweeps.core.errors import SpecError, SweepError
from sweeps.ui.commands.best import best
from sweeps.ui.commands.check import check
from sweeps.ui.commands.dashboard import dashboard
from sweeps.ui.commands.derive import derive
from sweeps.ui.commands.import_ import import_
from sweeps.ui.commands.init import init
from sweeps.ui.commands.logs import logs
from sweeps.ui.commands.predict import predict
from sweeps.ui.commands.report import report
from sweeps.ui.commands.run import run
from sweeps.ui.commands.schema import schema
from sweeps.ui.commands.scrape import scrape
from sweeps.ui.commands.status import status
from sweeps.ui.commands.steer import add, reload, stop
from sweeps.ui.commands.trials import trials

app = typer.Typer(
    name="sweep",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: list[Callable[..., None]] = [
    init,
    check,
    run,
    status,
    add,
    stop,
    reload,
    best,
    report,
    predict,
    dashboard,
    trials,
    logs,
    import_,
    derive,
    scrape,
    schema,
]


def _ending_quietly(command: Callable[..., None]) -> Callable[..., None]:
    """Click would exit with 1 on a closed pipe, and 1 means that a sweep has no result."""

    @functools.wraps(command)
    def wrapped(**options: object) -> None:
        try:
            command(**options)
            sys.stdout.flush()
        except BrokenPipeError:
            _silence(1, 2)
            raise typer.Exit(128 + signal.SIGPIPE) from None

    return wrapped


def _silence(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)


for _command in _COMMANDS:
    app.command(_command.__name__.rstrip("_"))(_ending_quietly(_command))


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def node(context: typer.Context) -> None:
    """Start one node of a private Ray cluster."""
    from sweeps.execution.node import main

    main(context.args)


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
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:  # closed, so the journal would get its number, and then our messages
            _silence(descriptor)
            setattr(sys, name, open(descriptor, "w" if descriptor else "r"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label in any script, on a terminal in any encoding
    try:
        app(prog_name="sweep")
    except (SpecError, SweepError) as error:
        from sweeps.ui.terminal import printable

        with contextlib.suppress(OSError):
            print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, SpecError) else 1)
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would try again, and exit with 120
                _silence(stream.fileno())
