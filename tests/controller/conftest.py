"""The real driver, search and store, fed with scripted events."""

from collections import deque

import pytest

from sweeps.controller.loop import Controller
from sweeps.core.events import Finished, Point, Progress, Started
from sweeps.history.opening import open_writer
from sweeps.store import open_sweep
from sweeps.sweep_file.load import load_spec


def completing(job, value, series="loss"):
    points = (Point(0, value + 1, epoch=1), Point(1, value, epoch=2))
    yield Progress(job.number, series, points)
    yield Finished(job.number, "complete", 0.5, value, (series,), {series: value})


def x_of(job):
    return float(job.command[-1])


class ScriptedExecutor:
    """`script(order)` yields a trial's events, or None while it has nothing to say."""

    def __init__(self, script, slots, has_gpus):
        self.has_gpus = has_gpus
        self.orders = []
        self._script, self._slots = script, slots
        self._running, self._queued = {}, deque()

    def expect(self, needs):
        pass

    def has_room(self):
        return len(self._running) < self._slots

    def submit(self, job):
        self.orders.append(job)
        self._queued.append(Started(job.number, job.command, folder=job.folder))
        self._running[job.number] = self._script(job)

    def stop(self, number, reason):
        self._running[number] = iter([Finished(number, reason)])

    def events(self, timeout):
        events = [*self._queued, *filter(None, (next(trial) for trial in self._running.values()))]
        self._queued.clear()
        for event in events:
            if isinstance(event, Finished):
                del self._running[event.number]
        return events


@pytest.fixture
def drive(tmp_path):
    def run(script=lambda job: completing(job, x_of(job)), slots=1, gpus=False, accept=False, stop=None, **keys):
        spec = {
            "name": "s",
            "workdir": str(tmp_path),
            "command": "echo ${x}",
            "space": {"x": [1, 2, 3, 4]},
            "objective": {"metric": "loss", "goal": "minimize"},
            "sampler": "grid",
        }
        loaded = load_spec(spec | keys)
        run.backend = ScriptedExecutor(script, slots, gpus)
        with open_writer(tmp_path / "s", loaded.sweep, accept) as writer:
            Controller(loaded, writer, run.backend, stop_requested=stop or (lambda: None)).run()
        return run.stored()

    run.stored = lambda: open_sweep("s", tmp_path)
    run.folder = tmp_path / "s"
    return run
