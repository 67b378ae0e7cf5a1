"""The Ray task: one node's part in one trial."""

import contextlib
import dataclasses
import functools
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

import ray

from sweeps.core.events import Finished, Started
from sweeps.core.job import Job
from sweeps.execution import locks
from sweeps.execution.channel import Channel, tune_tcp
from sweeps.execution.messages import Assignment, Go, Hello, NeedsWorkdir
from sweeps.execution.processes import TRIAL_MARK
from sweeps.execution.ray_backend import workdir_upload
from sweeps.execution.worker import environment, folders, outcomes
from sweeps.execution.worker.logs import Logs
from sweeps.execution.worker.monitor import Monitor
from sweeps.execution.worker.supervisor import Command
from sweeps.execution.worker.supervisor_client import Supervisor


def attempt(assignment: Assignment) -> Finished | NeedsWorkdir | None:
    """None if the gateway called the trial off before its command started."""
    job, node_id = assignment.launch.job, ray.get_runtime_context().get_node_id()
    moved = workdir_upload.local_places(assignment, _session_folder())
    if moved is None:
        return NeedsWorkdir(node_id)
    address = ray.util.get_node_ip_address()
    with contextlib.ExitStack() as stack:
        wants_port = assignment.rank == 0 and folders.mentions(job, "port")
        port = stack.enter_context(environment.reserved_port()) if wants_port else 0
        gateway = stack.enter_context(_call(assignment))
        devices = tuple(map(str, ray.get_gpu_ids())) if job.resources.gpus else ()
        gateway.send(
            Hello(node_id, socket.gethostname(), address, devices, port, workdir_upload.shares_folder(job, moved))
        )
        if not (go := gateway.receive_one()):
            return None
        same_machine = address == assignment.gateway[0]
        late = {
            "port": str(go.port),
            "node_rank": str(assignment.rank),
            "master_addr": go.master_addr,
            "python": assignment.shell.python if same_machine else sys.executable,
        }
        local = folders.filled(folders.apart_from_other_nodes(job, assignment.rank), late, moved)
        try:
            finished = _run(assignment, local, go, gateway, devices, same_machine)
        except OSError as error:
            outcome, cause = outcomes.unwritable(local, error)
            return Finished(job.number, outcome, cause=cause)
        if local.folder != job.folder and folders.drop_our_files(local, assignment.rank):
            place = f"{socket.gethostname()}:{os.path.dirname(local.folder)}"
            warning = f"its node cannot see the results folder, so what the trainer itself wrote stays in {place}"
            return dataclasses.replace(finished, warnings=(*finished.warnings, warning))
        return finished


def _run(
    assignment: Assignment, job: Job, go: Go, gateway: Channel, devices: tuple[str, ...], same_machine: bool
) -> Finished:
    rank, shell = assignment.rank, assignment.shell
    away = job.folder != assignment.launch.job.folder
    os.makedirs(job.folder, exist_ok=True)
    folders.write_files(job.folder, job.files)
    for name, data in go.files.items():
        Path(job.folder, name).write_bytes(data)
    base = environment.inherited(shell.env, os.environ, same_machine)
    env = environment.for_trainer(base, job, assignment.launch.threads, devices if devices or _has_gpus() else None)
    env[TRIAL_MARK] = assignment.process_mark
    stall_timeout = None if rank else job.stall_timeout  # it is usual for only the first node to print
    command = Command(job.command, job.workdir, env, shell.niceness, shell.open_files, job.timeout, stall_timeout)
    with (
        locks.occupying(os.path.dirname(job.folder)) as occupancy,
        contextlib.closing(Logs(job, rank, gateway.send if away else None)) as logs,
        _supervisor() as supervisor,
    ):
        watch = Monitor(job, rank, devices, logs, gateway)
        # Since the supervisor holds the gateway's line too, that line closes only when the whole tree is gone.
        running = supervisor.start(command, logs.output, held=[gateway.fileno(), occupancy])
        gateway.send(Started(job.number, job.command, folder=job.folder))
        return watch.follow(running)


@contextlib.contextmanager
def _call(assignment: Assignment) -> Iterator[Channel]:
    try:
        connection = socket.create_connection(assignment.gateway, timeout=30)
    except OSError as error:
        host, port = assignment.gateway
        raise ConnectionError(f"{socket.gethostname()} cannot reach the driver at {host}:{port}: {error}") from None
    with connection:
        tune_tcp(connection)
        connection.sendall(assignment.ticket)
        yield Channel(connection)


_idle: list[Supervisor] = []


@contextlib.contextmanager
def _supervisor() -> Iterator[Supervisor]:
    """This worker's. Should the attempt fail, hanging up makes it end the command."""
    supervisor = _idle.pop() if _idle else Supervisor()
    if not supervisor.is_usable():
        supervisor.close()
        supervisor = Supervisor()
    try:
        yield supervisor
    except BaseException:
        supervisor.close()
        raise
    _idle.append(supervisor)


@functools.cache
def _has_gpus() -> bool:
    node_id = ray.get_runtime_context().get_node_id()
    return any(node["Resources"].get("GPU") for node in ray.nodes() if node["NodeID"] == node_id)


def _session_folder() -> str:
    return ray._private.worker._global_node.get_session_dir_path()
