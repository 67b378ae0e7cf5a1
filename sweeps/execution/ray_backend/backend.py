"""The back end that runs trials on Ray. It lives in the controller, and never imports Ray."""

import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from sweeps.core.errors import SpecError
from sweeps.core.events import Event, Finished, Notice, Started, StopReason
from sweeps.core.job import GRACE, Job, Resources
from sweeps.execution import gpus, locks
from sweeps.execution.backend import Backend
from sweeps.execution.messages import (
    ClusterError,
    ClusterState,
    Demand,
    Placed,
    RaySettings,
    Recall,
    Refusal,
)
from sweeps.execution.placement import Placement
from sweeps.execution.ray_backend.driver_handle import DriverProcess, DriverThread, callers_ray_is_up
from sweeps.execution.worker.environment import Shell
from sweeps.execution.worker.link import Stop

log = logging.getLogger(__name__)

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
        self._placement = Placement(parallel, owns_cpus=self._embedded)
        self._placement.shapes.update(needs_hint)
        self._driver: DriverProcess | DriverThread | None = self._new_driver()
        self._ready = False
        self._was_ready = False
        self._events: list[Event] = []
        self._started_at: dict[int, float] = {}
        self._stops: dict[int, StopReason] = {}
        self._fruitless_starts = 0
        self._trial_folders: set[str] = set()
        self._possible: set[Resources] = set()
        self._demand: dict[int, list[dict[str, float]]] = {}
        self._stuck_since: float | None = None
        self._defects: set[str] = set()
        self._node_ids: set[str] = set()

    @property
    def has_gpus(self) -> bool:
        if not self._was_ready:
            self._connect()
        return self._placement.has_gpus

    def expect(self, needs: list[Resources]) -> None:
        self._connect()
        deadline = time.monotonic() + (0 if self._embedded else _LATE_NODES)
        while reason := next(filter(None, map(self._placement.why_never, needs)), None):
            if time.monotonic() >= deadline:
                raise SpecError(f"{reason} {self._unseen_gpus()}".strip() if "GPU" in reason else reason)
            self._receive(0.1)
        if defects := {defect: None for shape in needs for defect in self._placement.defects(shape)}:
            raise SpecError("\n".join(defects))
        self._placement.shapes = set(needs)
        self._possible.update(needs)

    def has_room(self) -> bool:
        if not self._was_ready:
            self._connect()
        return self._placement.has_room()

    def submit(self, job: Job) -> None:
        if not self._was_ready:
            self._connect()
        if job.resources not in self._possible:
            if reason := self._placement.why_never(job.resources):
                self._events.append(Finished(job.number, "crashed", cause=reason))
                return
            self._possible.add(job.resources)
        if (trials_folder := os.path.dirname(job.folder)) not in self._trial_folders:
            locks.wait_until_vacant(trials_folder)  # a killed controller's trials may still be on the GPUs
            self._trial_folders.add(trials_folder)
        self._placement.add(job)
        self._launch()

    def stop(self, number: int, reason: StopReason) -> None:
        if self._placement.withdraw(number):
            cause = "stopped before it started" if reason == "interrupted" else ""
            self._events.append(Finished(number, reason, cause=cause))
        elif self._driver and any(job.number == number for job in self._placement.running):
            self._stops[number] = "cancelled" if self._stops.get(number) == "cancelled" else reason
            self._driver.channel.send(Stop(number, reason))

    def set_parallel(self, parallel: int | None) -> None:
        self._placement.set_parallel(parallel)
        self._recall()

    def exclude(self, node: str, device: str | None = None) -> bool:
        excluded = self._placement.exclude(node, device)
        log.debug("excluding %s, GPU %s: %s", node, device, excluded)
        if excluded:
            self._recall()
        return excluded

    def _recall(self) -> None:
        """A launch may wait for its GPUs for hours, so it must heed what has changed since."""
        for job in self._placement.running:
            if self._driver and job.number not in self._started_at:
                self._driver.channel.send(Recall(job.number))

    def _requeue(self, number: int) -> None:
        self._placement.requeue(number)
        if number in self._stops:
            self.stop(number, self._stops.pop(number))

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
            jobs = [*self._placement.waiting, *self._placement.running]
            for job in jobs:
                self.stop(job.number, "interrupted")
            deadline = time.monotonic() + max((job.grace for job in jobs), default=0) + 7 * GRACE
            while self._placement.running and time.monotonic() < deadline:
                self._receive(0.5)
        finally:
            if self._driver:
                self._driver.close()
                self._driver = None

    def _new_driver(self) -> DriverProcess | DriverThread:
        if not self._borrowed:
            return DriverProcess(self._settings)
        if not callers_ray_is_up():
            raise ClusterError("The Ray that this sweep was using has been shut down.")
        return DriverThread(self._settings)

    def _connect(self) -> None:
        self._driver = self._driver or self._new_driver()
        deadline = time.monotonic() + _START_LIMIT
        while not self._ready:
            if time.monotonic() > deadline:
                raise self._failure_to_connect(f"It did not answer within {_START_LIMIT} s.")
            self._receive(1)

    def _failure_to_connect(self, reason: str) -> Exception:
        if self._driver:
            self._driver.close()
            self._driver = None
        if self._embedded:
            return ClusterError(f"Ray did not start. {reason}")
        where = f"The Ray cluster at {self._settings.address}" if self._settings.address else "Ray"
        if self._was_ready:
            return ClusterError(f"{where} is gone. {reason} Once it is back, the same command continues the sweep.")
        return SpecError(f"{where} cannot be joined. {reason}")

    def _launch(self) -> None:
        if not self._driver and self._placement.waiting:
            self._driver = self._new_driver()
        if not self._driver or not self._ready:
            return
        launches = self._placement.launches()
        if (demand := self._placement.demand()) != self._demand:
            self._demand = demand
            self._driver.channel.post(Demand(demand))
        for launch in launches:
            self._driver.channel.post(launch)
        self._driver.channel.drain()

    def _check_not_stuck(self) -> None:
        waiting = [] if self._placement.running else self._placement.waiting
        reason = self._placement.why_never(waiting[0].resources) if waiting else None
        if not reason:
            self._stuck_since = None
        elif self._stuck_since is None:
            self._stuck_since = time.monotonic()
        elif time.monotonic() - self._stuck_since > _LOST_NODES:
            raise ClusterError(f"Nodes left the cluster and have not come back in {_LOST_NODES // 60} min. {reason}")

    def _receive(self, timeout: float) -> None:
        if not self._driver:
            time.sleep(timeout)
            return
        for message in self._driver.channel.receive(timeout):
            self._handle(message)
        if self._driver.channel.ended:
            self._lose_driver(self._driver)

    def _handle(self, message: Any) -> None:
        match message:
            case ClusterState():
                self._take_state(message)
            case Refusal(reason):
                raise self._failure_to_connect(reason)
            case Placed(number, nodes, shares_folder):
                self._placement.move(number, nodes, shares_folder)
            case Recall(number):
                self._requeue(number)
            case Finished():
                self._finish(message)
            case Started(number):
                self._started_at[number], self._fruitless_starts = time.monotonic(), 0
                self._events.append(message)
            case _:
                self._events.append(message)

    def _take_state(self, state: ClusterState) -> None:
        defects = {machine.defect for machine in state.nodes if machine.defect}
        log.debug("%s", state)
        self._placement.update(state)
        known, self._node_ids = self._node_ids, {machine.id for machine in state.nodes}
        if known - self._node_ids:
            self._recall()
        if self._was_ready:
            self._events += [Notice(f"{defect} It gets no trials.") for defect in sorted(defects - self._defects)]
        elif unseen := self._unseen_gpus():
            self._events.append(Notice(f"{unseen} Trials get no GPU of their own, and may train on the CPU."))
        self._defects |= defects
        self._ready = self._was_ready = True

    def _unseen_gpus(self) -> str:
        sign = None if self._placement.has_gpus else gpus.sign_of_unseen_gpus(self._settings.shell.env)
        remedy = """RAY_OVERRIDE_RESOURCES='{"GPU": 2}'""" if self._embedded else "each node's --gpus or --num-gpus"
        return f"No GPU was found, though {sign}. To state their number, use {remedy}." if sign else ""

    def _finish(self, event: Finished) -> None:
        self._placement.release(event.number)
        if self._stops.pop(event.number, None) == "cancelled" and event.lost:  # it must not run again
            event = Finished(event.number, "cancelled")
        now = time.monotonic()
        seconds = now - self._started_at.pop(event.number, now)
        self._events.append(dataclasses.replace(event, seconds=event.seconds or seconds))

    def _lose_driver(self, driver: DriverProcess | DriverThread) -> None:
        """The trials that had started are lost. The next launch starts another Ray driver."""
        last_words = driver.last_words()
        log.debug("the Ray driver is gone: %s", last_words)
        if not self._ready:
            raise self._failure_to_connect(last_words)
        driver.close()
        self._driver, self._ready, self._demand = None, False, {}
        for trials_folder in self._trial_folders:
            locks.wait_until_vacant(trials_folder)
        cause = "the embedded Ray died" if self._embedded else "the connection to the Ray cluster was lost"
        for job in self._placement.running:
            if job.number in self._started_at:
                self._finish(Finished(job.number, "interrupted", cause=cause, lost=True))
            else:
                self._requeue(job.number)
        self._fruitless_starts += 1
        if self._fruitless_starts > _FRUITLESS_STARTS and self._placement.waiting:
            raise ClusterError(f"Ray keeps failing before any trial starts. {last_words}")
