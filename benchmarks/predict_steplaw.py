"""Predicts each (model size, tokens) grid of the Step Law runs from the other grids.

    python benchmarks/predict_steplaw.py steplaw.csv

The table has the columns N, D, lr, batch_size and smooth_loss, from data/dense_lr_bs_loss.csv of
github.com/step-law/steplaw. The predicted settings are scored by the nearest run of the grid that was left out.
"""

import argparse
import csv
import math
import statistics

from sweeps.analysis.findings import Findings
from sweeps.analysis.prediction import predict
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Choice, Range, Space
from sweeps.definition.sweep import Sweep

TUNED = ("lr", "batch_size")


def read_runs(path: str) -> list[TrialRecord]:
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    params = [{key: int(row[key]) for key in ("N", "D", "batch_size")} | {"lr": float(row["lr"])} for row in rows]
    return [
        TrialRecord(i, params[i], "imported", outcome="complete", value=float(row["smooth_loss"]))
        for i, row in enumerate(rows)
    ]


def size(run: TrialRecord) -> tuple[int, int]:
    return run.params["N"], run.params["D"]


def trial(name: str, known: list[TrialRecord], hidden: list[TrialRecord]) -> tuple[float, float, bool]:
    """Prints and returns the settings' regret, the loss's error, and whether its interval held."""
    space = {key: Choice(choices=tuple(sorted({run.params[key] for run in known}))) for key in "ND"}
    sweep = Sweep(
        name="steplaw",
        workdir="/",
        command=("train",),
        space=Space(
            parameters=space
            | {"lr": Range(low=2e-4, high=0.03, log=True), "batch_size": Range(low=16, high=2048, log=True)}
        ),
        compare=("N", "D"),
        objective=Objective("smooth_loss"),
        roles={key: key for key in TUNED},
    )
    found = predict(Findings(sweep, known), dict(zip("ND", size(hidden[0]), strict=True)))
    nearest = min(hidden, key=lambda run: math.hypot(*(math.log(run.params[k] / found.params[k].value) for k in TUNED)))
    best = min(run.value for run in hidden)
    regret, error = nearest.value / best - 1, found.objective.value / best - 1
    low, high = found.objective.interval
    settings = "  ".join(
        f"{key} {one.value:.3g} ({one.interval[0]:.3g} to {one.interval[1]:.3g})" for key, one in found.params.items()
    )
    print(
        f"{name:38} regret {regret:.3%}  loss {error:+.2%} ({low / best - 1:+.2%} to {high / best - 1:+.2%})", settings
    )
    for warning in found.warnings:
        print(f"    {warning}")
    return regret, abs(error), low <= best <= high


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table")
    runs = read_runs(parser.parse_args().table)
    grids = {key: [run for run in runs if size(run) == key] for key in sorted(set(map(size, runs)))}
    rows = [
        trial(f"N={key[0]:.3g} D={key[1]:.3g}", [run for run in runs if size(run) != key], hidden)
        for key, hidden in grids.items()
    ]
    regrets, errors, held = zip(*rows, strict=True)
    print(
        f"left out in turn: regret {statistics.fmean(regrets):.3%} on average; loss off by "
        f"{statistics.fmean(errors):.2%} on average and {max(errors):.2%} at most; "
        f"{sum(held)} of {len(held)} intervals hold"
    )
    # The largest model has no larger one to be left out, so it is above. These are the other senses of "largest".
    for name, measure in (("tokens", lambda key: key[1]), ("compute", math.prod)):
        key = max(grids, key=measure)
        smaller = [run for run in runs if measure(size(run)) < measure(key)]
        trial(f"most {name}, from those with less", smaller, grids[key])
    key = max(grids)
    smaller = [run for run in runs if run.params["N"] < key[0] and run.params["D"] <= key[1]]
    trial("largest model, from no more tokens", smaller, grids[key])


if __name__ == "__main__":
    main()
