"""`pruner: auto`: the next stretch of training goes to the trial, old or new, that promises most for its cost."""

import logging
import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from sweeps.core.trial import Proposal, TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group
from sweeps.search.pruners.base import Pruner
from sweeps.search.pruners.progress import Standing, TrialProgress

if TYPE_CHECKING:
    from sweeps.search.model.forecast import Forecast, Prospect

log = logging.getLogger(__name__)

SMALLEST_CHANCE = 0.002  # of beating the winner, for which a trial is finished when no new one can take its place
PLENTY = 2000  # settings; with fewer to try, each is worth more than the time that it takes
# A new trial must promise this many times as much as a begun one: its promise is the largest of many uncertain ones.
PREFERENCE, CAUTION = 1.5, 4.0  # the second where a stopped trial cannot come back
LIKELY = 0.5  # a trial with this chance of winning goes on
FEW = 100  # settings; with no more to try, and no way to pause, keeping the winner comes first
FEWEST_FINISHED = 4  # then this many must show how far early ranks hold before any trial stops
FIRST_JUDGED = 0.15  # of a run, likewise: a wild start proves little
MOST_PAUSED = 32  # in a group; each holds a checkpoint


class AutoPruner(Pruner):
    def __init__(self, sweep: Sweep, forecast: Callable[[Hashable], "Forecast"]) -> None:
        super().__init__(sweep)
        self._saw_restart = False
        self._finished = 0
        self.settings = math.inf  # how many each group can try in all
        self._forecast = forecast
        self._judged: dict[int, int] = {}  # the last rung at which each running trial was
        self._given_up: set[int] = set()
        self._in_space: set[int] = set()
        self._closing: set[Group] = set()  # groups that can start nothing new

    @property
    def pauses(self) -> bool:
        return self.sweep.resume is not None and not self._saw_restart

    def may_resume(self, group: Group, record: TrialRecord) -> bool:
        if record.number not in self._in_space and group.holds(record.params):
            self._in_space.add(record.number)
        return self.sweep.resume is not None and record.number in self._in_space and record.number not in self._given_up

    def first_stop(self, group: Group) -> int | None:
        is_sheltered = self.sweep.pruner.grace or "warmup" in self.sweep.roles  # only its curve shows for how long
        if not self.pauses or is_sheltered or not (group.winner and group.winner.curve):
            return None
        return self._forecast(group.key).next_stop(None)

    def take_up(self, group: Group, is_closing: bool) -> Proposal | None:
        """The paused trial that is a better use of a slot than a new one, if there is one."""
        (self._closing.add if is_closing else self._closing.discard)(group)
        waiting = [record for record in group.paused.values() if record.number not in self._given_up]
        if not waiting or self.sweep.resume is None:
            return None
        forecast = self._forecast(group.key)
        ranked = sorted(zip(forecast.prospects(group, waiting), waiting, strict=True), key=lambda pair: -pair[0].worth)
        self._given_up.update(record.number for _, record in ranked[MOST_PAUSED:])
        bar = self._bar(group)
        for prospect, record in ranked[:MOST_PAUSED]:
            if self._deserves(group, prospect, bar) and self.may_resume(group, record):
                log.debug("trial %d goes on: %s, against %.3g for a new one", record.number, prospect, bar)
                self._judged[record.number] = forecast.rungs_passed(record)
                may_lag = self.pauses and group.winner and prospect.chance < LIKELY
                stop_at = forecast.next_stop(record) if may_lag else None
                return Proposal(dict(record.params), record.kind, record.seed, resumes=record.number, stop_at=stop_at)
        return None

    def finish(self, record: TrialRecord) -> None:
        self._saw_restart |= record.restarted
        self._finished += record.outcome == "complete"
        if record.outcome != "paused":
            self._judged.pop(record.number, None)
            self._given_up.discard(record.number)
            self._in_space.discard(record.number)
        super().finish(record)

    def judge(self, record: TrialRecord, may_stop: bool) -> bool:
        return super().judge(record, may_stop and not record.stop_at)  # else its worker will pause it

    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        if not passed or (length := self.run_length(track)) is None:
            return False
        forecast, record = self._forecast(track.group), track.record
        group, rung = forecast.group_of(record), forecast.rungs_passed(record)
        if rung <= self._judged.get(record.number, 0) or group.winner is None:
            return False
        self._judged[record.number] = rung
        if track.standings[-1].recent == math.inf:
            return True
        is_early = self._finished < FEWEST_FINISHED or track.distance < FIRST_JUDGED * length
        if is_early and self.settings <= FEW and not self.pauses:
            return False
        [prospect], bar = forecast.prospects(group, [record]), self._bar(group)
        log.debug("trial %d at rung %d: %s, against %.3g for a new one", record.number, rung, prospect, bar)
        return not self._deserves(group, prospect, bar)

    def _bar(self, group: Group) -> float:
        if group in self._closing:
            return math.inf
        return self._forecast(group.key).worth_of_new(group) / (PREFERENCE if self.pauses else CAUTION)

    def _deserves(self, group: Group, prospect: "Prospect", bar: float) -> bool:
        if self.pauses and group not in self._closing:  # the others can wait for the end
            return prospect.worth >= bar or prospect.chance >= LIKELY
        is_last_chance = self.settings <= FEW or group in self._closing
        enough = SMALLEST_CHANCE if is_last_chance else self.settings / PLENTY
        # Where the winner was a slow starter, being as slow as it was is no fault.
        is_spared = prospect.leads or (prospect.keeps_pace and is_last_chance)
        return prospect.worth >= bar or prospect.chance >= enough or is_spared
