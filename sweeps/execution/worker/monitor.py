"""Follows one running command: scrapes what it has written, reports progress, and stops it when it should end."""

import dataclasses
import glob
import os
import shutil
import time
from collections.abc import Sequence
from typing import Literal

from sweeps.core.events import Finished, StopReason
from sweeps.core.job import METRICS_FILE, Job
from sweeps.execution.channel import wait_for
from sweeps.execution.worker import outcomes
from sweeps.execution.worker.gpu_usage import GpuMeter
from sweeps.execution.worker.link import Link
from sweeps.execution.worker.logs import Logs
from sweeps.execution.worker.scoreboard import Scoreboard
from sweeps.execution.worker.supervisor_client import Running
from sweeps.metrics import Observation, Reader, read_observations

_BATCH = 0.05  # seconds between two reports, and the longest stretch of scraping without looking up
_POLL_FILES = 0.25
_SAMPLE_GPUS = 1.0
_CATCH_UP = 3.0  # seconds of scraping left to a trial that did not end by itself
_FULL_DISK = 16 << 20  # free bytes


class Monitor:
    """Make it before the command starts."""

    def __init__(self, job: Job, rank: int, devices: Sequence[str], logs: Logs, link: Link) -> None:
        self._job, self._logs, self._link = job, logs, link
        self._is_scored = rank == 0
        files = [os.path.join(glob.escape(job.workdir), path) for path in job.metric_files if self._is_scored]
        self._reader = Reader(files, job.patterns)
        earlier = read_observations(os.path.join(job.folder, METRICS_FILE)) if job.resume and not rank else ()
        self._board = Scoreboard(job, self._reader, earlier)
        self._meter = GpuMeter(devices, whole=job.resources.gpus >= 1)
        self._kernel_kills = outcomes.kernel_kills()
        self._stopped_for: StopReason | Literal["diverged"] | None = None
        self._write_error: OSError | None = None
        self._unrecorded: list[Observation] = []
        self._mid_line: dict[int, bool] = {}
        self._due: dict[str, float] = {}

    def follow(self, running: Running) -> Finished:
        while not running.ended:
            if not running.unread:
                wait_for([running.channel, *([] if self._link.ended else [self._link])], self._rest())
            running.update()
            self._step(running)
        give_up = time.monotonic() + _CATCH_UP
        while running.unread and not self._link.ended and not self._write_error:
            if running.ended.why != "exited" and time.monotonic() > give_up:
                break
            self._step(running)
        return self._conclude(running)

    def _rest(self) -> float:
        return _BATCH if self._unrecorded else _POLL_FILES

    def _is_due(self, chore: str, period: float) -> bool:
        now = time.monotonic()
        if now < self._due.get(chore, 0):
            return False
        self._due[chore] = now + period
        return True

    def _step(self, running: Running) -> None:
        self._hear_link(running)
        self._scrape(running)
        if self._job.metric_files and self._is_due("files", _POLL_FILES) and (gained := self._reader.poll()):
            self._note(gained, running.seconds)
            running.expect_output(self._job.stall_timeout)
        if running.spawned and not running.ended and self._is_due("gpus", _SAMPLE_GPUS):
            self._meter.sample(running.spawned.supervisor)
        if running.unread or (not running.ended and self._is_due("report", _BATCH)):
            self._report()
        if self._write_error:
            self._stop(running, "interrupted")
        elif self._is_scored and not running.unread and self._reader.diverged:
            self._stop(running, "diverged")

    def _hear_link(self, running: Running) -> None:
        for message in self._link.receive():
            if hasattr(message, "seconds"):
                running.expect_output(message.seconds)
            else:
                self._stop(running, message.reason)
        if self._link.ended:
            self._stop(running, "interrupted")

    def _stop(self, running: Running, reason: StopReason | Literal["diverged"]) -> None:
        if not self._stopped_for:
            self._stopped_for = reason
            running.end()

    def _scrape(self, running: Running) -> None:
        until = time.monotonic() + _BATCH
        while running.unread and time.monotonic() < until:
            wrote = running.unread.popleft()
            size = min(wrote.size, 1 << 16)
            if size < wrote.size:
                running.unread.appendleft(wrote._replace(size=wrote.size - size))
            data = self._logs.read_output(size)
            self._mid_line[wrote.stream] = not data.endswith((b"\n", b"\r"))
            self._note(self._reader.feed(data, wrote.stream), wrote.seconds)

    def _note(self, observations: list[Observation], seconds: float) -> None:
        if observations and self._is_scored:
            seconds = round(seconds + self._board.earlier_seconds, 3)
            timed = [Observation(series, value, epoch, step, seconds) for series, value, epoch, step, _ in observations]
            self._board.add(timed)
            self._unrecorded += timed

    def _report(self, final: bool = False) -> None:
        try:
            self._logs.send_output_home()
            if self._unrecorded and not self._write_error:
                self._logs.record(self._unrecorded)
            if final:
                self._logs.restore_if_deleted()
        except OSError as error:
            self._write_error = error
        self._unrecorded = []
        if progress := self._board.progress(final):
            self._link.send(progress)

    def _conclude(self, running: Running) -> Finished:
        assert running.ended
        ended = running.ended
        # The last line of a command that was cut off may hold half a number.
        if not running.unread and (ended.why == "exited" or not any(self._mid_line.values())):
            self._note(self._reader.close(cut_off=ended.why != "exited" or ended.exit_code != 0), ended.seconds)
        self._report(final=True)
        if self._write_error:
            ended = dataclasses.replace(ended, why="unwritable", error=self._write_error)
        elif running.unread and ended.why == "exited":
            ended = dataclasses.replace(ended, why="abandoned")
        tail, failed = self._logs.tail(), ended.exit_code != 0
        evidence = outcomes.ExitEvidence(
            ended,
            stopped_for=self._stopped_for,
            matches=self._board.matches,
            metrics=self._board.last_values,
            loss_diverged=self._is_scored and self._reader.diverged,
            out_of_memory=self._reader.out_of_memory,
            failure=self._reader.failure,
            tail=tail,
            kernel_killed_something=failed and outcomes.kernel_kills() > self._kernel_kills,
            disk_is_full=failed and outcomes.says_no_room(tail) and self._disk_is_full(),
            is_scored=self._is_scored,
        )
        outcome, cause = outcomes.decide(self._job, evidence)
        return Finished(
            self._job.number,
            outcome,
            ended.seconds,
            value=None if outcome == "interrupted" else self._board.value,
            matches=evidence.matches,
            metrics=evidence.metrics,
            settings=self._reader.config,
            exit_code=ended.exit_code,
            cause=cause,
            tail="" if outcome in ("complete", "pruned") else tail,
            lost=ended.why == "abandoned",
            usage=self._meter.usage,
            warnings=(*self._reader.warnings, *self._warnings(running)),
        )

    def _disk_is_full(self) -> bool:
        """PyTorch also says "No space left on device" of shared memory, which no rerun would cure."""
        folders = filter(os.path.isdir, (self._job.folder, self._job.workdir))
        return any(shutil.disk_usage(folder).free < _FULL_DISK for folder in folders)

    def _warnings(self, running: Running) -> list[str]:
        assert running.ended
        warnings = []
        if running.ended.leftovers and running.ended.why == "exited" and running.ended.exit_code == 0:
            warnings.append("the command exited and left processes running, which were ended")
        if running.ended.immortal:
            warnings.append(f"{running.ended.immortal} of its processes outlived KILL, and may still hold a GPU")
        if running.unread:
            warnings.append("it was stopped with output still unread: its log is whole, but its metrics are not")
        return warnings
