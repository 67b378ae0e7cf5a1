"""What becomes of stored trials when a sweep is taken up again, perhaps edited."""

from dataclasses import replace

from sweeps.core.errors import SpecError
from sweeps.definition.sweep import Sweep
from sweeps.history.migration import migrate, set_aside
from sweeps.store.changes import ambiguity, incomparable_changes, may_cure, needs_migration
from sweeps.store.folder import JOURNAL
from sweeps.store.reader import StoredSweep
from sweeps.store.writer import Writer


def reconcile(writer: Writer, new: Sweep, accept_changes: bool) -> str | None:
    """Brings the writer to the edited sweep. Returns what to tell the user, if anything."""
    stored = writer.stored()
    if not stored.records:
        (stored.folder / JOURNAL).unlink()
        writer.reopen(new)
        return None
    old, changes = stored.sweep, incomparable_changes(stored.sweep, new)
    own = [record for record in stored.records if record.kind != "imported" and not record.superseded]
    is_ambiguous = [record for record in own if record.rivals]
    if any(record.outcome in ("complete", "pruned", "paused") for record in own):
        if changes and not accept_changes:
            raise SpecError(
                f"The sweep has changed, so new results would not be comparable with those in {stored.folder}:\n"
                + "".join(f"  {change}\n" for change in changes)
                + "Start another sweep with --name, or keep the old results beside the new with --accept-changes."
            )
        # With --accept-changes, a metric that is the very name of one of the rivals is a choice.
        for record in is_ambiguous if old.objective.metric == new.objective.metric else ():
            if not (accept_changes and new.objective.metric in record.rivals):
                raise SpecError(ambiguity(new, record, has_results=True))
    elif own and (changes or stored.ending == "broken" or any(may_cure(old, new, record) for record in own)):
        return _start_afresh(stored, writer, new)
    if changes or is_ambiguous or needs_migration(old, new):
        return f"The study was migrated to the edited sweep. Its backup is {migrate(stored, writer, new)}."
    writer.sweep = new
    return None


def _start_afresh(stored: StoredSweep, writer: Writer, new: Sweep) -> str:
    if not any(record.source for record in stored.records):
        backup = set_aside(stored.folder)
        writer.reopen(new)
        return f"No earlier trial gave a result, so the sweep starts afresh. They are kept in {backup}."
    # Imported runs keep their numbers, so the failed trials must stay too.
    records = [
        record if record.kind == "imported" else replace(record, superseded=True, clock=0, rivals=[])
        for record in stored.records
    ]
    backup = migrate(replace(stored, records=records), writer, new)
    return f"No earlier trial gave a result, so they cost no budget and run again. The study's backup is {backup}."
