"""A TrialRecord as an Optuna trial, and back. This is the stored format: a change needs a new format version.

User attributes are for people. The record itself is the system attribute `sweep`.
"""

import json
import shlex
import uuid
from datetime import datetime
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from sweeps.core.events import Point
from sweeps.core.evidence import Evidence
from sweeps.core.job import OUTPUT_FILE
from sweeps.core.strict_json import strict
from sweeps.core.trial import TrialRecord
from sweeps.core.values import packed, unpacked
from sweeps.store.distributions import StudySpace

RECORD = "sweep"
ARTIFACT_PREFIX = "artifacts:"
# Each costs a journal line. The record holds them all.
MAX_METRIC_ATTRIBUTES = 40

_DEFAULTS = TrialRecord(number=-1, params={})
_KEYS = """kind seed baseline repeat_of retry_of stop_at outcome value values metrics cause tail pauses restarted losses
abandoned superseded earlier_values rivals folder variant command ran_in started_at seconds clock gpus node devices
usage source fingerprint echoed variant_settings mismatch params"""
# TrialRecord's field -> its stored key. A field may be renamed; a key never is.
STORED_KEYS = {name: name for name in _KEYS.split()}
_DESCRIPTIVE = ("kind", "baseline", "repeat_of", "retry_of", "variant", "source")
_RESERVED = {*_DESCRIPTIVE, "outcome", "command", "duration", "cause", "node", "devices", "seed"}


def state_of(record: TrialRecord) -> TrialState:
    states = {None: TrialState.RUNNING, "complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}
    return states.get(record.outcome, TrialState.FAIL)


def record_attribute(record: TrialRecord) -> dict[str, Any]:
    stored = {
        key: getattr(record, name)
        for name, key in STORED_KEYS.items()
        if getattr(record, name) != getattr(_DEFAULTS, name)
    }
    attribute = {**strict({**stored, "curve": record.curve}), "params": packed(record.params)}
    if record.earlier_values:
        attribute["earlier_values"] = packed(record.earlier_values)
    if evidence := {
        key: value for key, value in vars(record.evidence).items() if value != getattr(_DEFAULTS.evidence, key)
    }:
        attribute["evidence"] = strict(evidence)
    return attribute


def user_attributes(record: TrialRecord) -> dict[str, Any]:
    """What is known of the trial so far."""
    known: dict[str, Any] = {name: getattr(record, name) for name in _DESCRIPTIVE}
    known |= {"seed": record.seed, "command": shlex.join(record.command), "node": record.node}
    known["devices"] = ",".join(record.devices)
    if record.outcome is not None:
        known |= {"outcome": record.outcome, "duration": round(record.seconds, 3), "cause": record.cause}
        known |= record.usage
        for series, value in list(record.metrics.items())[:MAX_METRIC_ATTRIBUTES]:
            known[f"metric/{series}" if series in _RESERVED or series in record.usage else series] = value
    return strict({name: value for name, value in known.items() if value is not None and value != ""})


def log_artifact() -> tuple[str, dict[str, str]]:
    """A new artifact's id, and the system attribute that `optuna.artifacts.upload_artifact` would write for it."""
    artifact = str(uuid.uuid4())
    meta = {"artifact_id": artifact, "filename": OUTPUT_FILE, "mimetype": "text/plain", "encoding": None}
    return artifact, {ARTIFACT_PREFIX + artifact: json.dumps(meta)}


def to_trial(record: TrialRecord, space: StudySpace, system_attributes: dict[str, Any]) -> FrozenTrial:
    params, distributions = space.encode(record.params)
    started = datetime.now() if record.started_at is None else datetime.fromtimestamp(record.started_at)
    ended = None if record.outcome is None else datetime.fromtimestamp(started.timestamp() + record.seconds)
    return FrozenTrial(
        number=record.number,
        trial_id=-1,
        state=state_of(record),
        value=record.value if record.outcome == "complete" else None,
        datetime_start=started,
        datetime_complete=ended,
        params=params,
        distributions=distributions,
        user_attrs=user_attributes(record),
        system_attrs={**system_attributes, RECORD: record_attribute(record)},
        intermediate_values={point.position: point.value for point in record.curve},
    )


def system_attributes_of(trial: FrozenTrial) -> dict[str, Any]:
    # Optuna 5 has no public way to them but one storage call a trial.
    return trial._system_attrs


def to_record(trial: FrozenTrial) -> TrialRecord:
    stored = system_attributes_of(trial).get(RECORD)
    if stored is None:
        mismatch = "it was added to the study by another program"
        return TrialRecord(trial.number, dict(trial.params), "imported", outcome="no_metric", mismatch=mismatch)
    record = TrialRecord(trial.number, **{name: stored[key] for name, key in STORED_KEYS.items() if key in stored})
    record.evidence = Evidence(**stored.get("evidence", {}))
    record.params, record.earlier_values = unpacked(record.params), unpacked(record.earlier_values)
    record.metrics = {series: float(value) for series, value in record.metrics.items()}
    if record.outcome is not None and trial.state == state_of(record):
        record.curve = [Point(position, float(value), *rest) for position, value, *rest in stored["curve"]]
        return record
    record.curve = [Point(position, value) for position, value in sorted(trial.intermediate_values.items())]
    record.outcome = record.value = None
    if trial.state.is_finished():
        # A value typed into a dashboard is not a measurement.
        record.outcome, record.cause = "interrupted", "another program ended it in the study"
    return record
