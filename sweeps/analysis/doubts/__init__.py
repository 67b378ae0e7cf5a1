"""Evidence that a winner may be an artefact. A sound sweep has none, so each rule waits until it is sure."""

from collections.abc import Sequence

from sweeps.analysis.doubts import objective, parameters, runs, winners, work
from sweeps.analysis.doubts.base import Doubt, Trials
from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep

__all__ = ["Doubt", "find_doubts"]

# Causes come before what they cause.
_RULES = (
    runs.shared_file,
    runs.starts_midway,
    runs.changed_code,
    parameters.logged_value,
    objective.namesake,
    objective.constant,
    objective.impossible_value,
    parameters.same_curve,
    work.unequal_work,
    runs.short_run,
    parameters.no_effect,
)
_RULES_AT_THE_END = (winners.noise, winners.other_reading, winners.unbracketed)


def find_doubts(sweep: Sweep, records: Sequence[TrialRecord], finished: bool) -> list[Doubt]:
    """At most one of each kind. `finished` says that the search is over, so that what only its end shows counts too."""
    finished = finished or all(record.kind == "imported" for record in records)  # the user's own search is over
    trials = Trials(sweep, records, finished)
    return [doubt for rule in (*_RULES, *(_RULES_AT_THE_END if finished else ())) if (doubt := rule(trials))]
