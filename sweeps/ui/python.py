"""The functions of `sweeps` that show their progress on stderr."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.api import Factory, Options, Source, execute, plan, planned_trials, prepare
from sweeps.core.errors import SpecError
from sweeps.ui.progress import open_progress
from sweeps.ui.web import final_report

if TYPE_CHECKING:
    from sweeps.result import Result


def run(
    sweep: Source,
    *,
    trials: int | None = None,
    parallel: int | None = None,
    address: str | None = None,
    stop_after: str | float | None = None,
    name: str | None = None,
    results: str | Path = "results",
    accept_changes: bool = False,
    dry_run: bool = False,
    sampler: Factory | None = None,
    pruner: Factory | None = None,
    retry_failed: bool = False,
    verbose: bool = False,
) -> "Result | list[dict[str, Any]]":
    """Run a sweep, or continue it, and block until it ends.

    `sweep` is a sweep file, a dict with a `name`, or a Spec. The options are those of `sweep run`; `stop_after` may
    be seconds. `sampler` and `pruner` are functions that return any Optuna sampler or pruner. A dry run returns the
    next trials' `params` and `command`, not a Result.
    """
    if not isinstance(results, str | os.PathLike):
        raise SpecError(f"results must be a folder's path, not {results!r}.")
    options = Options(
        Path(results), parallel, address, stop_after, accept_changes, sampler, pruner, retry_failed, verbose, trials
    )
    with open_progress() as progress:
        loaded = prepare(sweep, name, trials, progress, options.results)
        if dry_run:
            return planned_trials(plan(loaded, options, progress))
        with final_report(options.results / loaded.sweep.name, progress.warn):
            stored = execute(loaded, options, progress)
    from sweeps.result import Result

    return Result(stored)
