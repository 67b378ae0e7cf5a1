"""From a job's events to its trial's record."""

import re
from collections.abc import Callable

from sweeps.controller.scorer import Scorer
from sweeps.core.events import Finished, Started
from sweeps.core.trial import TrialRecord
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.logged_params import echo_warnings, with_logged_params
from sweeps.jobs.provenance import Provenance
from sweeps.store import Writer

MAX_WARNINGS = 20


class TrialRecorder:
    def __init__(
        self, loaded: LoadedSweep, writer: Writer, scorer: Scorer, now: Callable[[], float], warn: Callable[[str], None]
    ) -> None:
        self._writer, self._scorer, self._now, self._warn = writer, scorer, now, warn
        self._provenance = Provenance(loaded)
        self._warned: set[str] = set()

    def started(self, record: TrialRecord, event: Started) -> None:
        if record.started_at is None:  # a recovered job tells it again
            record.started_at = self._now()
        if not record.command:  # a later stretch's has more words, and would not start a run
            record.command, record.ran_in = list(event.command), event.folder
        record.node, record.devices = event.node, list(event.devices)
        record.evidence = record.evidence.followed_by(self._provenance.now())
        self._writer.describe(record)

    def finished(self, record: TrialRecord, event: Finished) -> None:
        """Stores nothing yet: what the ending costs is still to be settled."""
        record.outcome, record.cause, record.tail = event.outcome, event.cause, event.tail
        record.seconds += event.seconds
        record.metrics, record.values = dict(event.metrics) or record.metrics, dict(event.values)
        peak = "peak_gpu_memory_mb"
        record.usage |= {
            name: max(value, record.usage.get(name, 0)) if name == peak else value
            for name, value in event.usage.items()
        }
        record.evidence = record.evidence.followed_by(with_logged_params(self._writer.sweep, record.params, event))
        record.restarted |= event.restarted
        self._scorer.finish(record, event)

    def warn(self, record: TrialRecord, event: Finished) -> None:
        for warning in (*event.warnings, *echo_warnings(self._writer.sweep, record.params, event.settings)):
            kind = without_numbers(warning)
            if kind not in self._warned and len(self._warned) < MAX_WARNINGS:
                self._warned.add(kind)
                self._warn(f"trial {record.number}: {warning}")


def without_numbers(message: str) -> str:
    """The same complaint comes with each trial's own numbers."""
    return re.sub(r"[\d.e+-]*\d", "", message)
