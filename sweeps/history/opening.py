"""Starts a sweep's folder, or takes it up again."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sweeps.core.errors import SpecError
from sweeps.core.trial import TRIALS
from sweeps.definition.sweep import Sweep
from sweeps.history.continuing import reconcile
from sweeps.history.migration import back_up, migrate
from sweeps.store.changes import incomparable_changes, needs_migration
from sweeps.store.folder import ARTIFACTS, DEFINITION, JOURNAL, new_backup_folder, read_definition, write_definition
from sweeps.store.lock import hold_lock
from sweeps.store.requests import Mailbox
from sweeps.store.writer import Writer


@contextmanager
def open_writer(folder: Path, sweep: Sweep, accept_changes: bool = False) -> Iterator[Writer]:
    """Trials that a killed controller left running stay so: their jobs may have outlived it."""
    folder = folder.absolute()
    with ExitStack() as stack:
        try:
            _claim(folder)
            earlier_requests = Mailbox(folder).names()
            check_lock = stack.enter_context(hold_lock(folder))
            old = read_definition(folder) if (folder / DEFINITION).exists() else sweep
            writer = Writer(folder, old, check_lock)
            writer.earlier_requests = earlier_requests
            stack.callback(lambda: writer.journal.close())
            _repair(writer)
            _take_up(writer, sweep, accept_changes)
            (folder / ARTIFACTS).mkdir(exist_ok=True)
        except OSError as error:
            raise SpecError(f"The results cannot be written to {folder}: {error.strerror or error}.") from None
        yield writer


def take_edit(writer: Writer, new: Sweep) -> None:
    """Bring a running sweep to its edited file. Its records may be new objects afterwards."""
    old = writer.sweep
    changes = incomparable_changes(old, new) + [f"slurm: {old.slurm} -> {new.slurm}"] * (old.slurm != new.slurm)
    if changes:
        raise SpecError(
            "A running sweep cannot take these changes:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Stop it, then run it with another --name, or with --accept-changes."
        )
    if needs_migration(old, new):
        try:
            migrate(writer.stored(), writer, new)
        except OSError as error:
            raise SpecError(
                f"The study cannot be rewritten, so the sweep goes on as it was: {error.strerror}."
            ) from None
    writer.sweep = new
    write_definition(writer.folder, new)
    writer.start_study()


def _claim(folder: Path) -> None:
    if (folder / DEFINITION).exists():
        read_definition(folder)  # refuses a newer format, or the user's own file, before anything is written
    elif (folder / TRIALS).exists() or ((folder / JOURNAL).exists() and (folder / JOURNAL).stat().st_size):
        raise SpecError(f"{folder} holds results but no {DEFINITION}. Choose another --name or --results.")
    elif foreign := [name for name in (ARTIFACTS, "report.html") if (folder / name).exists()]:
        raise SpecError(f"{folder / foreign[0]} is not a sweep's. Choose another --name or --results.")
    folder.mkdir(parents=True, exist_ok=True)


def _repair(writer: Writer) -> None:
    if damage := writer.stored().damage:
        backup = back_up(writer.folder)
        writer.rewrite(writer.sweep, writer.records, {})
        writer.notes.append(f"{damage} Trials whose results were lost run again. The damaged file is in {backup}.")
    # A new trial in a lost one's folder would load that one's checkpoint.
    trials, known = writer.folder / TRIALS, len(writer.records)
    if lost := [
        name for name in (os.listdir(trials) if trials.is_dir() else ()) if name.isdecimal() and int(name) >= known
    ]:
        kept = new_backup_folder(writer.folder) / TRIALS
        kept.mkdir()
        for name in lost:
            (trials / name).rename(kept / name)
        writer.notes.append(f"{JOURNAL} has lost {len(lost)} trials. Their folders have moved to {kept}.")


def _take_up(writer: Writer, sweep: Sweep, accept_changes: bool) -> None:
    old = writer.sweep
    if note := reconcile(writer, sweep, accept_changes):
        writer.notes.append(note)
    if writer.records and old.workdir != sweep.workdir:  # a project that was moved must be able to go on
        writer.notes.append(
            f"The earlier trials ran in {old.workdir}, and new ones run in {sweep.workdir}. "
            "If that is other code, start another sweep with --name."
        )
    write_definition(writer.folder, sweep)
    writer.start_study()
