"""A sweep at one moment, for displays. It is also kept in `status.json`, so that asking costs the same at any size."""

import json
import math
import statistics
import time
from collections import Counter, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sweeps.core.strict_json import dumps
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import has_failed

# Displays import this file before Ray starts, so the store and the doubts are imported where they are used.
if TYPE_CHECKING:
    from sweeps.analysis.doubts import Doubt

RECENT_TRIALS = 50
RECENT_FAILURES = 3
_PUBLIC = ("name", "state", "metric", "done", "planned", "outcomes", "seconds_left", "outlook", "set_aside", "queued")


@dataclass(frozen=True)
class Status:
    name: str
    state: Literal["running", "finished", "stopped"]
    metric: str
    done: int
    planned: int | None
    outcomes: dict[str, int]
    seconds_left: int | None = None
    typical_seconds: float | None = None  # of a complete trial
    stopping: bool = False
    outlook: str | None = None  # whether more trials are likely to pay
    doubts: "list[Doubt]" = field(default_factory=list)
    running: list[TrialRecord] = field(default_factory=list)
    waiting: list[tuple[int, str]] = field(default_factory=list)  # a trial that has not started, and why
    best: list[tuple[TrialRecord, float]] = field(default_factory=list)
    failures: list[TrialRecord] = field(default_factory=list)  # the latest
    set_aside: list[str] = field(default_factory=list)  # GPUs and nodes
    queued: int = 0  # settings from `sweep add`
    updated: float = field(default_factory=time.time)

    def to_json(self) -> dict[str, Any]:
        """What `sweep status --json` prints."""
        return {**{key: getattr(self, key) for key in _PUBLIC}, "doubts": [vars(doubt) for doubt in self.doubts]}

    def save(self, folder: Path) -> None:
        from sweeps.store.encoding import encode
        from sweeps.store.folder import JOURNAL, STATUS, replace_text

        def brief(record: TrialRecord) -> list[Any]:
            return [record.number, encode(replace(record, curve=record.curve[-1:], metrics={}))]

        trials = {
            "running": list(map(brief, self.running)),
            "failures": list(map(brief, self.failures)),
            "best": [(brief(record), value) for record, value in self.best],
        }
        with suppress(OSError):  # on a full disk, readers fall back on the journal
            text = dumps({**vars(self), **self.to_json(), **trials, "journal": (folder / JOURNAL).stat().st_size})
            replace_text(folder / STATUS, text, durable=False)

    @classmethod
    def saved(cls, folder: Path) -> "Status | None":
        """None if it is out of date: its controller was killed, or something has written to the study since."""
        from sweeps.analysis.doubts import Doubt
        from sweeps.store.encoding import decode
        from sweeps.store.folder import JOURNAL, STATUS
        from sweeps.store.lock import is_locked

        with suppress(OSError, ValueError, TypeError, LookupError):
            found, is_running = json.loads((folder / STATUS).read_bytes()), is_locked(folder)
            is_whole = found.pop("journal") == (folder / JOURNAL).stat().st_size
            if is_running == (found["state"] == "running") and (is_running or is_whole):
                found["doubts"] = [Doubt(**one) for one in found["doubts"]]
                found["best"] = [(decode(*record), float(value)) for record, value in found["best"]]
                return cls(**found | {key: [decode(*one) for one in found[key]] for key in ("running", "failures")})
        return None


class Tally:
    """Counts of the trials that are not running, kept up to date in constant time."""

    def __init__(self, records: Iterable[TrialRecord]) -> None:
        self.done = 0
        self.paused: dict[int, TrialRecord] = {}
        self.failures: deque[TrialRecord] = deque(maxlen=RECENT_FAILURES)
        self._outcomes: Counter[str] = Counter()
        self._seconds: deque[float] = deque(maxlen=RECENT_TRIALS)
        for record in records:
            self.add(record)

    def add(self, record: TrialRecord) -> None:
        """Also for a paused trial that has gone on or ended."""
        self.paused.pop(record.number, None)
        if record.outcome == "paused":
            self.paused[record.number] = record
        elif record.outcome is not None:
            self._outcomes[record.outcome] += 1
            self.done += record.costs_budget
            if has_failed(record):
                self.failures.append(record)
            elif record.costs_budget and record.outcome in ("complete", "pruned"):
                self._seconds.append(record.seconds)  # a trial that died at once says nothing of the others

    def outcomes(self, running: int) -> dict[str, int]:
        return dict(self._outcomes + Counter(running=running, paused=len(self.paused)))

    def seconds_left(
        self, planned: int | None, running: Collection[TrialRecord], budget_left: float, now: float
    ) -> int | None:
        """An estimate from the recent trials' mean time, at today's parallelism."""
        estimate = budget_left
        if planned is not None and self._seconds:
            mean = statistics.fmean(self._seconds)
            rests = [max(0.0, mean - record.age_at(now)) for record in running]
            unstarted = max(0, planned - self.done - len(running) - len(self.paused))
            estimate = min(estimate, max([*rests, (sum(rests) + unstarted * mean) / max(1, len(running))]))
        return max(0, math.ceil(estimate)) if math.isfinite(estimate) else None


class Callback:
    """Hears what the controller does. This one says nothing."""

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def sweep_started(self, status: Status) -> None: ...

    def trial_started(self, record: TrialRecord) -> None: ...

    def trial_finished(self, record: TrialRecord, done: int, planned: int | None) -> None: ...

    def refresh(self, status: Status) -> None: ...
