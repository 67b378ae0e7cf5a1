"""The controller's side: submits jobs, reads their files, and now and then asks Slurm about all of them at once."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sweeps.core.errors import SpecError
from sweeps.core.events import Event, Finished, Notice, Progress, Started, StopReason
from sweeps.core.job import Job, Resources
from sweeps.execution.backend import Backend
from sweeps.execution.slurm_backend import commands, endings
from sweeps.execution.slurm_backend.commands import Options, QueuedJob, SlurmError
from sweeps.execution.slurm_backend.exchange import CUT, OUTPUT, STOPS, Exchange, events_file
from sweeps.execution.worker.link import Stop
from sweeps.execution.worker.outcomes import combine

USUAL_PARALLEL = 8  # a search learns nothing from trials that it has to choose all at once
SOONEST, LATEST = 3.0, 30.0  # seconds between two looks at the queue
FILE_DELAY = 5.0  # seconds for a job's last lines to show after Slurm says that it has ended
MOST_EXCLUDED = 2  # a fault on more nodes than this is hardly theirs

_log = logging.getLogger(__name__)


@dataclass
class _Tracked:
    job: Job
    exchange: Exchange
    node: str | None = None  # where it must run
    submission: Future[str] | None = None  # while sbatch runs
    id: str | None = None
    has_started: bool = False
    reached: int = 0  # values of the objective
    parts: dict[int, Finished] = field(default_factory=dict)  # by rank
    stopped_for: StopReason | None = None
    cancel_at: float | None = None
    queued: QueuedJob | None = None
    ended_at: float | None = None  # when Slurm was first seen to be done with it
    said: str = ""


@contextlib.contextmanager
def open_slurm_backend(
    folder: Path, options: Options, parallel: int | None, continues: bool
) -> Iterator["SlurmBackend"]:
    """`continues` says that a rerun starts from the trainer's checkpoint.

    Leaving cancels the jobs that are left, except after an error: the next run then picks them up.
    """
    backend = SlurmBackend(folder, options, parallel, continues)
    has_failed = False
    try:
        yield backend
    except Exception as error:
        has_failed = True
        if isinstance(error, SlurmError):
            raise SpecError(f"Slurm refuses: {error}") from None
        raise
    finally:
        backend.close(leave_jobs=has_failed)


def stop_unattended(folder: Path, number: int | None) -> int:
    """Ends the jobs that have outlived their controller, or one trial's. Returns how many there were."""
    try:
        listed = commands.queue()
        alive = {
            found.id: one
            for one in Exchange.all_of(folder)
            if number in (None, one.number) and (found := listed.get(str(one.path))) and not found.has_ended
        }
        for one in alive.values():
            one.send(STOPS, Stop(one.number, "interrupted" if number is None else "cancelled"))
        commands.cancel(alive)
    except SlurmError as error:
        raise SpecError(f"Slurm refuses: {error}") from None
    return len(alive)


class SlurmBackend(Backend):
    def __init__(self, folder: Path, options: Options, parallel: int | None, continues: bool) -> None:
        self._folder, self._options, self._continues = folder, options, continues
        self.set_parallel(parallel)
        self._jobs: dict[int, _Tracked] = {}
        self._done: list[_Tracked] = []  # reported; their files stay until the controller has stored that
        self._leaving: set[str] = set()  # ids of reported jobs that Slurm may still list as running
        self._excluded: list[str] = []
        self._reached: dict[str, tuple[int, object]] = {}  # how far each trial's folder has come in earlier jobs
        self._events: list[Event] = []
        self._slurm = ThreadPoolExecutor(1)  # its programs can be slow. In order, so a listing has all earlier jobs
        self._listing: tuple[Future[dict[str, QueuedJob]], list[_Tracked]] | None = None
        self._looked_at, self._pause = time.monotonic(), SOONEST

    @cached_property
    def _nodes(self) -> dict[str, bool]:
        return commands.nodes(str(self._options.get("partition", os.environ.get("SBATCH_PARTITION", ""))))

    @property
    def has_gpus(self) -> bool:
        return commands.asks_for_gpus(self._options) or any(self._nodes.values())

    def expect(self, needs: list[Resources]) -> None:
        if any(0 < shape.gpus < 1 for shape in needs):
            self._events.append(Notice("Slurm grants whole GPUs, so each trial gets one of its own."))
        requests = list(dict.fromkeys(tuple(commands.request(shape, self._options)) for shape in needs))
        for words in requests[:4] + requests[4:][-4:]:
            try:
                commands.rehearse(list(words))
            except SlurmError as error:
                if not error.may_pass:
                    raise SpecError(f"Slurm refuses `sbatch {' '.join(words)}`: {error}") from None

    def set_parallel(self, parallel: int | None) -> None:
        self._parallel = parallel or USUAL_PARALLEL

    def has_room(self) -> bool:
        is_held_up = any(not (one.id or one.submission) for one in self._jobs.values())
        return len(self._jobs) < self._parallel and not is_held_up

    def exclude(self, node: str, device: str | None = None) -> bool:
        if len(self._excluded) >= MOST_EXCLUDED or not self._nodes.keys() - {node, *self._excluded}:
            return False
        self._excluded.append(node)
        return True

    def submit(self, job: Job) -> None:
        self.submit_at(job, None)

    def submit_at(self, job: Job, node: str | None) -> None:
        if not job.resources.gpus and self.has_gpus and not commands.asks_for_gpus(self._options):
            job = replace(
                job, env={"CUDA_VISIBLE_DEVICES": "", **job.env}
            )  # not every site hides what it did not grant
        self._tidy()
        self._jobs[job.number] = tracked = _Tracked(job, Exchange.create(self._folder, job), node)
        self._submit(tracked)

    def recover(self, jobs: Sequence[Job]) -> list[int]:
        exchanges, wanted = Exchange.all_of(self._folder), {job.number: job for job in jobs}
        listed = commands.queue() if exchanges else {}
        for exchange in exchanges:
            job, queued = wanted.get(exchange.number), listed.get(str(exchange.path))
            if (
                job
                and job.number not in self._jobs
                and (queued or exchange.text(events_file(0)) or exchange.text(STOPS))
            ):
                reason = next((stop.reason for stop in reversed(exchange.receive(STOPS))), None)
                self._jobs[job.number] = _Tracked(job, exchange, id=queued.id if queued else "?", stopped_for=reason)
                self._note(self._jobs[job.number], queued)
            else:  # never submitted, or of no trial that the study is waiting for
                commands.cancel([queued.id] if queued and not queued.has_ended else [])
                exchange.remove()
        return list(self._jobs)

    def stop(self, number: int, reason: StopReason) -> None:
        if tracked := self._jobs.get(number):
            tracked.stopped_for = tracked.stopped_for if reason == "interrupted" and tracked.stopped_for else reason
            with contextlib.suppress(OSError):
                tracked.exchange.send(STOPS, Stop(number, reason))
            # A running job ends by itself once it reads that, unless its node is stuck.
            tracked.cancel_at = time.monotonic() + (2 * tracked.job.grace + 30) * tracked.has_started

    def events(self, timeout: float) -> list[Event]:
        self._tidy()
        if not self._events:
            time.sleep(timeout)
        self._look_at_queue()
        overdue = []
        for tracked in list(self._jobs.values()):
            self._take_submission(tracked)
            self._read(tracked)
            if finished := self._ending(tracked):
                self._events.append(finished)
                self._done.append(self._jobs.pop(tracked.job.number))
            elif tracked.id and tracked.cancel_at is not None and time.monotonic() >= tracked.cancel_at:
                overdue.append(tracked.id)
                tracked.cancel_at, self._pause = time.monotonic() + LATEST, SOONEST
        if overdue:
            self._slurm.submit(commands.cancel, overdue)
        events, self._events = self._events, []
        return events

    def close(self, leave_jobs: bool = False) -> None:
        """Returns when the queue holds none of the jobs that this run submitted or took over."""
        self._slurm.shutdown()
        if leave_jobs:
            return
        left, deadline = {str(one.exchange.path): one for one in self._jobs.values()}, time.monotonic() + LATEST
        for number in self._jobs:
            self.stop(number, "interrupted")
        self._tidy()
        with contextlib.suppress(SlurmError):
            for pause in (0.5, 1, 2, 4, 8, 16) if left or self._leaving else ():
                ours = [job for path, job in commands.queue().items() if path in left or job.id in self._leaving]
                if time.monotonic() > deadline or not (alive := [job.id for job in ours if not job.has_ended]):
                    break
                commands.cancel(alive if pause > 1 or left else ())
                time.sleep(pause)

    def _tidy(self) -> None:
        while self._done and not any(isinstance(event, Finished) for event in self._events):
            tracked = self._done.pop()
            tracked.exchange.remove()
            self._leaving.update([tracked.id] if tracked.id and tracked.ended_at is None else [])

    def _submit(self, tracked: _Tracked) -> None:
        options = {"job-name": f"{self._folder.name}-{tracked.job.number}", **self._options}
        if self._excluded:
            options["exclude"] = ",".join(filter(None, [str(options.get("exclude", "")), *self._excluded]))
        if tracked.node:
            options["nodelist"] = tracked.node
        words = commands.request(tracked.job.resources, options)
        tracked.submission = self._slurm.submit(commands.submit, tracked.job, tracked.exchange, words)

    def _take_submission(self, tracked: _Tracked) -> None:
        if tracked.submission is None or not tracked.submission.done():
            return
        submission, tracked.submission = tracked.submission, None
        try:
            tracked.id, self._pause = submission.result(), min(self._pause, 3 * SOONEST)
        except SlurmError as error:
            if error.may_pass:
                self._say(tracked, f"waiting to be submitted: {error}")
            else:
                refusal = Finished(tracked.job.number, "interrupted", cause=f"Slurm refused it: {error}")
                tracked.parts = dict.fromkeys(range(commands.ranks(tracked.job)), refusal)

    def _look_at_queue(self) -> None:
        if self._listing is None and self._jobs and time.monotonic() >= self._looked_at + self._pause:
            self._listing = self._slurm.submit(commands.queue), list(self._jobs.values())
        if self._listing is None or not self._listing[0].done():
            return
        (listing, asked), self._listing = self._listing, None
        self._looked_at, self._pause = time.monotonic(), min(1.5 * self._pause, LATEST)
        if listing.exception():
            _log.debug("no listing: %s", listing.exception())
            return
        listed = listing.result()
        self._leaving &= {job.id for job in listed.values() if not job.has_ended}
        for tracked in (one for one in asked if self._jobs.get(one.job.number) is one):
            self._take_submission(tracked)
            queued = listed.get(str(tracked.exchange.path))
            if queued or tracked.id:  # an sbatch that gave no answer may have been heard all the same
                self._note(tracked, queued)
            elif tracked.stopped_for:
                tracked.ended_at = -FILE_DELAY
            elif not tracked.parts:
                self._submit(tracked)

    def _note(self, tracked: _Tracked, queued: QueuedJob | None) -> None:
        tracked.queued, tracked.id = queued or tracked.queued, queued.id if queued else tracked.id
        # A job whose node is lost can stay COMPLETING for ever.
        if (queued is None or queued.has_ended or queued.reason == "NodeDown") and tracked.ended_at is None:
            tracked.ended_at = time.monotonic()
        elif queued and queued.state == "PENDING" and queued.reason != "None":
            self._say(tracked, f"pending in Slurm: {queued.reason}")
        elif queued and queued.state == "COMPLETING":
            self._pause = min(self._pause, 3 * SOONEST)

    def _say(self, tracked: _Tracked, message: str) -> None:
        if message != tracked.said and not tracked.has_started:
            tracked.said = message
            self._events.append(Notice(message, tracked.job.number))

    def _read(self, tracked: _Tracked) -> None:
        for rank in range(commands.ranks(tracked.job)):
            for event in tracked.exchange.receive(events_file(rank)):
                if isinstance(event, Finished):
                    tracked.parts[rank] = event
                elif rank == 0:
                    tracked.has_started |= isinstance(event, Started)
                    tracked.reached = event.points[-1].position + 1 if isinstance(event, Progress) else tracked.reached
                    self._events.append(event)

    def _ending(self, tracked: _Tracked) -> Finished | None:
        number, parts = tracked.job.number, [part for _, part in sorted(tracked.parts.items())]
        is_whole, reason = len(parts) == commands.ranks(tracked.job), tracked.stopped_for
        is_over = tracked.ended_at is not None and (
            is_whole or time.monotonic() > tracked.ended_at + FILE_DELAY * (tracked.has_started or not reason)
        )
        if not (is_whole or is_over):
            return None
        cut = tracked.exchange.text(CUT).partition("\n")[0]
        finished = combine(parts) if is_whole else self._without_a_word(tracked)
        if reason:
            if cut or not is_whole:
                finished = replace(finished, outcome=reason, value=None, cause="", lost=False)
            return replace(finished, blameless=True) if finished.outcome == "interrupted" else finished
        if cut == "deadline" and finished.outcome != "interrupted":
            cut = ""  # it came to its own end first
        if endings.needs_slurms_word(finished, cut) and not is_over:
            self._pause = SOONEST
            return None
        if is_whole and not cut and not endings.needs_slurms_word(finished, cut):
            return finished
        # Without a curve, other last values are the only sign that it got further.
        reached, metrics = self._reached.get(tracked.job.folder, (0, {}))
        has_gained = tracked.reached > reached or (
            not tracked.reached and finished.metrics != metrics and not finished.restarted
        )
        self._reached[tracked.job.folder] = max(reached, tracked.reached), finished.metrics
        _log.debug("trial %d: %s, cut by %r", number, tracked.queued, cut)
        return endings.explained(finished, tracked.queued, cut, self._continues and has_gained)

    def _without_a_word(self, tracked: _Tracked) -> Finished:
        tail, number = tracked.exchange.text(OUTPUT)[-2000:].strip(), tracked.job.number
        if tracked.has_started:
            return Finished(number, "interrupted", cause=f"Slurm job {tracked.id} went away", tail=tail, lost=True)
        why = tail.splitlines()[-1] if tail else f"does every node see {self._folder}, and this Python?"
        cause, queued = f"Slurm job {tracked.id} ended before the command started: {why}", tracked.queued
        is_nodes_fault = queued is not None and queued.state == "FAILED" and queued.nodes in self._nodes
        if queued and is_nodes_fault and (queued.nodes in self._excluded or self.exclude(queued.nodes)):
            self._events.append(Notice(f"Node {queued.nodes} is set aside. {cause}"))
            return Finished(number, "interrupted", cause=cause, tail=tail, blameless=True)
        return Finished(number, "interrupted", cause=cause, tail=tail)
