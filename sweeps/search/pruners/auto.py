"""`pruner: auto`: the next stretch of training goes to the trial, old or new, that promises most for its cost."""

import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from sweeps.core.trial import Proposal, TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.search.groups import Group
from sweeps.search.pruners.base import Pruner
from sweeps.search.pruners.progress import Standing, TrialProgress

if TYPE_CHECKING:
    from sweeps.search.model.forecast import Forecast, Prospect

log = logging.getLogger(__name__)

SMALLEST_CHANCE = 0.03  # of beating the winner, for which a trial is finished when no new one can take its place
PLENTY = 2000  # settings; with fewer to try, each is worth more than the time that it takes
CAUTION = 2.0  # a stopped trial cannot come back, so a new one must promise this many times as much
RULE = "worth"
ETA = 3
SURE = 0.7
MOST_PAUSED = 32  # in a group; each holds a checkpoint


class AutoPruner(Pruner):
    def __init__(self, sweep: Sweep, forecast: Callable[[], "Forecast"]) -> None:
        super().__init__(sweep)
        self.saw_restart = False
        self.settings = math.inf  # how many each group can try in all
        self._forecast = forecast
        self._judged: dict[int, int] = {}  # the last rung at which each running trial was
        self._given_up: set[int] = set()
        self._in_space: set[int] = set()
        self._closing: set[Group] = set()  # groups that can start nothing new

    @property
    def pauses(self) -> bool:
        return self.sweep.resume is not None and not self.saw_restart

    def may_resume(self, group: Group, record: TrialRecord) -> bool:
        if record.number not in self._in_space and group.holds(record.params):
            self._in_space.add(record.number)
        return self.sweep.resume is not None and record.number in self._in_space and record.number not in self._given_up

    def first_stop(self, group: Group) -> int | None:
        is_sheltered = self.sweep.pruner.grace or "warmup" in self.sweep.roles  # only its curve shows for how long
        if not self.pauses or is_sheltered or not (group.winner and group.winner.curve):
            return None
        return self._forecast().next_stop(None)

    def take_up(self, group: Group, is_closing: bool) -> Proposal | None:
        """The paused trial that is a better use of a slot than a new one, if there is one."""
        (self._closing.add if is_closing else self._closing.discard)(group)
        waiting = [record for record in group.paused.values() if record.number not in self._given_up]
        if not waiting or self.sweep.resume is None:
            return None
        forecast = self._forecast()
        ranked = sorted(zip(forecast.prospects(group, waiting), waiting, strict=True), key=lambda pair: -pair[0].worth)
        self._given_up.update(record.number for _, record in ranked[MOST_PAUSED:])
        bar = self._bar(group)
        for prospect, record in (
            sorted(ranked[:MOST_PAUSED], key=lambda p: (-p[0].rung, p[0].ahead))
            if RULE != "worth" and not is_closing
            else ranked[:MOST_PAUSED]
        ):
            if self._deserves(group, prospect, bar) and self.may_resume(group, record):
                log.debug("trial %d goes on: %s, against %.3g for a new one", record.number, prospect, bar)
                stop_at = forecast.next_stop(record) if self.pauses and group.winner else None
                return Proposal(dict(record.params), record.kind, record.seed, resumes=record.number, stop_at=stop_at)
        return None

    def finish(self, record: TrialRecord) -> None:
        self.saw_restart |= record.restarted
        self._judged.pop(record.number, None)
        if record.outcome == "paused":
            self._judged[record.number] = -1
        else:
            self._given_up.discard(record.number)
        super().finish(record)

    def judge(self, record: TrialRecord, may_stop: bool) -> bool:
        self.saw_restart |= record.restarted
        self._record = record
        return super().judge(record, may_stop and not (record.stop_at and self.pauses))

    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        if not passed or self.run_length(track) is None:
            return False
        forecast, record = self._forecast(), self._record
        group, rung = forecast.group_of(record), forecast.rungs_passed(record)
        judged, self._judged[record.number] = self._judged.get(record.number, 0), rung
        # One that has just been taken up again was judged then.
        if rung <= judged or judged < 0 or group.winner is None:
            return False
        if track.standings[-1].recent == math.inf:
            return True
        [prospect], bar = forecast.prospects(group, [record]), self._bar(group)
        log.debug("trial %d at rung %d: %s, against %.3g for a new one", record.number, rung, prospect, bar)
        return not self._deserves(group, prospect, bar)

    def _bar(self, group: Group) -> float:
        if group in self._closing:
            return math.inf
        return self._forecast().worth_of_new(group) / (1 if self.pauses else CAUTION)

    def _deserves(self, group: Group, prospect: "Prospect", bar: float) -> bool:
        enough = SMALLEST_CHANCE if group in self._closing else max(self.settings / PLENTY, SMALLEST_CHANCE)
        if self.pauses and group not in self._closing:
            enough = max(enough, 0.25)  # the others can wait for the end
        # Where the winner was a slow starter, being as slow as it was is no fault.
        eta = ETA if isinstance(ETA, (int, float)) else ETA[min(prospect.rung, len(ETA) - 1)]
        top = (prospect.ahead + (1 if self.pauses else 0.5)) * eta <= prospect.peers and bar < math.inf
        rich = prospect.worth >= bar
        ok = {
            "either": top or rich,
            "worth": rich,
            "top": top,
            "sure": top or (prospect.chance > SURE and prospect.rung >= 1 and not prospect.ahead),
        }[RULE]
        return ok or prospect.chance >= enough or (prospect.keeps_pace and enough < 0.2)
