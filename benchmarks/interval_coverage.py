"""How often the 95% intervals hold a planted exponent, a planted or absent effect, and the truth at a size not run.

    python benchmarks/interval_coverage.py [--sweeps 800] [--seed 0] [--only TEXT]

Each synthetic sweep draws its own exponent, best learning rate and noise. The `auto` and `tpe` rows take their trials
from the product's own samplers.

A row runs 50 sweeps, and doubles them until it is known on which side of 90% its coverage lies. "Over" is the exact
one-sided 99% bound, so that five looks together err at most one time in twenty.
"""

import argparse
import contextlib
import math
import random
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from scipy.special import betaincinv

from sweeps.analysis.cells import split
from sweeps.analysis.findings import Findings
from sweeps.analysis.prediction import predict
from sweeps.core.errors import SweepError
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import winner
from sweeps.definition.space import Choice, Range, Space
from sweeps.definition.sweep import Budget, SamplerSettings, Sweep

LOW, HIGH = 0.003, 3.0
AIM, FIRST_LOOK, RISK = 0.9, 50, 0.01

# The loss of accuracy at a log learning rate `x` from the best; None is a run that diverges.
SHAPES: dict[str, Callable[[float], float | None]] = {
    "parabola": lambda x: 0.02 * x * x,
    "lopsided": lambda x: min(0.8, 0.04 * (math.exp(x) - 1 - x)),
    "bell": lambda x: 0.3 * (1 - math.exp(-x * x / (6 if x < 0 else 2))),
    "split": lambda x: min(0.8, (0.01 if x < 0 else 0.05) * x * x),
    "kink": lambda x: 0.03 * abs(x),
    "diverging": lambda x: None if x > 0.8 else 0.02 * x * x,
    "collapsing": lambda x: 0.8 if x > 1.2 else 0.02 * x * x,
}


@dataclass(frozen=True)
class Scenario:
    design: str = "random"  # grid, random, crowding, or a sampler of the product
    shape: str = "parabola"
    noise: float = 0.005
    trials: int = 8  # in each group
    repeats: int = 0
    by_seed: bool = False  # whether most of the noise is common to a group's runs with one seed
    decay: bool = False  # whether weight decay is searched too
    collapses: float = 0  # the share of runs that fall to chance, whatever their settings
    scatter: float = 0  # of each size's best learning rate about the law, in logarithms; its top's is a fiftieth
    seeds: int = 1
    tokens: tuple[int, ...] = (1,)  # a second size. Groups that differ only in it share their scatter

    def __str__(self) -> str:
        extras = (
            f", {self.repeats} repeats" * bool(self.repeats)
            + ", weight decay" * self.decay
            + ", by seed" * self.by_seed
            + ", chance collapses" * bool(self.collapses)
            + f", {self.scatter:g} off the law" * bool(self.scatter)
            + f", {self.seeds} seeds" * (self.seeds > 1)
            + ", two sizes" * (len(self.tokens) > 1)
        )
        return f"{self.design}, {self.shape}, noise {self.noise:g}, {self.trials} a group{extras}"


SCENARIOS = [
    *(Scenario(sampler, shape) for sampler in ("auto", "tpe") for shape in ("parabola", "lopsided", "diverging")),
    *(Scenario(design, shape) for design in ("grid", "random", "crowding") for shape in SHAPES),
    *(Scenario(design, shape, noise=0) for design in ("grid", "random") for shape in ("parabola", "lopsided", "kink")),
    *(Scenario(design, shape, trials=5) for design in ("grid", "random") for shape in ("parabola", "lopsided")),
    *(Scenario(design, noise=0.03) for design in ("grid", "crowding")),
    Scenario("crowding", "lopsided", trials=25),
    Scenario("random", "lopsided", repeats=3),
    Scenario("random", noise=0.0005, trials=5, repeats=3),
    Scenario("random", "lopsided", trials=12, decay=True),
    Scenario("grid", repeats=3, by_seed=True),
    Scenario(trials=1, repeats=3),
    Scenario("random", repeats=3, collapses=0.08),
    *(Scenario("grid", "lopsided", scatter=scatter) for scatter in (0.1, 0.3)),
    *(Scenario("grid", "lopsided", scatter=scatter, tokens=(1, 3, 9)) for scatter in (0, 0.3)),
    Scenario("grid", trials=5, by_seed=True, seeds=3),
]


def sweep_for(scenario: Scenario, key: str, values: tuple[Any, ...], seed: int) -> Sweep:
    compared = {key: values} | ({"tokens": scenario.tokens} if scenario.tokens[1:] else {})
    parameters: dict[str, Any] = {name: Choice(choices=choices) for name, choices in compared.items()}
    parameters["lr"] = Range(low=LOW, high=HIGH, log=True)
    if scenario.decay:
        parameters["decay"] = Range(low=1e-5, high=1e-2, log=True)
    return Sweep(
        name="planted",
        workdir="/",
        command=("train", "${args}", "${sweep.seed}"),
        space=Space(parameters=parameters),
        compare=tuple(compared),
        seeds=scenario.seeds,
        objective=Objective(metric="accuracy", goal="maximize"),
        budget=Budget(trials=scenario.trials * len(values)),
        sampler=SamplerSettings(kind="tpe" if scenario.design == "tpe" else "auto", seed=seed),
        roles={"lr": "lr", "batch_size" if key == "batch_size" else "amp": key},
    )


def simulate(
    scenario: Scenario, sweep: Sweep, truth: dict[Any, tuple[float, float]], rng: random.Random
) -> list[TrialRecord]:
    """Run the sweep on a trainer whose best learning rate and accuracy in each group are in `truth`."""
    key = sweep.compare[0]
    records: list[TrialRecord] = []
    luck: dict[tuple[Any, int], float] = {}

    def train(record: TrialRecord) -> None:
        best_lr, top = with_tokens(truth[record.params[key]], record.params.get("tokens", 1))
        drop = SHAPES[scenario.shape](math.log(record.params["lr"] / best_lr))
        record.outcome = "diverged" if drop is None else "complete"
        if drop is not None:
            drop += 0.002 * math.log(record.params.get("decay", 5e-4) / 5e-4) ** 2
            noise = rng.gauss(0, scenario.noise)
            if scenario.by_seed:
                noise = luck.setdefault((record.params[key], record.seed), noise) + rng.gauss(0, scenario.noise / 5)
            collapsed = scenario.collapses and rng.random() < scenario.collapses
            record.value = round((0.1 if collapsed else top - drop) + noise, 6)
        records.append(record)

    if scenario.design in ("auto", "tpe"):
        from sweeps.search import Search

        search = Search(sweep)
        while proposal := search.propose():
            record = TrialRecord(len(records), proposal.params, proposal.kind)
            search.on_start(record)
            train(record)
            search.on_end(record)
    else:
        for group in sweep.groups():
            for lr in learning_rates(scenario, records, truth[group[key]][0], rng):
                decay = {"decay": 10 ** rng.uniform(-5, -2)} if scenario.decay else {}
                for seed in range(scenario.seeds):
                    train(TrialRecord(len(records), {**group, "lr": lr, **decay}, seed=seed))
    for runs in split(sweep, records, sweep.compare).values():
        if won := winner(sweep, runs):
            for seed in range(scenario.repeats):
                train(TrialRecord(len(records), won.params, "repeat", seed + 1, repeat_of=won.number))
    return records


def with_tokens(truth: tuple[float, float], tokens: int) -> tuple[float, float]:
    return truth[0] * tokens**0.25, truth[1] + 0.03 * (1 - tokens**-0.4)


def learning_rates(
    scenario: Scenario, records: list[TrialRecord], best_lr: float, rng: random.Random
) -> Iterator[float]:
    start = len(records)
    for i in range(scenario.trials):
        leader = scenario.design == "crowding" and max(records[start:], key=lambda r: r.value or -1, default=None)
        if scenario.trials == 1:
            yield best_lr
        elif scenario.design == "grid":
            yield LOW * (HIGH / LOW) ** (i / (scenario.trials - 1))
        elif scenario.design == "crowding" and i >= 3 and leader and leader.value:
            yield min(HIGH, max(LOW, leader.params["lr"] * math.exp(rng.gauss(0, 3 / i))))
        else:
            yield LOW * (HIGH / LOW) ** rng.random()


Answer = tuple[float, tuple[float, float] | None]  # the truth, and the interval that should hold it
Measure = Callable[[Scenario, int], dict[str, Answer]]


def scaling_answers(scenario: Scenario, seed: int) -> dict[str, Answer]:
    """The prediction is for a size 2 to 16 times the largest. Learning rates are given as logarithms."""
    rng = random.Random(f"exponent {scenario} {seed}")
    exponent, middle = rng.uniform(0, 1.1), 0.1 * math.exp(rng.uniform(-0.7, 0.7))
    sizes = (64, 128, 256, 512, 1024)[: rng.choice([4, 5])]
    bend, target = rng.uniform(0.01, 0.7), sizes[-1] * 2 ** rng.randint(1, 4)
    truth = {
        size: (
            middle * (size / 256) ** exponent * rng.lognormvariate(0, scenario.scatter),
            0.85 + 0.02 * (1 - (size / 64) ** -bend) / (0.2 + bend) + rng.gauss(0, scenario.scatter / 50),
        )
        for size in (*sizes, target)
    }
    best_lr, top = with_tokens(truth.pop(target), scenario.tokens[-1])
    sweep = sweep_for(scenario, "batch_size", sizes, seed)
    findings = Findings(sweep, simulate(scenario, sweep, truth, rng))
    findings.doubts = []  # they change no interval
    scaling = findings.inference.scaling("batch_size", "lr")
    lrs = objective = None
    with contextlib.suppress(SweepError):  # too few sizes have a result
        predicted = predict(findings, dict(zip(sweep.compare, (target, scenario.tokens[-1]), strict=False)))
        objective = predicted.objective.interval
        if scaling:  # otherwise it warns that there is no law
            low, high = predicted.params["lr"].interval
            lrs = math.log(low), math.log(high)
    return {
        "exponent": (exponent, scaling and scaling.interval),
        "predicted lr": (math.log(best_lr), lrs),
        "predicted objective": (top, objective),
    }


def effect_answers(scenario: Scenario, seed: int) -> dict[str, Answer]:
    """Odd seeds plant an effect, which also moves the best learning rate."""
    rng = random.Random(f"effect {scenario} {seed}")
    effect, best_lr = 0.03 * (seed % 2), 0.1 * math.exp(rng.uniform(-0.7, 0.7))
    truth = {False: (best_lr, 0.85), True: (best_lr * (1.5 if effect else 1), 0.85 + effect)}
    sweep = sweep_for(scenario, "amp", (False, True), seed)
    found = Findings(sweep, simulate(scenario, sweep, truth, rng)).inference.effect("amp")
    return {"effect": (effect, found and found.overall.interval)}


@dataclass(frozen=True)
class Tally:
    sweeps: int = 0
    covered: int = 0
    widths: tuple[float, ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.sweeps + other.sweeps, self.covered + other.covered, self.widths + other.widths)

    @property
    def coverage(self) -> float:
        return self.covered / len(self.widths)

    @property
    def bounds(self) -> tuple[float, float]:
        """Clopper and Pearson's."""
        held, missed = self.covered, len(self.widths) - self.covered
        return betaincinv(held, missed + 1, RISK) if held else 0, betaincinv(
            held + 1, missed, 1 - RISK
        ) if missed else 1

    def __str__(self) -> str:
        if not self.widths:
            return f"{self.sweeps:9}{0:6.0%}{'-':>8}{'-':>7}{'-':>7}"
        given, width = len(self.widths) / self.sweeps, statistics.median(self.widths)
        return f"{self.sweeps:9}{given:6.0%}{self.coverage:8.1%}{self.bounds[0]:7.1%}{width:7.3f}"


def tally(scenario: Scenario, seeds: range, measure: Measure) -> dict[str, Tally]:
    totals: dict[str, Tally] = defaultdict(Tally)
    for count, seed in enumerate(seeds, 1):
        for question, (truth, interval) in measure(scenario, seed).items():
            held = int(interval[0] <= truth <= interval[1]) if interval else 0
            totals[question] += Tally(1, held, (interval[1] - interval[0],) if interval else ())
        is_look = math.log2(count / FIRST_LOOK).is_integer() and count >= FIRST_LOOK
        if is_look and not any(one.widths and one.bounds[0] < AIM < one.bounds[1] for one in totals.values()):
            break
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sweeps", type=int, default=800, help="at most, for each row and question")
    parser.add_argument("--seed", type=int, default=0, help="of the first sweep")
    parser.add_argument("--only", default="", help="run the rows that match this pattern")
    parser.add_argument("--ask", choices=["scaling", "effect"], help="only these questions")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.sweeps)
    measures = [one for one in (scaling_answers, effect_answers) if one.__name__.startswith(options.ask or "")]
    totals: dict[str, Tally] = defaultdict(Tally)
    for scenario in (one for one in SCENARIOS if re.search(options.only, str(one))):
        row = {question: one for measure in measures for question, one in tally(scenario, seeds, measure).items()}
        if not totals:
            print(" " * 72 + "".join(f"{question:>37}" for question in row))
            print(" " * 72 + "   sweeps given covered   over  width" * len(row))
        for question, one in row.items():
            totals[question] += one
        print(f"{scenario!s:72}{''.join(map(str, row.values()))}", flush=True)
    print(f"{'all':72}{''.join(map(str, totals.values()))}")


if __name__ == "__main__":
    main()
