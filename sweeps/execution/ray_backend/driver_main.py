"""The Ray driver's own process: starts the embedded Ray or joins a cluster, then serves."""

import functools
import logging
import os
import secrets
import socket
import sys
import traceback
from typing import Any

from sweeps.core.debug import start_debug_log
from sweeps.execution.channel import Channel
from sweeps.execution.messages import ClusterError, RaySettings, Refusal
from sweeps.execution.ray_backend import compat, watchdog

log = logging.getLogger(__name__)

_ANSWER_LIMIT = 5  # seconds; Ray itself would try for minutes
_OF_ANOTHER_RAY = (
    "RAY_ADDRESS",
    "RAY_AUTH_TOKEN_PATH",
    "RAY_REDIS_ADDRESS",
    "RAY_JOB_CONFIG_JSON_ENV_VAR",
    "RAY_RUNTIME_ENV_HOOK",
)


def main() -> None:
    descriptor, controller = map(int, sys.argv[1:])
    os.set_inheritable(descriptor, False)
    scratch = watchdog.fork_watched(controller, inherited=[descriptor])
    start_debug_log("ray-driver")
    os.chdir(scratch)  # workers import from the driver's current folder, which must not be the user's
    backend = Channel(socket.socket(fileno=descriptor))
    try:
        _serve(backend, scratch)
    except Exception:
        log.debug("the Ray driver failed", exc_info=True)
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
        log.debug("no Ray", exc_info=True)
        backend.send(Refusal(str(error) or type(error).__name__))
        return
    from sweeps.execution.ray_backend.ray_driver import RayDriver

    compat.skip_library_serializers()
    RayDriver(backend, settings, (lambda: not compat.dead_processes(node)) if node else None).serve()


def _start_embedded(settings: RaySettings, scratch: str) -> Any:
    for name in _OF_ANOTHER_RAY:
        os.environ.pop(name, None)
    # Other users of this machine can reach loopback too. This token is never written to a file.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    node = compat.start_node(scratch, first_workers=functools.partial(_likely_slots, settings), alone=True)
    import ray

    ray.init(node.gcs_address, log_to_driver=False, logging_level=logging.ERROR)
    log.debug("started Ray %s at %s", ray.__version__, node.gcs_address)
    return node


def _likely_slots(settings: RaySettings, cpus: int, gpus: int) -> int:
    slots = [gpus / needs.gpus if gpus and needs.gpus else cpus / (needs.cpus or 1) for needs in settings.needs_hint]
    return max(1, int(min(max(slots, default=gpus or cpus), settings.parallel or cpus, cpus, 16)))


def _join(address: str) -> None:
    if "://" in address:
        raise ClusterError(
            "Ray Client and dashboard addresses are not supported. Run sweep on a node of the cluster, for instance "
            "through `ray job submit`, with the head's HOST:PORT or `auto`."
        )
    if address != "auto":
        _check_it_answers(address)
    compat.prepare_environment()
    compat.show_token_if_any()
    os.environ.pop("ROCR_VISIBLE_DEVICES", None)  # importing Ray would fail, and this process uses no GPU
    import ray

    from sweeps.execution.ray_backend.cluster_state import local_raylets

    if not local_raylets():
        raise ClusterError(
            "No Ray node runs on this machine. Run sweep on one of the cluster's nodes, or make this machine one "
            f"with `ray start --address {address} --num-cpus 0 --num-gpus 0`."
        )
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError as error:  # all that an older Ray says of a wrong token
        advice = "Check that it is Ray's head, and that RAY_AUTH_TOKEN holds the cluster's token."
        raise ClusterError(f"{str(error) or 'It refused.'} {advice}") from None
    log.debug("joined Ray %s at %s", ray.__version__, address)


def _check_it_answers(address: str) -> None:
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise ClusterError("An address is HOST:PORT (the head's, often port 6379), or `auto`.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=_ANSWER_LIMIT).close()
    except OSError as error:
        raise ClusterError(f"Nothing answers there: {error.strerror or error}.") from None
