"""Scripted jobs on a clock of their own, for tests and benchmarks of everything above the back end."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sweeps.core.events import Event, Finished, Outcome, Point, Progress, Started, StopReason
from sweeps.core.job import Job, Resources
from sweeps.execution.backend import Backend

# What a job does once it has started: events, and between them the seconds that pass. It ends with a Finished.
Script = Callable[[Job], Iterable[Event | float]]


@dataclass(frozen=True)
class Recording:
    """A run of some trainer."""

    curve: Sequence[float]  # a value an epoch
    seconds: float = 1.0  # for each epoch
    startup: float = 0.0  # seconds before each stretch's first epoch
    value: float | None = None  # its result, if that is not the last value
    outcome: Outcome = "complete"  # after its curve
    values: Mapping[str, float] = field(default_factory=dict)  # of the other objectives


def recorded(recording_of: Callable[[Job], Recording]) -> Script:
    """Plays recordings, as a trainer that saves after each epoch would. Asks once for each trial's folder."""
    runs: dict[str, tuple[Recording, list[Point]]] = {}

    def play(job: Job) -> Iterator[Event | float]:
        run, points = runs[job.folder] = runs.get(job.folder) or (recording_of(job), [])
        series = job.objective.metric
        seconds = run.startup + ((points[-1].seconds or 0) if points else 0)
        yield run.startup
        if points and job.resume:
            yield Progress(job.number, series, tuple(points))
        for position in range(len(points), len(run.curve)):
            if job.stop_at is not None and position >= job.stop_at:
                yield Finished(job.number, "paused", matches=(series,))
            yield run.seconds
            seconds += run.seconds
            points.append(Point(position, float(run.curve[position]), position + 1, None, seconds))
            yield Progress(job.number, series, (points[-1],))
        del runs[job.folder]
        if run.outcome != "complete":
            yield Finished(job.number, run.outcome, cause="as recorded")
        last = float(run.curve[-1])
        value = last if run.value is None else float(run.value)
        yield Finished(job.number, "complete", 0, value, (series,), {series: last}, values=run.values)

    return play


class ReplayBackend(Backend):
    """Each slot is a GPU of its own, if there are GPUs. Give `clock` to the controller."""

    def __init__(self, script: Script, slots: int = 1, has_gpus: bool = False) -> None:
        self.devices: dict[int, int] = {}  # each running job's slot
        self._script, self._slots, self._has_gpus = script, slots, has_gpus
        self._now = 0.0
        self._excluded: set[int] = set()
        self._steps: dict[int, tuple[Iterator[Event | float], float]] = {}  # what is left of a job, and when it began
        self._due: list[tuple[float, int, int, Iterator[Event | float]]] = []
        self._turns = itertools.count()

    def clock(self) -> float:
        return self._now

    @property
    def has_gpus(self) -> bool:
        return self._has_gpus

    def expect(self, needs: list[Resources]) -> None:
        pass

    def has_room(self) -> bool:
        return len(self._steps) < self._slots - len(self._excluded)

    def set_parallel(self, parallel: int | None) -> None:
        self._slots = parallel or self._slots

    def exclude(self, node: str, device: str | None = None) -> bool:
        if device is None or len(self._excluded) + 1 >= self._slots:
            return False
        self._excluded.add(int(device))
        return True

    def submit(self, job: Job) -> None:
        taken = {*self.devices.values(), *self._excluded} if self._has_gpus else set()
        slot = self.devices[job.number] = next(slot for slot in itertools.count() if slot not in taken)
        started = Started(job.number, job.command, "replay", (str(slot),) if self._has_gpus else (), job.folder)
        self._follow(job.number, itertools.chain([started], self._script(job)), self._now)

    def stop(self, number: int, reason: StopReason) -> None:
        if number in self._steps:
            self._follow(number, iter([Finished(number, reason)]), self._steps[number][1])

    def events(self, timeout: float) -> list[Event]:
        """One event at a time, so that the controller can answer before the clock moves on."""
        while self._due and timeout:  # the controller's own time counts for nothing, so that replays repeat
            due, _, number, steps = heapq.heappop(self._due)
            if steps is not self._steps.get(number, [None])[0]:
                continue
            self._now, step = due, next(steps)
            if isinstance(step, Finished):
                del self.devices[number]
                began = self._steps.pop(number)[1]
                return [replace(step, seconds=step.seconds or due - began)]
            if isinstance(step, int | float):
                self._schedule(number, steps, step)
                return []
            self._schedule(number, steps, 0)
            return [step]
        return []

    def _follow(self, number: int, steps: Iterator[Event | float], began: float) -> None:
        self._steps[number] = steps, began
        self._schedule(number, steps, 0)

    def _schedule(self, number: int, steps: Iterator[Event | float], wait: float) -> None:
        heapq.heappush(self._due, (self._now + wait, next(self._turns), number, steps))
