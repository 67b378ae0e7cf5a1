from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from sweeps.ui.options import DEFAULT_RESULTS, Results

_MOST_ROWS = 50


def import_(
    file: Annotated[str, typer.Argument(help="The sweep file, as for `sweep run`.")],
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Logs, metric files, or other sweeps' folders.")],
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The study's name and folder.")] = None,
    results: Results = DEFAULT_RESULTS,
) -> None:
    """Add old runs to a sweep. They cost no budget, and win only if their fixed settings match."""
    from sweeps.analysis.cells import label
    from sweeps.api import prepare
    from sweeps.core.errors import SpecError
    from sweeps.history.importing import add_runs, read_runs
    from sweeps.history.opening import open_writer
    from sweeps.ui.progress import ProgressDisplay
    from sweeps.ui.terminal import console, table

    progress = ProgressDisplay()
    loaded = prepare(file, name, None, progress, results)
    old = read_runs(loaded, runs)
    folder = results / loaded.sweep.name
    try:
        with open_writer(folder, loaded.sweep) as writer:
            for note in writer.notes:
                progress.note(note)
            trials = add_runs(loaded, writer, old)
    except OSError as error:
        raise SpecError(f"cannot import into {folder}: {error}") from None

    rows, warned = [], defaultdict(list)
    for run, (record, is_new) in zip(old, trials, strict=True):
        for warning in run.warnings if is_new else ():
            warned[warning].append(run.path)
        remark = f"cannot win: {record.mismatch}" if record.mismatch else record.cause
        remark = remark if is_new else "already imported"
        rows.append([record.number, str(run.path), label(record.params), record.outcome, record.value, remark])
    for warning, (first, *others) in warned.items():
        progress.warn(f"{first}{f' and {len(others)} more' if others else ''}: {warning}")
    # Those that cannot win matter most.
    shown = sorted(rows, key=lambda row: not row[-1])[:_MOST_ROWS] if len(rows) > _MOST_ROWS else rows
    console().print(table(["trial", "run", "settings", "outcome", loaded.sweep.objective.metric, "note"], shown))
    if len(shown) < len(rows):
        print(f"and {len(rows) - len(shown)} more, which `sweep trials {loaded.sweep.name}` lists.")
    added = sum(is_new for _, is_new in trials)
    print(f"Imported {added} of {len(trials)} runs into {folder}.")
