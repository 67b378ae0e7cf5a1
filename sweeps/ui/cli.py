"""The `sweep` command."""

import importlib
import importlib.util
import sys

import typer

from sweeps.errors import SpecError, SweepError

COMMANDS = (
    "run",
    "init",
    "derive",
    "scrape",
    "status",
    "trials",
    "best",
    "logs",
    "dashboard",
    "report",
    "import_",
    "schema",
)

app = typer.Typer(name="sweep", no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def _sweep() -> None:
    """Tune a training program that nobody edits."""


for _name in COMMANDS:
    if importlib.util.find_spec(f"sweeps.ui.commands.{_name}"):
        try:
            app.command(_name.rstrip("_"))(getattr(importlib.import_module(f"sweeps.ui.commands.{_name}"), _name))
        except Exception as error:
            print(f"cannot load the command {_name}: {error!r}", file=sys.stderr)


def main() -> None:
    try:
        app(prog_name="sweep")
    except (SpecError, SweepError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SpecError) else 1)
