"""The bundled trainer that pauses and resumes."""

import dataclasses
import json
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from sweeps.core.job import CHECKPOINT, METRICS_FILE, Job
from sweeps.core.objective import Objective
from sweeps.execution.processes import signal_all
from sweeps.execution.worker import wire
from sweeps.execution.worker.run import run_here
from sweeps.metrics import read_observations
from sweeps.store import open_sweep
from tests.clusters import wait_until
from tests.examples.conftest import shrunk

ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # so that sums are made in one order
WORKER = "import sys; from sweeps.execution.worker import run, wire; run.run_here(wire.from_json(sys.argv[1]))"


def stored_curve(folder):
    stored = read_observations(Path(folder, METRICS_FILE))
    return [(seen.epoch, seen.value) for seen in stored if seen.series == "valid/acc"]


def trainers_below(controller):
    found = []
    for process in psutil.Process(controller.pid).children(recursive=True):
        try:
            found += [process] if "--output_dir" in process.cmdline() else []
        except psutil.Error:
            continue
    return found


def uninterrupted_curve(command, workdir, folder):
    words = list(command[: command.index("--output_dir")])
    printed = subprocess.check_output([*words, "--output_dir", folder], cwd=workdir, env=ONE_THREAD, text=True)
    return [(epoch, float(value)) for epoch, value in enumerate(re.findall(r"valid acc (\S+)", printed), start=1)]


@pytest.mark.slow
def test_pauses_and_killed_workers_change_nothing_in_a_curve(examples, tmp_path):
    folder, rng = tmp_path / "trials" / "0", random.Random(0)
    command = (sys.executable, "../runners/train_resumable.py", "--epochs", "30", "--output_dir", str(folder))
    fields = {"resumable": True, "resume": True, "checkpoint": "epoch*.npz", "fresh_command": command, "grace": 30}
    continuing = (*command, "--resume_from", CHECKPOINT)
    job = Job(0, continuing, str(examples), str(folder), Objective("valid/acc"), env=ONE_THREAD, **fields)
    for _ in range(3):
        assert run_here(dataclasses.replace(job, stop_at=len(stored_curve(folder)) + 1)).outcome == "paused"
        until = len(stored_curve(folder)) + 1
        pausing = dataclasses.replace(job, stop_at=until + 1)
        with subprocess.Popen([sys.executable, "-c", WORKER, wire.to_json(pausing)]) as worker:
            wait_until(lambda until=until: len(stored_curve(folder)) >= until)
            time.sleep(rng.uniform(0, 0.05))
            worker.kill()
    assert run_here(job).outcome == "complete"
    assert stored_curve(folder) == uninterrupted_curve(command, examples, tmp_path / "again")


@pytest.mark.slow
def test_every_curve_is_whole_after_kill_9_at_random_moments(examples, tmp_path):
    space = {"epochs": 12, "samples": 2048, "lr": {"low": 0.001, "high": 0.1, "log": True}}
    sweep = shrunk(
        examples / "resume.yaml", space, budget={"trials": 6}, retries=9, sampler={"kind": "auto", "seed": 0}
    )
    (tmp_path / "resume.json").write_text(json.dumps(sweep))
    command = [sys.executable, "-m", "sweeps", "run", "resume.json", "--parallel", "2"]
    rng = random.Random(0)

    def epochs_printed():
        return sum(path.read_text().count("Epoch") for path in tmp_path.glob("results/*/trials/*/output.txt"))

    def wait_a_while(controller):
        until = epochs_printed() + rng.randint(1, 4)
        wait_until(lambda: controller.poll() is not None or epochs_printed() >= until, limit=200)
        time.sleep(rng.uniform(0, 0.05))

    with subprocess.Popen(command, cwd=tmp_path) as controller:
        try:
            for _ in range(2):
                wait_a_while(controller)
                signal_all([trainer.pid for trainer in trainers_below(controller)[:1]], signal.SIGKILL)
            wait_a_while(controller)
        finally:
            controller.kill()
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)

    records = open_sweep("resume", tmp_path / "results").records
    assert (
        {"complete", "interrupted"} <= {record.outcome for record in records} <= {"complete", "interrupted", "pruned"}
    )
    assert any(record.pauses for record in records)
    for record in (record for record in records if record.outcome != "interrupted"):
        curve = stored_curve(tmp_path / "results/resume" / record.folder)
        expected = uninterrupted_curve(record.command, examples, tmp_path / "again")
        assert curve == (expected if record.outcome == "complete" else expected[: len(curve)])
        assert [point.value for point in record.curve] == [value for _, value in curve]
