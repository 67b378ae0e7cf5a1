"""Fresh runs of each group's best settings, and the budget that is kept back for them."""

import itertools
from collections.abc import Sequence

from sweeps.core.trial import Proposal, TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group
from sweeps.search.seeds import Seeds


class Repeats:
    def __init__(self, sweep: Sweep, groups: int, seeds: Seeds) -> None:
        self._seeds = seeds
        self._each = sweep.repeats
        if sweep.budget.trials is not None:
            # Repeats give way when the budget would otherwise leave a group nothing to repeat.
            room = sweep.budget.trials // max(groups, 1) // sweep.finalists - seeds.count
            self._each = max(0, min(self._each, room))
        self.reserve = self._each * sweep.finalists  # for one group

    def owed(self, group: Group) -> int:
        """How many repeats the group may yet need if it searches no further."""
        if group.running or group.paused or not self.reserve:
            return self.reserve
        return self._lacking(group)

    def leaving_room(self, turn: list[Group], groups: Sequence[Group], left: float) -> list[Group]:
        """Those of `turn` that can try another setting. It may win, so the group's whole reserve is needed again."""
        if self.reserve * len(groups) <= left:
            return turn
        owed = {group: self.owed(group) for group in groups}
        total = sum(owed.values())
        return [group for group in turn if total - owed[group] + self.reserve <= left]

    def next(self, groups: Sequence[Group]) -> Proposal | None:
        ready = [group for group in groups if self.reserve and not group.running and self._lacking(group)]
        return self.next_in(max(ready, key=self._lacking)) if ready else None

    def next_in(self, group: Group) -> Proposal:
        """The finalists take turns, on the same fresh seeds."""
        finalist = min(group.finalists(), key=lambda record: len(_seeds_of(group, record)))
        used = {finalist.seed, *_seeds_of(group, finalist)}
        runs = (self._seeds.run(finalist.params, run) for run in itertools.count(self._seeds.count))
        params, seed = next(run for run in runs if run[1] not in used)
        return Proposal(params, "repeat", seed, repeat_of=finalist.number)

    def _lacking(self, group: Group) -> int:
        return sum(max(0, self._each - len(_seeds_of(group, record))) for record in group.finalists())


def _seeds_of(group: Group, finalist: TrialRecord) -> list[int]:
    return group.repeat_seeds[group.setting(finalist.params)]
