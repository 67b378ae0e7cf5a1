"""A gateway's own process: starts the embedded Ray or joins a cluster, then serves."""

import logging
import os
import secrets
import socket
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from sweeps.execution.channel import Channel
from sweeps.execution.messages import ClusterError, RaySettings, Refusal
from sweeps.execution.ray_backend import compat, watchdog

_ANSWER_LIMIT = 5  # seconds; Ray itself would try for minutes
_OF_ANOTHER_RAY = ("RAY_ADDRESS", "RAY_AUTH_TOKEN_PATH", "RAY_REDIS_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR")


def main() -> None:
    descriptor, driver = map(int, sys.argv[1:])
    os.set_inheritable(descriptor, False)
    scratch = watchdog.fork_kept(driver, inherited=[descriptor])
    os.chdir(scratch)  # workers import from the driver's current folder, which must not be the user's
    try:
        _serve(Channel(socket.socket(fileno=descriptor)), scratch)
    except Exception:
        traceback.print_exc()
    os._exit(0)  # Ray's exit handlers sleep, and hang if its head is gone


def _serve(backend: Channel, scratch: str) -> None:
    settings: RaySettings | None = backend.receive_one()
    if not settings:
        return
    try:
        node = None if settings.address else _start_embedded(settings, scratch)
        if settings.address:
            _join(settings.address)
    except Exception as error:
        backend.send(Refusal(str(error) or type(error).__name__))
        return
    from sweeps.execution.ray_backend.ray_driver import RayDriver

    RayDriver(backend, settings, (lambda: compat.is_healthy(node)) if node else None).serve()


def _start_embedded(settings: RaySettings, scratch: str) -> Any:
    for name in _OF_ANOTHER_RAY:
        os.environ.pop(name, None)
    # Other users of this machine can reach loopback too. This token is never written to a file.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    compat.prepare_environment()
    import ray

    node = compat.start_node(scratch, first_workers=lambda has: _likely_slots(settings, has), alone=True)
    ray.init(node.gcs_address, log_to_driver=False, logging_level=logging.ERROR, _temp_dir=scratch, _skip_env_hook=True)
    return node


def _likely_slots(settings: RaySettings, resources: Mapping[str, float]) -> int:
    cpus, gpus = resources.get("CPU", 1), resources.get("GPU", 0)
    slots = [
        gpus / needs.gpus if gpus and needs.gpus else cpus / (needs.cpus or 1) for needs in settings.needs_hint
    ] or [gpus or cpus]
    return max(1, int(min(max(slots), settings.parallel or cpus, cpus, 16)))


def _join(address: str) -> None:
    if "://" in address:
        raise ClusterError(
            "Ray Client and dashboard addresses are not supported. Run sweep on a node of the cluster, for instance "
            "through `ray job submit`, with the head's HOST:PORT or `auto`."
        )
    if address != "auto":
        _check_it_answers(address)
    compat.prepare_environment()
    import ray
    from ray._private.services import find_node_ids

    if not find_node_ids():
        raise ClusterError(
            "No Ray node runs on this machine. Run sweep on one of the cluster's nodes, or make this machine one "
            f"with `ray start --address {address} --num-cpus 0 --num-gpus 0`."
        )
    ray.init(address, log_to_driver=False, logging_level=logging.ERROR)


def _check_it_answers(address: str) -> None:
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise ClusterError("An address is HOST:PORT (the head's, often port 6379), or `auto`.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=_ANSWER_LIMIT).close()
    except OSError as error:
        raise ClusterError(f"Nothing answers there: {error.strerror or error}.") from None
