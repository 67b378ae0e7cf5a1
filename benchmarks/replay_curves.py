"""What it costs to reach Optuna's result, on tables of learning curves replayed through the real controller.

python benchmarks/replay_curves.py FOLDER [--seeds N] [--only METHOD...] [--keep DIR] [--plot docs/regret.svg]

Cost is training steps, in units of one full training, and the answer is the best run that has finished. Regret is 0 at
a table's best config and 1 at its median one. "Times cheaper" is the geometric mean over the tables of the ratio of the
costs at which two mean curves reach the worse of their ends, against the Optuna set-up that ends best.
"""

import argparse
import copy
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import optuna
from replay import Recording, Records, minimising, replay
from replay_tables import Table

from sweeps.search import Search

BUDGET = 40  # full trainings
SET_ASIDE = ("lcbench-168330", "lcbench-7593", "taskset-p128-lstm128-avg", "taskset-p32-vrnn64-tanh-avg")
OPTUNA = {"tpe": "Optuna TPE", "median": "TPE, median pruner", "hyperband": "TPE, Hyperband"}
OWN = {"none": "sweep, no pruning", "stop": "sweep, stopping", "resume": "sweep, with resume"}
WARM = {"sibling": "warm, from a sibling", "unrelated": "warm, from unrelated"}
COLOURS = ("#999", "#c9a227", "#d1603d", "#8fb8de", "#3a9d8f", "#1d4e89", "#7b4b94", "#555")


def with_sweep(table: Table, seed: int, method: str, options: argparse.Namespace, earlier=(), may_end=True):
    """With `may_end`, it ends at the table's best result, which no later one can change."""
    keys = {} if method == "none" else {"pruner": "auto"} | ({} if method == "stop" else {"resume": True})
    loaded = minimising(
        table.sweep_space(),
        objective={"metric": "loss", "goal": "minimize", "aggregate": table.about["result"]},
        sampler={"kind": "auto", "seed": seed},
        budget={"trials": 100_000},
        **keys | ({"baseline": table.about["default"]} if options.from_default else {}),
    )
    used, limit = [], options.budget * table.training / options.slots

    def recording(params: dict) -> Recording:
        config = table.nearest(params, used)
        outcome = "complete" if np.isfinite(table.results[config]) else "diverged"
        return Recording(table.curves[config], 1.0, options.startup, table.results[config], outcome)

    def is_over(records: Records, seconds: float) -> bool:
        return seconds > limit or (may_end and any(record.value == table.best for record in records))

    return loaded.sweep, replay(loaded, recording, partial(Search, earlier=earlier), options.slots, is_over)


@lru_cache(maxsize=16)
def whole_sweep(table: Table, seed: int, budget: int):
    options = argparse.Namespace(budget=budget, slots=1, startup=0, from_default=False)
    return with_sweep(table, seed, "resume", options, may_end=False)


def earlier_sweep(table: Table, tables: list[Table], seed: int, method: str, options: argparse.Namespace):
    """Of the next table with the same space. An unrelated one has a random half of its ranges mirrored."""
    alike = [other for other in tables if other.space == table.space]
    sweep, records = whole_sweep(alike[(alike.index(table) + 1) % len(alike)], 1000 + seed, options.budget)
    records = list(map(copy.copy, records))
    for key, parameter in sweep.space.searched.items() if method == "unrelated" else ():
        if np.random.default_rng([seed, *key.encode()]).random() < 0.5:
            for record in records:
                record.params = record.params | {key: parameter.from_unit(1 - parameter.to_unit(record.params[key]))}
    return sweep, records


def regrets(table: Table, tables: list[Table], seed: int, method: str, options: argparse.Namespace) -> np.ndarray:
    """At each tenth of a training."""
    results: Iterable[tuple[float, float]]  # the cost so far in steps, and a result
    if method in OPTUNA:
        results, steps = [], 0.0
        for spent, result in table.with_optuna(seed, method, options.from_default):
            if (steps := steps + spent + options.startup) > BUDGET * table.training:
                break
            results.append((steps, result))
    else:
        earlier = [earlier_sweep(table, tables, seed, method, options)] if method in WARM else []
        records = with_sweep(table, seed, method, options, earlier)[1]
        results = [(record.clock * options.slots, record.value) for record in records if record.value is not None]
    curve = np.ones(10 * (BUDGET if method in OPTUNA else options.budget))
    for steps, result in results:
        start = max(int(np.ceil(10 * steps / table.training - 1e-9)) - 1, 0)
        curve[start:] = np.minimum(curve[start:], table.regret(result))
    return curve


def times_cheaper(own: np.ndarray, reference: np.ndarray) -> float:
    """A row a table."""
    level = np.maximum(own[:, -1:], reference[:, -1:]) + 1e-9
    return np.exp(np.log(((reference <= level).argmax(axis=1) + 1) / ((own <= level).argmax(axis=1) + 1)).mean())


def report(title: str, curves: dict[str, np.ndarray], rows: list[int]) -> None:
    rival = min((method for method in curves if method in OPTUNA), key=lambda method: curves[method][rows, -1].mean())
    print(f"\n{title} ({len(rows)}), against {OPTUNA[rival]}\n| | regret at 5 | 10 | 20 | 40 | times cheaper |")
    for method, own in curves.items():
        marks = [f"{own[rows, at - 1].mean():.3f}" if at <= own.shape[1] else "" for at in (50, 100, 200, 400)]
        cheaper = times_cheaper(own[rows], curves[rival][rows])
        print("|", " | ".join([(OPTUNA | OWN | WARM)[method], *marks, f"{cheaper:.2f}"]), "|")
    for method in sorted(curves.keys() & WARM.keys()) if "resume" in curves else ():
        warm, cold = (times_cheaper(curves[one][rows], curves[rival][rows]) for one in (method, "resume"))
        ends = times_cheaper(curves[method][rows], curves["resume"][rows])
        print(f"{WARM[method]}: {warm / cold:.2f} times cheaper than cold to Optuna's result, {ends:.2f} to its own")


def plot(curves: dict[str, np.ndarray]) -> str:
    def text(x: float, y: float, words: object, more: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{words}</text>'

    def height(regret: float) -> float:
        return 20 + 300 * np.log(max(regret, 0.02)) / np.log(0.02)

    parts = ['<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 370" font-family="sans-serif" font-size="13">']
    parts += ['<rect width="640" height="370" fill="#fff"/>', text(240, 362, "cost, in full trainings")]
    parts += [text(-225, 16, "regret (log scale)", 'transform="rotate(-90)"')]
    parts += [text(60 + 14 * cost, 340, cost, 'text-anchor="middle"') for cost in range(0, BUDGET + 1, 10)]
    for regret in (1, 0.5, 0.2, 0.1, 0.05, 0.02):
        parts += [f'<path d="M60 {height(regret):.0f}h560" stroke="#e4e4e4"/>', text(28, height(regret) + 4, regret)]
    for index, (method, own) in enumerate(curves.items()):
        points = " ".join(f"{61.4 + 1.4 * at:.0f},{height(regret):.0f}" for at, regret in enumerate(own.mean(axis=0)))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{COLOURS[index]}" stroke-width="2.2"/>')
        parts.append(text(470, 38 + 17 * index, (OPTUNA | OWN | WARM)[method], f'fill="{COLOURS[index]}"'))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", default="*", help="a glob")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=[*OPTUNA, *OWN, *WARM], default=[*OPTUNA, *OWN])
    parser.add_argument("--budget", type=int, default=BUDGET, help="of our own runs; Optuna always gets 40")
    parser.add_argument("--from-default", action="store_true", help="every method starts from the table's default")
    parser.add_argument("--startup", type=float, default=0, help="what each start of the trainer costs, in steps")
    parser.add_argument("--slots", type=int, default=1, help="of our own runs")
    parser.add_argument("--keep", type=Path, help="holds each replay's result, so that a long run can be continued")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tables = [Table(path) for path in sorted(options.folder.glob(f"{options.tables}.csv.gz"))]
    if WARM.keys() & set(options.only):  # only those with a sibling
        tables = [table for table in tables if sum(other.space == table.space for other in tables) > 1]

    def kept(table: Table, seed: int, method: str) -> np.ndarray:
        own = "" if method in OPTUNA else f"-{options.budget}-{options.slots}"
        name = f"{table.name}-{method}-{seed}-{options.from_default}-{options.startup:g}{own}.npy"
        if options.keep and (options.keep / name).exists():
            return np.load(options.keep / name)
        curve = regrets(table, tables, seed, method, options)
        if options.keep:
            options.keep.mkdir(exist_ok=True)
            np.save(options.keep / name, curve)
        return curve

    runs = [
        [[kept(table, seed, method) for table in tables] for method in options.only] for seed in range(options.seeds)
    ]
    curves = {method: np.mean([run[at] for run in runs], axis=0) for at, method in enumerate(options.only)}
    parts = {"All tables": lambda name: True, "Set aside": lambda name: name in SET_ASIDE}
    parts |= {"Tuned on": lambda name: name not in SET_ASIDE}
    for family in sorted({table.name.split("-")[0] for table in tables}):
        parts[family] = lambda name, family=family: name.startswith(family)
    for title, belongs in parts.items():
        if rows := [row for row, table in enumerate(tables) if belongs(table.name)]:
            report(title, curves, rows)
    print("\nRegret at the end:")
    for row, table in enumerate(tables):
        print(f"  {table.name}:", ", ".join(f"{method} {own[row, -1]:.3f}" for method, own in curves.items()))
    if options.plot:
        options.plot.write_text(plot(curves))


if __name__ == "__main__":
    main()
