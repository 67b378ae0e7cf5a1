"""Kills the driver of a grid at random moments. Every cell must end complete exactly once, with nothing left over."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import optuna
import psutil
from instant import SWEEP, prepare
from optuna.storages.journal import JournalFileBackend

TRAINER = """sleep 600 &
for epoch in 1 2 3; do echo "epoch $epoch loss $1"; sleep 0.1; done
"""
CELLS_PER_KILL = 6  # more than a driver gets through before it is killed


def kill_once(folder: Path, chance: random.Random) -> list[psutil.Process]:
    """A quarter of the kills fall in start-up, the rest among the trials. Returns the driver's descendants."""
    before = len(list(folder.glob("results/instant/trials/*")))
    driver = psutil.Popen([*SWEEP, "run", "instant.yaml", "--parallel", "2"], cwd=folder, stderr=subprocess.DEVNULL)
    if chance.random() < 0.25:
        time.sleep(chance.uniform(0, 2))
    else:
        while len(list(folder.glob("results/instant/trials/*"))) == before and driver.poll() is None:
            time.sleep(0.02)
        time.sleep(chance.uniform(0, 1))
    if driver.poll() is not None:
        sys.exit(f"the driver exited by itself, with status {driver.returncode}")
    family = driver.children(recursive=True)
    driver.kill()
    driver.wait()
    return family


def survivors(folder: Path, family: list[psutil.Process]) -> list[psutil.Process]:
    inside = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]
    _, alive = psutil.wait_procs([*family, *inside], timeout=10)
    return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def soak(folder: Path, kills: int, seed: int) -> bool:
    cells = list(range(1, CELLS_PER_KILL * kills + 1))
    prepare(folder, space={"x": cells}, sampler="grid")
    (folder / "train.sh").write_text(TRAINER)
    chance = random.Random(seed)
    family = [process for _ in range(kills) for process in kill_once(folder, chance)]
    subprocess.run([*SWEEP, "run", "instant.yaml", "--parallel", "8"], cwd=folder, capture_output=True, check=True)

    storage = optuna.storages.JournalStorage(JournalFileBackend(str(folder / "results/instant/study.log")))
    trials = optuna.load_study(study_name="instant", storage=storage).trials
    complete = Counter(trial.params["x"] for trial in trials if trial.value == trial.params["x"])
    outcomes = Counter(trial.user_attrs.get("outcome", "RUNNING") for trial in trials)
    once, left = sum(complete[cell] == 1 for cell in cells), survivors(folder, family)
    print(
        f"{kills} kills: {once} of {len(cells)} cells complete exactly once; "
        f"{json.dumps(outcomes)}; {len(left)} processes left"
    )
    return once == len(cells) and set(outcomes) <= {"complete", "interrupted"} and not left


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if soak(Path(scratch).resolve(), options.kills, options.seed) else 1)
