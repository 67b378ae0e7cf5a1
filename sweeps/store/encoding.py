"""A TrialRecord in the journal, and back. This is the stored format: a change needs a new format version.

User attributes are for people. The record itself is the trial's system attribute `sweep`.
"""

import shlex
from dataclasses import fields
from enum import IntEnum
from typing import Any

from sweeps.core.events import Point
from sweeps.core.evidence import Evidence
from sweeps.core.strict_json import strict
from sweeps.core.trial import TrialRecord
from sweeps.core.values import packed, unpacked

RECORD = "sweep"
# Each costs a journal line. The record holds them all.
MAX_METRIC_ATTRIBUTES = 40

_VERSION_1 = """params kind seed baseline repeat_of retry_of outcome value curve metrics cause tail losses abandoned
superseded earlier_values rivals folder variant command ran_in started_at seconds clock gpus node devices usage source
fingerprint echoed variant_settings mismatch"""
_VERSION_2 = "stop_at values evidence pauses restarted request"
# TrialRecord's field -> its stored key. A field may be renamed; a key never is.
STORED_KEYS = {name: name for name in f"{_VERSION_1} {_VERSION_2}".split()}

_DEFAULTS = TrialRecord(number=-1, params={})
_EVIDENCE = [field.name for field in fields(Evidence)]
_DESCRIPTIVE = ("kind", "baseline", "repeat_of", "retry_of", "variant", "source")
_RESERVED = {*_DESCRIPTIVE, "outcome", "command", "duration", "cause", "node", "devices", "seed"}


class State(IntEnum):
    """Optuna's TrialState."""

    RUNNING = 0
    COMPLETE = 1
    PRUNED = 2
    FAIL = 3
    WAITING = 4

    @property
    def is_final(self) -> bool:
        return self not in (State.RUNNING, State.WAITING)


def state_of(record: TrialRecord) -> State:
    states = {None: State.RUNNING, "complete": State.COMPLETE, "pruned": State.PRUNED, "paused": State.WAITING}
    return states.get(record.outcome, State.FAIL)


def encode(record: TrialRecord) -> dict[str, Any]:
    """Without the fields that hold their defaults."""
    given = {name: value for name in STORED_KEYS if (value := getattr(record, name)) != getattr(_DEFAULTS, name)}
    if "evidence" in given:
        given["evidence"] = {
            name: value for name, value in vars(record.evidence).items() if value != getattr(_DEFAULTS.evidence, name)
        }
    return {
        STORED_KEYS[name]: packed(value) if name in ("params", "earlier_values") else strict(value)
        for name, value in given.items()
    }


def decode(number: int, stored: dict[str, Any]) -> TrialRecord:
    given = {name: stored[key] for name, key in STORED_KEYS.items() if key in stored}
    evidence = given.pop("evidence", None)
    record = TrialRecord(number, unpacked(given.pop("params", {})), **given)
    if evidence:
        record.evidence = Evidence(**{name: evidence[name] for name in _EVIDENCE if name in evidence})
    record.earlier_values = unpacked(record.earlier_values)
    record.metrics = {series: float(value) for series, value in record.metrics.items()}
    record.values = {metric: float(value) for metric, value in record.values.items()}
    record.curve = [Point(position, float(value), *rest) for position, value, *rest in record.curve]
    return record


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
