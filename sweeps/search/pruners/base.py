"""What the pruners share: who is compared with whom, where, and when not at all."""

import bisect
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable

from sweeps.core.trial import TrialRecord
from sweeps.definition.ranking import is_evidence
from sweeps.definition.sweep import Sweep
from sweeps.search.pruners.progress import Standing, TrialProgress, Unit, every_rung, unit_of


class Peers:
    """The sorted values of a group's trials at each rung."""

    def __init__(self) -> None:
        self._values: dict[Hashable, list[float]] = defaultdict(list)

    def at(self, track: TrialProgress, rung: float, bracket: int = 0) -> list[float]:
        return self._values[track.group, track.unit, rung, bracket]

    def add(self, track: TrialProgress, rung: float, value: float, bracket: int = 0) -> None:
        bisect.insort(self.at(track, rung, bracket), value)

    def remove(self, track: TrialProgress, rung: float, value: float, bracket: int = 0) -> None:
        values = self.at(track, rung, bracket)
        del values[bisect.bisect_left(values, value)]


class Pruner(ABC):
    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self._tracks: dict[int, TrialProgress] = {}
        self._run_lengths: dict[Hashable, float] = {}

    @abstractmethod
    def is_hopeless(self, track: TrialProgress, passed: list[Standing]) -> bool:
        """Whether to stop a trial that may be stopped. `passed` are the rungs that it reached just now."""

    def rung_after(self, track: TrialProgress, distance: float) -> float:
        return every_rung(distance)

    def unit_for(self, record: TrialRecord) -> Unit | None:
        return unit_of(record.curve, ended=record.outcome is not None)

    def on_rung(self, track: TrialProgress, standing: Standing) -> None:  # noqa: B027
        """A trial has reached a rung."""

    def on_end(self, track: TrialProgress, record: TrialRecord) -> None:  # noqa: B027
        """A trial has ended."""

    def on_withdrawal(self, track: TrialProgress) -> None:  # noqa: B027
        """A curve no longer counts: it will be run again, or was not the objective's."""

    def run_length(self, track: TrialProgress) -> float | None:
        """How far a whole run goes: the furthest that a complete trial went, in this group if there is one."""
        return self._run_lengths.get((track.unit, track.group)) or self._run_lengths.get(track.unit)

    def judge(self, record: TrialRecord, may_stop: bool) -> bool:
        track, passed = self._follow(record)
        if track is None or not track.standings or not may_stop:
            return False
        run_length = self.run_length(track)
        # At its last value a trial has nothing left to save, and a result to lose.
        if track.epochs < (self.sweep.pruner.grace or 0) or track.distance == run_length:
            return False
        return track.standings[-1].rung > track.warmup_ends(run_length) + 1e-9 and self.is_hopeless(track, passed)

    def finish(self, record: TrialRecord) -> None:
        track, _ = self._follow(record)
        if track is None or record.outcome == "paused":
            return
        del self._tracks[record.number]
        if not is_evidence(record):
            self.on_withdrawal(track)
            return
        if record.outcome == "complete" and track.distance > 0:
            for key in (track.unit, (track.unit, track.group)):
                self._run_lengths[key] = max(self._run_lengths.get(key, 0), track.distance)
        self.on_end(track, record)

    def _follow(self, record: TrialRecord) -> tuple[TrialProgress | None, list[Standing]]:
        if record.number in self._tracks and not self._tracks[record.number].follows(record.curve):
            self.on_withdrawal(self._tracks.pop(record.number))
        if record.number not in self._tracks:
            unit = self.unit_for(record)
            if unit is None:
                return None, []
            self._tracks[record.number] = TrialProgress(
                self.sweep, record, unit, lambda far: self.rung_after(track, far)
            )
        track = self._tracks[record.number]
        passed = track.advance(record.curve)
        for standing in passed:
            self.on_rung(track, standing)
        return track, passed


class PeerPruner(Pruner):
    """Ranks a trial among all that have reached the same rung, whether they are running, pruned or complete."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self._peers = Peers()

    def bracket(self, track: TrialProgress) -> int:
        return 0

    def peers_at(self, track: TrialProgress, rung: float) -> list[float]:
        """Best first, with the trial's own score among them."""
        return self._peers.at(track, rung, self.bracket(track))

    def on_rung(self, track: TrialProgress, standing: Standing) -> None:
        self._peers.add(track, standing.rung, standing.value, self.bracket(track))

    def on_withdrawal(self, track: TrialProgress) -> None:
        for standing in track.standings:
            self._peers.remove(track, standing.rung, standing.value, self.bracket(track))
