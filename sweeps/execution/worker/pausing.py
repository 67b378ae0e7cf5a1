"""Finds the moment at which a trainer can be ended without losing its last epoch or tearing its checkpoint.

Some trainers save and then print the objective, and can be ended at once. Most print and then save, and die on TERM.
The order shows in the files: the first sort has saved by the time of its first value.
"""

import logging
import os
import time

from sweeps.core.job import Job
from sweeps.execution import processes
from sweeps.execution.worker.checkpoints import is_draft, kind_of, saved_files
from sweeps.execution.worker.supervisor import Spawned

log = logging.getLogger(__name__)

_SLACK = 0.015  # seconds: file times come from a coarser clock, and a line takes time to reach us
_PATIENCE = (0.5, 5.0)  # the least and the most seconds without a write after which no save is under way


class SaveWatch:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._started = self._before = self._last = time.time()  # the last two values were printed then
        self._values = 0
        self._saved_first: set[str] = set()  # the kinds of file that were written before the first value
        self._known = self._kinds(self._times(), 0)  # the kinds of file that an earlier save is known to have had
        self._waiting_since: tuple[float, int] | None = None

    def note_value(self, printed_at: float) -> None:
        if not self._values:
            self._saved_first = self._kinds(self._times(), self._started - _SLACK, printed_at)
        elif self._values == 1:
            self._known |= self._kinds(self._times(), 0)
        self._values += 1
        self._before, self._last = self._last, printed_at

    def freeze_between_saves(self, spawned: Spawned) -> set[int] | None:
        """The trainer's processes, stopped where ending them does no harm. None: ask again soon.

        After `Job.grace` it waits no longer, and answers with no processes.
        """
        self._waiting_since = self._waiting_since or (time.time(), self._values)
        if time.time() - self._waiting_since[0] > self._job.grace:
            log.debug("trial %d still seems to be saving after its grace", self._job.number)
            return set()
        if not self._has_saved(times := self._times(), overshoot=self._values - self._waiting_since[1]):
            return None
        tree = processes.freeze(spawned.pid, spawned.supervisor)
        recent = {os.path.realpath(path) for path, at in times.items() if time.time() - at < _PATIENCE[1]}
        if self._times() == times and not recent & processes.files_being_written(tree):
            return tree
        processes.thaw(spawned.pid, tree)
        return None

    def _has_saved(self, times: dict[str, float], overshoot: int) -> bool:
        newest = max(times, key=times.__getitem__, default="")
        written = times.get(newest, 0)
        patience = min(max((self._last - self._before) / 2, _PATIENCE[0]), _PATIENCE[1])
        if overshoot > 2 or time.time() - max(written, self._last) > patience:
            return True
        begun = written > self._last + _SLACK
        if self._values <= 1:
            # A config written at the start looks like an early save, so only one in the very instant counts.
            if abs(written - self._last) < _SLACK and os.path.dirname(newest) == self._job.folder:
                return True
            usual = self._known
        else:
            self._known |= self._kinds(times, 0, self._last)
            usual = self._known & self._kinds(times, self._before - _SLACK)
        slack = min(_SLACK, (self._last - self._before) / 2)
        if to_come := usual - self._saved_first:
            return to_come <= self._kinds(times, self._last - slack) and not is_draft(newest)
        # It saves first, or not at every value. A save that has begun since belongs to the next value.
        return not begun and (overshoot > 0 or (self._values > 1 and written > self._before + slack))

    def _times(self) -> dict[str, float]:
        return {path: status.st_mtime for path, status in saved_files(self._job).items()}

    @staticmethod
    def _kinds(times: dict[str, float], since: float, until: float = float("inf")) -> set[str]:
        return {kind_of(path) for path, at in times.items() if since < at <= until and not is_draft(path)}
