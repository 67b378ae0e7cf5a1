"""How often each pruner keeps a run within 0.5 points of the best, and what share of the epochs it spends.

python benchmarks/replay_pruners.py TABLES [--sweeps N] [--slots N]

TABLES is a folder with cnn-curves.csv.gz: a row a run, with the validation errors error_1 to error_40.
"""

import argparse
import csv
import gzip
import random
from functools import partial
from pathlib import Path

import optuna
from replay import Recording, minimising, replay

from sweeps.search import Search

RUNS, EPOCHS, TOLERANCE = 40, 40, 0.005
PEER = "Optuna's median"


def read_curves(tables: Path) -> list[list[float]]:
    with gzip.open(tables / "cnn-curves.csv.gz", "rt") as file:
        return [[float(row[f"error_{epoch + 1}"]) for epoch in range(EPOCHS)] for row in csv.DictReader(file)]


def one_sweep(pruner: str, curves: list[list[float]], slots: int) -> tuple[bool, float]:
    loaded = minimising({"run": list(range(RUNS))}, sampler="grid", pruner="none" if pruner == PEER else pruner)
    search = partial(Search, pruner_factory=optuna.pruners.MedianPruner if pruner == PEER else None)
    records = replay(loaded, lambda params: Recording(curves[params["run"]]), search, slots)
    found = min(record.value for record in records if record.value is not None)
    epochs = sum(len(record.curve) for record in records)
    return found <= min(curve[-1] for curve in curves) + TOLERANCE, epochs / (RUNS * EPOCHS)


def main() -> None:
    pruners = ["auto", PEER, "median", "asha", "hyperband"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--sweeps", type=int, default=200)
    parser.add_argument("--slots", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=pruners, default=pruners)
    arguments = parser.parse_args()
    curves = read_curves(arguments.tables)
    draws = [random.Random(f"sweep {seed}").sample(curves, RUNS) for seed in range(arguments.sweeps)]
    print(f"{'pruner':18}{'near the best':>14}{'epochs':>9}")
    for pruner in arguments.only:
        near, spent = zip(*(one_sweep(pruner, draw, arguments.slots) for draw in draws), strict=True)
        print(f"{pruner:18}{sum(near) / len(draws):14.1%}{sum(spent) / len(draws):9.1%}", flush=True)


if __name__ == "__main__":
    main()
