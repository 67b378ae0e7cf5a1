"""Everything that a report says. Each part is worked out when first asked for, and imports only what it needs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sweeps.analysis.best import Best, best_per_group
from sweeps.analysis.cells import label, searched_role, spelled
from sweeps.analysis.costs import Costs, Failure, count_costs, list_failures
from sweeps.analysis.doubts import Doubt, find_doubts
from sweeps.analysis.speed import Speed, measure_speed
from sweeps.analysis.warnings import about_winners, some
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity
from sweeps.definition.ranking import has_result
from sweeps.definition.sweep import Sweep

if TYPE_CHECKING:
    from sweeps.analysis.effects import Effect
    from sweeps.analysis.inference import Inference
    from sweeps.analysis.scaling import Scaling


class Findings:
    def __init__(
        self,
        sweep: Sweep,
        records: Sequence[TrialRecord],
        running: bool = False,
        compared_only: bool = False,
        finished: bool | None = None,
    ) -> None:
        self.sweep = sweep
        self.records = records
        self.running = running
        self._finished = not running if finished is None else finished
        self._compared_only = compared_only  # any other key's effect takes a fit of its own

    @cached_property
    def doubts(self) -> list[Doubt]:
        return find_doubts(self.sweep, self.records, self._finished)

    @cached_property
    def outcomes(self) -> dict[str, int]:
        unfinished = "running" if self.running else "unfinished"
        return dict(Counter(record.outcome or unfinished for record in self.records).most_common())

    @cached_property
    def best(self) -> list[Best]:
        return best_per_group(self.sweep, self.records)

    @property
    def asks_scaling(self) -> bool:
        return bool(self.best and searched_role(self.sweep, "lr") and searched_role(self.sweep, "batch_size"))

    @cached_property
    def scaling(self) -> "Scaling | None":
        return self._inference.scaling() if self.asks_scaling else None

    @cached_property
    def effects(self) -> "dict[str, Effect]":
        return {key: effect for key in self._effect_keys if (effect := self._inference.effect(key))}

    @cached_property
    def speed(self) -> Speed:
        return measure_speed(self.sweep, self.records, self.best)

    @cached_property
    def importance(self) -> dict[str, float]:
        from sweeps.analysis.importance import rank_parameters

        return rank_parameters(self.sweep, self.records)

    @cached_property
    def failures(self) -> list[Failure]:
        return list_failures(self.records)

    @cached_property
    def costs(self) -> Costs:
        return count_costs(self.sweep, self.records)

    @property
    def cautions(self) -> list[str]:
        """The warnings that need no model."""
        return [*self._about_state(), *about_winners(self.sweep, self.records, self.best)]

    @cached_property
    def warnings(self) -> list[str]:
        return [*self.cautions, *self._about_evidence()]

    def doubts_json(self) -> list[dict[str, Any]]:
        return [{"kind": one.kind, "message": one.message, "trials": list(one.trials)} for one in self.doubts]

    def to_json(self) -> dict[str, Any]:
        return {
            "best": [best.to_json() for best in self.best],
            "lr_scaling": self.scaling.to_json() if self.scaling else None,
            "effects": {key: effect.to_json() for key, effect in self.effects.items()},
            "doubts": self.doubts_json(),
            "warnings": [*(doubt.message for doubt in self.doubts), *self.warnings],
            "outcomes": self.outcomes,
            "speed": self.speed.to_json(),
            "importance": self.importance,
            "failures": [vars(failure) for failure in self.failures],
            "costs": vars(self.costs),
        }

    @cached_property
    def _inference(self) -> "Inference":
        from sweeps.analysis.inference import Inference

        return Inference(self.sweep, self.records)

    @property
    def _effect_keys(self) -> list[str]:
        roles = [] if self._compared_only else [searched_role(self.sweep, "warmup"), searched_role(self.sweep, "amp")]
        keys = [*roles, *self.sweep.compare]
        return [key for key in dict.fromkeys(keys) if key] if self.best else []

    def _about_state(self) -> Iterator[str]:
        if self.running:
            yield "The sweep is still running, so these findings may change."
        if not self.best:
            yield "No trial has a result." if self.records else "The sweep has no trials yet."

    def _about_evidence(self) -> Iterator[str]:
        single = [
            key for key, effect in self.effects.items() if any(one.basis == "single runs" for one in effect.groups)
        ]
        if single:
            yield f"Differences in {some(single)} rest on single runs, and may be luck. `repeats` would tell."
        for key in self._effect_keys:
            if key not in self.effects:
                yield self._untested(key)
        if self.scaling and self.scaling.unplaced:
            groups = some([label(group) for group in self.scaling.unplaced], "; ")
            yield f"The exponent leaves out {groups}: the trials there do not enclose a best learning rate."

    def _untested(self, key: str) -> str:
        values = {identity(r.params[key]): r.params[key] for r in self.records if has_result(r) and key in r.params}
        if len(values) == 1:
            return f"No verdict on {key}: every run with a result has {spelled(*values.values())}."
        return f"No verdict on {key}: no group has tried two of its values."
