"""Keeps a served page up to date. Progress and rows cost what is new; findings are worked out in the background."""

import logging
import math
import secrets
import threading
import time
from dataclasses import replace
from typing import Any

from sweeps.analysis.findings import Findings
from sweeps.controller.reporter import status_of
from sweeps.controller.status import Status, Tally
from sweeps.core.trial import TrialRecord
from sweeps.result import findings_of
from sweeps.store import StoredSweep
from sweeps.store.combined import SharedFollower, is_settled
from sweeps.ui.report import page
from sweeps.ui.web.trials import SERVED_LOG_BYTES, SERVED_POINTS, TrialViews

_log = logging.getLogger(__name__)

FINDINGS_SHARE = 0.3  # of the time, at most, for which they keep a core busy; a new leader does not wait


class LiveReport:
    """Of one edition of a sweep: an edit or a fresh start takes a new one."""

    def __init__(self, follower: SharedFollower) -> None:
        self._follower = follower
        self.edition, self._stored = follower.latest()
        self._id = secrets.token_hex(4)  # a page that names another gets everything afresh
        self._views = TrialViews(self._stored)
        self._lock, self._analysing = threading.Lock(), threading.Lock()
        self._revision = 0
        self._seen: list[tuple[TrialRecord, bool]] = []  # each trial, and whether it was superseded
        self._rows: list[tuple[int, dict[str, Any]]] = []  # with the revision in which each changed
        self._outcomes_changed = 0  # the revision at which the findings last went out of date
        self._status: Status | None = None
        self._tally: tuple[StoredSweep, Tally] | None = None
        self._findings: tuple[int, Findings] | None = None
        self._analysis: dict[str, Any] = {"revision": -1}
        self._next_analysis = 0.0
        self._lowest_loss, self._has_new_leader = math.inf, False

    def page(self, dashboard: str) -> str:
        self._catch_up()
        with self._analysing:
            if self._is_due or self._analysis["revision"] < 0:
                self._analyse()
        return page.whole_page(self._stored, self.changes(), dashboard)

    def changes(self, known: str = "", rows: int = -1, findings: int = -1) -> dict[str, Any]:
        """What a page lacks that has these revisions of the report called `known`."""
        self._catch_up()
        if self._is_due and self._analysing.acquire(blocking=False):
            threading.Thread(target=self._analyse_and_release, daemon=True).start()
        update: dict[str, Any] = {"id": self._id}
        if known != self._id:
            rows, findings, update["columns"] = -1, -1, self._views.columns()
        with self._lock:
            stored, update["revision"] = self._stored, self._revision
            update["rows"] = [row for revision, row in self._rows if revision > rows]
        if (analysis := self._analysis)["revision"] > findings:
            update["findings"] = analysis
        return update | page.status_update(stored, self._status_of(stored), self._views)

    def findings(self) -> Findings:
        """The same object until a trial ends, so that each part is worked out once."""
        self._catch_up()
        return self._dated_findings()[1]

    def saved_page(self) -> str:
        self._catch_up()
        return page.render_page(self._stored, findings_of(self._stored))

    def details(self, number: int) -> dict[str, Any]:
        return self._views.details(self._stored.records[number], page.series_of(self._stored), SERVED_POINTS)

    def log(self, number: int) -> dict[str, Any]:
        return self._views.log(self._stored.records[number], SERVED_LOG_BYTES)

    @property
    def _is_due(self) -> bool:
        is_stale = self._analysis["revision"] < self._outcomes_changed
        return is_stale and (self._has_new_leader or time.monotonic() >= self._next_analysis)

    def _catch_up(self) -> None:
        with self._lock:
            edition, stored = self._follower.latest()
            if edition != self.edition or (stored is self._stored and self._revision):
                return
            self._revision += 1
            is_news = (stored.running, stored.ending) != (self._stored.running, self._stored.ending)
            for number, record in enumerate(stored.records):
                if number == len(self._rows):
                    self._rows.append((0, {"outcome": "running"}))
                elif is_settled(record, *self._seen[number]):
                    continue
                if (row := self._views.row(record)) != (old := self._rows[number][1]):
                    self._rows[number] = self._revision, row
                    is_news |= (row["outcome"], row.get("cause")) != (old["outcome"], old.get("cause"))
                if record.value is not None and (loss := stored.sweep.objective.loss(record.value)) < self._lowest_loss:
                    self._lowest_loss, self._has_new_leader = loss, True
            self._stored, self._seen = stored, [(record, record.superseded) for record in stored.records]
            if is_news:
                self._outcomes_changed = self._revision

    def _status_of(self, stored: StoredSweep) -> Status:
        """The counts are the journal's, as a busy or killed controller does not keep its own file up to date."""
        self._status = status = Status.saved(stored.folder) or self._status or status_of(stored)
        if not (self._tally and self._tally[0] is stored):
            self._tally = stored, Tally(stored.records)
        tally, running = self._tally[1], sum(record.outcome is None for record in stored.records)
        status = replace(status, done=tally.done, outcomes=tally.outcomes(running))
        if stored.running:
            return replace(status, state="running")
        return replace(status, state="finished" if stored.ending == "finished" else "stopped", seconds_left=None)

    def _dated_findings(self) -> tuple[int, Findings, StoredSweep]:
        with self._lock:
            if not self._findings or self._findings[0] != self._outcomes_changed:
                self._findings = self._outcomes_changed, findings_of(self._stored)
            return *self._findings, self._stored

    def _analyse(self) -> None:
        self._has_new_leader = False
        began, (revision, findings, stored) = time.thread_time(), self._dated_findings()
        try:
            self._analysis = page.findings_update(stored, findings, self._views) | {"revision": revision}
        finally:
            seconds = time.thread_time() - began
            _log.debug("findings of %d trials took %.2f s", len(stored.records), seconds)
            is_first = self._next_analysis == 0  # its time went on imports
            self._next_analysis = time.monotonic() + (0 if is_first else seconds * (1 / FINDINGS_SHARE - 1))

    def _analyse_and_release(self) -> None:
        try:
            self._analyse()
        finally:
            self._analysing.release()
