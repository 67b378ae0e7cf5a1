"""The work that the overhead benchmarks share: trials that print ten metric lines and exit."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SLOTS = 2
SWEEP = [sys.executable, "-m", "sweeps"]
TRAINER = """#!/bin/sh
[ -e first ] || : > first
for epoch in 1 2 3 4 5 6 7 8 9 10; do echo "epoch $epoch loss $1"; done
"""


@dataclass(frozen=True)
class Timing:
    wall: float
    first_trial: float | None
    peak_mb: float  # of the largest process that the command was or waited for


def prepare(folder: Path, **keys: object) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "train.sh").write_text(TRAINER)
    spec = {
        "command": "sh train.sh ${x}",
        "space": {"x": {"low": 0.1, "high": 1.0}},
        "objective": {"metric": "loss", "goal": "minimize"},
        "resources": {"gpus": 0},
    }
    (folder / "instant.yaml").write_text(json.dumps(spec | keys))


def run_sweep(trials: int) -> list[str]:
    return [*SWEEP, "run", "instant.yaml", "--trials", str(trials), "--parallel", str(SLOTS)]


def timed(command: list[str], folder: Path) -> Timing:
    """The whole process, from its start to its exit."""
    first = folder / "first"
    first.unlink(missing_ok=True)
    with (folder / "printed.txt").open("w") as printed:
        began = time.time()
        process = subprocess.Popen(command, cwd=folder, stdout=printed, stderr=printed)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.time() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{(folder / 'printed.txt').read_text()[-3000:]}")
    return Timing(wall, first.stat().st_mtime - began if first.exists() else None, usage.ru_maxrss / 1024)


def check_complete(folder: Path, trials: int) -> None:
    shown = subprocess.run([*SWEEP, "status", "instant", "--json"], cwd=folder, capture_output=True, check=True)
    outcomes = json.loads(shown.stdout)["outcomes"]
    if outcomes != {"complete": trials}:
        raise RuntimeError(f"wanted {trials} complete trials, got {outcomes}")
