"""Large sweeps: time and memory against the number of trials, reading them, one huge log, and many slots."""

import argparse
import http.client
import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from instant import SWEEP, check_complete, prepare, run_sweep, timed

from sweeps import load
from sweeps.controller.loop import Controller
from sweeps.core.job import Job
from sweeps.execution.replay_backend import Recording, ReplayBackend, recorded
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
    for command in ("best", "trials"):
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


def replayed(folder: Path, trials: int, slots: int, **keys: object) -> float:
    """The real controller, search and store, with trials of ten values. Returns its CPU seconds."""
    prepare(folder, budget={"trials": trials}, **keys)
    loaded, began = load_spec(folder / "instant.yaml"), time.process_time()

    def run(job: Job) -> Recording:
        return Recording([abs(float(job.command[-1]) - 0.3) + 1 / epoch for epoch in range(1, 11)])

    backend = ReplayBackend(recorded(run), slots)
    with open_writer(folder / "results" / "instant", loaded.sweep) as writer:
        Controller(loaded, writer, backend, clock=backend.clock).run()
    return time.process_time() - began


def very_many_trials(scratch: Path, counts: list[int]) -> None:
    statuses = []
    for trials in counts:
        folder = scratch / f"replayed{trials}"
        seconds = replayed(folder, trials, slots=2, sampler="random")
        statuses.append(min(timed([*SWEEP, "status", "instant"], folder).wall for _ in range(5)))
        print(
            f"{trials} replayed trials: {1000 * seconds / trials:.2f} ms each, "
            f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB; "
            f"status takes {statuses[-1]:.2f} s, {statuses[-1] / statuses[0]:.2f} times as long as on {counts[0]}",
            flush=True,
        )


def many_slots(folder: Path, slots: int) -> None:
    seconds = replayed(folder, 2 * slots, slots, pruner="auto")
    print(f"{slots} slots, a report a second, 10 s trials: the controller is {seconds / 20:.0%} busy", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="*", default=[200, 2000, 10_000])
    parser.add_argument("--replayed", type=int, nargs="*", default=[100, 10_000, 100_000])
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--slots", type=int, nargs="*", default=[256, 1024])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.trials:
            many_trials(Path(scratch), options.trials)
        very_many_trials(Path(scratch), options.replayed)
        if options.lines:
            huge_log(Path(scratch, "huge"), options.lines)
        for slots in options.slots:
            many_slots(Path(scratch, f"slots{slots}"), slots)
