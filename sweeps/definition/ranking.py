"""The only definition of the best trial."""

from collections.abc import Iterable

from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep


def has_result(record: TrialRecord) -> bool:
    """Whether the trial's value may be set against the others'."""
    return record.outcome == "complete" and record.value is not None and is_evidence(record)


def is_evidence(record: TrialRecord) -> bool:
    """Whether the trial says something about its settings, if only that they fail."""
    is_void = record.mismatch or record.superseded or record.kind == "control"
    return record.outcome not in (None, "interrupted", "cancelled") and not is_void


def winner(sweep: Sweep, records: Iterable[TrialRecord]) -> TrialRecord | None:
    """The best trial, the earliest of equals. A repeat measures a winner and cannot be one."""
    candidates = (record for record in records if has_result(record) and record.kind != "repeat")
    ranked = sorted(candidates, key=lambda record: (sweep.objective.loss(record.value), record.number))
    return next((record for record in ranked if sweep.permits(record.params)), None)
