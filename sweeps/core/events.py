"""What a worker sends back. The controller sees nothing else of a trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sweeps.core.evidence import Evidence

Outcome = Literal[
    "complete", "pruned", "paused", "diverged", "oom", "timeout", "crashed", "no_metric", "interrupted", "cancelled"
]
StopReason = Literal["pruned", "paused", "interrupted", "cancelled"]


class Point(NamedTuple):
    """One value of the objective's series."""

    position: int  # in the whole series, from 0; a long series is thinned, so positions may skip
    value: float
    epoch: float | None = None
    step: float | None = None
    seconds: float | None = None  # since the command started


def is_kept(position: int) -> bool:
    """Which points a curve keeps: the first 512, then 64 for each doubling, so about 1,200 of a million.

    It goes by position alone, so that all trials keep the same ones.
    """
    return position < 512 or position % (1 << position.bit_length() - 7) == 0


def thinned(observations: Sequence[tuple[str, float, float | None, float | None, float | None]]) -> list[Point]:
    """The curve of a whole series."""
    last = len(observations) - 1
    return [Point(at, *seen[1:]) for at, seen in enumerate(observations) if is_kept(at) or at == last]


@dataclass(frozen=True)
class Started:
    number: int
    command: tuple[str, ...]  # as it ran, with the late values filled in
    node: str = ""
    devices: tuple[str, ...] = ()
    folder: str = ""  # as its first node sees it


@dataclass(frozen=True)
class Progress:
    """Points of the objective, which replace the curve from the first one's position on. A new series starts again."""

    number: int
    series: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Finished:
    """A job's last event, sent once its whole process tree is gone."""

    number: int
    outcome: Outcome
    seconds: float = 0  # of this stretch alone
    value: float | None = None  # the aggregate of the whole series, if its last value is finite
    matches: tuple[str, ...] = ()  # the series that the objective names; more than one is ambiguous and has no value
    metrics: Mapping[str, float] = field(default_factory=dict)  # each series' last value
    settings: Mapping[str, Any] = field(default_factory=dict)  # what the trainer echoed
    exit_code: int | None = None
    cause: str = ""  # one line, for every outcome but complete, pruned and paused
    tail: str = ""  # the last lines of a failed trial's output
    lost: bool = False  # interrupted because its worker or node went away, or by a signal that we did not send
    usage: Mapping[str, float] = field(default_factory=dict)  # peak_gpu_memory_mb, gpu_utilization
    warnings: tuple[str, ...] = ()
    values: Mapping[str, float] = field(default_factory=dict)  # of Job.other_metrics, by the metric as it was written
    evidence: Evidence = field(default_factory=Evidence)
    blameless: bool = False  # interrupted by a time limit, pre-emption or a neighbour: it runs again and costs no retry
    restarted: bool = False  # it was to continue, but began again from nothing


@dataclass(frozen=True)
class Notice:
    """Something for the user to know, such as what a job is waiting for."""

    message: str
    number: int | None = None  # the waiting job that it is about


Event = Started | Progress | Finished | Notice
