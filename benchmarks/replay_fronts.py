"""How many trials it takes to reach the hypervolume that Optuna's best sampler has after 60, on two objectives.

python benchmarks/replay_fronts.py FOLDER [--seeds N] [--gp]

FOLDER holds the tables of replay_curves.py. nmt-sw-en sets BLEU against decoding time, and lcbench accuracy against
seconds. The volume is measured from the table's median in each objective, as a share of the true front's.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import optuna
from replay import Recording, minimising, replay
from replay_tables import Table

TRIALS = 60
RIVALS = {"TPE": optuna.samplers.TPESampler, "NSGA-II": partial(optuna.samplers.NSGAIISampler, population_size=15)}


def losses_of(table: Table) -> np.ndarray:
    if "seconds" in table.configs:
        return np.column_stack([table.results, table.configs["seconds"]])
    return np.column_stack([-table.configs["bleu"], table.configs["decode_seconds"]])


def volume(points: np.ndarray, corner: np.ndarray) -> float:
    first, second = np.minimum(points[points[:, 0].argsort()], corner).T
    return float(np.diff(first, append=corner[0]) @ (corner[1] - np.minimum.accumulate(second)))


def configs_tried(table: Table, losses: np.ndarray, sampler, seed: int) -> list[int]:
    used: list[int] = []
    if sampler:
        study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler(seed=seed))
        study.optimize(lambda trial: losses[table.nearest(table.suggest(trial), used)].tolist(), TRIALS)
        return used

    def recording(params: dict) -> Recording:
        loss, time = losses[table.nearest(params, used)].tolist()
        return Recording([loss], values={"time": time})

    objectives = [{"metric": metric, "goal": "minimize"} for metric in ("loss", "time")]
    keys = {"objective": objectives, "sampler": {"kind": "auto", "seed": seed}, "budget": {"trials": TRIALS}}
    replay(minimising(table.sweep_space(), **keys), recording)
    return used


def report(title: str, curves: dict[str, np.ndarray]) -> None:
    reached = curves["sweep"] >= max(curve[-1] for name, curve in curves.items() if name != "sweep")
    ends = ", ".join(f"{name} {curve[-1]:.3f}" for name, curve in curves.items())
    print(f"{title}: {reached.argmax() + 1 if reached.any() else 'more than'} of {TRIALS} ({ends})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--gp", action="store_true", help="also Optuna's GP sampler, which is slow and needs PyTorch")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    samplers = RIVALS | ({"GP": optuna.samplers.GPSampler} if options.gp else {}) | {"sweep": None}
    tables = []
    for path in [options.folder / "nmt-sw-en.csv.gz", *sorted(options.folder.glob("lcbench*.csv.gz"))]:
        losses, curves = losses_of(table := Table(path)), {}
        corner = np.median(losses, axis=0)
        for name, sampler in samplers.items():
            runs = [losses[configs_tried(table, losses, sampler, seed)] for seed in range(options.seeds)]
            volumes = [[volume(run[: count + 1], corner) for count in range(TRIALS)] for run in runs]
            curves[name] = np.mean(volumes, axis=0) / volume(losses, corner)
        report(table.name, curves)
        tables.append(curves)
    report("the mean", {name: np.mean([curves[name] for curves in tables], axis=0) for name in samplers})


if __name__ == "__main__":
    main()
