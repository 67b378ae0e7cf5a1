"""The findings that need a model: the scaling law and the effects. They share fits."""

from collections.abc import Sequence

from sweeps.analysis.cells import Cell, searched_role, split
from sweeps.analysis.effects import Effect, measure_effect
from sweeps.analysis.peaks import Peak, find_peaks
from sweeps.analysis.scaling import Scaling, fit_scaling
from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import is_evidence
from sweeps.definition.sweep import Sweep


class Inference:
    def __init__(self, sweep: Sweep, records: Sequence[TrialRecord]) -> None:
        self._sweep = sweep
        self._records = list(filter(is_evidence, records))
        self._peaks: dict[tuple[str, ...], dict[Cell, Peak]] = {}

    def scaling(self) -> Scaling | None:
        size = searched_role(self._sweep, "batch_size")
        if size is None or searched_role(self._sweep, "lr") is None:
            return None
        keys = self._keys_with(size)
        return fit_scaling(self._sweep, keys, split(self._sweep, self._records, keys), self._peaks_by(keys))

    def effect(self, key: str) -> Effect | None:
        keys, size = self._keys_with(key), searched_role(self._sweep, "batch_size")
        effect = self._effect_within(key, keys)
        if effect and effect.overall.interval is None and size and size not in keys:
            # With too few runs to tune it, a difference in batch size would pass for the key's effect.
            return self._effect_within(key, (size, *keys)) or effect
        return effect

    def _effect_within(self, key: str, keys: tuple[str, ...]) -> Effect | None:
        cells = split(self._sweep, self._records, keys)
        return measure_effect(self._sweep, key, keys, cells, lambda: self._peaks_by(keys))

    def _keys_with(self, key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self._sweep.compare, key]))

    def _peaks_by(self, keys: tuple[str, ...]) -> dict[Cell, Peak]:
        if keys not in self._peaks:
            self._peaks[keys] = find_peaks(self._sweep, split(self._sweep, self._records, keys))
        return self._peaks[keys]
