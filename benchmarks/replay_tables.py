"""Tables of learning curves, and Optuna on them. A table is NAME.csv.gz, a row a step, beside NAME.json, its space."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

STEPS = 25  # in an average run; longer curves are thinned


class Table:
    """Values are losses. A run that turns NaN ends there, and its result is infinite."""

    def __init__(self, path: Path) -> None:
        self.about = json.loads(path.with_name(path.name.replace(".csv.gz", ".json")).read_text())
        self.name, self.space = self.about["name"], self.about["space"]
        runs = pd.read_csv(path).groupby("config")
        self.configs = runs.first()
        stride, sign = max(1, round(runs.size().mean() / STEPS)), 1 if self.about["goal"] == "minimize" else -1
        curves = [sign * values.to_numpy()[::-stride][::-1] for _, values in runs["value"]]
        self.curves = [c if np.isfinite(c).all() else np.append(c[: np.isfinite(c).argmin()], np.nan) for c in curves]
        results = [c.min() if self.about["result"] == "best" else c[-1] for c in self.curves]
        self.results = np.nan_to_num(results, nan=np.inf)
        self.best = self.results.min()
        self.training = np.mean([len(curve) for curve in self.curves if np.isfinite(curve[-1])])
        self._weights = np.array([self.about.get("distance_weights", {}).get(key, 1) for key in self.space])
        self._points = np.array([self._point(params) for params in self.configs.to_dict("records")])

    def nearest(self, params: dict, used: list[int]) -> int:
        """The config that stands in for a setting. In a continuous space, each does so once."""
        distances = (((self._points - self._point(params)) * self._weights) ** 2).sum(axis=1)
        if any("low" in axis for axis in self.space.values()):
            distances[used] = np.inf
        used.append(int(distances.argmin()))
        return used[-1]

    def regret(self, result: float) -> float:
        """0 at the best config, and 1 from the median one on."""
        return min(1.0, (result - self.best) / (np.median(self.results) - self.best))

    def sweep_space(self) -> dict:
        def written(axis: dict) -> object:
            kind = int if axis.get("integer") else float
            return axis.get("choices") or {"low": kind(axis["low"]), "high": kind(axis["high"]), "log": axis["log"]}

        return {key: written(axis) for key, axis in self.space.items()}

    def suggest(self, trial: optuna.Trial) -> dict:
        """Optuna is told that a list of numbers has an order, which `sweep` sees for itself."""

        def one(key: str, axis: dict) -> object:
            if "choices" not in axis:
                draw = trial.suggest_int if axis["integer"] else trial.suggest_float
                return draw(key, axis["low"], axis["high"], log=axis["log"])
            if self._is_ordered(key):
                return axis["choices"][trial.suggest_int(key, 0, len(axis["choices"]) - 1)]
            return trial.suggest_categorical(key, axis["choices"])

        return {key: one(key, axis) for key, axis in self.space.items()}

    def with_optuna(self, seed: int, pruner: str, from_default: bool) -> Iterator[tuple[int, float]]:
        """Each trial's steps and result."""
        hyperband = optuna.pruners.HyperbandPruner(max_resource=round(self.training))
        chosen = {"median": optuna.pruners.MedianPruner(), "hyperband": hyperband}.get(pruner)
        sampler, used = optuna.samplers.TPESampler(seed=seed), []
        study = optuna.create_study(study_name=f"seed {seed}", sampler=sampler, pruner=chosen)
        if from_default:
            default = self.about["default"].items()
            study.enqueue_trial(
                {k: self.space[k]["choices"].index(v) if self._is_ordered(k) else v for k, v in default}
            )
        while True:
            trial = study.ask()
            config = self.nearest(self.suggest(trial), used)
            for step, value in enumerate(self.curves[config][:-1] if chosen else (), 1):
                trial.report(value, step)
                if trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    yield step, np.inf
                    break
            else:
                study.tell(trial, self.results[config])
                yield len(self.curves[config]), self.results[config]

    def _is_ordered(self, key: str) -> bool:
        return not isinstance(self.space[key].get("choices", [""])[0], str)

    def _point(self, params: dict) -> list[float]:
        def place(value, axis: dict) -> float:
            if "choices" in axis:
                return axis["choices"].index(value) / (len(axis["choices"]) - 1)
            low, at, high = (np.log if axis["log"] else np.array)([axis["low"], value, axis["high"]])
            return (at - low) / (high - low)

        return [place(params[key], axis) for key, axis in self.space.items()]
