"""One value of the compared keys: its part of the space, and its trials so far."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from sweeps.core.trial import Proposal, TrialRecord
from sweeps.definition import ranking
from sweeps.definition.space import Choice, Searched, Space
from sweeps.definition.sweep import Sweep
from sweeps.search.gains import Gains
from sweeps.search.seeds import Seeds

Params = dict[str, Any]


class Group:
    def __init__(self, sweep: Sweep, index: int, compared: Params, seeds: Seeds, prunes: bool) -> None:
        self.sweep = sweep
        self.index = index
        self.key = sweep.group_of(compared)
        self.compared = compared
        self.seeds = seeds
        searched = sweep.space.searched
        self.free: dict[str, Searched] = {k: p for k, p in searched.items() if k not in (*sweep.compare, *seeds.keys)}
        self._any_values = {key: parameter.from_unit(0) for key, parameter in searched.items()} | seeds.values(0)
        self._prunes = prunes

        self.share = 0  # trials that cost budget, running ones too, but not repeats
        self.drawn = 0  # the search trials among them
        self.failures = 0
        self.running: dict[int, TrialRecord] = {}  # all but repeats
        self.paused: dict[int, TrialRecord] = {}
        self.ended: list[TrialRecord] = []  # a record for each setting, with its seeds' means; only ever appended to
        self.tried: set[Hashable] = set()
        self.repeat_seeds: dict[Hashable, list[int]] = defaultdict(list)  # by setting
        self.gains = Gains(sweep)
        self.exhausted = False
        self._open: dict[Hashable, dict[Hashable, TrialRecord]] = {}  # the runs of settings that have more to come
        self._counted: set[int] = set()  # paused trials that `gains` has counted
        self._results: list[TrialRecord] = []
        self._finalists: list[TrialRecord] | None = []

    @property
    def total(self) -> int:
        return self.share + sum(map(len, self.repeat_seeds.values()))

    @property
    def winner(self) -> TrialRecord | None:
        return next(iter(self.gains.front), None)

    @property
    def is_searching(self) -> bool:
        return not (self.exhausted or self.gains.is_out_of_patience)

    def rank(self, record: TrialRecord) -> tuple[float, int]:
        """Orders trials by their result, then by age. Those without a result come last."""
        return (self.sweep.objective.loss(record.value), record.number) if ranking.has_result(record) else (math.inf, 0)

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

    def setting(self, params: Params) -> Hashable:
        return ranking.setting_id(params, self.seeds.keys)

    def is_new(self, params: Params) -> bool:
        return self.setting(params) not in self.tried

    def cells(self) -> Iterator[Params]:
        """This group's settings in a finite space, without walking through the other groups' cells."""
        space = self.sweep.space
        parameters = dict(space.parameters)
        for key, value in (self.compared | self.seeds.values(0)).items():
            if key in space.searched:
                parameters[key] = Choice(choices=(value,), when=parameters[key].when)
        cells = Space(parameters=parameters, constraints=space.constraints).cells()
        return (cell for cell in cells if self.sweep.group_of(cell) == self.key)

    def begin(self, record: TrialRecord) -> None:
        if record.kind == "repeat":
            self.repeat_seeds[self.setting(record.params)].append(record.seed)
        elif record.kind != "imported":
            self.running[record.number] = record
            if self.paused.pop(record.number, None):
                return
            self.share += 1
            self.drawn += record.kind == "search"
            self.tried.add(setting := self.setting(record.params))
            if self.seeds.count > 1:
                self._open.setdefault(setting, {})[self.seeds.mark(record.params, record.seed)] = record

    def end(self, record: TrialRecord) -> None:
        self.running.pop(record.number, None)
        self.paused.pop(record.number, None)
        if record.kind == "repeat":
            if not record.costs_budget:
                self.repeat_seeds[self.setting(record.params)].remove(record.seed)
        elif record.kind != "imported" and not record.costs_budget:
            self.share -= 1
            self.drawn -= record.kind == "search"
        elif record.outcome == "paused":
            self.paused[record.number] = record
            if record.number not in self._counted:
                self._counted.add(record.number)
                self.gains.count()
        elif record.kind == "imported" or (setting := self.setting(record.params)) not in self._open:
            self._learn([record])
        elif not self._missing(runs := self._open[setting]) and all(map(_is_over, runs.values())):
            self._learn(list(self._open.pop(setting).values()))

    def leads(self, record: TrialRecord) -> bool:
        """Whether it is its setting's first run. Stopping a later one would leave a mean of the lucky seeds."""
        runs = self._open.get(self.setting(record.params)) if self._open else None
        return not runs or (len(runs) == 1 and next(iter(runs.values())).number == record.number)

    def runs_owed(self) -> int:
        """How many more seeds the begun settings may need. Of the paused ones, one is expected to finish."""
        waiting = [len(self._missing(runs)) for runs in self._open.values() if _first(runs).outcome != "paused"]
        return sum(waiting) + (self.seeds.count - 1) * bool(self.paused)

    def next_seed(self) -> Proposal | None:
        """Where trials are pruned, the other seeds wait until the first has come through."""
        firsts = [(_first(runs), runs) for runs in self._open.values()]
        for first, runs in sorted(firsts, key=lambda pair: self.rank(pair[0])):
            if (_is_over(first) or not (self._prunes and first.kind == "search")) and (missing := self._missing(runs)):
                return Proposal(missing[0][0], first.kind, missing[0][1], first.baseline)
        return None

    def finalists(self) -> list[TrialRecord]:
        if self._finalists is None:
            self._finalists = [setting.record for setting in ranking.finalists(self.sweep, self._results)]
        return self._finalists

    def _missing(self, runs: dict[Hashable, TrialRecord]) -> list[tuple[Params, int]]:
        first = _first(runs)
        # A grid runs every cell. Elsewhere, a setting whose first run failed is not worth more.
        is_spared = ranking.has_failed(first) and self.sweep.sampler.kind != "grid"
        if is_spared or first.outcome in ("pruned", "cancelled") or not self.can_run(first.params):
            return []
        wanted = (self.seeds.run(first.params, run) for run in range(self.seeds.count))
        return [run for run in wanted if self.seeds.mark(*run) not in runs]

    def _learn(self, runs: list[TrialRecord]) -> None:
        if not (runs := list(filter(ranking.is_evidence, runs))):
            return
        record = next(filter(ranking.has_failed, runs), runs[0])
        if len(runs) > 1 and all(map(ranking.has_result, runs)):
            means = ranking.mean_metrics(self.sweep, runs)
            record = replace(record, value=means.pop(self.sweep.objective.metric), values=means)
        self.ended.append(record)
        self.failures += ranking.has_failed(record)
        if record.kind != "imported" and record.number not in self._counted:
            self.gains.count()
        self._counted.discard(record.number)
        if any(map(ranking.has_result, runs)) and self.can_run(record.params):
            self._results += runs
            self._finalists = None
            if ranking.has_result(record):
                self.gains.offer(record, runs)


def _first(runs: dict[Hashable, TrialRecord]) -> TrialRecord:
    return next(iter(runs.values()))


def _is_over(record: TrialRecord) -> bool:
    return record.outcome not in (None, "paused") and record.costs_budget
