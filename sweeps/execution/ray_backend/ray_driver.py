"""The Ray driver: turns launches into tasks, and what comes back from them into events."""

import dataclasses
import functools
import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import ray

from sweeps.core.events import Finished, Notice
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
    Recall,
)
from sweeps.execution.ray_backend import compat, workdir_upload
from sweeps.execution.ray_backend.cluster_state import ClusterWatcher, raylet_watch, worker_environment
from sweeps.execution.ray_backend.event_server import EventServer
from sweeps.execution.ray_backend.job_tasks import JobTasks, NodeTask
from sweeps.execution.worker.link import Stop

log = logging.getLogger(__name__)

_TICK = 0.2
_SAME_SHORTAGE = 10  # seconds within which the workers that Ray kills for memory have one cause
_STATE_PERIOD = 0.5


def run_attempt(assignment: Assignment) -> Finished | NeedsWorkdir | None:
    from sweeps.execution.ray_backend.node_task import run_node_task  # with the log reader, which only a worker needs

    return run_node_task(assignment)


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
        self._server = EventServer(ray.util.get_node_ip_address())
        self.address = self._server.address
        # The trainer is a subprocess, so a worker is safe to reuse; a retry by Ray would splice two runs into one.
        self._task = ray.remote(max_retries=0, max_calls=0)(run_attempt)
        self.runtime_env = {} if self.is_embedded else worker_environment()
        self._watcher = ClusterWatcher(self.is_embedded, self.runtime_env)
        self.node_names = self._watcher.names
        self._features_reported: set[str] = set()
        self._memory: dict[str, dict[int, float]] = {}  # node id -> trial number -> its share
        self._ended_at: dict[int, float] = {}
        self._last_task: tuple[dict[str, Any], Any] = ({}, None)
        self._jobs: dict[int, JobTasks] = {}
        self._uploads: dict[str, workdir_upload.Upload] = {}
        self._demands: dict[int, Any] = {}
        self._closing = threading.Event()

    def serve(self) -> None:
        """Returns when the back end hangs up, and raises ClusterError when Ray is gone."""
        try:
            self.report(state := self._watcher.state(wait=True))
            if not self.is_embedded:
                threading.Thread(target=self._follow_cluster, args=(state,), daemon=True).start()
            self._server.listen_to(self._backend, self._obey)
            self._server.every(_TICK, self._check)
            self._check()
            while not self._backend.ended:
                self._backend.flush()
                self._server.turn(0.005 if self._backend.has_unsent else _TICK)
        finally:
            self._closing.set()
            self._backend.drain()
            self._server.close(but=self._backend)  # that line ends only once any error has been written down

    def _obey(self, message: Any) -> None:
        match message:
            case Launch(job):
                self._ended_at.pop(job.number, None)
                tasks = self._jobs[job.number] = JobTasks(message, self)
                tasks.start()
            case Stop(number, reason) if number in self._jobs:
                self._jobs[number].stop(reason)
            case Recall(number) if number in self._jobs and self._jobs[number].recall():
                del self._jobs[number]
                self.report(message)
            case Demand(bundles):
                self._show_demand(bundles)

    def check_health(self) -> None:
        if not self._is_healthy():
            raise ClusterError("Ray has stopped.")

    def _check(self) -> None:
        self.check_health()
        for feature in set(compat.lost_features) - self._features_reported:
            self._features_reported.add(feature)
            self.report(Notice(compat.lost_features[feature]))
        for tasks in list(self._jobs.values()):
            tasks.finish_if_over()

    def _follow_cluster(self, last: ClusterState) -> None:
        """In a thread, because Ray's calls hang while its head is away."""
        while not self._closing.wait(_STATE_PERIOD):
            try:
                state = self._watcher.state()
            except Exception:
                log.debug("Ray did not list its nodes", exc_info=True)
                continue
            if state != last:
                last = state
                self._server.call_soon(functools.partial(self.report, state))

    def _show_demand(self, wanted: Mapping[int, list[dict[str, float]]]) -> None:
        """A pending placement group is what makes an autoscaler add nodes."""
        for number in self._demands.keys() - wanted.keys():
            ray.util.remove_placement_group(self._demands.pop(number))
        for number in wanted.keys() - self._demands.keys():
            group = self._demands[number] = ray.util.placement_group(wanted[number], strategy="STRICT_SPREAD")
            # Once it is placed it would hold the very room that it asked for.
            release = functools.partial(ray.util.remove_placement_group, group)
            group.ready().future().add_done_callback(lambda _, release=release: self._server.call_soon(release))

    def report(self, message: Any) -> None:
        self._backend.post(message)

    def finish(self, result: Finished) -> None:
        log.debug("trial %d: %s %s", result.number, result.outcome, result.cause)
        del self._jobs[result.number]
        self._ended_at[result.number] = time.monotonic()
        self.report(result)

    def memory_on(self, node_id: str) -> dict[int, float]:
        """The shares last reported by the trials on a node, with those that have only just ended."""
        now = time.monotonic()
        shares = self._memory.setdefault(node_id, {})
        for number in [number for number in shares if now - self._ended_at.get(number, now) > _SAME_SHORTAGE]:
            del shares[number]
        return shares

    def upload(self, job: Job) -> workdir_upload.Upload:
        if job.workdir not in self._uploads:
            upload = self._uploads[job.workdir] = workdir_upload.upload(job)
            self._server.every(workdir_upload.RENEW_EVERY, functools.partial(workdir_upload.renew, upload))
        return self._uploads[job.workdir]

    def new_ticket(self, tasks: JobTasks, part: NodeTask) -> bytes:
        def connected(line: Channel) -> None:
            part.line = line
            self._server.listen_to(line, functools.partial(tasks.hear, part), tasks.finish_if_over)

        return self._server.expect_call(connected)

    def submit(self, tasks: JobTasks, part: NodeTask, assignment: Assignment, options: dict[str, Any]) -> Any:
        task = self._task_with(options).remote(assignment)

        def deliver(future: Any) -> None:
            if part.task is task:
                part.task = None
                tasks.task_ended(part, future.exception() or future.result())

        task.future().add_done_callback(lambda future: self._server.call_soon(lambda: deliver(future)))
        return task

    def _task_with(self, options: dict[str, Any]) -> Any:
        """Ray takes longer to check a task's options than to submit it."""
        if options != self._last_task[0]:
            self._last_task = (options, self._task.options(**options))
        return self._last_task[1]

    def forget(self, part: NodeTask) -> None:
        """Nothing more is heard from this part's task."""
        part.task = None
        self._server.cancel_call(part.ticket)
        if part.line:
            self._server.hang_up(part.line)
