"""Tells a machine's fault from a setting's: after a run of failures, a setting that worked is run there again.

Such a control run is no trial. It has a folder in `checks/`, and ends once it has come further than the failures did.
"""

import logging
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sweeps.controller.launcher import Launcher
from sweeps.controller.stop_rules import StopCause
from sweeps.core.errors import SweepError
from sweeps.core.events import Finished, Progress, Started
from sweeps.core.trial import Proposal, TrialRecord
from sweeps.execution.backend import Backend
from sweeps.store import Writer
from sweeps.store.folder import CHECKS

SUSPECT_AFTER = 3  # failures in a row, in one place or in all; doubled each time that the settings were to blame
MOST_SUSPECT_AFTER = 24
MOST_MISSES = 8  # control runs that may land elsewhere before a suspicion is dropped
MOST_WAITING = 600  # seconds for a control run to start
FIRST_NUMBER = 1_000_000_000  # a trainer may name a folder after ${sweep.trial}, so no trial shares these
_FAILURES = ("crashed", "no_metric", "oom", "timeout")

_log = logging.getLogger(__name__)


class Place(NamedTuple):
    node: str
    device: str | None

    def __str__(self) -> str:
        node = self.node or "this machine"
        return node if self.device is None else f"GPU {self.device} of {node}"


@dataclass
class _Control:
    record: TrialRecord
    places: list[Place] = field(default_factory=list)  # empty until it starts
    since: float = field(default_factory=time.monotonic)


class MachineHealth:
    def __init__(self, writer: Writer, backend: Backend, launcher: Launcher, warn: Callable[[str], None]) -> None:
        self._writer, self._backend, self._launcher, self._warn = writer, backend, launcher, warn
        self.controls: dict[int, _Control] = {}
        self.set_aside: list[str] = []
        self._failures: dict[Place, list[int]] = defaultdict(list)  # since the last success there
        self._patience: dict[Place | None, int] = defaultdict(lambda: SUSPECT_AFTER)  # None: for `_in_a_row`
        self._faulty: set[Place] = set()
        self._suspect: Place | None = None
        self._in_a_row = 0  # failures since the last success anywhere
        self._misses = 0
        self._good: int | None = None  # the latest complete trial
        self._has_excused = False
        self._is_down = False
        self._is_by_node = writer.sweep.slurm is not None  # Slurm chooses the GPU, and numbers it for each job
        if not writer.series_is_provisional:
            own = (record for record in reversed(writer.records) if record.kind != "imported")
            self._good = next((record.number for record in own if record.outcome == "complete"), None)

    def finished(self, record: TrialRecord) -> None:
        if record.started_at is None or record.rivals:
            return
        for place in self._places(record.node, record.devices):
            if record.outcome in _FAILURES:
                self._failures[place].append(record.number)
                if place in self._faulty or self._is_down:
                    self._excuse(place)
            elif record.outcome in ("complete", "diverged"):
                self._failures.pop(place, None)
        self._in_a_row += record.outcome in _FAILURES
        if record.outcome == "complete":
            self._good, self._in_a_row = record.number, 0

    def give_up_waiting(self) -> None:
        """A control run may wait for ever for a node that has been taken out of service."""
        for number, control in self.controls.items():
            if not control.places and time.monotonic() > control.since + MOST_WAITING and self._suspect:
                self._backend.stop(number, "pruned")
                self._acquit(self._suspect)

    def take_excuses(self) -> bool:
        """Whether trials were excused since the last call, so that they are owed another run."""
        has_excused, self._has_excused = self._has_excused, False
        return has_excused

    def claims_slot(self) -> bool:
        """Starts a control run in the free slot if one is due. True while no trial should take the slot."""
        if any(not control.places for control in self.controls.values()):
            return not self._is_by_node  # in Slurm's queue it may wait for hours
        if self._suspect is None and not self.controls and self._good is not None:
            is_general = self._in_a_row >= self._patience[None]
            due = [
                place for place, failed in self._failures.items() if is_general or len(failed) >= self._patience[place]
            ]
            self._suspect = max(
                due, key=lambda place: (len(self._failures[place]), self._failures[place][-1]), default=None
            )
            self._misses = 0
        if self._suspect is None or any(self._suspect in control.places for control in self.controls.values()):
            return False
        if self._misses >= MOST_MISSES:
            self._acquit(self._suspect)
            return False
        self._misses += 1
        self._start_control()
        return True

    def on_event(self, event: Started | Progress | Finished) -> StopCause | None:
        control = self.controls[event.number]
        if isinstance(event, Started):
            control.places = self._places(event.node, event.devices)
            if self._suspect in control.places:
                self._stop_controls(but=event.number)
        elif isinstance(event, Progress):
            if event.points[-1].position >= self._reach():
                self._backend.stop(event.number, "pruned")
        else:
            del self.controls[event.number]
            return self._judge(control, event)
        return None

    def _places(self, node: str, devices: Sequence[str]) -> list[Place]:
        return [Place(node, device) for device in devices if not self._is_by_node] or [Place(node, None)]

    def _reach(self) -> int:
        """How many values the suspect's failures came to."""
        failed = [self._writer.records[number] for number in self._failures.get(self._suspect, ())]  # type: ignore[arg-type]
        return max((record.curve[-1].position + 1 for record in failed if record.curve), default=0)

    def _start_control(self) -> None:
        assert self._good is not None and self._suspect is not None
        good, folder = self._writer.records[self._good], self._writer.folder / CHECKS
        folder.mkdir(exist_ok=True)
        count = 1 + max((int(name) for name in os.listdir(folder) if name.isdecimal()), default=-1)
        (folder / f"{count:04d}").mkdir()
        record = TrialRecord.proposed(
            self._writer.sweep.name, FIRST_NUMBER + count, Proposal(good.params, "control", good.seed)
        )
        record = replace(record, folder=f"{CHECKS}/{count:04d}", repeat_of=good.number)
        _log.debug("checking %s with the settings of trial %d", self._suspect, good.number)
        self.controls[record.number] = _Control(record)
        self._backend.submit_at(self._launcher.job(record), self._suspect.node)

    def _stop_controls(self, but: int) -> None:
        for number in self.controls.keys() - {but}:
            self._backend.stop(number, "pruned")

    def _acquit(self, place: Place) -> None:
        self._failures.pop(place, None)
        for key in (place, None):
            self._patience[key] = min(2 * self._patience[key], MOST_SUSPECT_AFTER)
        self._suspect, self._in_a_row = None, 0

    def _judge(self, control: _Control, event: Finished) -> StopCause | None:
        folder, place = self._writer.folder / control.record.folder, self._suspect
        if event.outcome not in _FAILURES:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)  # keeps its number taken
        if place is None or place not in control.places or event.outcome == "interrupted":
            return None
        if event.outcome not in _FAILURES:
            self._acquit(place)
            return None
        self._suspect = None
        self._faulty.add(place)
        seen = (
            f"Trials keep failing on {place}, and so do the settings of trial {control.record.repeat_of}, "
            f"which worked before: {event.cause}. Its log is in {folder}."
        )
        self._excuse(place)
        if self._backend.exclude(*place):
            self.set_aside.append(str(place))
            self._warn(f"{seen} It is set aside, and those trials run again elsewhere.")
            return None
        self._is_down = True
        for other in list(self._failures):
            self._excuse(other)
        reason = f"{seen}\nThe fault is not the settings'. Mend it, then run the same command: those trials run again."
        return StopCause(reason, "stopped", at_once=False, error=SweepError)

    def _excuse(self, place: Place) -> None:
        for number in self._failures.pop(place, ()):
            if not (record := self._writer.records[number]).superseded:
                self._writer.excuse(record, f"a fault on {place}")
                self._has_excused = True
