"""`sweep logs`."""

import shutil
import sys
import time
from typing import Annotated

import typer

from sweeps.core.errors import SpecError
from sweeps.ui.options import DEFAULT_RESULTS, Name, Results

POLL_SECONDS = 0.2


def logs(
    name: Name,
    trial: Annotated[int, typer.Argument(help="The trial's number.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the trial ends.")] = False,
    results: Results = DEFAULT_RESULTS,
) -> None:
    """Print what a trial wrote to stdout and stderr."""
    from sweeps.store.folder import find_sweep
    from sweeps.store.reader import SweepFollower

    def goes_on() -> bool:
        now = follower.read()
        return follow and now.running and any(one.outcome in (None, "paused") for one in now.records[trial : trial + 1])

    follower = SweepFollower(find_sweep(name, results))
    stored = follower.read()
    if not 0 <= trial < len(stored.records):
        known = f"Its trials are 0 to {len(stored.records) - 1}." if stored.records else "None has started."
        raise SpecError(f"{stored.name} has no trial {trial}. {known}")
    record = stored.records[trial]
    path = stored.log_path(record)
    while not path.is_file() and goes_on():
        time.sleep(POLL_SECONDS)
    if not path.is_file():
        origin = f" It was imported from {record.source}." if record.source else ""
        raise SpecError(f"Trial {trial} has no output: {path} does not exist.{origin}")
    with path.open("rb") as log:
        while True:
            more = goes_on()
            shutil.copyfileobj(log, sys.stdout.buffer)
            sys.stdout.buffer.flush()
            if not more:
                return
            time.sleep(POLL_SECONDS)
