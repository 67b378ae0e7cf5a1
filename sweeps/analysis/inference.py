"""The findings that need a model: scaling laws and effects. They share fits."""

from collections.abc import Sequence
from typing import Any

from sweeps.analysis.cells import Cell, searched_role, size_keys, split
from sweeps.analysis.effects import Effect, measure_effect
from sweeps.analysis.peaks import Peak, find_peaks
from sweeps.analysis.scaling import Axis, Optimum, Scaling, find_optima, fit_scaling
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import is_evidence
from sweeps.definition.sweep import Sweep


class Inference:
    def __init__(self, sweep: Sweep, records: Sequence[TrialRecord]) -> None:
        self._sweep = sweep
        self._records = list(filter(is_evidence, records))
        self._peaks: dict[tuple[str, ...], dict[Cell, Peak]] = {}
        self._scalings: dict[Axis, Scaling | None] = {}

    def scaling(self, key: str, tuned_key: str) -> Scaling | None:
        """`key` need not be compared, if its values are few."""
        sizes = list(dict.fromkeys([*size_keys(self._sweep), key]))
        if (axis := Axis(key, tuned_key)) not in self._scalings:
            self._scalings[axis] = fit_scaling(axis, sizes, *self.optima(tuned_key, sizes))
        return self._scalings[axis]

    def optima(self, tuned_key: str, sizes: Sequence[str]) -> tuple[list[Optimum], list[dict[str, Any]]]:
        keys = self._keys_with(*sizes)
        return find_optima(tuned_key, keys, sizes, split(self._sweep, self._records, keys), self.peaks(keys))

    def effect(self, key: str) -> Effect | None:
        keys, size = self._keys_with(key), searched_role(self._sweep, "batch_size")
        effect = self._effect_within(key, keys)
        if effect and effect.overall.interval is None and size and size not in keys:
            # With too few runs to tune it, a difference in batch size would pass for the key's effect.
            return self._effect_within(key, (size, *keys)) or effect
        return effect

    def peaks(self, keys: tuple[str, ...]) -> dict[Cell, Peak]:
        if keys not in self._peaks:
            self._peaks[keys] = find_peaks(self._sweep, split(self._sweep, self._records, keys))
        return self._peaks[keys]

    def _effect_within(self, key: str, keys: tuple[str, ...]) -> Effect | None:
        cells = split(self._sweep, self._records, keys)
        return measure_effect(self._sweep, key, keys, cells, lambda: self.peaks(keys))

    def _keys_with(self, *keys: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self._sweep.compare, *keys]))
