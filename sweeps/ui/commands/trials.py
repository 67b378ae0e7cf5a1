"""`sweep trials`."""

from typing import Annotated

import typer

from sweeps.core.errors import SpecError
from sweeps.ui.options import DEFAULT_RESULTS, AsJson, Name, Results


def trials(
    name: Name,
    results: Results = DEFAULT_RESULTS,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """List a sweep's trials."""
    from sweeps.store import open_sweep
    from sweeps.ui import trials_view

    if as_json and as_csv:
        raise SpecError("Choose one of --json and --csv.")
    printer = trials_view.print_json if as_json else trials_view.print_csv if as_csv else trials_view.print_table
    printer(open_sweep(name, results))
