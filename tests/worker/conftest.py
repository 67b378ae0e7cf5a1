"""Runs jobs with no back end, on a thread, so that a test can act while one runs."""

import itertools
import sys
import textwrap
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sweeps.core.events import Progress, Started
from sweeps.core.job import Job
from sweeps.core.objective import Objective
from sweeps.execution.worker.run import run_here
from tests.clusters import wait_until


def python(source, *arguments):
    return (sys.executable, "-S", "-c", textwrap.dedent(source), *arguments)


def shell(source):
    return ("sh", "-c", source)


def output_of(job):
    return Path(job.folder, "output.txt").read_text()


class Trials:
    def __init__(self, folder, thread):
        self.folder, self._thread = folder, thread
        self.events, self._results, self._stops = defaultdict(list), {}, {}
        self._numbers = itertools.count()

    def job(self, command, **fields):
        number = next(self._numbers)
        defaults = {"workdir": str(self.folder), "folder": str(self.folder / "trials" / str(number))}
        return Job(number, command, **{"objective": Objective("loss"), **defaults, **fields})

    def submit(self, command, **fields):
        job = self.job(command, **fields)
        events = self.events[job.number]
        self._results[job.number] = self._thread.submit(
            run_here, job, events.append, lambda: self._stops.get(job.number)
        )
        return job

    def stop(self, job, reason):
        self._stops[job.number] = reason

    def close(self):
        self._stops = dict.fromkeys(self._results, "cancelled")

    def finished(self, job):
        return self._results[job.number].result(120)

    def run(self, command, **fields):
        return self.finished(self.submit(command, **fields))

    def until(self, condition):
        wait_until(condition)

    def seen(self, job, kind):
        return [event for event in self.events[job.number] if isinstance(event, kind)]

    def started(self, job):
        return self.seen(job, Started)[0]

    def points(self, job):
        return [point for event in self.seen(job, Progress) for point in event.points]


@pytest.fixture(scope="package")
def thread():
    with ThreadPoolExecutor(1) as thread:
        yield thread


@pytest.fixture
def trials(tmp_path, tmp_path_factory, thread, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    yield (trials := Trials(tmp_path, thread))
    trials.close()
