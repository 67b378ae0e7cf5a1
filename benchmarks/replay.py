"""Feeds recorded results to the real driver loop, in place of Ray and a trainer."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweeps.controller.loop import Controller
from sweeps.core.events import Event, Finished, Outcome, Point, Progress, Started, StopReason
from sweeps.core.job import Job, Resources
from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import SamplerSettings
from sweeps.history.opening import open_writer
from sweeps.jobs.loaded import LoadedSweep
from sweeps.search import Search
from sweeps.sweep_file.load import load_spec

Records = Sequence[TrialRecord]
Recording = Callable[[dict[str, Any]], Sequence[float] | Outcome]  # parameters -> a value an epoch, or a failure


class ReplayExecutor:
    """Each running trial gains one epoch a turn."""

    has_gpus = False

    def __init__(self, records: Records, recording: Recording, slots: int) -> None:
        self._records = records
        self._recording = recording
        self._slots = slots
        self._running: dict[int, Any] = {}
        self._stopped: dict[int, StopReason] = {}

    def expect(self, needs: list[Resources]) -> None: ...

    def has_room(self) -> bool:
        return len(self._running) < self._slots

    def submit(self, job: Job) -> None:
        self._running[job.number] = self._play(job)

    def stop(self, number: int, reason: StopReason) -> None:
        self._stopped[number] = reason

    def events(self, timeout: float) -> list[Event]:
        events = [next(trial) for trial in self._running.values()]
        for event in events:
            if isinstance(event, Finished):
                del self._running[event.number]
        return events

    def _play(self, job: Job):
        number, series = job.number, job.objective.metric
        yield Started(number, job.command)
        curve = self._recording(self._records[number].params)
        if isinstance(curve, str):
            yield Finished(number, curve, cause="as recorded")
        for position, value in enumerate(curve):
            yield Progress(number, series, (Point(position, value, epoch=position + 1),))
            if number in self._stopped:
                yield Finished(number, self._stopped[number])
        yield Finished(number, "complete", value=curve[-1], matches=(series,))


def minimising(space: dict[str, Any], **keys: Any) -> LoadedSweep:
    objective = {"metric": "loss", "goal": "minimize"}
    return load_spec({"name": "replay", "command": "true ${args}", "space": space, "objective": objective, **keys})


def with_sampler(loaded: LoadedSweep, kind: str, seed: int) -> LoadedSweep:
    return replace(loaded, sweep=loaded.sweep.model_copy(update={"sampler": SamplerSettings(kind=kind, seed=seed)}))


def replay(
    loaded: LoadedSweep,
    recording: Recording,
    search: Search | None = None,
    slots: int = 1,
    until: Callable[[Records], bool] = lambda records: False,
) -> list[TrialRecord]:
    """The trials that ended, in a sweep that stops as soon as `until` holds."""
    with tempfile.TemporaryDirectory() as results, open_writer(Path(results, "replay"), loaded.sweep) as writer:
        executor = ReplayExecutor(writer.records, recording, slots)
        Controller(
            loaded, writer, executor, search, stop_requested=lambda: "done" if until(writer.records) else None
        ).run()
        return [record for record in writer.records if record.costs_budget]
