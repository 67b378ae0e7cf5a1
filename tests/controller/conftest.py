"""The real controller, search and store, fed with scripted events."""

import pytest

from sweeps.controller.loop import Controller
from sweeps.controller.status import Callback
from sweeps.core.events import Finished, Point, Progress
from sweeps.execution.replay_backend import ReplayBackend
from sweeps.history.opening import open_writer, take_edit
from sweeps.search import Search
from sweeps.store import open_sweep
from sweeps.sweep_file.load import load_spec


def completing(job, value, series="loss"):
    points = (Point(0, value + 1, epoch=1), Point(1, value, epoch=2))
    yield 0.5
    yield Progress(job.number, series, points)
    yield Finished(job.number, "complete", 0.5, value, (series,), {series: value})


def x_of(job):
    return float(job.command[-1])


class NotingBackend(ReplayBackend):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.jobs = []

    def submit(self, job):
        self.jobs.append(job)
        super().submit(job)


class Listener(Callback):
    def __init__(self):
        self.said, self.statuses = [], []

    def note(self, message):
        self.said.append(message)

    warn = note

    def refresh(self, status):
        self.statuses.append(status)


def outcomes(stored):
    return [record.outcome for record in stored.records]


def cells(stored):
    return sorted(record.params["x"] for record in stored.records if record.outcome == "complete")


@pytest.fixture
def drive(tmp_path):
    """Runs a sweep. A script may edit `drive.keys`, which a reload then reads."""

    def run(
        script=lambda job: completing(job, x_of(job)),
        slots=1,
        gpus=False,
        accept=False,
        stop=lambda: None,
        scheduler=Search,
        **keys,
    ):
        run.keys = {
            "name": "s",
            "workdir": str(tmp_path),
            "command": "echo ${x}",
            "space": {"x": [1, 2, 3, 4]},
            "objective": {"metric": "loss", "goal": "minimize"},
            "sampler": "grid",
            **keys,
        }

        def reload(trials):
            edited = load_spec(run.keys, trials=trials)
            take_edit(writer, edited.sweep)
            return edited

        loaded = load_spec(run.keys)
        run.backend, run.listener = NotingBackend(script, slots, gpus), Listener()
        with open_writer(tmp_path / "s", loaded.sweep, accept) as writer:
            run.notes = writer.notes
            Controller(loaded, writer, run.backend, scheduler, run.listener, stop, reload, run.backend.clock).run()
        return run.stored()

    run.stored = lambda: open_sweep("s", tmp_path)
    run.folder = tmp_path / "s"
    return run
