"""Predicts each (model size, tokens) grid of the Step Law runs from other grids.

    python benchmarks/predict_steplaw.py steplaw.csv

The table has the columns N, D, lr, batch_size and smooth_loss, from data/dense_lr_bs_loss.csv of
github.com/step-law/steplaw. Regret is how far the hidden grid's run nearest to the predicted settings lies above its
best loss. That jumps from run to run, so "between runs" also gives it interpolated at the settings themselves.
"""

import argparse
import csv
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import griddata

from sweeps.analysis.findings import Findings
from sweeps.analysis.prediction import predict
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Choice, Range, Space
from sweeps.definition.sweep import Sweep

TUNED = ("lr", "batch_size")
FEWEST_GRIDS = 5  # to predict from

Size = tuple[int, int]
Grids = dict[Size, list[TrialRecord]]


class Score(NamedTuple):
    regret: float
    between_runs: float
    error: float  # of the predicted loss
    holds: bool  # its interval


def read_grids(path: str) -> Grids:
    grids: Grids = {}
    with open(path, newline="") as file:
        for number, row in enumerate(csv.DictReader(file)):
            params = {key: int(row[key]) for key in ("N", "D", "batch_size")} | {"lr": float(row["lr"])}
            run = TrialRecord(number, params, "imported", outcome="complete", value=float(row["smooth_loss"]))
            grids.setdefault((params["N"], params["D"]), []).append(run)
    return dict(sorted(grids.items()))


def findings_from(grids: Grids, known: Sequence[Size]) -> Findings:
    space = {key: Choice(choices=tuple(sorted({size[i] for size in known}))) for i, key in enumerate("ND")}
    tuned = {"lr": Range(low=2e-4, high=0.03, log=True), "batch_size": Range(low=16, high=2048, log=True)}
    sweep = Sweep(
        name="steplaw",
        workdir="/",
        command=("train",),
        space=Space(parameters=space | tuned),
        compare=("N", "D"),
        objective=Objective("smooth_loss"),
        roles={key: key for key in TUNED},
    )
    return Findings(sweep, [run for size in known for run in grids[size]])


def score(findings: Findings, size: Size, hidden: list[TrialRecord]) -> tuple[Score, str]:
    found = predict(findings, dict(zip("ND", size, strict=True)))
    places = np.log([[run.params[key] for key in TUNED] for run in hidden])
    at = np.log([found.params[key].value for key in TUNED])
    best = min(run.value for run in hidden)
    regrets = [run.value / best - 1 for run in hidden]
    regret = griddata(places, regrets, at, "nearest").item()
    between = griddata(places, regrets, at, fill_value=regret).item()
    low, high = found.objective.interval
    result = Score(regret, between, found.objective.value / best - 1, low <= best <= high)
    settings = "  ".join(
        f"{key} {one.value:.3g} ({one.interval[0]:.3g} to {one.interval[1]:.3g})" for key, one in found.params.items()
    )
    return result, (
        f"N={size[0]:<8.3g} D={size[1]:<8.3g} regret {regret:.3%}, between runs {between:.3%}  "
        f"loss {result.error:+.2%} ({low / best - 1:+.2%} to {high / best - 1:+.2%})  {settings}"
    )


def upwards(sizes: list[Size], measure: Callable[[Size], int]) -> Iterator[tuple[list[Size], list[Size]]]:
    """Each cut of the grids into smaller and larger ones."""
    for cut in sorted(set(map(measure, sizes))):
        if len(known := [size for size in sizes if measure(size) < cut]) >= FEWEST_GRIDS:
            yield known, [size for size in sizes if size not in known]


def hold_outs(sizes: list[Size]) -> dict[str, list[tuple[list[Size], list[Size]]]]:
    """The known and the hidden grids of each test."""
    top = max(sizes)
    return {
        "each grid, from all others": [([other for other in sizes if other != size], [size]) for size in sizes],
        "the largest model, from all smaller ones": [(sizes[:-1], [top])],
        "the largest model, from those with no more tokens": [([one for one in sizes[:-1] if one[1] <= top[1]], [top])],
        "larger models, from smaller ones": list(upwards(sizes, lambda size: size[0])),
        "more tokens, from fewer": list(upwards(sizes, lambda size: size[1])),
        "more compute, from less": list(upwards(sizes, math.prod)),
    }


def summary(scores: Sequence[Score]) -> str:
    regrets, between, errors, held = zip(*scores, strict=True)
    return (
        f"regret {statistics.fmean(regrets):.3%}, between runs {statistics.fmean(between):.3%}; loss off by "
        f"{statistics.fmean(map(abs, errors)):.2%}, at most {max(map(abs, errors)):.2%}; "
        f"{sum(held)} of {len(held)} intervals hold"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table")
    grids = read_grids(parser.parse_args().table)
    fitted: dict[tuple[Size, ...], Findings] = {}
    for name, cuts in hold_outs(list(grids)).items():
        print(name)
        scores = []
        for known, hidden in cuts:
            findings = fitted.setdefault(tuple(known), findings_from(grids, known))
            for size in hidden:
                result, line = score(findings, size, grids[size])
                scores.append(result)
                print(f"  from {len(known):2}: {line}")
        print(f"  on average: {summary(scores)}", flush=True)


if __name__ == "__main__":
    main()
