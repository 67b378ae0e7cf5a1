"""The events.Executor that runs trials on Ray. It lives in the driver, and never imports Ray."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from sweeps.core.errors import SpecError
from sweeps.core.events import Event, Finished, Started, StopReason
from sweeps.core.job import GRACE, Job, Resources
from sweeps.execution import locks
from sweeps.execution.backend import Backend
from sweeps.execution.messages import (
    Clearing,
    ClusterError,
    ClusterState,
    Demand,
    Placed,
    RaySettings,
    Refusal,
)
from sweeps.execution.placement import Scheduler
from sweeps.execution.ray_backend.driver_handle import ProcessLink, ThreadLink, callers_ray_is_up
from sweeps.execution.worker.environment import Shell
from sweeps.execution.worker.link import Stop

_START_LIMIT = 180  # seconds for Ray to start, on a loaded machine with a slow file system
_FRUITLESS_STARTS = 3
_LATE_NODES = 3  # seconds for the nodes of a cluster that has just been started
_LOST_NODES = 600  # seconds for nodes that a trial needs to come back


@contextlib.contextmanager
def open_ray_backend(
    address: str | None = None, parallel: int | None = None, needs_hint: Sequence[Resources] = ()
) -> Iterator["RayBackend"]:
    """Returns at once, while Ray starts. Leaving ends every trial and waits until its processes are gone."""
    backend = RayBackend(address, parallel, needs_hint)
    try:
        yield backend
    finally:
        backend.close()


class RayBackend(Backend):
    def __init__(self, address: str | None, parallel: int | None, needs_hint: Sequence[Resources]) -> None:
        self._borrowed = not address and callers_ray_is_up()
        address = address or os.environ.get("RAY_ADDRESS") or None
        self._settings = RaySettings(
            None if address == "local" else address, Shell.of_this_process(), parallel, tuple(needs_hint)
        )
        self._embedded = not self._borrowed and self._settings.address is None
        self._scheduler = Scheduler(parallel, owns_cpus=self._embedded)
        self._scheduler.shapes.update(needs_hint)
        self._link: ProcessLink | ThreadLink | None = self._new_link()
        self._ready = False
        self._was_ready = False
        self._events: list[Event] = []
        self._started_at: dict[int, float] = {}
        self._stops: dict[int, StopReason] = {}
        self._fruitless_starts = 0
        self._clearing: set[int] = set()
        self._trial_folders: set[str] = set()
        self._possible: set[Resources] = set()
        self._demand: dict[int, list[dict[str, float]]] = {}
        self._stuck_since: float | None = None
        self._warnings: list[str] = []
        self._defects: set[str] = set()

    @property
    def has_gpus(self) -> bool:
        if not self._was_ready:
            self._connect()
        return self._scheduler.has_gpus

    def expect(self, needs: list[Resources]) -> None:
        self._connect()
        deadline = time.monotonic() + (0 if self._embedded else _LATE_NODES)
        while reason := next(filter(None, map(self._scheduler.why_never, needs)), None):
            if time.monotonic() >= deadline:
                raise SpecError(reason)
            self._receive(0.1)
        if defects := {defect: None for shape in needs for defect in self._scheduler.defects(shape)}:
            raise SpecError("\n".join(defects))
        self._scheduler.shapes = set(needs)
        self._possible.update(needs)

    def has_room(self) -> bool:
        if not self._was_ready:
            self._connect()
        return self._scheduler.has_room()

    def submit(self, job: Job) -> None:
        if not self._was_ready:
            self._connect()
        if job.resources not in self._possible:
            if reason := self._scheduler.why_never(job.resources):
                self._events.append(Finished(job.number, "crashed", cause=reason))
                return
            self._possible.add(job.resources)
        if (trials_folder := os.path.dirname(job.folder)) not in self._trial_folders:
            locks.wait_until_vacant(trials_folder)  # a killed driver's trials may still be on the GPUs
            self._trial_folders.add(trials_folder)
        self._scheduler.add(job)
        self._launch()

    def stop(self, number: int, reason: StopReason) -> None:
        if self._scheduler.withdraw(number):
            cause = "stopped before it started" if reason == "interrupted" else ""
            self._events.append(Finished(number, reason, cause=cause))
        elif self._link and number in self._scheduler.running:
            self._stops.setdefault(number, reason)
            self._link.channel.send(Stop(number, reason))

    def set_parallel(self, parallel: int | None) -> None:
        self._scheduler._parallel = parallel

    def events(self, timeout: float) -> list[Event]:
        deadline = time.monotonic() + timeout
        while True:
            if not self._events:
                self._launch()
                self._check_not_stuck()
            self._receive(0 if self._events else max(0, deadline - time.monotonic()))
            if self._events or time.monotonic() >= deadline:
                events, self._events = self._events, []
                return events

    def close(self) -> None:
        try:
            for number in [*(job.number for job in self._scheduler.waiting), *self._scheduler.running]:
                self.stop(number, "interrupted")
            deadline = time.monotonic() + 8 * GRACE
            while self._scheduler.running and time.monotonic() < deadline:
                self._receive(0.5)
        finally:
            if self._link:
                self._link.close()
                self._link = None

    def _new_link(self) -> ProcessLink | ThreadLink:
        if not self._borrowed:
            return ProcessLink(self._settings)
        if not callers_ray_is_up():
            raise ClusterError("The Ray that this sweep was using has been shut down.")
        return ThreadLink(self._settings)

    def _connect(self) -> None:
        self._link = self._link or self._new_link()
        deadline = time.monotonic() + _START_LIMIT
        while not self._ready:
            if time.monotonic() > deadline:
                raise self._failure_to_connect(f"It did not answer within {_START_LIMIT} s.")
            self._receive(1)

    def _failure_to_connect(self, reason: str) -> Exception:
        if self._link:
            self._link.close()
            self._link = None
        if self._embedded:
            return ClusterError(f"Ray did not start. {reason}")
        where = f"The Ray cluster at {self._settings.address}" if self._settings.address else "Ray"
        if self._was_ready:
            return ClusterError(f"{where} is gone. {reason} Once it is back, the same command continues the sweep.")
        return SpecError(f"{where} cannot be joined. {reason}")

    def _launch(self) -> None:
        if not self._link and self._scheduler.waiting:
            self._link = self._new_link()
        if not self._link or not self._ready or self._clearing:
            return
        launches = self._scheduler.launches()
        if (demand := self._scheduler.demand()) != self._demand:
            self._demand = demand
            self._link.channel.post(Demand(demand))
        for launch in launches:
            self._link.channel.post(launch)
        self._link.channel.drain()

    def _check_not_stuck(self) -> None:
        waiting = [] if self._scheduler.running else self._scheduler.waiting
        reason = self._scheduler.why_never(waiting[0].resources) if waiting else None
        if not reason:
            self._stuck_since = None
        elif self._stuck_since is None:
            self._stuck_since = time.monotonic()
        elif time.monotonic() - self._stuck_since > _LOST_NODES:
            raise ClusterError(f"Nodes left the cluster and have not come back in {_LOST_NODES // 60} min. {reason}")

    def _receive(self, timeout: float) -> None:
        if not self._link:
            time.sleep(timeout)
            return
        for message in self._link.channel.receive(timeout):
            self._handle(message)
        if self._link.channel.ended:
            self._lose_gateway(self._link)

    def _handle(self, message: Any) -> None:
        match message:
            case ClusterState():
                self._take_census(message)
            case Refusal(reason):
                raise self._failure_to_connect(reason)
            case Placed(number, nodes):
                self._scheduler.move(number, nodes)
            case Clearing(number):
                self._clearing.add(number)
            case Finished():
                self._finish(message)
            case Started(number):
                self._started_at[number], self._fruitless_starts = time.monotonic(), 0
                self._events.append(message)
            case _:
                self._events.append(message)

    def _take_census(self, census: ClusterState) -> None:
        defects = {machine.defect for machine in census.nodes if machine.defect}
        if self._was_ready:
            self._warnings += [f"{defect} It gets no trials." for defect in sorted(defects - self._defects)]
        self._defects |= defects
        self._scheduler.update(census)
        self._ready = self._was_ready = True

    def _finish(self, event: Finished) -> None:
        self._scheduler.release(event.number)
        self._clearing.discard(event.number)
        self._stops.pop(event.number, None)
        now = time.monotonic()
        seconds = now - self._started_at.pop(event.number, now)
        warnings, self._warnings = (*event.warnings, *self._warnings), []
        self._events.append(dataclasses.replace(event, seconds=event.seconds or seconds, warnings=warnings))

    def _lose_gateway(self, link: ProcessLink | ThreadLink) -> None:
        """The trials that had started are lost. The next launch starts another gateway."""
        last_words = link.last_words()
        if not self._ready:
            raise self._failure_to_connect(last_words)
        link.close()
        self._link, self._ready, self._demand = None, False, {}
        for trials_folder in self._trial_folders:
            locks.wait_until_vacant(trials_folder)
        cause = "the embedded Ray died" if self._embedded else "the connection to the Ray cluster was lost"
        for number in self._scheduler.running:
            if number in self._started_at:
                self._finish(Finished(number, "interrupted", cause=cause, lost=True))
            else:
                self._scheduler.requeue(number)
                if number in self._stops:
                    self.stop(number, self._stops.pop(number))
        self._fruitless_starts += 1
        if self._fruitless_starts > _FRUITLESS_STARTS and self._scheduler.waiting:
            raise ClusterError(f"Ray keeps failing before any trial starts. {last_words}")
