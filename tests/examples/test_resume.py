"""The bundled trainer that pauses and resumes."""

import json
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from sweeps.core.job import METRICS_FILE
from sweeps.metrics import read_observations
from sweeps.store import open_sweep
from tests.clusters import wait_until
from tests.examples.conftest import shrunk

EPOCHS = 12


def trainers_below(controller):
    found = []
    for process in psutil.Process(controller.pid).children(recursive=True):
        try:
            found += [process] if "--output_dir" in process.cmdline() else []
        except psutil.Error:
            continue
    return found


def uninterrupted_curve(record, workdir, folder):
    words = list(record.command[: record.command.index("--output_dir")])
    printed = subprocess.check_output([*words, "--output_dir", folder], cwd=workdir, text=True)
    return [(epoch, float(value)) for epoch, value in enumerate(re.findall(r"valid acc (\S+)", printed), start=1)]


@pytest.mark.slow
def test_every_curve_is_whole_after_kill_9_at_random_moments(examples, tmp_path):
    space = {"max_epochs": EPOCHS, "valid_samples": 500, "lr": {"low": 0.001, "high": 0.1, "log": True}}
    sweep = shrunk(
        examples / "resume.yaml", space, budget={"trials": 8}, retries=9, sampler={"kind": "auto", "seed": 0}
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

    for _ in range(2):
        with subprocess.Popen(command, cwd=tmp_path) as controller:
            try:
                wait_a_while(controller)
                for trainer in trainers_below(controller)[:1]:
                    subprocess.run(["kill", "-9", str(trainer.pid)], check=False)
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
        stored = read_observations(Path(tmp_path, "results/resume", record.folder, METRICS_FILE))
        curve = [(seen.epoch, seen.value) for seen in stored if seen.series == "valid/acc"]
        expected = uninterrupted_curve(record, examples, tmp_path / "again")
        assert curve == (expected if record.outcome == "complete" else expected[: len(curve)])
        assert [point.value for point in record.curve] == [value for _, value in curve]
