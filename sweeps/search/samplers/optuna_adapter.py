"""A group's trials as an in-memory Optuna study, for an Optuna sampler to work on."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity, is_number
from sweeps.definition.space import Choice, Range, Searched
from sweeps.search.groups import Group, Params
from sweeps.search.samplers.base import seeded
from sweeps.search.studies import memory_study
from sweeps.search.window import BELOW_ONE, lr_from_unit, lr_to_unit, sliding_key

FEWEST_ORDERED_CHOICES = 5


def _has_order(choice: Choice) -> bool:
    return len(choice.choices) >= FEWEST_ORDERED_CHOICES and all(map(is_number, choice.choices))


class OptunaAxis:
    """One parameter as Optuna sees it: as itself where Optuna can express it, else as an index or a quantile.

    With `smooth`, integers and long lists of numbers are quantiles too: TPE is ten times slower on a discrete range.
    """

    def __init__(self, parameter: Searched, smooth: bool) -> None:
        self._parameter = parameter
        self._listed: list[Any] | None = None
        self._as_quantile = False
        self.distribution = self._describe(smooth)

    def _describe(self, smooth: bool) -> BaseDistribution:
        parameter = self._parameter
        if smooth and isinstance(parameter, Choice) and _has_order(parameter):
            parameter = self._parameter = Choice(choices=tuple(sorted(parameter.choices)))
        elif isinstance(parameter, Choice):
            choices = list(parameter.choices)
            if all(isinstance(c, str | int | float | None) for c in choices) and len(set(choices)) == len(choices):
                return CategoricalDistribution(choices)
            self._listed = choices
            return CategoricalDistribution(range(len(choices)))
        elif isinstance(parameter, Range) and parameter.step is None and not (smooth and parameter.integer):
            if parameter.integer:
                return IntDistribution(int(parameter.low), int(parameter.high), log=parameter.log)
            return FloatDistribution(parameter.low, parameter.high, log=parameter.log)
        self._as_quantile = True
        return FloatDistribution(0, 1)

    def to_value(self, seen: Any) -> Any:
        if self._listed is not None:
            return self._listed[seen]
        return self._parameter.from_unit(min(seen, BELOW_ONE)) if self._as_quantile else seen

    def from_value(self, value: Any) -> Any:
        if self._listed is not None:
            return [identity(choice) for choice in self._listed].index(identity(value))
        if self._as_quantile:
            return min(max(self._parameter.to_unit(value), 0), 1)
        return value


class OptunaAdapter:
    """Every trial has the same distributions, since one that moves drops out of a sampler's joint model.

    A failed trial scores worst, since samplers learn nothing from FAIL.
    """

    def __init__(self, group: Group, sampler: Any, records: Iterable[TrialRecord], smooth: bool = False) -> None:
        self._group = group
        self._sliding = sliding_key(group)
        self._axes = {key: OptunaAxis(parameter, smooth) for key, parameter in group.free.items()}
        self._distributions = {key: axis.distribution for key, axis in self._axes.items()}
        if self._sliding:
            self._distributions[self._sliding] = FloatDistribution(0, 1)
        self._study = memory_study(group.sweep, sampler=sampler)
        self._asked: dict[Hashable, list[optuna.Trial]] = {}
        self._seen = len(group.ended)
        self.size = 0
        self.stopped = False  # the sampler said that it has nothing more to offer
        for record in records:
            self._add(record)

    def catch_up(self) -> None:
        for record in self._group.ended[self._seen :]:
            key = self._group.setting(record.params)
            if key not in self._asked:
                self._add(record)
                continue
            trial = self._asked[key].pop()
            if not self._asked[key]:
                del self._asked[key]
            state, value, last = self._result(record)
            for step, reported in last.items():
                trial.report(reported, step)
            self._tell(trial, state, value)
        self._seen = len(self._group.ended)

    def ask(self) -> tuple[optuna.Trial, Params | None]:
        """The sampler's next trial and its parameters, None if they are forbidden. Accept it or reject it."""
        self.size += 1
        trial = self._study.ask(self._distributions)
        seen = trial.params
        drawn = {key: axis.to_value(seen[key]) for key, axis in self._axes.items()}
        if self._sliding:
            drawn[self._sliding] = lr_from_unit(self._group, self._sliding, seen[self._sliding], drawn)
        return trial, self._group.settle(drawn)

    def accept(self, trial: optuna.Trial, params: Params) -> Params:
        self._asked.setdefault(self._group.setting(params), []).append(trial)
        return params

    def reject(self, trial: optuna.Trial, forbidden: bool) -> None:
        if forbidden:
            self._tell(trial, TrialState.COMPLETE, self._group.sweep.objective.loss(math.inf))
        else:
            self._tell(trial, TrialState.FAIL, None)

    def _tell(self, trial: optuna.Trial, state: TrialState, value: float | None) -> None:
        try:
            self._study.tell(trial, value, state)
        except RuntimeError as error:
            # Grid and brute-force samplers end a study with `stop`, which raises outside `optimize`.
            if "Study.stop" not in str(error):
                raise
            self.stopped = True

    def _result(self, record: TrialRecord) -> tuple[TrialState, float | None, dict[int, float]]:
        if record.outcome == "complete" and record.value is not None:
            return TrialState.COMPLETE, record.value, {}
        if record.outcome == "pruned":
            return TrialState.PRUNED, None, {point.position: point.value for point in record.curve[-1:]}
        return TrialState.COMPLETE, self._group.sweep.objective.loss(math.inf), {}

    def _add(self, record: TrialRecord) -> None:
        """Shows the sampler a trial that it did not ask for, unless today's space has no place for it."""
        group = self._group
        if not group.holds(record.params):
            return
        # An inactive parameter had no effect, so any value stands for it.
        generator = seeded(group.sweep, "inactive", record.number)
        values = {key: record.params.get(key, p.from_unit(generator.random())) for key, p in group.free.items()}
        seen = {key: axis.from_value(values[key]) for key, axis in self._axes.items()}
        if self._sliding:
            seen[self._sliding] = min(max(lr_to_unit(group, self._sliding, values), 0), 1)
        state, value, last = self._result(record)
        self.size += 1
        self._study.add_trial(
            optuna.trial.create_trial(
                state=state, value=value, params=seen, distributions=self._distributions, intermediate_values=last
            )
        )
