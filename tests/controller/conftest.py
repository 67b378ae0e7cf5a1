"""The real controller, search and store, fed with scripted events."""

import pytest

from sweeps.controller.loop import Controller
from sweeps.core.events import Finished, Point, Progress
from sweeps.execution.replay_backend import ReplayBackend
from sweeps.history.opening import open_writer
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
        run.backend = NotingBackend(script, slots, gpus)
        with open_writer(tmp_path / "s", loaded.sweep, accept) as writer:
            Controller(
                loaded, writer, run.backend, stop_requested=stop or (lambda: None), clock=run.backend.clock
            ).run()
        return run.stored()

    run.stored = lambda: open_sweep("s", tmp_path)
    run.folder = tmp_path / "s"
    return run
