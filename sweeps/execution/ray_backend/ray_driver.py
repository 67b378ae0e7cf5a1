"""The Ray driver: turns launches into tasks, and what comes back from them into events."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import ray

from sweeps.core.events import Finished
from sweeps.core.job import Job
from sweeps.execution.channel import Channel
from sweeps.execution.messages import (
    Assignment,
    ClusterError,
    ClusterState,
    Demand,
    Launch,
    NeedsWorkdir,
    RaySettings,
)
from sweeps.execution.ray_backend import workdir_upload
from sweeps.execution.ray_backend.cluster_state import Surveyor, raylet_watch, worker_environment
from sweeps.execution.ray_backend.event_server import EventServer
from sweeps.execution.ray_backend.job_tasks import JobTasks, NodeTask
from sweeps.execution.worker.link import Stop

_TICK = 0.2
_CENSUS_PERIOD = 0.5


def run_attempt(assignment: Assignment) -> Finished | NeedsWorkdir | None:
    from sweeps.execution.ray_backend.node_task import attempt  # with the scraper, which only a worker needs

    return attempt(assignment)


class RayDriver:
    def __init__(self, backend: Channel, settings: RaySettings, is_healthy: Callable[[], bool] | None = None) -> None:
        """`is_healthy` is given for an embedded Ray alone."""
        self.is_embedded = is_healthy is not None
        self._is_healthy = is_healthy or raylet_watch()
        job_env = ray.get_runtime_context().runtime_env.get("env_vars", {})
        job_env = {name: value for name, value in job_env.items() if not name.startswith("RAY_")}
        self.shell = dataclasses.replace(settings.shell, env={**settings.shell.env, **job_env})
        self.nodes_without_workdir: set[str] = set()
        self._backend = backend
        self._switchboard = EventServer(ray.util.get_node_ip_address())
        self.address = self._switchboard.address
        # The trainer is a subprocess, so a worker is safe to reuse; a retry by Ray would splice two runs into one.
        self._task = ray.remote(max_retries=0, max_calls=0)(run_attempt)
        self.runtime_env = {} if self.is_embedded else worker_environment()
        self._surveyor = Surveyor(self.is_embedded, self.runtime_env)
        self._last_task: tuple[dict[str, Any], Any] = ({}, None)
        self._flights: dict[int, JobTasks] = {}
        self._parcels: dict[str, workdir_upload.Parcel] = {}
        self._demands: dict[int, Any] = {}
        self._closing = threading.Event()

    def serve(self) -> None:
        """Returns when the executor hangs up, and raises ClusterError when Ray is gone."""
        try:
            self.report(census := self._surveyor.census(wait=True))
            if not self.is_embedded:
                threading.Thread(target=self._survey, args=(census,), daemon=True).start()
            self._switchboard.listen_to(self._backend, self._obey)
            self._switchboard.every(_TICK, self._check)
            while not self._backend.ended:
                self._backend.flush()
                self._switchboard.turn(0.005 if self._backend.has_unsent else _TICK)
        finally:
            self._closing.set()
            self._backend.drain()
            self._switchboard.close()

    def _obey(self, message: Any) -> None:
        match message:
            case Launch(job):
                flight = self._flights[job.number] = JobTasks(message, self)
                flight.start()
            case Stop(number, reason) if number in self._flights:
                self._flights[number].stop(reason)
            case Demand(bundles):
                self._show_demand(bundles)

    def check_health(self) -> None:
        if not self._is_healthy():
            raise ClusterError("Ray has stopped.")

    def _check(self) -> None:
        self.check_health()
        for flight in list(self._flights.values()):
            flight.land_if_over()

    def _survey(self, last: ClusterState) -> None:
        """In a thread, because Ray's calls hang while its head is away."""
        while not self._closing.wait(_CENSUS_PERIOD):
            try:
                census = self._surveyor.census()
            except Exception:
                continue
            if census != last:
                last = census
                self._switchboard.call_soon(functools.partial(self.report, census))

    def _show_demand(self, wanted: Mapping[int, list[dict[str, float]]]) -> None:
        """A pending placement group is what makes an autoscaler add nodes."""
        for number in self._demands.keys() - wanted.keys():
            ray.util.remove_placement_group(self._demands.pop(number))
        for number in wanted.keys() - self._demands.keys():
            group = self._demands[number] = ray.util.placement_group(wanted[number], strategy="STRICT_SPREAD")
            # Once it is placed it would hold the very room that it asked for.
            release = functools.partial(ray.util.remove_placement_group, group)
            group.ready().future().add_done_callback(lambda _, release=release: self._switchboard.call_soon(release))

    def report(self, message: Any) -> None:
        self._backend.post(message)

    def land(self, result: Finished) -> None:
        del self._flights[result.number]
        self.report(result)

    def parcel(self, job: Job) -> workdir_upload.Parcel:
        if job.workdir not in self._parcels:
            parcel = self._parcels[job.workdir] = workdir_upload.upload(job)
            self._switchboard.every(workdir_upload.RENEW_EVERY, functools.partial(workdir_upload.renew, parcel))
        return self._parcels[job.workdir]

    def new_ticket(self, flight: JobTasks, part: NodeTask) -> bytes:
        def connected(line: Channel) -> None:
            part.line = line
            self._switchboard.listen_to(line, functools.partial(flight.hear, part), flight.land_if_over)

        return self._switchboard.expect_call(connected)

    def submit(self, flight: JobTasks, part: NodeTask, assignment: Assignment, options: dict[str, Any]) -> Any:
        task = self._task_with(options).remote(assignment)

        def deliver(future: Any) -> None:
            if part.task is task:
                part.task = None
                flight.task_ended(part, future.exception() or future.result())

        task.future().add_done_callback(lambda future: self._switchboard.call_soon(lambda: deliver(future)))
        return task

    def _task_with(self, options: dict[str, Any]) -> Any:
        """Ray takes longer to check a task's options than to submit it."""
        if options != self._last_task[0]:
            self._last_task = (options, self._task.options(**options))
        return self._last_task[1]

    def forget(self, part: NodeTask) -> None:
        """Nothing more is heard from this part's task."""
        part.task = None
        self._switchboard.cancel_call(part.ticket)
        if part.line:
            self._switchboard.hang_up(part.line)
