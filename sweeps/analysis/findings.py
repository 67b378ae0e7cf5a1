"""Everything that a report says. Each part is worked out when first asked for, and imports only what it needs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sweeps.analysis import advice
from sweeps.analysis.best import Best, best_per_group
from sweeps.analysis.cells import cell_of, label, searched_role, size_keys, spelled, tuned_keys
from sweeps.analysis.costs import Costs, Failure, count_costs, list_failures
from sweeps.analysis.doubts import Doubt, find_doubts
from sweeps.analysis.speed import Speed, measure_speed
from sweeps.analysis.warnings import about_winners, some
from sweeps.core.objective import MEASURED
from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity
from sweeps.definition.ranking import has_result
from sweeps.definition.space import extent
from sweeps.definition.sweep import Sweep

if TYPE_CHECKING:
    from sweeps.analysis.effects import Effect
    from sweeps.analysis.inference import Inference
    from sweeps.analysis.ratios import Ratio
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
        self._compared_only = compared_only  # the effect of warmup that is not compared takes a fit of its own

    @cached_property
    def doubts(self) -> list[Doubt]:
        return find_doubts(self.sweep, self.records, self._finished)

    @cached_property
    def outcomes(self) -> dict[str, int]:
        unfinished = "running" if self.running else "unfinished"
        return dict(Counter(record.outcome or unfinished for record in self.records).most_common())

    @cached_property
    def best(self) -> list[Best]:
        """Each group's winner, or all of its front."""
        return best_per_group(self.sweep, self.records)

    @cached_property
    def winners(self) -> list[Best]:
        """One for each group: of a front, the best on the first objective."""
        return list({cell_of(best.params, self.sweep.compare): best for best in reversed(self.best)}.values())[::-1]

    @cached_property
    def chosen(self) -> Best | None:
        """The one that is recommended."""
        return advice.pick(self.sweep, self.best) if self.best else None

    def recommendation(self, fitted: bool = True) -> list[str]:
        """Which settings to use and why, in sentences. Without `fitted`, only what needs no model."""
        if self.chosen is None:
            return []
        lines = list(advice.about_choice(self.sweep, self.best, self.chosen))
        if fitted and not self.sweep.other_objectives:
            lines += advice.about_fits(self.sweep, self.winners, self._compared_scalings)
        if fitted and (amp := self.effects.get(searched_role(self.sweep, "amp") or "")):
            lines.append(advice.about_amp(self.sweep, amp, self.chosen, *self.ratios[amp.key]))
        return lines

    @cached_property
    def inference(self) -> "Inference":
        from sweeps.analysis.inference import Inference

        return Inference(self.sweep, self.records)

    @cached_property
    def axes(self) -> list[tuple[str, str]]:
        """Each size with each tuned number. A batch size counts for the learning rate even if it is not compared."""
        numbers = [key for key in tuned_keys(self.sweep) if extent(self.sweep.space.parameters[key])]
        pairs = [(size, key) for key in numbers for size in size_keys(self.sweep)]
        size, lr = self._lr_axis
        return list(dict.fromkeys([*pairs, *([(size, lr)] if size and lr in numbers else [])])) if self.best else []

    @cached_property
    def scalings(self) -> "list[Scaling]":
        return [scaling for axis in self.axes if (scaling := self.inference.scaling(*axis))]

    @property
    def lr_scaling(self) -> "Scaling | None":
        """Of the learning rate with the batch size."""
        return next((one for one in self.scalings if (one.axis.key, one.axis.tuned_key) == self._lr_axis), None)

    @cached_property
    def effects(self) -> "dict[str, Effect]":
        return {key: effect for key in self._effect_keys if (effect := self.inference.effect(key))}

    @cached_property
    def ratios(self) -> "dict[str, list[Ratio | None]]":
        """What each effect does to a trial's time, and to its memory."""
        from sweeps.analysis.ratios import measure_ratio

        return {
            key: [
                measure_ratio(self.sweep, self.records, metric, key, effect.overall.first, effect.overall.last)
                for metric in MEASURED
            ]
            for key, effect in self.effects.items()
        }

    @cached_property
    def speed(self) -> Speed:
        return measure_speed(self.sweep, self.records, self.winners)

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
    def quick_warnings(self) -> list[str]:
        """The warnings that need no model."""
        tied = some([label(best.group) for best in self.best if best is not self.chosen and best.ties], "; ")
        ties = [f"The leaders cannot be told apart for {tied}. More runs of each would tell."] if tied else []
        return [*self._about_state(), *about_winners(self.sweep, self.records, self.best), *ties]

    @cached_property
    def warnings(self) -> list[str]:
        """Without what the doubts and the recommendation say."""
        return [*self.quick_warnings, *self._about_evidence()]

    @property
    def first_warnings(self) -> list[str]:
        """The doubts, and a tie for first place: what JSON adds to the warnings, as a script may read no more."""
        tie = [advice.about_ties(self.chosen)] if self.chosen and self.chosen.ties else []
        return [*(doubt.message for doubt in self.doubts), *tie]

    def doubts_json(self) -> list[dict[str, Any]]:
        return [{"kind": one.kind, "message": one.message, "trials": list(one.trials)} for one in self.doubts]

    def to_json(self) -> dict[str, Any]:
        scaling: dict[str, dict[str, Any]] = {}
        for one in self._compared_scalings:
            scaling.setdefault(one.axis.tuned_key, {})[one.axis.key] = one.to_json()
        effects = {key: effect.to_json() for key, effect in self.effects.items()}
        for key, effect in effects.items():
            effect["time"], effect["memory"] = (ratio and ratio.to_json() for ratio in self.ratios[key])
        chosen = self.chosen
        return {
            "doubts": self.doubts_json(),
            "recommendation": chosen
            and {"trial": chosen.trial, "params": chosen.params, "text": " ".join(self.recommendation())},
            "best": [best.to_json() for best in self.best],
            "scaling": scaling,
            "lr_scaling": self.lr_scaling and self.lr_scaling.to_lr_json(),
            "effects": effects,
            "warnings": [*self.first_warnings, *self.warnings],
            "outcomes": self.outcomes,
            "speed": self.speed.to_json(),
            "importance": self.importance,
            "failures": [vars(failure) for failure in self.failures],
            "costs": vars(self.costs),
        }

    @property
    def _compared_scalings(self) -> "list[Scaling]":
        return [
            one for key, tuned in self.axes if key in self.sweep.compare and (one := self.inference.scaling(key, tuned))
        ]

    @property
    def _lr_axis(self) -> tuple[str, str]:
        return searched_role(self.sweep, "batch_size") or "", searched_role(self.sweep, "lr") or ""

    @property
    def _effect_keys(self) -> list[str]:
        warmup = None if self._compared_only else searched_role(self.sweep, "warmup")
        keys = [warmup, searched_role(self.sweep, "amp"), *self.sweep.compare]
        return [key for key in dict.fromkeys(keys) if key] if self.best else []

    def _about_state(self) -> Iterator[str]:
        if self.running:
            yield "The sweep is still running, so these findings may change."
        if not any(map(has_result, self.records)):
            yield "No trial has a result." if self.records else "The sweep has no trials yet."

    def _about_evidence(self) -> Iterator[str]:
        single = [
            key for key, effect in self.effects.items() if any(one.basis == "single runs" for one in effect.groups)
        ]
        if single:
            yield f"Differences in {some(single)} rest on single runs, and may be luck. `repeats` would tell."
        if collapsed := {number for effect in self.effects.values() for number in effect.collapsed}:
            runs = [f"{one.number} ({label(one.params)})" for one in self.records if one.number in collapsed]
            yield f"Runs that collapsed, far below all others, count as failed in effects and laws: {some(runs, '; ')}."
        for key in self._effect_keys:
            if key not in self.effects:
                yield self._untested(key)
        for key, unplaced in {one.axis.tuned_key: one.unplaced for one in self.scalings if one.unplaced}.items():
            groups = some([label(group) for group in unplaced], "; ")
            yield f"The exponent leaves out {groups}: the trials there do not enclose a best {key}."

    def _untested(self, key: str) -> str:
        values = {identity(r.params[key]): r.params[key] for r in self.records if has_result(r) and key in r.params}
        if len(values) == 1:
            return f"No verdict on {key}: every run with a result has {spelled(*values.values())}."
        return f"No verdict on {key}: no group has tried two of its values."
