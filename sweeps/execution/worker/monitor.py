"""Follows one running command: scrapes what it has written, reports progress, and stops it when it should end."""

import dataclasses
import glob
import logging
import os
import time
from collections import deque
from collections.abc import Sequence
from typing import Literal

from sweeps.core.events import Finished, StopReason
from sweeps.core.job import GRACE, LONGEST_ABANDONED_GRACE, Job
from sweeps.execution import processes
from sweeps.execution.channel import wait_for
from sweeps.execution.worker import outcomes, stretches
from sweeps.execution.worker.evidence import Witness
from sweeps.execution.worker.gpu_usage import GpuMeter
from sweeps.execution.worker.link import ExpectOutput, Link
from sweeps.execution.worker.logs import Logs
from sweeps.execution.worker.pausing import SaveWatch
from sweeps.execution.worker.scoreboard import Scoreboard
from sweeps.execution.worker.supervisor_client import Running
from sweeps.metrics import Observation, Reader

log = logging.getLogger(__name__)

_BATCH = 0.05  # the most seconds of scraping without looking up
_POLL_FILES = 0.25
_POLL_SAVE = 0.01
_SAMPLE_MACHINE = 1.0
_CATCH_UP = 3.0  # seconds of scraping left to a trial that did not end by itself


class Monitor:
    """Make it before the command starts."""

    def __init__(
        self, job: Job, rank: int, devices: Sequence[str], logs: Logs, link: Link, witness: Witness, afresh: bool
    ) -> None:
        self._job, self._logs, self._link, self._witness = job, logs, link, witness
        self._is_scored, self._afresh = rank == 0, afresh
        files = [os.path.join(glob.escape(job.workdir), path) for path in job.metric_files if self._is_scored]
        self._reader = Reader(files, job.patterns, job.encoding)
        self._stretch = None
        if self._is_scored and (job.resumable or job.resume):
            self._stretch = stretches.Stretch(job, afresh, Reader(files, job.patterns, job.encoding))
            if self._stretch.has_recovered:
                logs.replace_observations(self._stretch.earlier)
            self._stretch.begin(logs.start)
        self._board = Scoreboard(job, self._reader, self._stretch.earlier if self._stretch else ())
        self._saves = SaveWatch(job) if job.resumable else None
        self._meter = GpuMeter(devices, whole=job.resources.gpus >= 1)
        self._memory = outcomes.MemoryWatch()
        self._stopped_for: StopReason | Literal["diverged"] | None = None
        self._is_ending = False
        self.has_trained = False  # this stretch has reported the objective, or any value with a counter
        self._stop_at = job.stop_at
        self._value_offsets: deque[int] = deque(maxlen=2)  # in the output, of this stretch's last two values
        self._write_error: OSError | None = None
        self._unrecorded: list[Observation] = []
        self._mid_line: dict[int, bool] = {}
        self._due: dict[str, float] = {}

    def follow(self, running: Running) -> Finished:
        while not running.ended:
            if not running.unread:
                rest = _POLL_SAVE if self._stopped_for and not self._is_ending else _POLL_FILES
                wait_for([running.channel] if self._link.ended else [running.channel, self._link], rest)
            running.update()
            self._step(running)
        give_up = time.monotonic() + _CATCH_UP
        while running.unread and not self._link.ended and not self._write_error:
            if running.ended.why != "exited" and time.monotonic() > give_up:
                break
            self._step(running)
        return self._conclude(running)

    def _is_due(self, chore: str, period: float) -> bool:
        now = time.monotonic()
        if now < self._due.get(chore, 0):
            return False
        self._due[chore] = now + period
        return True

    def _step(self, running: Running) -> None:
        self._scrape(running)
        if self._job.metric_files and self._is_due("files", _POLL_FILES) and (gained := self._reader.poll()):
            self._note(gained, running.seconds, time.time(), self._logs.read_to)
            running.expect_output(self._job.stall_timeout)
        if self._is_scored and not running.unread and self._reader.diverged:
            self._stop("diverged")
        self._end_when_safe(running)  # before anything else, since the trainer runs on meanwhile
        self._report()
        for message in self._link.receive():
            if isinstance(message, ExpectOutput):
                running.expect_output(message.seconds)
            else:
                self._stop(message.reason)
        if self._link.ended or self._write_error:
            self._stop("interrupted")
        self._end_when_safe(running)
        if running.spawned and not running.ended and self._is_due("machine", _SAMPLE_MACHINE):
            self._meter.sample(running.spawned.supervisor)
            self._memory.sample()

    def _stop(self, reason: StopReason | Literal["diverged"]) -> None:
        """The first reason stands, except that a trial which is to pause may yet be ended for good."""
        if not self._stopped_for or (self._stopped_for == "paused" and reason not in ("paused", "interrupted")):
            log.debug("trial %d is to stop: %s", self._job.number, reason)
            self._stopped_for, self._is_ending = reason, False

    def _end_when_safe(self, running: Running) -> None:
        if not self._stopped_for or self._is_ending or not running.spawned or running.ended:
            return
        may_go_on = self._stopped_for in ("paused", "interrupted")
        grace = self._job.grace if may_go_on else min(GRACE, self._job.grace)
        if self._link.ended:
            grace = min(grace, LONGEST_ABANDONED_GRACE)
        if may_go_on and self._saves and not self._write_error:
            if (tree := self._saves.freeze_between_saves(running.spawned)) is None:
                return
            if tree and not processes.any_handles_term(tree):
                grace = 0  # one that ignores TERM would only train on, and be killed in a later save
        self._is_ending = True
        running.end(grace)

    def _scrape(self, running: Running) -> None:
        until = time.monotonic() + _BATCH
        while running.unread and time.monotonic() < until:
            wrote = running.unread.popleft()
            size, offset = min(wrote.size, 1 << 16), self._logs.read_to
            if size < wrote.size:
                running.unread.appendleft(wrote._replace(size=wrote.size - size))
            data = self._logs.read_output(size)
            self._mid_line[wrote.stream] = not data.endswith((b"\n", b"\r"))
            self._note(self._reader.feed(data, wrote.stream), wrote.seconds, wrote.at, offset)

    def _note(self, observations: list[Observation], seconds: float, printed_at: float, offset: int) -> None:
        if not observations or not self._is_scored:
            return
        seconds = round(max(seconds, 0.001) + (self._stretch.earlier_seconds if self._stretch else 0), 3)
        timed = [Observation(series, value, epoch, step, seconds) for series, value, epoch, step, _ in observations]
        if self._stretch and (staying := self._stretch.repeated_by(timed)):
            self._forget(staying)
        self._board.add(timed)
        self._witness.see(timed)
        self.has_trained = self.has_trained or any(seen.epoch or seen.step for seen in timed)
        self._unrecorded += timed
        matches = self._board.matches
        if any(seen.series in matches for seen in timed):
            self._value_offsets.append(offset)
            self.has_trained = True
            if self._saves:
                self._saves.note_value(printed_at)
            if self._stop_at and self._board.count >= self._stop_at and not self._stopped_for:
                self._pause_unless_done()

    def _pause_unless_done(self) -> None:
        """After `Epoch 10/10` a pause gains nothing. Another value shows that this was not the end after all."""
        if self._stop_at == self._job.stop_at and outcomes.epochs_left(self._logs.tail(self._value_offsets[-1])) == 0:
            self._stop_at = self._board.count + 1
        else:
            self._stop("paused")

    def _forget(self, staying: dict[str, int]) -> None:
        try:
            kept = list(stretches.cut([*self._logs.observations(), *self._unrecorded], staying))
            self._board, self._unrecorded = Scoreboard(self._job, self._reader, kept), []
            self._logs.replace_observations(kept)
        except OSError as error:
            self._write_error = error

    def _report(self, final: bool = False) -> None:
        try:
            self._logs.send_output_home()
            if not self._write_error:
                self._logs.record(self._unrecorded, flush=final)
            if final:
                self._logs.restore_if_deleted()
        except OSError as error:
            self._write_error = error
        self._unrecorded = []
        # An earlier stretch's points are no news, and could get the trial paused again before it has done anything.
        if (final or self._value_offsets or not self._job.resume) and (progress := self._board.progress(final)):
            self._link.send(progress)

    def _conclude(self, running: Running) -> Finished:
        assert running.ended
        ended = running.ended
        # The last line of a command that was cut off may hold half a number.
        if not running.unread and (ended.why == "exited" or not any(self._mid_line.values())):
            last = self._reader.close(cut_off=ended.why != "exited" or ended.exit_code != 0)
            self._note(last, ended.seconds, time.time(), self._logs.read_to)
        self._report(final=True)
        if self._write_error:
            ended = dataclasses.replace(ended, why="unwritable", error=self._write_error)
        elif running.unread and ended.why == "exited":
            ended = dataclasses.replace(ended, why="abandoned")
        elif self._stretch and not running.unread and ended.why != "abandoned":
            self._stretch.end()
        ending = outcomes.Ending(
            ended,
            stopped_for=self._stopped_for,
            matches=self._board.matches,
            metrics=self._board.last_values,
            loss_diverged=self._is_scored and self._reader.diverged,
            out_of_memory=self._reader.out_of_memory,
            failure=self._reader.failure,
            tail=self._logs.tail(),
            last_words=self._logs.tail(self._value_offsets[0] if self._value_offsets else 0),
            kernel_killed_something=ended.exit_code != 0 and self._memory.kernel_has_killed(),
            memory_was_short=self._memory.was_short,
            is_scored=self._is_scored,
        )
        finished = outcomes.decide(self._job, ending)
        score = self._board.score
        has_result = finished.outcome not in ("interrupted", "cancelled")
        unscored = score.warnings if finished.outcome == "complete" else ()
        series = ending.matches[0] if len(ending.matches) == 1 else None
        supervisor = running.spawned.supervisor if running.spawned else None
        evidence = self._witness.evidence(series, self._reader.config, supervisor)
        if self._stretch and series in self._stretch.joins:
            evidence = dataclasses.replace(evidence, joins=[self._stretch.joins[series]])
        return dataclasses.replace(
            finished,
            value=score.value if has_result else None,
            values=score.values if has_result else {},
            settings=self._reader.config,
            usage=self._meter.usage,
            warnings=(*self._reader.warnings, *unscored, *self._warnings(running)),
            evidence=evidence,
            restarted=self._has_restarted(),
        )

    def _has_restarted(self) -> bool:
        return bool(self._stretch and self._stretch.restarted.intersection(self._board.matches))

    def _warnings(self, running: Running) -> list[str]:
        assert running.ended
        warnings = []
        if running.ended.leftovers and running.ended.why == "exited" and running.ended.exit_code == 0:
            warnings.append("the command exited and left processes running, which were ended")
        if self._has_restarted() and not self._afresh:
            warnings.append(
                "it was to continue, but began again from its start. If it loaded its weights all the same, it has "
                "trained for longer than the others. `sweep check` tries a pause"
            )
        if running.ended.immortal:
            warnings.append(f"{running.ended.immortal} of its processes outlived KILL, and may still hold a GPU")
        if running.unread:
            warnings.append("it was stopped with output still unread: its log is whole, but its metrics are not")
        return warnings
