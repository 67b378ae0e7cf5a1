"""`sweep run`."""

from typing import Annotated

import typer

from sweeps.core.errors import SpecError, SweepError
from sweeps.ui.options import DEFAULT_RESULTS, Results


def run(
    file: Annotated[str, typer.Argument(help="A path, a name in ./search_spaces/, or a bundled example.")],
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="The total of trials, instead of budget.trials.")
    ] = None,
    parallel: Annotated[int | None, typer.Option(metavar="N", help="At most this many trials at once.")] = None,
    address: Annotated[str | None, typer.Option(metavar="RAY", help="Join this Ray cluster.")] = None,
    stop_after: Annotated[str | None, typer.Option(metavar="TIME", help="Stop this invocation after, say, 8h.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The study's name and folder.")] = None,
    results: Results = DEFAULT_RESULTS,
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="Continue although old results may not be comparable.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run the failed trials again, at no cost to the budget.")
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Write debug.log in the sweep's folder.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the next trials; run and write nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --dry-run: print JSON.")] = False,
) -> None:
    """Run a sweep, or continue it."""
    from sweeps import api
    from sweeps.ui.progress import open_progress
    from sweeps.ui.web import final_report

    if as_json and not dry_run:
        raise SpecError("--json goes with --dry-run. For results as JSON, see `sweep best` and `sweep trials`.")
    options = api.Options(
        results, parallel, address, stop_after, accept_changes, None, None, retry_failed, verbose, trials
    )
    with open_progress() as progress:
        loaded = api.prepare(file, name, trials, progress, results)
        if dry_run:
            from sweeps.ui.dry_run import show_plan

            show_plan(loaded, api.plan(loaded, options, progress), as_json, api.estimate(loaded, options))
            return
        with final_report(results / loaded.sweep.name, progress.warn):
            stored = api.execute(loaded, options, progress)

    from sweeps.definition.ranking import has_result
    from sweeps.ui.report import print_summary

    if any(map(has_result, stored.records)):
        print_summary(stored)
    elif stored.ending == "finished":
        raise SweepError(f"No trial gave a result. `sweep status {stored.name}` shows why.")
