"""Whole-process time for instant trials on two slots: sweep and its peers, in turns. Then start-up times."""

import argparse
import compileall
import statistics
import sys
import tempfile
from pathlib import Path

from instant import SLOTS, SWEEP, Timing, check_complete, prepare, run_sweep, timed

PEERS = str(Path(__file__).absolute().with_name("overhead_peers.py"))
TUNE = "Ray Tune at its best"


def overhead(trials: int, rounds: int, sampler: str) -> None:
    commands = {
        "xargs": ["sh", "-c", f"seq {trials} | xargs -n1 -P{SLOTS} sh train.sh"],
        "plain Optuna": [sys.executable, PEERS, "optuna", str(trials), sampler],
        TUNE: [sys.executable, PEERS, "tune", str(trials), sampler],
        "sweep": run_sweep(trials),
    }
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            with tempfile.TemporaryDirectory() as scratch:
                prepare(Path(scratch), sampler=sampler)
                timings[name].append(timed(command, Path(scratch)))
                if name == "sweep":
                    check_complete(Path(scratch), trials)
    walls = {name: statistics.median(timing.wall for timing in runs) for name, runs in timings.items()}
    print(f"{trials} instant trials on {SLOTS} slots, sampler {sampler}, median of {rounds}")
    print(f"{'':22}{'wall':>8}{'first trial':>13}{'per trial':>11}{'Tune / this':>13}")
    for name, wall in walls.items():
        first = statistics.median(max(0, timing.first_trial) for timing in timings[name])
        print(f"{name:22}{wall:7.1f}s{first:12.2f}s{1000 * (wall - first) / trials:9.1f}ms{walls[TUNE] / wall:13.2f}")


def start_up(rounds: int) -> None:
    commands = {
        "import ray, optuna, pandas": [sys.executable, "-c", "import ray, optuna, pandas"],
        "sweep --help": [*SWEEP, "--help"],
        "sweep scrape small.log": [*SWEEP, "scrape", "small.log"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "small.log").write_text("".join(f"epoch {n} loss {1 / n:.4f}\n" for n in range(1, 50)))
        runs = [[timed(command, Path(scratch)).wall for command in commands.values()] for _ in range(rounds)]
    walls = [statistics.median(column) for column in zip(*runs, strict=True)]
    print(f"\nstart-up, median of {rounds}")
    for name, wall in zip(commands, walls, strict=True):
        print(f"{name:28}{wall:6.2f}s{wall / walls[0]:7.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sampler", choices=["tpe", "random"], default="tpe", help="for all that take one")
    options = parser.parse_args()
    compileall.compile_dir(Path(__file__).parents[1] / "sweeps", quiet=1)  # as pip has done for the peers
    overhead(options.trials, options.rounds, options.sampler)
    start_up(3 * options.rounds)
