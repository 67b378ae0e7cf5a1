"""The Ray task: one node's part in one trial."""

import contextlib
import functools
import json
import logging
import math
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sweeps.core.debug import DEBUG_LOG, start_debug_log
from sweeps.core.events import Finished, Notice
from sweeps.execution import gpu_leases, processes
from sweeps.execution.channel import Channel, tune_tcp
from sweeps.execution.gpus import Gpu, find_gpus
from sweeps.execution.messages import Assignment, Hello, MemoryHeld, NeedsWorkdir
from sweeps.execution.ray_backend import compat, workdir_upload
from sweeps.execution.worker import environment, folders
from sweeps.execution.worker.run import NodeSetup, run_job

log = logging.getLogger(__name__)

_SAY_WHY_AFTER = 1  # seconds of waiting for GPUs
_SAY_WHY_EVERY = 5  # seconds, at most
_MEMORY_STEP = 0.004  # of a node's memory


def run_node_task(assignment: Assignment) -> Finished | NeedsWorkdir | None:
    """None if the driver called the trial off before its command started."""
    start_debug_log("worker", assignment.shell.env.get(DEBUG_LOG))
    job, node_id = assignment.launch.job, ray.get_runtime_context().get_node_id()
    moved = workdir_upload.local_places(assignment)
    if moved is None:
        return NeedsWorkdir(node_id)
    address = ray.util.get_node_ip_address()
    with contextlib.ExitStack() as stack:
        driver = stack.enter_context(_call(assignment))
        devices, held = list[str](), [driver.fileno()]
        if job.resources.gpus:
            lease = stack.enter_context(contextlib.closing(_open_lease(assignment, driver)))
            candidates = stack.enter_context(_candidates(assignment, node_id))
            devices = [gpu.name for gpu in _wait_for_gpus(lease, candidates, driver, job.number)]
            held.append(lease.descriptor)
        wants_port = assignment.rank == 0 and folders.mentions(job, "port")
        port = stack.enter_context(environment.reserved_port()) if wants_port else 0
        driver.send(Hello(node_id, address, tuple(devices), port, workdir_upload.shares_folder(job, moved)))
        if not (go := driver.receive_one()):
            return None
        shell = assignment.shell if address == assignment.driver[0] else assignment.shell.on_another_machine()
        threads, mark = assignment.launch.threads, assignment.process_mark
        setup = NodeSetup(shell, assignment.rank, go.master_addr, go.port, threads, moved, go.files, mark)
        if assignment.reports_memory:
            driver.mark = mark
        return run_job(job, devices if devices or _has_gpus() else None, driver, setup, held)


class _DriverLine(Channel):
    """Given a trial's mark, it also reports the trial's memory whenever the node's has changed much.

    Once Ray has killed this worker for memory, it is too late to measure who took it.
    """

    mark: str | None = None
    _available = 0

    def receive(self, timeout: float | None = 0) -> list[Any]:
        if self.mark and abs((node := psutil.virtual_memory()).available - self._available) > _MEMORY_STEP * node.total:
            self._available, size = node.available, 0
            for pid in processes.marked(self.mark, None):
                with contextlib.suppress(psutil.Error):
                    size += psutil.Process(pid).memory_info().rss
            self.send(MemoryHeld(size / node.total))
        return super().receive(timeout)


@contextlib.contextmanager
def _call(assignment: Assignment) -> Iterator[_DriverLine]:
    try:
        connection = socket.create_connection(assignment.driver, timeout=30)
    except OSError as error:
        host, port = assignment.driver
        raise ConnectionError(f"{socket.gethostname()} cannot reach the driver at {host}:{port}: {error}") from None
    with connection:
        tune_tcp(connection)
        connection.sendall(assignment.ticket)
        yield _DriverLine(connection)


def _open_lease(assignment: Assignment, driver: Channel) -> gpu_leases.Lease:
    job = assignment.launch.job
    sweep, env = os.path.dirname(os.path.dirname(job.folder)), {**assignment.shell.env, **job.env}
    try:
        return gpu_leases.Lease(sweep, job.resources.gpus, env)
    except OSError as error:
        problem = f"Other sweeps on {socket.gethostname()} cannot be kept off this one's GPUs ({error})."
        driver.send(Notice(f"{problem} Set {gpu_leases.FOLDER_VARIABLE} to a folder that all of them can write."))
        return gpu_leases.Lease(sweep, job.resources.gpus, env, os.path.join(compat.session_folder(), "gpu-leases"))


def _wait_for_gpus(
    lease: gpu_leases.Lease, candidates: Callable[[], list[Gpu]], driver: Channel, number: int
) -> Sequence[Gpu]:
    """Empty if the driver hangs up first."""
    pause, said, say_at = 0.01, "", time.monotonic() + _SAY_WHY_AFTER
    while not (leased := lease.acquire(candidates())) and not driver.ended:
        if lease.waiting_for != said and time.monotonic() > say_at:
            said, say_at = lease.waiting_for, time.monotonic() + _SAY_WHY_EVERY
            log.debug("trial %d waits: %s", number, said)
            way_out = f"To share GPUs on purpose, set {gpu_leases.SHARE_VARIABLE}=1."
            driver.send(Notice(f"waiting for a GPU on {socket.gethostname()}: {said}. {way_out}", number))
        driver.receive(pause := min(2 * pause, 0.25))
    return leased or ()


@contextlib.contextmanager
def _candidates(assignment: Assignment, node_id: str) -> Iterator[Callable[[], list[Gpu]]]:
    """On a node that we started, any of its GPUs. On another, only those that Ray keeps from other people's tasks."""
    excluded = {device for name, device in assignment.launch.excluded if name == assignment.node_names.get(node_id)}
    if compat.NODE_GPUS in os.environ:
        gpus = [_on_this_node(Gpu(*fields)) for fields in json.loads(os.environ[compat.NODE_GPUS])]
        yield lambda: [gpu for gpu in gpus if gpu.name not in excluded]
        return
    # Ray cannot be told to avoid a GPU. So we sit on an excluded one, and reserve another.
    amount, names = assignment.launch.job.resources.gpus, _reserved_names()
    here = NodeAffinitySchedulingStrategy(node_id, soft=False)
    spares: list[Any] = []
    answers: list[Any] = []

    def reserved() -> list[Gpu]:
        if answers and ray.wait(answers, timeout=0)[0]:
            names.extend(ray.get(answers.pop()))
        usable = [name for name in dict.fromkeys(names) if name not in excluded]
        if len(usable) < math.ceil(amount) and not answers:
            spares.append(ray.remote(num_cpus=0, num_gpus=min(amount, 1), scheduling_strategy=here)(_Spare).remote())
            answers.append(spares[-1].names.remote())
        return [_named_by_ray(name) for name in usable]

    try:
        yield reserved
    finally:
        for spare in spares:
            ray.kill(spare)


def _reserved_names() -> list[str]:
    return sorted(map(str, ray.get_gpu_ids()), key=lambda name: (len(name), name))


class _Spare:
    def names(self) -> list[str]:
        return _reserved_names()


@functools.cache
def _named_by_ray(name: str) -> Gpu:
    found = find_gpus({**os.environ, "CUDA_VISIBLE_DEVICES": name, "HIP_VISIBLE_DEVICES": name})
    return _on_this_node(found[0]._replace(name=name) if found else Gpu(name, f"#{name}"))


def _on_this_node(gpu: Gpu) -> Gpu:
    """Nodes on one machine that each claim a GPU 0, which no driver knows of, mean a different one each."""
    is_head = "node:__internal_head__" in _this_node()["Resources"]
    return gpu if gpu.vendor or is_head else gpu._replace(key=_this_node()["NodeID"] + gpu.key)


def _has_gpus() -> bool:
    return bool(_this_node()["Resources"].get("GPU"))


@functools.cache
def _this_node() -> dict[str, Any]:
    node_id = ray.get_runtime_context().get_node_id()
    return next(node for node in ray.nodes() if node["NodeID"] == node_id)
