"""The one loop: ask, launch, take events, record."""

import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from sweeps.controller import fail_fast
from sweeps.controller.budget import BudgetTracker
from sweeps.controller.recorder import Scorer
from sweeps.controller.status import Callback
from sweeps.core.errors import SpecError, SweepError
from sweeps.core.events import Finished, Progress, Started
from sweeps.core.job import Job
from sweeps.core.trial import Proposal, TrialRecord
from sweeps.execution.backend import Backend
from sweeps.jobs.build import echo_warnings, make_job, possible_needs
from sweeps.jobs.loaded import LoadedSweep
from sweeps.search import Search
from sweeps.store import Writer
from sweeps.store.changes import ambiguity
from sweeps.store.cleaning import Cleaner
from sweeps.store.reader import Ending

POLL_SECONDS = 0.2
MAX_WARNINGS = 20
USUAL_MIN_FREE = 200_000_000  # bytes


@dataclass(frozen=True)
class StopCause:
    """Why no more trials start."""

    reason: str
    ending: Ending
    at_once: bool = True  # otherwise the running trials finish
    error: type[Exception] | None = None


class Controller:
    def __init__(
        self,
        loaded: LoadedSweep,
        writer: Writer,
        backend: Backend,
        search: Search | None = None,
        callback: Callback | None = None,
        stop_requested: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.sweep = loaded.sweep
        self.writer = writer
        self.search = search or Search(self.sweep, writer.records)
        self.limits = BudgetTracker(self.sweep.budget, writer.records)
        self.running: dict[int, TrialRecord] = {}
        self.stop: StopCause | None = None
        self._loaded = loaded
        self._backend = backend
        self._callback = callback or Callback()
        self._stop_requested = stop_requested
        self._cleaner = Cleaner(writer.folder, self.sweep, writer.records)
        self._scorer = Scorer(writer, self._callback.warn)
        self._pruned: set[int] = set()
        self._warned: set[str] = set()
        self._last_result = -1  # the highest number of a trial that has one
        self._first_number = len(writer.records)  # of this invocation
        for record in writer.records:
            self._notice_result(record)

    def check_cluster(self) -> None:
        """Wait for the cluster, and refuse a sweep that it could never run or never finish."""
        has_gpus, budget = self._backend.has_gpus, self.sweep.budget
        self._backend.expect(possible_needs(self.sweep, has_gpus))
        if budget.gpu_hours is not None and not has_gpus and budget.time is None and self.search.planned() is None:
            raise SpecError("budget.gpu_hours would never run out: there is no GPU here. Add budget.trials or time.")

    def run(self) -> None:
        self._callback.sweep_started(self)
        self.writer.set_ending("stopped")
        while True:
            self._check_limits()
            self._fill_slots()
            if self.stop and not self.running:
                break
            for event in self._backend.events(POLL_SECONDS):
                if isinstance(event, Started):
                    self._on_started(event)
                elif isinstance(event, Progress):
                    self._on_progress(event)
                elif isinstance(event, Finished):
                    self._on_finished(event)
            self.writer.sync()
            self._callback.refresh()
        self._conclude(self.stop)

    def _check_limits(self) -> None:
        if reason := self._stop_requested():
            self._stop(StopCause(reason, "stopped"))
        elif budget := self.limits.spent(self.running.values()):
            self._stop(StopCause(f"{budget} is spent", "finished"))

    def _stop(self, stop: StopCause) -> None:
        if self.stop is not None and (self.stop.at_once or not (stop.at_once or stop.error)):
            return
        self.stop = stop
        if stop.at_once:
            for number in self.running:
                self._backend.stop(number, "interrupted")

    def _fill_slots(self) -> None:
        while self.stop is None and self._backend.has_room():
            affordable = self.limits.affordable(self.running.values())
            if affordable == 0:
                if not self.running:
                    self._stop(StopCause("another trial would not fit in the budget", "finished"))
                return
            if shortage := self._disk_shortage():
                if not self.running:  # a trial that ends may free space
                    self._stop(StopCause(shortage, "stopped", error=SweepError))
                return
            proposal = self.search.propose(affordable)
            if proposal is None:
                if not self.running:
                    self._stop(StopCause("", "finished"))
                return
            # After an accepted change, the earlier results do not show that the command works.
            is_unproven = self.writer.series_is_provisional and 0 <= self._last_result < self._first_number
            if is_unproven and (failures := fail_fast.first_failures(self.writer.records, self._first_number)):
                self._stop(self._broken_by(failures))
                return
            self._launch(proposal)

    def _disk_shortage(self) -> str | None:
        size, _, free = shutil.disk_usage(self.writer.folder)
        least = self.sweep.disk.min_free
        if least is None:
            least = min(USUAL_MIN_FREE, size // 20)
        if free >= least and not self.writer.journal.ran_out_of_space:
            return None
        return (
            f"The disk of {self.writer.folder} has {free / 1e6:,.0f} MB free, and no trial starts below "
            f"{least / 1e6:,.0f} MB (disk.min_free). Free some space, then run the same command to continue."
        )

    def _launch(self, proposal: Proposal) -> None:
        record = TrialRecord.proposed(self.sweep.name, self.writer.next_number, proposal)
        resume = False
        if proposal.retry_of is not None:
            earlier = self.writer.records[proposal.retry_of]
            record.losses = earlier.losses
            if resume := self.sweep.on_retry == "resume":
                record.folder, record.variant = earlier.folder, earlier.variant
        try:
            job = self._job(record, resume)
        except SpecError as error:  # an expression that fails for these values alone; the running trials are sound
            self._stop(StopCause(str(error), "stopped", at_once=False, error=SpecError))
            return
        record.gpus = job.resources.gpus * job.resources.nodes
        self.writer.begin(record)
        self.search.on_start(record)
        self.running[record.number] = record
        self._backend.submit(job)

    def _job(self, record: TrialRecord, resume: bool) -> Job:
        folder, has_gpus = self.writer.folder / record.folder, self._backend.has_gpus
        job = make_job(
            self._loaded, record.number, record.params, record.seed, folder, record.variant, has_gpus, resume
        )
        return replace(job, series=self._scorer.series)

    def _on_started(self, event: Started) -> None:
        record = self.running[event.number]
        record.started_at, record.command = time.time(), list(event.command)
        record.node, record.devices, record.ran_in = event.node, list(event.devices), event.folder
        self.limits.started()
        self.writer.describe(record)
        self._callback.trial_started(record)

    def _on_progress(self, event: Progress) -> None:
        record = self.running[event.number]
        # Until a trial has shown which series the metric means, this curve may be of another.
        may_prune = self._scorer.series is not None and event.number not in self._pruned and self.stop is None
        if self._scorer.follow(record, event) and self.search.on_report(record) == "stop" and may_prune:
            self._pruned.add(event.number)
            self._backend.stop(event.number, "pruned")

    def _on_finished(self, event: Finished) -> None:
        record = self.running.pop(event.number)
        record.outcome, record.cause, record.tail = event.outcome, event.cause, event.tail
        record.seconds, record.metrics, record.usage = event.seconds, dict(event.metrics), dict(event.usage)
        record.clock = self.limits.clock
        self._scorer.finish(record, event)
        if record.rivals:
            # Trials that are nearly done can be scored again, but the first ones are quickly run again.
            reason = ambiguity(self.sweep, record, self._has_result)
            self._stop(StopCause(reason, "broken", at_once=not self._has_result, error=SpecError))
        elif event.outcome == "interrupted":
            self._account_for_interruption(record, event)
        self._pruned.discard(event.number)

        self.writer.finish(record)
        self.search.on_end(record)
        self.limits.finished(record)
        self._cleaner.finished(record)
        self._callback.trial_finished(record)
        for warning in (*event.warnings, *echo_warnings(self.sweep, record.params, event.settings)):
            self._warn_once(record, warning)
        self._notice_result(record)
        if not self._has_result and (failures := fail_fast.first_failures(self.writer.records, 0)):
            self._stop(self._broken_by(failures))

    def _account_for_interruption(self, record: TrialRecord, event: Finished) -> None:
        self._check_limits()  # a scheduler signals the driver and its nodes at once, and that is no lost worker
        stop = self.stop if self.stop and self.stop.at_once else None
        if stop is None or stop.ending != "finished":
            record.clock = 0  # it costs no budget, unless the budget itself cut it short
        if stop is not None:
            record.cause = "the sweep stopped" if stop.error else stop.reason
        elif event.lost:
            record.losses += 1
            record.abandoned = record.losses > self.sweep.retries
            record.cause += "; no retries are left" if record.abandoned else ""
        else:
            reason = f"Trial {record.number} was interrupted: {event.cause}. Mend that, then run the same command."
            self._stop(StopCause(reason, "stopped", at_once=False, error=SweepError))

    def _warn_once(self, record: TrialRecord, warning: str) -> None:
        kind = re.sub(r"[\d.e+-]*\d", "", warning)  # the same complaint comes with each trial's own numbers
        if kind not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(kind)
            self._callback.warn(f"trial {record.number}: {warning}")

    @property
    def _has_result(self) -> bool:
        return self._last_result >= 0

    def _notice_result(self, record: TrialRecord) -> None:
        if record.kind == "imported" or record.outcome not in ("complete", "pruned"):
            return
        self._last_result = max(self._last_result, record.number)
        objective = self.sweep.objective
        if objective.target is not None and record.value is not None:
            reached = record.value >= objective.target if objective.maximize else record.value <= objective.target
            if reached:
                self._stop(StopCause(f"trial {record.number} reached the target", "finished", at_once=False))

    def _broken_by(self, failures: list[TrialRecord]) -> StopCause:
        which = "The first trials since the change" if self._has_result else "The first trials"
        reason = (
            f"{which} gave no result, so the sweep has stopped.\n"
            f"{fail_fast.explain(failures, self.sweep.objective.metric)}\n"
            f"Their logs are in {self.writer.trial_folder(0).parent}."
        )
        return StopCause(reason, "broken", at_once=not self._has_result, error=SweepError)

    def _conclude(self, stop: StopCause) -> None:
        failures = fail_fast.first_failures(self.writer.records, 0, at_least=1)
        if stop.ending == "finished" and failures and not self._has_result:
            stop = self._broken_by(failures)
        self.writer.set_ending(stop.ending)
        if stop.error is not None:
            raise stop.error(stop.reason)
        if stop.reason:
            more = " The same command continues the sweep." if stop.ending == "stopped" else ""
            self._callback.note(f"Stopped: {stop.reason}.{more}")
