"""What a worker is told, and what it sends back. The driver sees nothing else of a trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

Outcome = Literal["complete", "pruned", "diverged", "oom", "timeout", "crashed", "no_metric", "interrupted"]
StopReason = Literal["pruned", "interrupted"]

OUTPUT_FILE = "output.txt"
# Not `metrics.jsonl`: trainers that write into the trial's folder like that name.
METRICS_FILE = "sweep-metrics.jsonl"

# Only the worker knows these, so an order carries a token for each. A token is a bare scalar in YAML.
LATE_VALUES = {name: f"__sweep_{name}_5f1c9e__" for name in ("port", "node_rank", "master_addr", "python")}


@dataclass(frozen=True)
class Needs:
    """What a trial occupies on each of its nodes."""

    gpus: float = 0
    cpus: float | None = None  # None: the user did not say
    nodes: int = 1
    custom: tuple[tuple[str, float], ...] = ()
    accelerator: str | None = None


@dataclass(frozen=True)
class Pattern:
    """A regex whose named groups are series. With `after`, it applies once that text has been seen."""

    regex: str
    after: str | None = None


@dataclass(frozen=True)
class Goal:
    """What to score. Once a sweep has recorded `series`, no other series is scored."""

    metric: str
    maximize: bool
    aggregate: str = "last"
    series: str | None = None


@dataclass(frozen=True)
class Order:
    """One trial. Paths are absolute and the driver's; a worker that cannot see them maps them to its own."""

    number: int
    command: tuple[str, ...]
    workdir: str
    folder: str  # where the output, the metrics and `files` go
    goal: Goal
    needs: Needs = Needs()
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)  # path relative to `folder` -> text
    metric_files: tuple[str, ...] = ()  # paths or globs, absolute or relative to `workdir`
    patterns: tuple[Pattern, ...] = ()
    timeout: float | None = None
    stall_timeout: float | None = None
    resume: bool = False  # `folder` holds an earlier attempt, whose output and metrics this one extends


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
    """New points of the objective. If `series` differs from the last event's, the curve starts again."""

    number: int
    series: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Finished:
    """A trial's last event, sent once its whole process tree is gone."""

    number: int
    outcome: Outcome
    seconds: float = 0
    value: float | None = None  # the aggregate of the whole series, if its last value is finite
    matches: tuple[str, ...] = ()  # the series that the goal names; more than one is ambiguous and has no value
    metrics: Mapping[str, float] = field(default_factory=dict)  # each series' last value
    settings: Mapping[str, Any] = field(default_factory=dict)  # what the trainer echoed
    exit_code: int | None = None
    cause: str = ""  # one line, for every outcome but complete and pruned
    tail: str = ""  # the last lines of a failed trial's output
    lost: bool = False  # interrupted because its worker or node went away, not on request
    usage: Mapping[str, float] = field(default_factory=dict)  # peak_gpu_memory_mb, gpu_utilization
    warnings: tuple[str, ...] = ()


Event = Started | Progress | Finished


class Executor(Protocol):
    """Where trials run: Ray in the product, recorded curves in tests and benchmarks."""

    @property
    def has_gpus(self) -> bool: ...

    def expect(self, needs: list[Needs]) -> None:
        """Announce the shapes of trial to come. Raises SpecError for one that can never be met."""

    def wants_more(self) -> bool:
        """Whether a slot is free for another order."""

    def submit(self, order: Order) -> None:
        """Run the order when it fits. Exactly one Finished follows, whatever happens."""

    def stop(self, number: int, reason: StopReason) -> None:
        """Ask for a trial to end. Returns at once."""

    def events(self, timeout: float) -> list[Event]:
        """Wait at most `timeout` seconds for events. Each trial's come in order."""
