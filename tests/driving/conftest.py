"""The real driver, search and store, fed with scripted events."""

from collections import deque

import pytest

from sweeps.driver import Driver
from sweeps.events import Finished, Point, Progress, Started
from sweeps.spec.load import load_spec
from sweeps.store import open_sweep, open_writer


def completing(order, value, series="loss"):
    points = (Point(0, value + 1, epoch=1), Point(1, value, epoch=2))
    yield Progress(order.number, series, points)
    yield Finished(order.number, "complete", 0.5, value, (series,), {series: value})


def x_of(order):
    return float(order.command[-1])


class ScriptedExecutor:
    """`script(order)` yields a trial's events, or None while it has nothing to say."""

    def __init__(self, script, slots, has_gpus):
        self.has_gpus = has_gpus
        self.orders = []
        self._script, self._slots = script, slots
        self._running, self._queued = {}, deque()

    def expect(self, needs):
        pass

    def wants_more(self):
        return len(self._running) < self._slots

    def submit(self, order):
        self.orders.append(order)
        self._queued.append(Started(order.number, order.command, folder=order.folder))
        self._running[order.number] = self._script(order)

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
    def run(script=lambda order: completing(order, x_of(order)), slots=1, gpus=False, accept=False, stop=None, **keys):
        spec = {
            "name": "s",
            "workdir": str(tmp_path),
            "command": "echo ${x}",
            "space": {"x": [1, 2, 3, 4]},
            "objective": {"metric": "loss", "goal": "minimize"},
            "sampler": "grid",
        }
        loaded = load_spec(spec | keys)
        run.executor = ScriptedExecutor(script, slots, gpus)
        with open_writer(tmp_path / "s", loaded.sweep, accept) as writer:
            Driver(loaded, writer, run.executor, stop_requested=stop or (lambda: None)).run()
        return run.stored()

    run.stored = lambda: open_sweep("s", tmp_path)
    run.folder = tmp_path / "s"
    return run
