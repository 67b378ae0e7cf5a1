"""One value of the compared keys: its part of the space, and its trials so far."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

from sweeps.core.trial import TrialRecord
from sweeps.core.values import identity
from sweeps.definition.space import Choice, Searched, Space
from sweeps.definition.sweep import Sweep

Params = dict[str, Any]


class Group:
    def __init__(self, sweep: Sweep, index: int, compared: Params) -> None:
        self.sweep = sweep
        self.index = index
        self.key = sweep.group_of(compared)
        self.compared = compared
        self.free: dict[str, Searched] = {k: p for k, p in sweep.space.searched.items() if k not in sweep.compare}
        self._any_values = {key: parameter.from_unit(0) for key, parameter in sweep.space.searched.items()}

        self.share = 0  # baselines and search trials that cost budget, running ones too
        self.drawn = 0  # the search trials among them
        self.failures = 0
        self.running: dict[int, TrialRecord] = {}  # all but repeats
        self.ended: list[TrialRecord] = []  # what samplers learn from; only ever appended to
        self.tried: set[Hashable] = set()
        self.repeat_seeds: dict[int, list[int]] = {}  # by the number of the repeated trial
        self.winner: TrialRecord | None = None
        self.exhausted = False

    @property
    def total(self) -> int:
        return self.share + sum(map(len, self.repeat_seeds.values()))

    def loss(self, value: float) -> float:
        """The objective, turned so that lower is better."""
        return self.sweep.objective.loss(value)

    def settle(self, drawn: Params) -> Params | None:
        """A draw of the free parameters as a trial of this group, or None if a condition or constraint forbids it."""
        space = self.sweep.space
        params = space.active({**self._any_values, **drawn, **self.compared})
        return params if self.sweep.group_of(params) == self.key and space.allows(params) else None

    def holds(self, params: Params) -> bool:
        """Whether today's space could have proposed these parameters."""
        searched = self.sweep.space.searched
        inside = all(key in searched and searched[key].contains(value) for key, value in params.items())
        return inside and self.can_run(params)

    def can_run(self, params: Params) -> bool:
        """Whether these are all the parameters of a trial that the constraints allow."""
        settled = self.settle(params)
        return settled is not None and settled.keys() == params.keys()

    def is_new(self, params: Params) -> bool:
        return identity(params) not in self.tried

    def cells(self) -> Iterator[Params]:
        """This group's part of a finite space, without walking through the other groups' cells."""
        space = self.sweep.space
        parameters = dict(space.parameters)
        for key, value in self.compared.items():
            if key in space.searched:
                parameters[key] = Choice(choices=(value,), when=parameters[key].when)
        cells = Space(parameters=parameters, constraints=space.constraints).cells()
        return (cell for cell in cells if self.sweep.group_of(cell) == self.key)

    def begin(self, record: TrialRecord) -> None:
        if record.kind == "repeat":
            self.repeat_seeds.setdefault(record.repeat_of or 0, []).append(record.seed)
        elif record.kind != "imported":
            self.share += 1
            self.drawn += record.kind == "search"
            self.running[record.number] = record
            self.tried.add(identity(record.params))

    def end(self, record: TrialRecord) -> None:
        self.running.pop(record.number, None)
        if record.kind == "imported":
            if not record.mismatch:
                self._learn(record)
        elif not record.costs_budget:
            self._forget(record)
        elif record.kind != "repeat":
            self._learn(record)

    def _forget(self, record: TrialRecord) -> None:
        if record.kind == "repeat":
            self.repeat_seeds[record.repeat_of or 0].remove(record.seed)
        else:
            self.share -= 1
            self.drawn -= record.kind == "search"

    def _learn(self, record: TrialRecord) -> None:
        self.ended.append(record)
        self.failures += record.outcome not in ("complete", "pruned")
        if self.rank(record) < self.rank(self.winner) and self.can_run(record.params):
            self.winner = record

    def rank(self, record: TrialRecord | None) -> tuple[float, int]:
        """Orders trials best first: by result, then by age. Those without a result come last."""
        if record is None or record.outcome != "complete" or record.value is None:
            return math.inf, 0
        return self.loss(record.value), record.number
