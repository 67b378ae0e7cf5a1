"""`sweep check`, and `sweeps.check`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sweeps.core.errors import SpecError
from sweeps.ui.options import AsJson

if TYPE_CHECKING:
    from sweeps.api import Source
    from sweeps.preflight.check import CheckReport

_MARKS = {True: "ok", False: "FAIL", None: "?"}


def check(
    file: Annotated[str, typer.Argument(help="A path, a name in ./search_spaces/, or a bundled example.")],
    time: Annotated[str, typer.Option("--time", metavar="TIME", help="For all the runs together.")] = "2m",
    yes: Annotated[bool, typer.Option("--yes", help="Go on where your files cannot be protected.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run the trainer briefly, a few times, and say whether a sweep would work."""
    from sweeps.core.strict_json import dumps

    report = _check(file, time, yes)
    if as_json:
        print(dumps(report.to_json(), indent=2))
    else:
        print_checks(report)
    raise typer.Exit(0 if report.ok else 1)


def check_sweep(sweep: "Source", *, time: str | float = "2m", yes: bool = False) -> dict[str, Any]:
    """Run the trainer briefly, a few times, and return what `sweep check --json` prints. `time` may be seconds."""
    return _check(sweep, time, yes).to_json()


def _check(source: "Source", time: str | float, yes: bool) -> "CheckReport":
    from sweeps.api import prepare
    from sweeps.core.values import is_number
    from sweeps.preflight.check import run_check
    from sweeps.sweep_file.units import parse_duration
    from sweeps.ui.progress import open_progress

    seconds = parse_duration(time) if isinstance(time, str) else time
    if not (is_number(seconds) and seconds > 0):
        raise SpecError(f"time must be positive seconds, or a duration such as '2m', not {time!r}.")
    with open_progress() as progress:
        loaded = prepare(source, None, None, progress)
    return run_check(loaded, seconds, lambda risk: confirm(risk, yes), _say)


def _say(text: str) -> None:
    from sweeps.ui.terminal import printable

    print(printable(text), file=sys.stderr)


def confirm(risk: str, yes: bool) -> bool:
    _say(risk)
    return yes or (sys.stdin is not None and sys.stdin.isatty() and typer.confirm("Go on?", err=True))


def print_checks(report: "CheckReport") -> None:
    from sweeps.ui.terminal import duration, printable

    for one in report.checks:
        print(printable(f"{_MARKS[one.ok]:5}{one.name:12}{one.message}"))
    if failed := next((run for run in report.runs if run.record.outcome == "crashed" and run.record.tail), None):
        print(printable(f"\nIts last lines:\n{failed.record.tail}"))
    if estimate := report.estimate:
        gpus = f", and {estimate['gpu_hours']:.3g} GPU hours" if estimate["gpu_hours"] else ""
        print(f"\n{report.trials} trials would take about {duration(estimate['seconds'])} one at a time{gpus}.")
    elif report.ok:
        print("\nCannot tell how long the sweep would take: no run ended, or said how long it is.")
