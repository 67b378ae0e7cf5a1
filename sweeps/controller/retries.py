"""Which trials run again, and at what cost."""

from sweeps.controller.stop_rules import StopCause
from sweeps.core.errors import SweepError
from sweeps.core.events import Finished
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import has_failed
from sweeps.store import Writer


def account_for_interruption(
    record: TrialRecord, event: Finished, stop: StopCause | None, retries: int
) -> StopCause | None:
    """Returns a reason to stop, if running the trial again would not help."""
    stop = stop if stop and stop.at_once else None
    if stop is None or stop.ending != "finished":
        record.clock = 0  # it costs no budget, unless the budget itself cut it short
    if stop is not None:
        record.cause = "the sweep stopped" if stop.error else stop.reason
    elif event.lost and not event.blameless:
        record.losses += 1
        record.abandoned = record.losses > retries
        record.cause += "; no retries are left" if record.abandoned else ""
    elif not event.blameless:
        reason = f"Trial {record.number} was interrupted: {event.cause}. Mend that, then run the same command."
        return StopCause(reason, "stopped", at_once=False, error=SweepError)
    return None


def retry_failed(writer: Writer) -> int:
    """Lets each failed trial run again, at no cost to the budget. A diverged one would only diverge again."""
    failed = [
        record
        for record in writer.records
        if record.costs_budget and (record.abandoned or has_failed(record)) and record.outcome != "diverged"
    ]
    for record in failed:
        writer.excuse(record, "run again by --retry-failed")
    return len(failed)
