"""`sweep add`, `sweep stop` and `sweep reload`."""

from typing import Annotated

import typer

from sweeps.core.errors import SpecError
from sweeps.ui.options import DEFAULT_RESULTS, Name, Results


def add(
    name: Name,
    settings: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...", help="Other keys are the best trial's.")],
    results: Results = DEFAULT_RESULTS,
) -> None:
    """Queue one setting, to run next."""
    from sweeps.api import steering

    if odd := [word for word in settings if "=" not in word]:
        raise SpecError(f"Write KEY=VALUE, not {odd[0]!r}.")
    params = dict(word.partition("=")[::2] for word in settings)
    if len(params) < len(settings):
        raise SpecError("A key is given twice. Each `sweep add` queues one setting.")
    _say(steering.add(name, params, results=results))


def stop(
    name: Name,
    trial: Annotated[int | None, typer.Argument(help="Cancel this trial alone.")] = None,
    drain: Annotated[bool, typer.Option("--drain", help="Let the running trials finish.")] = False,
    results: Results = DEFAULT_RESULTS,
) -> None:
    """Cancel a trial, or stop the sweep."""
    from sweeps.api import steering

    _say(steering.stop(name, trial, drain=drain, results=results))


def reload(
    name: Name,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="The total of trials, instead of budget.trials.")
    ] = None,
    parallel: Annotated[int | None, typer.Option(metavar="N", help="At most this many trials at once.")] = None,
    results: Results = DEFAULT_RESULTS,
) -> None:
    """Make a running sweep take up its edited file."""
    from sweeps.api import steering

    _say(steering.reload(name, trials=trials, parallel=parallel, results=results))


def _say(answer: str) -> None:
    from sweeps.ui.terminal import printable

    print(printable(answer))
