"""The best settings, and the objective that they reach, at sizes that were never run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sweeps.analysis.best import Best
from sweeps.analysis.cells import cell_of, is_fraction, is_size, label, size_keys, spelled, tuned_keys
from sweeps.analysis.findings import Findings
from sweeps.analysis.intervals import Interval, resolution, width
from sweeps.analysis.laws import Design, LawFit, central
from sweeps.analysis.regression import DRAWS, Array
from sweeps.analysis.scaling import Optimum, logarithms
from sweeps.analysis.warnings import some
from sweeps.core.errors import SpecError, SweepError, did_you_mean
from sweeps.core.values import identity, is_number
from sweeps.definition.space import Choice, Range, extent

_SHAPES = 400
_BENT = 0.1  # the prior chance that a best value follows no power law
# A law that held may still drift beyond the trials: a key's exponent by this much, the objective's trend by this share.
_KEY_DRIFT = 0.04
_OBJECTIVE_DRIFT = 0.12
# The power of a size that the objective follows, as mean and spread: as in language models, or nearly any other.
_BENDS = ((-0.3, 0.25), (-0.6, 0.9))
_KEY_SCATTER = 0.25  # the usual one, in logarithms
_KEY_MISFIT = math.log(1.2)
# As shares of the distance between the best and the worst group:
_OBJECTIVE_SCATTER = 0.6
_OBJECTIVE_MISFIT = 0.08
_FARTHEST = 1e9  # times a size that was run


@dataclass(frozen=True)
class Estimate:
    value: Any
    interval: Interval | None  # None for a key that is not a number

    def to_json(self) -> dict[str, Any]:
        return {"value": self.value, "interval": self.interval and list(self.interval)}


@dataclass(frozen=True)
class SizePrediction:
    at: dict[str, Any]
    params: dict[str, Estimate]
    objective: Estimate
    warnings: list[str]
    doubts: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {
            "params": {key: estimate.to_json() for key, estimate in self.params.items()},
            "objective": self.objective.to_json(),
            "warnings": [*self.doubts, *self.warnings],
        }


def predict(findings: Findings, values: Mapping[str, Any]) -> SizePrediction:
    """Values may be text. Raises SpecError for bad ones, and SweepError where the trials cannot tell."""
    return _Predictor(findings, _checked(findings, values)).predict()


def _checked(findings: Findings, values: Mapping[str, Any]) -> dict[str, Any]:
    sweep = findings.sweep
    sizes = size_keys(sweep)
    if not sizes:
        raise SpecError(
            f"{sweep.name} compares no key whose values are positive numbers, so there is nothing to predict along. "
            "Put a size such as the width under `compare`."
        )
    for key in values.keys() - sweep.compare:
        raise SpecError(
            f"{key!r} is not compared; {sweep.name} compares {', '.join(sweep.compare)}."
            + did_you_mean(key, sweep.compare)
        )
    at = {}
    for key in sweep.compare:
        tried = sweep.space.searched[key].grid() or ()
        if key not in values and len(tried) != 1:
            raise SpecError(f"Give a value for {key} too, such as {key}={spelled(tried[-1])}.")
        given = values.get(key, tried[0])
        at[key] = _size(key, given, tried) if key in sizes else _level(key, given, tried)
    return at


def _size(key: str, given: Any, tried: Sequence[float]) -> float:
    try:
        size = math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        size = math.nan
    if not is_size(size):
        raise SpecError(f"{key} must be a positive number, such as 4096 or 7e9, not {spelled(given)[:40]!r}.")
    if not min(tried) / _FARTHEST < size < max(tried) * _FARTHEST:
        raise SpecError(f"{key}={spelled(size)} is over {_FARTHEST:g} times beyond the values that were run.")
    return int(size) if size.is_integer() else size


def _level(key: str, given: Any, tried: Sequence[Any]) -> Any:
    for value in tried:
        if identity(given) == identity(value) or given in (spelled(value), str(value)):
            return value
    raise SpecError(f"{key} is not a size, so it must be one of {some(list(map(spelled, tried)))}.")


class _Predictor:
    def __init__(self, findings: Findings, at: dict[str, Any]) -> None:
        self._findings, self._sweep, self._at = findings, findings.sweep, at
        self._sizes = size_keys(findings.sweep)
        self._winners = [best for best in findings.winners if all(is_size(best.group[key]) for key in self._sizes)]
        self._random = np.random.default_rng(3)
        self._warnings: list[str] = []

    def predict(self) -> SizePrediction:
        design = self._design([best.group for best in self._winners])
        if design is None:
            raise SweepError(
                f"The results of {self._sweep.name} say nothing about {label(self._at)}. It takes results at two "
                "values of each size that is to change, with the other compared keys held still."
            )
        others = [key for key in self._sweep.compare if key not in self._sizes]
        alike = [best for best in self._winners if cell_of(best.group, others) == cell_of(self._at, others)]
        nearest = min(alike, key=lambda best: self._distance([best.group]))
        self._warnings += self._about_reach(design, nearest)
        params = {key: self._parameter(key, nearest) for key in tuned_keys(self._sweep) if key in nearest.params}
        objective = self._objective()
        if not self._sweep.permits({**self._at, **{key: one.value for key, one in params.items()}}):
            self._warnings.append("These settings break one of the sweep's constraints.")
        return SizePrediction(
            self._at, params, objective, self._warnings, [one.message for one in self._findings.doubts]
        )

    def _design(self, groups: Sequence[dict[str, Any]]) -> Design | None:
        design = Design(groups, self._sizes) if groups else None
        return design if design and design.sizes and design.reaches(self._at) else None

    def _distance(self, groups: Sequence[Mapping[str, Any]]) -> float:
        """To the nearest of these, in natural logarithms."""
        return min(math.hypot(*(math.log(self._at[key] / one[key]) for key in self._sizes)) for one in groups)

    def _about_reach(self, design: Design, nearest: Best) -> Iterator[str]:
        if self._findings.running:
            yield "The sweep is still running, so this may change."
        if self._distance([nearest.group]) == 0:
            yield f"{label(self._at)} was run: `sweep best` has its measured winner, trial {nearest.trial}."
        moved = [values for key in design.sizes if self._at[key] not in (values := {one[key] for one in design.groups})]
        if design.freedom < 1 or any(len(values) < 3 for values in moved):
            yield "Any law fits so few sizes, so nothing shows whether this one holds. Compare one more."
        for key in design.sizes:
            low, high = (pick(group[key] for group in design.groups) for pick in (min, max))
            if (factor := max(self._at[key] / high, low / self._at[key])) > (high / low) ** 2:
                yield f"{key} lies {factor:.3g} times beyond the values run, which span only {high / low:.3g} times."
        if self._sweep.require:
            yield "`require` was checked only at the sizes that were run, and may not hold at this one."
        if self._sweep.other_objectives:
            yield f"This is for {self._sweep.objective.metric} alone, the first objective."

    def _parameter(self, key: str, nearest: Best) -> Estimate:
        optima, unplaced = self._findings.inference.optima(key, self._sizes)
        design = self._design([one.group for one in optima])
        parameter = self._sweep.space.parameters[key]
        if design is None:
            return self._carried_over(key, nearest)
        if unplaced:
            groups = some([label(group) for group in unplaced], "; ")
            self._warnings.append(
                f"The law of {key} leaves out {groups}: its best value there may lie beyond the trials."
            )
        draws = self._law(key, design, optima)
        value, interval = float(np.median(draws)), central(draws)
        low, high = extent(parameter)
        if interval[0] < low and interval[1] > high:  # the law knows less than the user did
            value = min(max(value, low), high)
        # A momentum or a dropout rate cannot follow a law past 1, nor a count below 0.
        is_share = isinstance(parameter, Range) and not parameter.log and 0 <= low < high <= 1
        is_share = is_share and key != self._sweep.roles.get("lr")
        numbers = np.clip([value, *interval], 0 if low >= 0 else -np.inf, max(high, 0.999) if is_share else np.inf)
        value, first, last = numbers.tolist()
        if isinstance(parameter, Range) and (step := parameter.step):
            value = low + step * max(round((value - low) / step), math.floor(-low / step) + 1 if low > 0 else -math.inf)
            first, last = min(first, value), max(last, value)
        if all(isinstance(best.params.get(key, 0), int) for best in self._winners):
            least = 1 if low > 0 else -math.inf
            return Estimate(max(round(value), least), (max(math.floor(first), least), math.ceil(last)))
        return Estimate(min(max(float(f"{value:.4g}"), first), last), (first, last))

    def _law(self, key: str, design: Design, optima: list[Optimum]) -> Array:
        logs = logarithms(optima)
        known = np.array([one.draws for one in optima]) if logs is None else logs
        unit = 1.0 if logs is not None else width(central(known))
        bends = self._random.normal(0, 0.5, (_SHAPES, len(design.sizes)))
        bends[int(_BENT * _SHAPES) :] = 0
        fit, straight = (design.predict([self._at], known, _KEY_SCATTER * unit, one) for one in (bends, None))
        scalings = [
            one for size in self._sizes if (one := self._findings.inference.scaling(size, key)) and one.breaks_at
        ]
        if scalings or _misfits(straight, _KEY_MISFIT * unit):
            where = f" from {label({one.axis.key: one.breaks_at for one in scalings})} on" if scalings else ""
            self._warnings.append(
                f"A power law does not fit the best {key}{where}, so its value here is a guess. Tune it near this size."
            )
            # Either may be right: the law, or no further change from the nearest group.
            nearest = known[int(np.argmin([self._distance([one.group]) for one in optima]))]
            fit = LawFit(np.where(np.arange(DRAWS) % 5, fit.values, nearest), fit.scatter)
        draws = self._at_new_cell(fit, _KEY_DRIFT * unit * self._distance(design.groups))
        if logs is None:
            return draws + np.median([one.errors for one in optima], axis=0)
        shares = np.median([one.errors / one.draws for one in optima], axis=0)
        return np.exp(draws.clip(-200, 200)) * np.maximum(1 + shares, 0.01)

    def _carried_over(self, key: str, nearest: Best) -> Estimate:
        """A key with no law keeps the value that won in the nearest group."""
        value, parameter = nearest.params[key], self._sweep.space.parameters[key]
        is_numeric = is_number(value) and (not isinstance(parameter, Choice) or all(map(is_number, parameter.choices)))
        agree = len({identity(best.params[key]) for best in self._winners if key in best.params}) == 1
        if not agree or (is_numeric and len(parameter.grid() or "...") > 2):  # type: ignore[union-attr]
            self._warnings.append(f"The trials show no law for {key}, so it is the winner's at {label(nearest.group)}.")
        ends = [*extent(parameter), value]
        return Estimate(value, (min(ends), max(ends)) if is_numeric else None)

    def _objective(self) -> Estimate:
        objective, peaks = self._sweep.objective, self._findings.inference.peaks(self._sweep.compare)
        fitted = [best for best in self._winners if cell_of(best.group, self._sweep.compare) in peaks]
        design = self._design([best.group for best in fitted])
        if design:
            known = np.array(
                [objective.loss(-peaks[cell_of(one.group, self._sweep.compare)].heights) for one in fitted]
            )
        else:
            design = Design([best.group for best in self._winners], self._sizes)
            known = np.array([self._measured(best) for best in self._winners])
        rounding = resolution(value for best in self._winners for value in best.runs)
        known = known + rounding * self._random.uniform(-0.5, 0.5, known.shape)
        centres = np.median(known, axis=1)

        # Gains usually shrink with size. A larger model gains more from more data, so sizes interact.
        shape = _SHAPES * min(len(design.sizes), 3), len(design.sizes)
        bends = self._random.normal(*np.array(_BENDS)[self._random.integers(len(_BENDS), size=shape)].T).T
        # Scatter that cells share can pass for a bend. So it widens the interval, but has no say in the value.
        fit, plain = (
            design.predict([self._at], known, _OBJECTIVE_SCATTER * np.ptp(centres), bends, interact=True, alone=alone)
            for alone in (False, True)
        )
        if _misfits(fit, _OBJECTIVE_MISFIT * np.ptp(centres)):
            self._warnings.append(
                f"A smooth law does not fit the best {objective.metric}, so its value here is a guess."
            )
        nearest = centres[int(np.argmin([self._distance([group]) for group in design.groups]))]
        change = abs(float(np.median(fit.values)) - nearest)
        draws = self._at_new_cell(fit, _OBJECTIVE_DRIFT * change * math.sqrt(self._distance(design.groups)))
        results = [record.value for record in self._findings.records if record.value is not None]
        top = next((one for one in (1, 100) if is_fraction(self._sweep, self._findings.records, one)), np.inf)
        interval = central(draws.clip(0 if min(results) >= 0 else -np.inf, top))
        return Estimate(float(np.clip(np.median(plain.values), *interval)), interval)

    def _measured(self, best: Best) -> Array:
        """Draws of a winner's value where nothing was tuned, or too little for a fit."""
        spread = float(np.std(best.runs, ddof=1)) / math.sqrt(best.n) if best.n > 1 else 0.0
        return best.value + spread * self._random.standard_t(max(best.n - 1, 2), DRAWS)

    def _at_new_cell(self, fit: LawFit, drift: float) -> Array:
        return fit.values[0] + drift * self._random.standard_normal(DRAWS)


def _misfits(fit: LawFit, tolerance: float) -> bool:
    """Whether the cells surely lie off the law, and by enough to matter."""
    return bool(np.median(fit.scatter) > tolerance and (fit.scatter > 0).mean() > 0.99)
