"""Large sweeps: time and memory against the number of trials, reading them, one huge log, and many slots."""

import argparse
import http.client
import json
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from instant import SWEEP, check_complete, prepare, run_sweep, timed

from sweeps import load
from sweeps.controller.loop import Controller
from sweeps.core.events import Event, Finished, Point, Progress, Started
from sweeps.core.job import Job, Resources
from sweeps.history.opening import open_writer
from sweeps.sweep_file.load import load_spec


def many_trials(scratch: Path, counts: list[int]) -> None:
    walls = []
    for trials in counts:
        folder = scratch / str(trials)
        prepare(folder)
        timing = timed(run_sweep(trials), folder)
        check_complete(folder, trials)
        walls.append(timing.wall)
        ratio = f"{timing.wall / walls[0]:.1f} times {counts[0]}"
        print(f"{trials} trials: {timing.wall:.1f} s, {ratio}; peak memory {timing.peak_mb:.0f} MB", flush=True)
    for command in ("status", "best"):
        print(f"  sweep {command}: {timed([*SWEEP, command, 'instant'], folder).wall:.1f} s")
    dashboard(folder, trials)


def dashboard(folder: Path, trials: int) -> None:
    began = time.monotonic()
    with subprocess.Popen(
        [*SWEEP, "dashboard", "instant", "--port", "0"], cwd=folder, stdout=subprocess.PIPE
    ) as server:
        try:
            connection = http.client.HTTPConnection(urlsplit(server.stdout.readline().decode()).netloc)
            listening = time.monotonic()
            connection.request("GET", "/api/studies/0")
            served = len(json.load(connection.getresponse())["trials"])
        finally:
            server.terminate()
    assert served == trials
    print(
        f"  sweep dashboard: {listening - began:.1f} s to start, {time.monotonic() - listening:.1f} s to serve them all"
    )


def huge_log(folder: Path, lines: int) -> None:
    prepare(folder)
    (folder / "train.sh").write_text(
        f"""awk 'BEGIN {{for (i = 1; i <= {lines}; i++) print "step", i, "loss", 1 + 1 / i}}'"""
    )
    timing = timed(run_sweep(1), folder)
    result = load("instant", folder / "results")
    with (result.folder / "trials/0000/output.txt").open() as log:
        kept = sum(1 for _ in log)
    points, size = len(result.study.trials[0].intermediate_values), (result.folder / "study.log").stat().st_size
    print(
        f"a trial of {lines} lines: {timing.wall:.1f} s; {kept} lines in its log, "
        f"{points} points and {size // 1000} kB in the study"
    )


class SimulatedSlots:
    """Trials that report once a second by the real clock. Notes how late the driver takes each report."""

    has_gpus = False

    def __init__(self, slots: int, reports: int) -> None:
        self._slots, self._reports = slots, reports
        self._running: dict[int, tuple[float, int, float]] = {}  # when the next report is due, its position, x
        self._events: list[Event] = []
        self.delays: list[float] = []

    def expect(self, needs: list[Resources]) -> None: ...

    def has_room(self) -> bool:
        return len(self._running) < self._slots

    def submit(self, order: Job) -> None:
        self._running[order.number] = (time.monotonic() + 1, 0, float(order.command[-1]))
        self._events.append(Started(order.number, order.command))

    def stop(self, number: int, reason: str) -> None:
        if self._running.pop(number, None):
            self._events.append(Finished(number, reason))

    def events(self, timeout: float) -> list[Event]:
        if not self._events:
            time.sleep(min(timeout, max(0.005, min(self._running.values())[0] - time.monotonic())))
        now = time.monotonic()
        for number, (due, position, x) in list(self._running.items()):
            if due <= now:
                self._report(number, due, position, x)
                self.delays.append(now - due)
        events, self._events = self._events, []
        return events

    def _report(self, number: int, due: float, position: int, x: float) -> None:
        loss = x + 1 / (position + 1)
        self._events.append(Progress(number, "loss", (Point(position, loss, epoch=position + 1),)))
        self._running[number] = (due + 1, position + 1, x)
        if position + 1 == self._reports:
            del self._running[number]
            self._events.append(Finished(number, "complete", self._reports, loss, ("loss",), {"loss": loss}))


def many_slots(folder: Path, slots: int, reports: int = 20) -> None:
    prepare(folder, pruner="auto", budget={"trials": 2 * slots})
    loaded, executor = load_spec(folder / "instant.yaml"), SimulatedSlots(slots, reports)
    began, cpu = time.monotonic(), time.process_time()
    with open_writer(folder / "results", loaded.sweep) as writer:
        Controller(loaded, writer, executor).run()
    busy, delays = (time.process_time() - cpu) / (time.monotonic() - began), sorted(executor.delays)
    late = f"median {delays[len(delays) // 2]:.2f} s, worst {delays[-1]:.2f} s"
    print(
        f"{slots} slots, a report a second, 20 s trials: driver {busy:.0%} busy; reports taken late by {late}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="*", default=[200, 2000, 10_000])
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--slots", type=int, nargs="*", default=[256, 1024, 4096])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.trials:
            many_trials(Path(scratch), options.trials)
        if options.lines:
            huge_log(Path(scratch, "huge"), options.lines)
        for slots in options.slots:
            many_slots(Path(scratch, f"slots{slots}"), slots)
