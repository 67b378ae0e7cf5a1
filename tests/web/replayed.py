"""Sweeps from the real controller and store, with scripted trials. As a program, it runs one until it is killed."""

import math
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from sweeps.controller.loop import Controller
from sweeps.core.events import Finished, Point, Progress
from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.execution.replay_backend import ReplayBackend
from sweeps.history.opening import open_writer
from sweeps.metrics import Observation, append_observations
from sweeps.store import open_sweep
from sweeps.sweep_file.load import load_spec

EPOCHS = 6


def loss_of(job):
    lr, size = map(float, job.command[1:3])
    return 0.5 + 0.1 * math.log10(lr / (size / 1000)) ** 2


def train(job, loss=None, says="", until=lambda: True):
    """Writes what a worker would. It waits for `until` before it ends."""
    loss, folder = loss_of(job) if loss is None else loss, Path(job.folder)
    points = [Point(i, loss * (1 + (EPOCHS - 1 - i) / 4), i + 1, 100 * (i + 1)) for i in range(EPOCHS)]
    write_log(job, "".join(f"epoch {point.epoch} loss {point.value:.4f}\n" for point in points) + says)
    with (folder / METRICS_FILE).open("w") as file:
        append_observations(file, [Observation("acc", point.epoch / 10, point.epoch, point.step) for point in points])
    yield Progress(job.number, "loss", tuple(points))
    yield 10 + job.number % 7
    while not until():
        time.sleep(0.02)
        yield 0.02
    yield Finished(job.number, "complete", 0, loss, ("loss",), {"loss": loss, "acc": 0.6})


def write_log(job, text):
    Path(job.folder).mkdir(parents=True, exist_ok=True)
    Path(job.folder, OUTPUT_FILE).write_text(text, encoding="utf-8")


def replay(folder, script=train, trials=5, slots=1, stop=lambda: None, **keys):
    spec = {
        "name": folder.name,
        "workdir": "/",
        "command": "echo ${lr} ${size} ${args}",
        "space": {"lr": {"low": 1e-4, "high": 1, "log": True}, "size": [16, 32, 64, 128]},
        "objective": {"metric": "loss", "goal": "minimize"},
        "sampler": {"kind": "random", "seed": 0},
        "budget": {"trials": trials},
    }
    loaded, backend, began = load_spec(spec | keys), ReplayBackend(script, slots, has_gpus=True), time.time()
    with open_writer(folder, loaded.sweep, accept_changes=True) as writer:
        Controller(loaded, writer, backend, stop_requested=stop, clock=lambda: began - 60 + backend.clock()).run()
    return open_sweep(folder)


@contextmanager
def running(folder, free=3, **keys):
    """A sweep in a thread. Its first `free` trials end at once, and each other when its number is put in the set."""
    released, held, over = set(range(free)), threading.Event(), threading.Event()

    def script(job):
        return train(job, until=lambda: job.number in released or held.set())

    keys["stop"] = lambda: "the test is over" if over.is_set() else None
    thread = threading.Thread(target=replay, args=(folder, script), kwargs=keys)
    thread.start()
    try:
        assert held.wait(200)
        yield released
    finally:
        over.set()
        thread.join()


if __name__ == "__main__":
    with running(Path(sys.argv[1])):
        print("held", flush=True)
        sys.stdin.read()
