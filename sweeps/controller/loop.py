"""The one loop: take requests, fill free slots, take events."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sweeps.controller import stop_rules
from sweeps.controller.budget import BudgetTracker
from sweeps.controller.health import MachineHealth
from sweeps.controller.launcher import Launcher
from sweeps.controller.recorder import TrialRecorder
from sweeps.controller.reporter import Reporter
from sweeps.controller.requests import Requests
from sweeps.controller.retries import account_for_interruption
from sweeps.controller.scorer import Scorer
from sweeps.controller.status import Callback, Status
from sweeps.controller.stop_rules import FailFast, StopCause
from sweeps.core.errors import SpecError
from sweeps.core.events import Event, Finished, Notice, Progress, Started, StopReason
from sweeps.core.trial import Proposal, TrialRecord
from sweeps.definition.ranking import metrics_of, unmet
from sweeps.definition.sweep import Sweep
from sweeps.execution.backend import Backend
from sweeps.jobs.build import notify_command, possible_needs
from sweeps.jobs.loaded import LoadedSweep
from sweeps.search import Search
from sweeps.search.schedulers.base import Scheduler
from sweeps.store import Writer
from sweeps.store.changes import ambiguity
from sweeps.store.cleaning import Cleaner
from sweeps.store.requests import Request

POLL_SECONDS = 0.2
FILL_SECONDS = 0.05  # of proposing, after which events come first, so that pruning does not wait

_log = logging.getLogger(__name__)


class Controller:
    """`make_scheduler` is called again whenever the history or the sweep changes under the scheduler.

    `reload` reads the sweep's file again, with that total of trials, and brings the writer to it.
    """

    def __init__(
        self,
        loaded: LoadedSweep,
        writer: Writer,
        backend: Backend,
        make_scheduler: Callable[[Sweep, Sequence[TrialRecord]], Scheduler] = Search,
        callback: Callback | None = None,
        stop_requested: Callable[[], str | None] = lambda: None,
        reload: Callable[[int | None], LoadedSweep] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._writer, self._backend, self._callback = writer, backend, callback or Callback()
        self._make_scheduler, self._stop_requested, self._reload, self._clock = (
            make_scheduler,
            stop_requested,
            reload,
            clock,
        )
        self._scorer = Scorer(writer, self._callback.warn)
        self._launcher = Launcher(loaded, writer, backend, self._scorer)
        self._recorder = TrialRecorder(loaded, writer, self._scorer, clock, self._callback.warn)
        self._requests = Requests(writer)
        self._running = {record.number: record for record in self._launcher.recover(set(self._requests.cancelled))}
        self._health = MachineHealth(writer, backend, self._launcher, self._callback.warn)
        self._fail_fast = FailFast(writer)
        self._budget = BudgetTracker(self._sweep.budget, writer.records, clock)
        self._reporter = Reporter(writer.stored, self._callback)
        self._cleaner = Cleaner(writer.folder, self._sweep, writer.records)
        self._scheduler = make_scheduler(self._sweep, writer.records)
        self._stop: StopCause | None = None
        self._ending: dict[int, StopReason] = {}  # the running trials that were told to end
        self._waiting: dict[int, str] = {}
        self._next_chores = 0.0
        self._has_notified = False

    @property
    def _sweep(self) -> Sweep:
        return self._writer.sweep

    def check_cluster(self) -> None:
        """Wait for the cluster, and refuse a sweep that it could never run or never finish."""
        has_gpus, budget = self._backend.has_gpus, self._sweep.budget
        self._backend.expect(possible_needs(self._sweep, has_gpus))
        is_endless = budget.time is None and budget.patience is None and self._scheduler.planned() is None
        if budget.gpu_hours is not None and not has_gpus and is_endless:
            raise SpecError("budget.gpu_hours would never run out: there is no GPU here. Add budget.trials or time.")

    def run(self) -> None:
        try:
            self._begin()
            while True:
                self._check_limits()
                self._do_chores()
                has_more = self._fill_slots()
                if self._stop and not (self._running or self._health.controls):
                    break
                for event in self._backend.events(0 if has_more else POLL_SECONDS):
                    self._on_event(event)
            self._conclude(self._stop)
        finally:
            self._publish_ending()

    def _begin(self) -> None:
        self._callback.sweep_started(self._status())
        self._writer.set_ending("stopped")
        for note in self._scheduler.notes:
            self._callback.warn(note)
        for number in list(self._requests.cancelled):
            if number in self._running:
                self._end(number, "cancelled")
            else:
                self._requests.done(number)
        for record in self._writer.records:
            self._check_target(record)

    def _check_limits(self) -> None:
        if reason := self._stop_requested():
            self._stop_for(StopCause(reason, "stopped"))
        elif budget := self._budget.spent(self._running.values()):
            self._stop_for(StopCause(f"{budget} is spent", "finished"))

    def _check_target(self, record: TrialRecord) -> None:
        sweep = self._sweep
        is_reached = record.kind != "imported" and sweep.objective.is_reached_by(record.value)
        if is_reached and not unmet(sweep, metrics_of(sweep, record)):
            self._stop_for(StopCause(f"trial {record.number} reached the target", "finished", at_once=False))

    def _stop_for(self, cause: StopCause | None) -> None:
        if cause is None or not cause.overrides(self._stop):
            return
        _log.debug("stopping: %s", cause)
        self._stop = cause
        for number in [*self._health.controls, *(self._running if cause.at_once else ())]:
            self._backend.stop(number, "interrupted")

    def _end(self, number: int, reason: StopReason) -> None:
        self._ending[number] = reason
        self._backend.stop(number, reason)

    def _do_chores(self) -> None:
        if self._health.take_excuses():
            self._rebuild()
        if self._reporter.is_due:
            self._review()
        if time.monotonic() >= self._next_chores:
            self._requests.poll(self._apply)
            self._health.give_up_waiting()
            self._writer.sync()
            status = self._status()
            self._reporter.save(status, self._writer.journal.size)
            self._callback.refresh(status)
            self._next_chores = time.monotonic() + POLL_SECONDS * (1 + len(self._running) / 64)

    def _review(self) -> None:
        for record in [one for one in self._reporter.tally.paused.values() if not self._scheduler.may_resume(one)]:
            self._end_paused(record, "pruned")
        new, doubts = self._reporter.review(), self._reporter.doubts
        self._cleaner.clean(trust_results=not doubts)
        for doubt in new:
            self._callback.warn(doubt.message)
        # The user may have mended the trainer, so one more trial gets its say.
        if doubts and self._sweep.on_doubt == "stop" and self._reporter.has_news:
            self._stop_for(stop_rules.in_doubt(doubts))
        if new and not self._has_notified:
            self._has_notified = True
            self._reporter.notify(notify_command(self._sweep), self._status())

    def _rebuild(self) -> None:
        records = self._writer.records
        self._running = {number: records[number] for number in self._running}
        self._scheduler = self._make_scheduler(self._sweep, records)
        self._cleaner = Cleaner(self._writer.folder, self._sweep, records)
        self._budget.recount(self._sweep.budget, records)
        self._reporter.recount()

    def _fill_slots(self) -> bool:
        """Returns whether it left off with more to start."""
        until = time.monotonic() + FILL_SECONDS
        while self._stop is None and self._backend.has_room():
            if time.monotonic() > until:
                return True
            if self._health.claims_slot():
                break
            cause = stop_rules.disk_shortage(self._writer) or self._start_next()
            if cause:
                # What is still running may free space, or give the scheduler more to do.
                if not (self._running or self._health.controls):
                    self._stop_for(cause)
                break
        return False

    def _start_next(self) -> StopCause | None:
        """Returns why nothing is left to start."""
        name, request = next(iter(self._requests.added.items()), ("", None))
        affordable = self._budget.affordable(self._running.values())
        proposal: Proposal | None = None
        if request is not None:
            proposal = Proposal(request.params or {}, "added", self._scheduler.seed)
        elif affordable != 0 or self._reporter.tally.paused:
            proposal = self._scheduler.propose(affordable)
        if proposal is None or (affordable == 0 and not name and proposal.resumes is None):
            reason = "another trial would not fit in the budget" if affordable == 0 else self._scheduler.ending
            return StopCause(reason, "finished")
        self._stop_for(self._fail_fast.since_a_change())
        if self._stop is None:
            self._launch(proposal, name)
        return None

    def _launch(self, proposal: Proposal, request: str) -> None:
        try:
            record = self._launcher.launch(proposal, request)
        except SpecError as error:  # an expression that fails for these values alone; the running trials are sound
            if request:
                self._callback.warn(f"An added setting cannot run: {error}")
            else:
                self._stop_for(StopCause(str(error), "stopped", at_once=False, error=SpecError))
        else:
            self._running[record.number] = record
            self._scheduler.on_start(record)
            self._reporter.changed(record)
        if request:
            self._requests.launched(request)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._on_notice(event)
        elif event.number in self._health.controls:
            self._waiting.pop(event.number, None)
            self._stop_for(self._health.on_event(event))
        elif isinstance(event, Started):
            record = self._running[event.number]
            self._waiting.pop(event.number, None)
            self._recorder.started(record, event)
            self._budget.started(record)
            self._callback.trial_started(record)
        elif isinstance(event, Progress):
            self._on_progress(self._running[event.number], event)
        else:
            self._on_finished(self._running.pop(event.number), event)

    def _on_notice(self, event: Notice) -> None:
        if event.number is None:
            self._callback.warn(event.message)
            return
        if event.message not in self._waiting.values():
            self._callback.note(f"trial {event.number}: {event.message}")
        self._waiting[event.number] = event.message

    def _on_progress(self, record: TrialRecord, event: Progress) -> None:
        if not self._scorer.follow(record, event):
            return
        decision = self._scheduler.on_report(record)
        # Until a trial has shown which series the metric means, this curve may be of another.
        may_end = self._scorer.series is not None and record.number not in self._ending and self._stop is None
        if decision != "continue" and may_end:
            self._end(record.number, "paused" if decision == "pause" else "pruned")

    def _on_finished(self, record: TrialRecord, event: Finished) -> None:
        _log.debug("trial %d ended as %s: %s", record.number, event.outcome, event.cause)
        self._waiting.pop(record.number, None)
        if self._ending.pop(record.number, None) == "cancelled" and event.outcome != "complete":
            event = replace(event, outcome="cancelled", cause="", tail="")
        self._recorder.finished(record, event)
        record.clock = self._budget.clock or 1e-9
        has_result = self._fail_fast.has_result
        if record.rivals:
            # Trials that are nearly done can be scored again, but the first ones are quickly run again.
            reason = ambiguity(self._sweep, record, has_result)
            self._stop_for(StopCause(reason, "broken", at_once=not has_result, error=SpecError))
        elif event.outcome == "interrupted":
            self._check_limits()  # Slurm signals the controller and its nodes at once, and that is no lost worker
            self._stop_for(account_for_interruption(record, event, self._stop, self._sweep.retries))
        self._store(record)
        self._recorder.warn(record, event)
        self._health.finished(record)
        self._fail_fast.finished(record)
        self._check_target(record)
        self._stop_for(self._fail_fast.from_the_start() or self._fail_fast.unreported(record))

    def _end_paused(self, record: TrialRecord, outcome: StopReason) -> None:
        record.outcome = outcome
        self._store(record)

    def _store(self, record: TrialRecord) -> None:
        self._writer.finish(record)
        self._requests.done(record.number)
        self._scheduler.on_end(record)
        self._budget.finished(record)
        self._cleaner.finished(record)
        self._reporter.changed(record)
        self._callback.trial_finished(record, self._reporter.tally.done, self._scheduler.planned())

    def _apply(self, request: Request) -> str:
        if request.action in ("stop", "drain"):
            is_drain = request.action == "drain"
            self._stop_for(StopCause("`sweep stop` asked for it", "stopped", at_once=not is_drain))
            return f"The sweep stops{f' once its {len(self._running)} running trials have ended' if is_drain else ''}."
        if request.action == "add":
            return f"It is queued{' for the next run, as this one is stopping' if self._stop else ', and runs next'}."
        return self._cancel(request.trial) if request.action == "cancel" else self._take_edit(request)

    def _cancel(self, number: Any) -> str:
        records = self._writer.records
        if number not in range(len(records)):
            raise SpecError(f"{self._sweep.name} has no trial {number}.")
        if number in self._running:
            self._end(number, "cancelled")
        elif records[number].outcome == "paused":
            self._end_paused(records[number], "cancelled")
        else:
            raise SpecError(f"Trial {number} has ended already, as {records[number].outcome}.")
        return f"Trial {number} is cancelled."

    def _take_edit(self, request: Request) -> str:
        if self._reload is None:
            raise SpecError("This sweep cannot be reloaded.")
        metrics = self._sweep.other_metrics
        self._launcher.loaded = self._reload(request.trials)
        self._scorer.outdated.update(self._running if metrics != self._sweep.other_metrics else ())
        if request.parallel is not None:
            self._backend.set_parallel(request.parallel)
        self._rebuild()
        self._callback.note("The edited sweep is taken up.")
        return f"The sweep goes on as edited, with its {len(self._running)} running trials."

    def _status(self, state: str = "running") -> Status:
        return self._reporter.status(
            self._scheduler,
            self._budget,
            self._running.values() if state == "running" else (),
            self._clock(),
            state=state,
            stopping=self._stop is not None,
            waiting=list(self._waiting.items()),
            set_aside=self._health.set_aside,
            queued=len(self._requests.added),
        )

    def _conclude(self, stop: StopCause) -> None:
        if stop.ending == "finished":
            for record in list(self._reporter.tally.paused.values()):
                self._end_paused(record, "pruned")
            stop = self._stop = self._fail_fast.from_the_start(at_least=1) or stop
        self._writer.set_ending(stop.ending)
        self._review()
        if stop.error is None and self._reporter.doubts and self._sweep.on_doubt == "stop":
            stop = stop_rules.in_doubt(self._reporter.doubts)
        if self._requests.added:
            self._callback.warn(f"{len(self._requests.added)} added settings have not run, and stay queued.")
        if stop.error is not None:
            raise stop.error(stop.reason)
        if stop.reason:
            more = " The same command continues the sweep." if stop.ending == "stopped" else ""
            self._callback.note(f"Stopped: {stop.reason}.{more}")

    def _publish_ending(self) -> None:
        is_finished = self._writer.stored().ending == "finished"
        self._reporter.review(finished=is_finished)
        status = self._status("finished" if is_finished else "stopped")
        if not self._running:  # otherwise an error cut the loop short, and the journal says more
            status.save(self._writer.folder)
        self._reporter.notify(notify_command(self._sweep), status)
        self._reporter.close()
