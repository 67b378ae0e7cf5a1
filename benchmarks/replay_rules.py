"""`auto` against `tpe` on the example trainer, and on made-up trainers for which the variants' rule is wrong.

python benchmarks/replay_rules.py [--seeds N] [--trials N] [--results DIR]

The example trainer is first measured on a grid, which takes a few minutes; --results keeps that for the next time.
All use the space that lr_scaling.yaml derives. Regret is how far the winners are from the best possible, on average.
"""

import argparse
import math
import random
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml
from replay import replay, with_sampler

import sweeps
from sweeps.jobs.loaded import LoadedSweep
from sweeps.store import open_sweep
from sweeps.sweep_file.load import load_spec

EXAMPLE = Path(__file__).resolve().parents[1] / "search_spaces" / "lr_scaling.yaml"
RATES_PER_DOUBLING = 1.5
NOISE = 0.02

Regret = Callable[[dict], float | None]  # None where the run diverges


def measured(example: LoadedSweep, results: Path) -> Regret:
    """Points of accuracy below the best at the same batch size, in the nearest measured run."""
    lr = example.sweep.space.searched["lr"]
    steps = math.ceil(math.log2(lr.high / lr.low) * RATES_PER_DOUBLING)
    rates = [float(f"{lr.from_unit(step / steps):.3g}") for step in range(steps + 1)]
    spec = yaml.safe_load(EXAMPLE.read_text())
    del spec["budget"]
    spec |= {"name": "grid", "workdir": str(EXAMPLE.parent), "space": {"lr": rates}, "sampler": "grid"}
    sweeps.run(spec, results=results)
    runs = [record for record in open_sweep("grid", results).records if record.costs_budget]

    def regret(params: dict) -> float | None:
        own = [run for run in runs if run.params["batch_size"] == params["batch_size"]]
        nearest = min(own, key=lambda run: abs(math.log(run.params["lr"] / params["lr"])))
        return None if nearest.value is None else max(run.value or 0 for run in own) - nearest.value

    return regret


def planted(example: LoadedSweep, exponent: float, factor: float) -> Regret:
    """The squared distance, in log units, from a best rate that follows another rule."""
    rule = example.sweep.lr_rule

    def regret(params: dict) -> float | None:
        best = factor * rule.base_lr * (params["batch_size"] / rule.base_batch_size) ** exponent
        miss = math.log(params["lr"] / best)
        return None if miss > 2 else miss**2

    return regret


def winners_regret(loaded: LoadedSweep, regret: Regret, noise: float) -> float:
    generator = random.Random(loaded.sweep.sampler.seed)

    def recording(params: dict):
        lost = regret(params)
        return "diverged" if lost is None else [90 - lost + generator.gauss(0, noise)]

    scored = sorted((r for r in replay(loaded, recording) if r.value is not None), key=lambda record: record.value)
    winners = {record.params["batch_size"]: regret(record.params) for record in scored}
    return statistics.fmean(winners.get(group["batch_size"], math.inf) for group in loaded.sweep.groups())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument("--trials", type=int, help="default: the example's budget")
    parser.add_argument("--results", type=Path)
    arguments = parser.parse_args()
    example = load_spec(EXAMPLE, trials=arguments.trials)
    with tempfile.TemporaryDirectory() as scratch:
        problems = {
            "the example trainer": (measured(example, arguments.results or Path(scratch)), 0),
            "no scaling, 4x lower": (planted(example, 0, 1 / 4), NOISE),
            "linear, 3x higher": (planted(example, 1, 3), NOISE),
            "a falling rate": (planted(example, -0.5, 1), NOISE),
        }
    print(f"{'median regret':24}{'auto':>9}{'tpe':>9}")
    for name, (regret, noise) in problems.items():
        medians = [
            statistics.median(
                winners_regret(with_sampler(example, kind, s), regret, noise) for s in range(arguments.seeds)
            )
            for kind in ("auto", "tpe")
        ]
        print(f"{name:24}{medians[0]:9.4f}{medians[1]:9.4f}", flush=True)


if __name__ == "__main__":
    main()
