"""A trial as the search, the store and the analysis know it."""

import bisect
import math
import re
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sweeps.core.events import Outcome, Point
from sweeps.core.evidence import Evidence

TRIALS = "trials"

# `added` is from `sweep add`. A `control` reruns a setting that worked, to test the machine, and is never stored.
Kind = Literal["baseline", "search", "repeat", "imported", "added", "control"]


def trial_folder(number: int) -> str:
    return f"{TRIALS}/{number:04d}"


@dataclass(frozen=True)
class Proposal:
    """What to run next."""

    params: dict[str, Any]  # the active searched parameters, as the trainer gets them
    kind: Kind = "search"
    seed: int = 0
    baseline: str | None = None  # the user's variant whose values these are
    repeat_of: int | None = None
    retry_of: int | None = None
    resumes: int | None = None  # the paused trial that goes on, in place of a new one
    stop_at: int | None = None  # pause once the objective has this many values


@dataclass
class TrialRecord:
    number: int
    params: dict[str, Any]
    kind: Kind = "search"
    seed: int = 0
    baseline: str | None = None
    repeat_of: int | None = None
    retry_of: int | None = None
    request: str = ""  # the request that added it
    stop_at: int | None = None  # of its latest stretch

    outcome: Outcome | None = None  # None while it runs
    value: float | None = None  # of a complete trial alone
    values: dict[str, float] = field(default_factory=dict)  # of the other objectives, and the metrics in `require`
    curve: list[Point] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)  # each series' last value
    cause: str = ""
    tail: str = ""
    evidence: Evidence = field(default_factory=Evidence)
    pauses: int = 0  # how often it was taken up again
    restarted: bool = False  # a stretch began again from nothing
    losses: int = 0  # workers or nodes lost by this trial and those that it retries
    abandoned: bool = False  # interrupted with no retries left: it costs budget and does not run again
    superseded: bool = False  # failed through no fault of its settings: it costs no budget and runs again
    earlier_values: dict[str, Any] = field(default_factory=dict)  # the fixed values that it had, if edited since
    rivals: list[str] = field(default_factory=list)  # the series that the objective matched, if there were several

    folder: str = ""  # relative to the sweep's folder
    variant: str = ""  # its ${sweep.variant}
    command: list[str] = field(default_factory=list)
    ran_in: str = ""  # its folder as `command` spells it
    started_at: float | None = None  # of its latest stretch, in seconds since the Unix epoch
    seconds: float = 0  # of its stretches that have ended
    clock: float = 0  # how much of `budget.time` was used when it ended; 0 if its time costs no budget
    gpus: float = 0  # over all its nodes
    node: str = ""
    devices: list[str] = field(default_factory=list)
    usage: dict[str, float] = field(default_factory=dict)

    source: str = ""  # of an imported run: where it came from
    fingerprint: str = ""  # of an imported run: its content, so that it is imported once
    echoed: dict[str, Any] = field(default_factory=dict)  # of an imported run: the settings in its log
    variant_settings: dict[str, Any] | None = None  # of an imported run: those of the variant it is named after
    mismatch: str = ""  # of an imported run: how its fixed settings differ; such a run never wins

    @classmethod
    def proposed(cls, sweep_name: str, number: int, proposal: Proposal) -> "TrialRecord":
        # Trainers name their checkpoint folder after the variant, so no two trials of any sweep may share one.
        variant = f"{re.sub(r'[^A-Za-z0-9_-]', '_', sweep_name)[:40]}-{number:04d}-{secrets.token_hex(4)}"
        given = {name: value for name, value in vars(proposal).items() if name != "resumes"}
        return cls(number, **given, folder=trial_folder(number), variant=variant)

    def extend_curve(self, points: Sequence[Point]) -> list[Point]:
        """The points replace the curve from the first one's position on. Returns those that they replaced."""
        if self.curve and points and points[0].position <= self.curve[-1].position:
            kept = bisect.bisect_left(self.curve, (points[0].position,))
            replaced, self.curve = self.curve[kept:], [*self.curve[:kept], *points]
            return replaced
        self.curve += points
        return []

    def excuse(self, cause: str) -> None:
        """Its failure was not its settings' fault."""
        self.superseded, self.clock, self.cause = True, 0, f"{cause}: {self.cause}"

    def take_score(self, series: str, value: float | None) -> None:
        """The outcome of a run that ended well, once `metrics` is known."""
        self.value = value
        if value is not None:
            self.outcome, self.cause, self.tail = "complete", "", ""
        elif series in self.metrics and not math.isfinite(self.metrics[series]):
            self.outcome, self.cause = "diverged", f"{series} ended at {self.metrics[series]}"
        else:
            self.outcome, self.cause = "no_metric", f"it has no series {series!r}"

    @property
    def age(self) -> float:
        return self.age_at(time.time())

    def age_at(self, now: float) -> float:
        """How long it ran, or has run so far."""
        return self.seconds + (now - self.started_at if self.outcome is None and self.started_at is not None else 0.0)

    @property
    def costs_budget(self) -> bool:
        return self.kind != "imported" and not self.superseded and (self.outcome != "interrupted" or self.abandoned)


def owners_of_folders(records: Iterable[TrialRecord]) -> list[TrialRecord]:
    """One trial for each folder: a resumed trial takes over the folder of the one that it retries."""
    return list({record.folder: record for record in records}.values())
