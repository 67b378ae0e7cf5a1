"""Small trainers, and a stand-in for the controller's loop."""

import dataclasses
import itertools
import sys
import textwrap
import time
from collections import defaultdict
from pathlib import Path

import psutil

from sweeps.core.events import Finished, Progress, Started
from sweeps.core.job import Job
from sweeps.core.objective import Objective
from tests.clusters import wait_until

# A main process, a child, a child in its own session that ignores TERM, and a daemon with an empty environment.
TREE = """\
note() { echo $1 >> "$PIDS"; }
note $$
sleep 600 & note $!
python -S -c 'import os, signal, time
os.setsid(); signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(os.getpid(), file=open(os.environ["PIDS"], "a"), flush=True); time.sleep(600)' &
python -S -c 'import os
if os.fork(): os._exit(0)
os.setsid(); print(os.getpid(), file=open(os.environ["PIDS"], "a"), flush=True)
os.closerange(0, 3); os.execve("/bin/sleep", ["sleep", "600"], {})'
echo "epoch 1 loss: 0.9"
wait
"""

HOLD = 'echo "on [$CUDA_VISIBLE_DEVICES]"; until [ -e "$GATE" ]; do sleep 0.05; done; echo loss: 0.5'

_numbers = itertools.count()


def python(source):
    return (sys.executable, "-S", "-c", textwrap.dedent(source))


def shell(source):
    return ("sh", "-c", source)


def tree_in(pids_file, size=4):
    """The processes of TREE, once all have started."""
    path = Path(pids_file)
    wait_until(lambda: path.exists() and len(path.read_text().split()) >= size, what="the trial's processes")
    return [psutil.Process(int(pid)) for pid in path.read_text().split()[:size]]


def survivors(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


class Trials:
    def __init__(self, backend, folder):
        self.backend, self.folder = backend, folder
        self.events = defaultdict(list)

    def job(self, command, **fields):
        number = next(_numbers)
        defaults = {"objective": Objective("loss", "minimize"), "folder": str(self.folder / "trials" / str(number))}
        return Job(number, command, **{"workdir": str(self.folder), **defaults, **fields})

    def submit(self, command, **fields):
        self.backend.submit(job := self.job(command, **fields))
        return job

    def again(self, job, **changes):
        del self.events[job.number]
        self.backend.submit(job := dataclasses.replace(job, resume=True, **changes))
        return job

    def take_events(self, timeout=0.05):
        for event in self.backend.events(timeout):
            assert not self.seen(event, Finished), "an event came after the last"
            self.events[event.number].append(event)

    def seen(self, job, kind):
        return [event for event in self.events[job.number] if isinstance(event, kind)]

    def until(self, condition, limit=120):
        deadline = time.monotonic() + limit
        while not (result := condition()):
            assert time.monotonic() < deadline, dict(self.events)
            self.take_events()
        return result

    def started(self, job):
        return self.until(lambda: self.seen(job, Started))[0]

    def finished(self, job):
        return self.until(lambda: self.seen(job, Finished))[0]

    def run(self, command, **fields):
        return self.finished(self.submit(command, **fields))

    def points(self, job):
        return [point for event in self.seen(job, Progress) for point in event.points]


def hold(trials, needs, gate="gate", **fields):
    return trials.submit(shell(HOLD), resources=needs, env={"GATE": gate}, **fields)


def release(trials, jobs, gate="gate"):
    (trials.folder / gate).touch()
    assert {trials.finished(job).outcome for job in jobs} == {"complete"}


def output_of(job, name="output.txt"):
    return Path(job.folder, name).read_text()
