"""Keeps the status up to date, audits the sweep as it goes, and tells the user's `notify` command."""

import subprocess
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from sweeps.analysis.best import best_per_group
from sweeps.analysis.doubts import Doubt, find_doubts
from sweeps.controller.budget import BudgetTracker
from sweeps.controller.status import Callback, Status, Tally
from sweeps.core.strict_json import dumps
from sweeps.core.trial import TrialRecord
from sweeps.search.schedulers.base import Scheduler
from sweeps.store import StoredSweep

ALWAYS_REVIEWED = 32  # trials, up to which each one's end brings a review
REVIEW_SHARE = 0.03  # of the controller's time, after that
NOTIFY_SECONDS = 60
SAVE_SECONDS = 5  # for the time left


class Reporter:
    def __init__(self, stored: Callable[[], StoredSweep], callback: Callback) -> None:
        self._stored, self._callback = stored, callback
        self.tally = Tally(stored().records)
        self.doubts: list[Doubt] = []
        self._best: list[tuple[TrialRecord, float]] = []
        self._told: set[str] = set()
        self.has_news = False  # a trial of this invocation has ended
        self._is_stale = True
        self._next_review = 0.0
        self._saved: object = None
        self._notifiers: list[threading.Thread] = []

    def changed(self, record: TrialRecord) -> None:
        self.tally.add(record)
        if record.outcome is not None:
            self._is_stale = self.has_news = True

    def recount(self) -> None:
        self.tally, self._is_stale = Tally(self._stored().records), True

    @property
    def is_due(self) -> bool:
        is_small = self.tally.done + len(self.tally.paused) <= ALWAYS_REVIEWED
        return self._is_stale and (is_small or time.monotonic() >= self._next_review)

    def review(self, finished: bool = False) -> list[Doubt]:
        """Reads every trial. Returns the doubts of a kind that is new."""
        began, stored = time.monotonic(), self._stored()
        self.doubts = find_doubts(stored.sweep, stored.records, finished)
        self._best = [(best.record, best.value) for best in best_per_group(stored.sweep, stored.records)]
        self._is_stale, self._next_review = False, began + (time.monotonic() - began) / REVIEW_SHARE
        new = [doubt for doubt in self.doubts if doubt.kind not in self._told]
        self._told.update(doubt.kind for doubt in new)
        return new

    def status(
        self, scheduler: Scheduler, budget: BudgetTracker, running: Collection[TrialRecord], now: float, **more: Any
    ) -> Status:
        stored, tally, planned = self._stored(), self.tally, scheduler.planned()
        return Status(
            name=stored.name,
            metric=stored.series or stored.sweep.objective.metric,
            done=tally.done,
            planned=planned,
            outcomes=tally.outcomes(len(running)),
            seconds_left=tally.seconds_left(planned, running, budget.seconds_left, now)
            if more["state"] == "running"
            else None,
            typical_seconds=budget.typical_seconds(),
            outlook=scheduler.outlook(),
            doubts=self.doubts,
            running=list(running),
            best=self._best,
            failures=list(tally.failures),
            **more,
        )

    def save(self, status: Status, journal_size: int) -> None:
        """Only for news, since a shared file system has other things to do."""
        news = journal_size, status.waiting, status.doubts, status.best, int(status.updated // SAVE_SECONDS)
        if news != self._saved:
            self._saved = news
            status.save(self._stored().folder)

    def notify(self, command: Sequence[str], status: Status) -> None:
        """In the background, so that a slow command holds up no trial."""

        def run() -> None:
            try:
                done = subprocess.run(
                    command,
                    input=dumps(status.to_json(), indent=2) + "\n",
                    cwd=self._stored().sweep.workdir,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=NOTIFY_SECONDS,
                    start_new_session=True,  # Ctrl-C is one of the endings that it reports
                )
            except subprocess.TimeoutExpired:
                self._callback.warn(f"notify was ended after {NOTIFY_SECONDS} s")
            except OSError as error:
                self._callback.warn(f"notify did not start: {error}")
            else:
                if done.returncode:
                    self._callback.warn(f"notify exited with status {done.returncode}: {done.stderr.strip()[-300:]}")

        if command:
            self._notifiers.append(threading.Thread(target=run, name="sweep-notify"))
            self._notifiers[-1].start()

    def close(self) -> None:
        for thread in self._notifiers:
            thread.join()


def status_of(stored: StoredSweep) -> Status:
    """From the journal, for a sweep whose `status.json` is missing or out of date."""
    from sweeps.search import Search

    reporter, is_over = Reporter(lambda: stored, Callback()), not stored.running and stored.ending == "finished"
    reporter.review(finished=is_over)
    return reporter.status(
        Search(stored.sweep, stored.records),
        BudgetTracker(stored.sweep.budget, stored.records),
        [record for record in stored.records if record.outcome is None],
        time.time(),
        state="running" if stored.running else "finished" if is_over else "stopped",
    )
