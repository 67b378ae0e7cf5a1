"""Starts a sweep's folder, or takes it up again."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sweeps.core.errors import SpecError
from sweeps.core.job import OUTPUT_FILE
from sweeps.core.trial import TRIALS
from sweeps.definition.sweep import Sweep
from sweeps.history.continuing import reconcile
from sweeps.store.folder import ARTIFACTS, DEFINITION, JOURNAL, read_definition, write_definition
from sweeps.store.lock import hold_lock
from sweeps.store.reader import DRIVER_GONE
from sweeps.store.writer import Writer, create_study


@contextmanager
def open_writer(folder: Path, sweep: Sweep, accept_changes: bool = False) -> Iterator[Writer]:
    """Start the sweep's folder or take it up again, ending what a dead driver left running."""
    folder = folder.absolute()
    with ExitStack() as stack:
        try:
            _claim(folder)
            stack.enter_context(hold_lock(folder))
            writer = _take_up(folder, sweep, accept_changes)
            stack.callback(writer.journal.close)
            write_definition(folder, sweep)
            (folder / ARTIFACTS).mkdir(exist_ok=True)
            if not writer.storage.get_all_studies():
                create_study(writer.storage, sweep)
            _end_abandoned_trials(writer)
        except OSError as error:
            raise SpecError(f"The results cannot be written to {folder}: {error.strerror or error}.") from None
        writer.journal.reserve_space()
        yield writer


def _claim(folder: Path) -> None:
    if (folder / DEFINITION).exists():
        read_definition(folder)  # refuses a newer format, or the user's own file, before anything is written
    elif (folder / TRIALS).exists() or ((folder / JOURNAL).exists() and (folder / JOURNAL).stat().st_size):
        raise SpecError(f"{folder} holds results but no {DEFINITION}. Choose another --name or --results.")
    elif foreign := [name for name in (ARTIFACTS, "report.html") if (folder / name).exists()]:
        raise SpecError(f"{folder / foreign[0]} is not a sweep's. Choose another --name or --results.")
    folder.mkdir(parents=True, exist_ok=True)


def _take_up(folder: Path, sweep: Sweep, accept_changes: bool) -> Writer:
    if not (folder / DEFINITION).exists():
        return Writer(folder, sweep)
    old = read_definition(folder)
    writer = Writer(folder, sweep)
    try:
        note = reconcile(replace(writer.stored(), sweep=old), writer.storage, sweep, accept_changes)
    except BaseException:
        writer.journal.close()
        raise
    if note is not None:
        writer.journal.close()
        writer = Writer(folder, sweep)
        writer.notes += [note] if note else []
    if writer.records and old.workdir != sweep.workdir:  # a project that was moved must be able to go on
        writer.notes.append(
            f"The earlier trials ran in {old.workdir}, and new ones run in {sweep.workdir}. "
            "If that is other code, start another sweep with --name."
        )
    return writer


def _end_abandoned_trials(writer: Writer) -> None:
    for record in writer.records:
        if record.outcome is None:
            record.outcome, record.cause = "interrupted", DRIVER_GONE
            with suppress(OSError):
                last_output = (writer.folder / record.folder / OUTPUT_FILE).stat().st_mtime
                record.seconds = max(0.0, last_output - (record.started_at or last_output))
            writer.finish(record)
