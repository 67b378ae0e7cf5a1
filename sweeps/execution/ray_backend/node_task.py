"""The Ray task: one node's part in one trial."""

import contextlib
import functools
import socket
from collections.abc import Iterator

import ray

from sweeps.core.events import Finished
from sweeps.execution.channel import Channel, tune_tcp
from sweeps.execution.messages import Assignment, Hello, NeedsWorkdir
from sweeps.execution.ray_backend import workdir_upload
from sweeps.execution.worker import environment, folders
from sweeps.execution.worker.run import NodeSetup, run_job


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
        shell = assignment.shell if address == assignment.gateway[0] else assignment.shell.on_another_machine()
        threads, mark = assignment.launch.threads, assignment.process_mark
        setup = NodeSetup(shell, assignment.rank, go.master_addr, go.port, threads, moved, go.files, mark)
        return run_job(job, devices if devices or _has_gpus() else None, gateway, setup, held=[gateway.fileno()])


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


@functools.cache
def _has_gpus() -> bool:
    node_id = ray.get_runtime_context().get_node_id()
    return any(node["Resources"].get("GPU") for node in ray.nodes() if node["NodeID"] == node_id)


def _session_folder() -> str:
    return ray._private.worker._global_node.get_session_dir_path()
