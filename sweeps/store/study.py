"""A journal's entries, replayed into trial records."""

from typing import Any

from sweeps.core.events import Point
from sweeps.core.trial import TrialRecord
from sweeps.store.encoding import RECORD, State, decode, state_of
from sweeps.store.journal import STUDY_ID, JournalEntry, JournalReader, Op

# The study's user attributes.
SERIES = "objective_series"
PROVISIONAL = "objective_series_is_provisional"  # it is from imported runs, or from before an edit
ENDING = "ending"
# The study's system attributes, before a trial's number or a request's name.
EXCUSED = "sweep:excused:"
REQUEST = "sweep:request:"


class Study:
    def __init__(self, journal: JournalReader) -> None:
        self.journal = journal
        self.exists = False
        self.records: list[TrialRecord] = []
        self.user_attributes: dict[str, Any] = {}
        self.system_attributes: dict[str, Any] = {}
        self.attachments: dict[int, dict[str, Any]] = {}  # each trial's other system attributes, such as its log
        self._numbers: list[int | None] = []  # by trial id; None in another study
        self._ids: list[int] = []
        self._open: set[int] = set()
        self._ending: dict[int, TrialRecord] = {}  # written, but their state has not followed yet
        self.catch_up()

    def catch_up(self) -> bool:
        """Whether anything was new."""
        found = None
        for found in self.journal.read_logs():
            try:
                self._apply(found)
            except (ValueError, LookupError, TypeError, AttributeError):
                self.journal.damaged.append(self.journal.line)
        return found is not None

    def add(self, record: TrialRecord) -> None:
        self._ids.append(len(self._numbers))
        self._numbers.append(record.number)
        self.records.append(record)

    def id_of(self, number: int) -> int:
        return self._ids[number]

    def disown(self) -> None:
        """For the writer: from now on, no entry of another program changes a trial."""
        self._open.clear()
        self.attachments.clear()

    def _apply(self, found: JournalEntry) -> None:
        op = found["op_code"]
        if op == Op.CREATE_STUDY:
            self.exists = True
        elif op == Op.CREATE_TRIAL:
            self._create(found)
        elif "trial_id" in found:
            if (number := self._numbers[found["trial_id"]]) is not None and number in self._open:
                self._update(number, op, found)
        elif found["study_id"] == STUDY_ID:
            self.user_attributes |= found.get("user_attr", {})
            self.system_attributes |= found.get("system_attr", {})
            for key, cause in found.get("system_attr", {}).items():
                if key.startswith(EXCUSED):
                    self.records[int(key.removeprefix(EXCUSED))].excuse(cause)

    def _create(self, found: JournalEntry) -> None:
        if found.get("study_id", STUDY_ID) != STUDY_ID:
            self._numbers.append(None)
            return
        number = len(self.records)
        cause = (
            "its record was lost"
            if found.get("worker_id") == "sweep"
            else "it was added to the study by another program"
        )
        self.add(TrialRecord(number, {}, "imported", outcome="no_metric", mismatch=cause))
        self._open.add(number)
        self._set_attributes(number, found.get("system_attrs", {}))
        if RECORD not in found.get("system_attrs", {}):
            for key, value in found.get("params", {}).items():
                self.records[number].params[key] = _parameter(found["distributions"][key], value)
        elif number in self._ending:
            self._set_state(number, State(found["state"]))

    def _update(self, number: int, op: int, found: JournalEntry) -> None:
        if op == Op.TRIAL_SYSTEM_ATTR:
            self._set_attributes(number, found["system_attr"])
        elif op == Op.TRIAL_PARAM:
            self.records[number].params[found["param_name"]] = _parameter(
                found["distribution"], found["param_value_internal"]
            )
        elif op == Op.TRIAL_STATE:
            self._set_state(number, State(found["state"]))
        elif op == Op.TRIAL_POINT and (counters := found.get("at", ())) is not None:
            self.records[number].extend_curve(
                [Point(int(found["step"]), float(found["intermediate_value"]), *counters)]
            )

    def _set_attributes(self, number: int, attributes: dict[str, Any]) -> None:
        if others := {key: value for key, value in attributes.items() if key != RECORD}:
            self.attachments.setdefault(number, {}).update(others)
        if RECORD in attributes:
            record = decode(number, attributes[RECORD])
            if state_of(record).is_final:
                self._ending[number] = record
            else:
                self.records[number] = record

    def _set_state(self, number: int, state: State) -> None:
        """A trial has ended only once its state says so too."""
        if not state.is_final:
            return
        self._open.discard(number)
        if (ended := self._ending.pop(number, None)) and state_of(ended) == state:
            self.records[number] = ended
        elif not state_of(record := self.records[number]).is_final:
            # A value typed into a dashboard is not a measurement.
            record.outcome, record.cause = "interrupted", "the study says that it ended, but not how"


def _parameter(distribution: str, stored: float) -> Any:
    """Of a trial that another program added."""
    from optuna.distributions import json_to_distribution

    return json_to_distribution(distribution).to_external_repr(stored)
