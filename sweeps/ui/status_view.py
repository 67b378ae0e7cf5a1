"""What `sweep status` shows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sweeps.controller.status import Status
from sweeps.core.errors import SpecError
from sweeps.store import open_sweep
from sweeps.store.folder import find_sweep, list_sweeps, read_definition
from sweeps.store.requests import Mailbox
from sweeps.ui import trial_text
from sweeps.ui.terminal import console, duration, printable, table


def read_status(name: str | Path, results: Path) -> Status:
    folder = find_sweep(name, results)
    read_definition(folder)  # refuses a newer format
    if (status := Status.saved(folder)) is None:
        from sweeps.controller.reporter import status_of

        status = status_of(open_sweep(folder))
    return replace(status, queued=Mailbox(folder).count_added())


def read_all(results: Path, on_error: Callable[[str], None]) -> Iterator[Status]:
    """One sweep that cannot be read does not hide the others."""
    for folder in list_sweeps(results):
        try:
            yield read_status(folder.absolute(), results)
        except SpecError as error:
            on_error(str(error))


def print_all(every: Sequence[Status], results: Path) -> None:
    rows = [
        (
            one.name,
            one.state,
            trial_text.fraction(one.done, one.planned),
            trial_text.counts(one.outcomes),
            len(one.doubts) or None,
        )
        for one in every
    ]
    console().print(
        table(["sweep", "state", "trials", "outcomes", "doubts"], rows) if rows else f"No sweeps in {results}."
    )


def print_one(status: Status) -> None:
    out = console()
    left = "" if status.seconds_left is None else f", about {duration(status.seconds_left)} left"
    lines = [
        f"{status.name}: {status.state}, {trial_text.fraction(status.done, status.planned)} trials{left}",
        trial_text.counts(status.outcomes) or "No trial has started.",
        *([f"{status.queued} added settings are queued."] if status.queued else []),
        *([status.outlook] if status.outlook else []),
        *(f"Set aside, as everything failed there: {place}" for place in status.set_aside),
        *(f"doubt: {doubt.message}" for doubt in status.doubts),
    ]
    out.print(printable("\n".join(lines)), soft_wrap=True)
    if status.running:
        out.print("\nRunning", trial_text.running_table(status), sep="\n")
    if status.best:
        others = list(status.best[0][0].values)
        rows = [
            (one.number, trial_text.described(one), value, *map(one.values.get, others)) for one, value in status.best
        ]
        out.print("\nBest", table(["trial", "settings", status.metric, *others], rows), sep="\n")
    if status.failures:
        out.print(f"\nLatest failures (`sweep logs {status.name} TRIAL` has the whole log)")
    for record in status.failures:
        lines = [f"trial {record.number} {record.outcome}: {trial_text.described(record)}", *trial_text.failure(record)]
        out.print(printable("\n".join(lines)), soft_wrap=True)
