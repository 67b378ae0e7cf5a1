"""`sweep dashboard`."""

from typing import Annotated

import typer

from sweeps.ui.options import DEFAULT_RESULTS, Results


def dashboard(
    name: Annotated[str | None, typer.Argument(help="A sweep's name or folder. Without it, all sweeps.")] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Default: 8080, or any free one.")
    ] = None,
    results: Results = DEFAULT_RESULTS,
) -> None:
    """Serve the live report and the Optuna dashboard on 127.0.0.1."""
    from sweeps.core.errors import SpecError
    from sweeps.store.folder import find_sweep, list_sweeps, read_definition
    from sweeps.ui.dashboard_server import serve
    from sweeps.ui.terminal import warn

    folders = list_sweeps(results) if name is None else [find_sweep(name, results)]
    readable = 0
    for folder in folders:
        try:
            read_definition(folder)
            readable += 1
        except SpecError as error:
            if name is not None:
                raise
            warn(str(error))
    if not readable:
        raise SpecError(f"There are no sweeps in {results}. See --results.")
    serve(lambda: list_sweeps(results) if name is None else folders, port)
