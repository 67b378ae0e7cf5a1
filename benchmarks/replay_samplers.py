"""How many trials each sampler needs until the batch sizes' best runs are, on average, within 0.1% of their optima.

python benchmarks/replay_samplers.py TABLES [--grids all|tuning|held-out] [--seeds N] [--slots N]

TABLES is a folder with steplaw.csv: a row a run, with N, D, lr, batch_size and smooth_loss. Each (N, D) is a grid.
Every third grid, from the second, is held out: it was not looked at while `auto` was designed.
"""

import argparse
import csv
import itertools
import math
import statistics
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import optuna
from replay import Recording, Records, minimising, replay

from sweeps.core.errors import SweepError
from sweeps.core.trial import Proposal, TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search import Search

DIVERGED_LOSS, TOLERANCE, MOST_TRIALS = 4, 0.001, 150
OWN = {"auto": "auto", "auto, as a range": "auto", "grid": "grid", "random": "random"}
PER_BATCH_SIZE = {"TPE per batch size": optuna.samplers.TPESampler, "GP per batch size": optuna.samplers.GPSampler}
JOINT = "one joint TPE"


class Grid:
    def __init__(self, losses: dict[tuple[int, float], float]) -> None:
        self.losses = losses
        self.sizes = sorted({size for size, _ in losses})
        self.rates = sorted({lr for _, lr in losses})
        self.optima = {size: min(loss for (own, _), loss in losses.items() if own == size) for size in self.sizes}

    def recording(self, params: dict) -> Recording:
        """The nearest cell's run. A cell that was never measured crashes."""
        lr = min(self.rates, key=lambda rate: abs(math.log(rate / params["lr"])))
        loss = self.losses.get((params["batch_size"], lr))
        if loss is None or loss > DIVERGED_LOSS:
            return Recording([], outcome="crashed" if loss is None else "diverged")
        return Recording([loss])

    def is_solved(self, records: Records, seconds: float = 0) -> bool:
        best = dict.fromkeys(self.sizes, math.inf)
        for record in records:
            if record.value is not None:
                best[record.params["batch_size"]] = min(best[record.params["batch_size"]], record.value)
        return statistics.fmean(best[size] / self.optima[size] - 1 for size in self.sizes) <= TOLERANCE


class JointTpe(Search):
    """One Optuna study over both parameters, dealt the batch sizes in turn."""

    def __init__(self, sweep: Sweep, records: Records, grid: Grid, seed: int) -> None:
        super().__init__(sweep, records)
        self._grid = grid
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        self._numbers = iter(range(MOST_TRIALS))

    def propose(self, affordable: int | None = None) -> Proposal | None:
        if (number := next(self._numbers, None)) is None:
            return None
        sizes, rates = self._grid.sizes, self._grid.rates
        self._study.enqueue_trial({"batch_size": sizes[number % len(sizes)]})
        trial = self._study.ask()
        trial.suggest_categorical("batch_size", sizes)
        trial.suggest_float("lr", rates[0], rates[-1], log=True)
        return Proposal(trial.params)

    def on_end(self, record: TrialRecord) -> None:
        self._study.tell(record.number, math.inf if record.value is None else record.value)


def read_grids(tables: Path, which: str) -> list[Grid]:
    losses: dict = defaultdict(dict)
    with open(tables / "steplaw.csv", newline="") as file:
        for row in csv.DictReader(file):
            losses[int(row["N"]), int(row["D"])][int(row["batch_size"]), float(row["lr"])] = float(row["smooth_loss"])
    parts = {key: "held-out" if index % 3 == 1 else "tuning" for index, key in enumerate(sorted(losses))}
    return [Grid(losses[key]) for key, part in parts.items() if which in ("all", part)]


def trials_needed(name: str, grid: Grid, seed: int, slots: int) -> float:
    listed = name in ("auto", "grid", "random")
    lr = grid.rates if listed else {"low": grid.rates[0], "high": grid.rates[-1], "log": True}
    loaded = minimising(
        {"lr": lr, "batch_size": grid.sizes},
        compare=["batch_size"],
        sampler={"kind": OWN.get(name, "random"), "seed": seed},
        budget={"trials": MOST_TRIALS},
    )
    search = partial(JointTpe, grid=grid, seed=seed) if name == JOINT else Search
    if name in PER_BATCH_SIZE:
        seeds = itertools.count(1000 * seed)
        # With the usual ten start-up trials in each of ten groups, they would be random search.
        search = partial(Search, sampler_factory=lambda: PER_BATCH_SIZE[name](seed=next(seeds), n_startup_trials=3))
    try:
        records = replay(loaded, grid.recording, search, slots, until=grid.is_solved)
    except SweepError:  # its first three trials were all unmeasured cells
        return math.inf
    return len(records) if grid.is_solved(records) else math.inf


def main() -> None:
    names = [*OWN, *PER_BATCH_SIZE, JOINT]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--grids", choices=["all", "tuning", "held-out"], default="all")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--slots", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    grids = read_grids(arguments.tables, arguments.grids)
    print(f"{'sampler':20}{'median':>7}   median of each grid (inf: over {MOST_TRIALS})")
    for name in arguments.only:
        runs = [[trials_needed(name, grid, seed, arguments.slots) for seed in range(arguments.seeds)] for grid in grids]
        each = " ".join(f"{statistics.median(counts):4g}" for counts in runs)
        print(f"{name:20}{statistics.median(itertools.chain(*runs)):7g}   {each}", flush=True)


if __name__ == "__main__":
    main()
