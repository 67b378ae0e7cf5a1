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
    from sweeps.ui import status_view
    from sweeps.ui.terminal import warn

    if name is None:
        every = list(status_view.read_all(results, warn))
        if as_json:
            print(dumps([one.to_json() for one in every], indent=2))
        else:
            status_view.print_all(every, results)
    elif as_json:
        print(dumps(status_view.read_status(name, results).to_json(), indent=2))
    else:
        status_view.print_one(status_view.read_status(name, results))
