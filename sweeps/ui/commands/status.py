"""`sweep status`."""

from typing import Annotated

import typer

from sweeps.ui.options import DEFAULT_RESULTS, AsJson, Results


def status(
    name: Annotated[
        str | None, typer.Argument(help="A sweep's name or folder. Without it, a line for each sweep.")
    ] = None,
    results: Results = DEFAULT_RESULTS,
    as_json: AsJson = False,
) -> None:
    """Show how far a sweep has come, and why trials failed."""
    from sweeps.core.strict_json import dumps
    from sweeps.store import open_sweep
    from sweeps.store.reader import open_all
    from sweeps.ui import status_view
    from sweeps.ui.terminal import warn

    if name is not None:
        stored = open_sweep(name, results)
        if as_json:
            print(dumps(status_view.summary(stored), indent=2))
        else:
            status_view.print_one(stored)
    elif as_json:
        print(dumps([status_view.summary(stored) for stored in open_all(results, warn)], indent=2))
    else:
        status_view.print_all(open_all(results, warn), results)
