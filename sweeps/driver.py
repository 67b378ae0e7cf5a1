"""The one loop: ask, launch, take events, record."""

import math
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from sweeps.errors import SpecError, SweepError, did_you_mean
from sweeps.events import Executor, Finished, Order, Progress, Started
from sweeps.execution.scoring import contenders
from sweeps.limits import Limits
from sweeps.observer import Observer
from sweeps.records import Proposal, TrialRecord
from sweeps.search import Search
from sweeps.spec.load import Loaded
from sweeps.spec.orders import echo_warnings, make_order, possible_needs
from sweeps.store import Writer
from sweeps.store.changes import ambiguity
from sweeps.store.cleaning import Cleaner
from sweeps.store.reader import Ending

POLL_SECONDS = 0.2
BROKEN_AFTER = 3  # first trials that crash or give no metric
MAX_WARNINGS = 20
USUAL_MIN_FREE = 200_000_000  # bytes


@dataclass(frozen=True)
class Stop:
    """Why no more trials start."""

    reason: str
    ending: Ending
    at_once: bool = True  # otherwise the running trials finish
    error: type[Exception] | None = None


class Driver:
    def __init__(
        self,
        loaded: Loaded,
        writer: Writer,
        executor: Executor,
        search: Search | None = None,
        observer: Observer | None = None,
        stop_requested: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.sweep = loaded.sweep
        self.writer = writer
        self.search = search or Search(self.sweep, writer.records)
        self.limits = Limits(self.sweep.budget, writer.records)
        self.running: dict[int, TrialRecord] = {}
        self.stop: Stop | None = None
        self._loaded = loaded
        self._executor = executor
        self._observer = observer or Observer()
        self._stop_requested = stop_requested
        self._cleaner = Cleaner(writer.folder, self.sweep, writer.records)
        self._curve_series: dict[int, str] = {}
        self._pruned: set[int] = set()
        self._warned: set[str] = set()
        self._has_result = False
        for record in writer.records:
            self._notice_result(record)

    def check_cluster(self) -> None:
        """Wait for the cluster, and refuse a sweep that it could never run or never finish."""
        has_gpus, budget = self._executor.has_gpus, self.sweep.budget
        self._executor.expect(possible_needs(self.sweep, has_gpus))
        if budget.gpu_hours is not None and not has_gpus and budget.time is None and self.search.planned() is None:
            raise SpecError("budget.gpu_hours would never run out: there is no GPU here. Add budget.trials or time.")

    def run(self) -> None:
        self._observer.sweep_started(self)
        self.writer.set_ending("stopped")
        while True:
            self._check_limits()
            self._fill_slots()
            if self.stop and not self.running:
                break
            for event in self._executor.events(POLL_SECONDS):
                if isinstance(event, Started):
                    self._on_started(event)
                elif isinstance(event, Progress):
                    self._on_progress(event)
                else:
                    self._on_finished(event)
            self.writer.sync()
            self._observer.refresh()
        self._conclude(self.stop)

    def _check_limits(self) -> None:
        if reason := self._stop_requested():
            self._stop(Stop(reason, "stopped"))
        elif budget := self.limits.spent(self.running.values()):
            self._stop(Stop(f"{budget} is spent", "finished"))

    def _stop(self, stop: Stop) -> None:
        if self.stop is not None and (self.stop.at_once or not (stop.at_once or stop.error)):
            return
        self.stop = stop
        if stop.at_once:
            for number in self.running:
                self._executor.stop(number, "interrupted")

    def _fill_slots(self) -> None:
        while self.stop is None and self._executor.wants_more():
            affordable = self.limits.affordable(self.running.values())
            if affordable == 0:
                if not self.running:
                    self._stop(Stop("another trial would not fit in the budget", "finished"))
                return
            if shortage := self._disk_shortage():
                if not self.running:  # a trial that ends may free space
                    self._stop(Stop(shortage, "stopped", error=SweepError))
                return
            proposal = self.search.propose(affordable)
            if proposal is None:
                if not self.running:
                    self._stop(Stop("", "finished"))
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
            order = self._order(record, resume)
        except SpecError as error:  # an expression that fails for these values alone; the running trials are sound
            self._stop(Stop(str(error), "stopped", at_once=False, error=SpecError))
            return
        record.gpus = order.needs.gpus * order.needs.nodes
        self.writer.begin(record)
        self.search.started(record)
        self.running[record.number] = record
        self._executor.submit(order)

    def _order(self, record: TrialRecord, resume: bool) -> Order:
        folder, has_gpus = self.writer.folder / record.folder, self._executor.has_gpus
        order = make_order(self._loaded, record.number, record.params, record.seed, folder, record.variant, has_gpus)
        return replace(order, goal=replace(order.goal, series=self.writer.series), resume=resume)

    def _on_started(self, event: Started) -> None:
        record = self.running[event.number]
        record.started_at, record.command = time.time(), list(event.command)
        record.node, record.devices, record.ran_in = event.node, list(event.devices), event.folder
        self.limits.started()
        self.writer.describe(record)
        self._observer.trial_started(record)

    def _on_progress(self, event: Progress) -> None:
        record = self.running[event.number]
        if self.writer.series not in (None, event.series):
            return
        if self._curve_series.setdefault(event.number, event.series) != event.series:
            self._curve_series[event.number] = event.series
            self._void_curve(record)
        record.curve += event.points
        self.writer.extend_curve(record, event.points)
        # Until a trial has shown which series the metric means, this curve may be of another.
        may_prune = self.writer.series is not None and event.number not in self._pruned and self.stop is None
        if self.search.should_prune(record) and may_prune:
            self._pruned.add(event.number)
            self._executor.stop(event.number, "pruned")

    def _void_curve(self, record: TrialRecord) -> None:
        """A journal cannot forget a point, so those of another series become NaN."""
        self.writer.extend_curve(record, [point._replace(value=math.nan) for point in record.curve])
        record.curve = []

    def _on_finished(self, event: Finished) -> None:
        record = self.running.pop(event.number)
        record.outcome, record.cause, record.tail = event.outcome, event.cause, event.tail
        record.seconds, record.metrics, record.usage = event.seconds, dict(event.metrics), dict(event.usage)
        record.clock = self.limits.clock
        if event.outcome in ("complete", "no_metric"):
            self._score(record, event)
        elif event.outcome == "interrupted":
            self._account_for_interruption(record, event)
        if self._curve_series.pop(event.number, None) not in (None, self.writer.series) and self.writer.series:
            self._void_curve(record)
        self._pruned.discard(event.number)

        self.writer.finish(record)
        self.search.finished(record)
        self.limits.finished(record)
        self._cleaner.finished(record)
        self._observer.trial_finished(record)
        for warning in (*event.warnings, *echo_warnings(self.sweep, record.params, event.settings)):
            self._warn_once(record, warning)
        self._notice_result(record)
        if self._is_broken(BROKEN_AFTER):
            self._stop(Stop(self._why_broken(), "broken", error=SweepError))

    def _score(self, record: TrialRecord, event: Finished) -> None:
        pinned, matches = self.writer.series, event.matches
        if pinned is not None:  # perhaps since this trial started
            matches = contenders(pinned, matches) if pinned in (*matches, *event.metrics) else ()
        if len(matches) > 1:
            record.outcome, record.rivals = "no_metric", list(matches)
            record.cause = f"{self.sweep.objective.metric!r} matches several series"
            # Trials that are nearly done can be scored again, but the first ones are quickly run again.
            reason = ambiguity(self.sweep, record, self._has_result)
            self._stop(Stop(reason, "broken", at_once=not self._has_result, error=SpecError))
        elif event.outcome == "complete" and not matches:
            record.outcome, record.cause = "no_metric", f"it has no series {pinned!r}, which the other trials score"
        elif event.outcome == "complete":
            record.value = event.value
            if pinned is None:
                self._pin(matches[0], record)

    def _pin(self, series: str, record: TrialRecord) -> None:
        self.writer.pin_series(series)
        if twins := [name for name in record.metrics if re.fullmatch(rf"{re.escape(series)}/\d+", name)]:
            self._observer.warn(
                f"the sweep scores {series}, but other lines with that label were read as {', '.join(twins)}. "
                f"`sweep scrape {self.writer.stored().log_path(record)}` shows which is which."
            )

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
            self._stop(Stop(reason, "stopped", at_once=False, error=SweepError))

    def _warn_once(self, record: TrialRecord, warning: str) -> None:
        kind = re.sub(r"[\d.e+-]*\d", "", warning)  # the same complaint comes with each trial's own numbers
        if kind not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(kind)
            self._observer.warn(f"trial {record.number}: {warning}")

    def _notice_result(self, record: TrialRecord) -> None:
        if record.kind == "imported" or record.outcome not in ("complete", "pruned"):
            return
        self._has_result = True
        objective = self.sweep.objective
        if objective.target is not None and record.value is not None:
            reached = record.value >= objective.target if objective.maximize else record.value <= objective.target
            if reached:
                self._stop(Stop(f"trial {record.number} reached the target", "finished", at_once=False))

    def _first_trials(self) -> list[TrialRecord]:
        own = (record for record in self.writer.records if record.costs_budget and record.outcome != "interrupted")
        return [record for _, record in zip(range(BROKEN_AFTER), own, strict=False)]

    def _is_broken(self, at_least: int) -> bool:
        if self._has_result:
            return False
        first = self._first_trials()
        return len(first) >= at_least and all(record.outcome in ("crashed", "no_metric") for record in first)

    def _why_broken(self) -> str:
        first = self._first_trials()
        lines = ["The first trials gave no result, so the sweep has stopped."]
        lines += [f"  trial {record.number}: {record.outcome}: {record.cause}" for record in first]
        seen = list({series: None for record in first for series in record.metrics})
        if any(record.outcome == "no_metric" for record in first):
            metric = self.sweep.objective.metric
            lines.append(
                f"The objective is {metric!r}. Metrics seen: {', '.join(seen) or 'none'}.{did_you_mean(metric, seen)}"
            )
        elif seen:
            lines.append(f"Metrics seen: {', '.join(seen)}.")
        return "\n".join([*lines, f"Their logs are in {self.writer.trial_folder(0).parent}."])

    def _conclude(self, stop: Stop) -> None:
        if stop.ending == "finished" and self._is_broken(at_least=1):
            stop = Stop(self._why_broken(), "broken", error=SweepError)
        self.writer.set_ending(stop.ending)
        if stop.error is not None:
            raise stop.error(stop.reason)
        if stop.reason:
            more = " The same command continues the sweep." if stop.ending == "stopped" else ""
            self._observer.note(f"Stopped: {stop.reason}.{more}")
