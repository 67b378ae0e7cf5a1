"""Starts a Ray node that contacts nobody. Every use of Ray's private start-up interface is in this file.

A stock head runs an API server that asks cloud metadata addresses where it is, whatever the settings say.
"""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or Ray uploads the current folder, and runs workers in the copy
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray looks for its address by aiming a socket at a public one
}

# The raylet insists on its agents. Each costs an import of Ray before the first trial; `cat` ends with the raylet.
_NO_AGENT = '/bin/sh -c "exec cat"'

_TUNED_FOR_TRIALS = {
    "enable_pipe_based_agent_to_parent_health_check": True,
    "worker_niceness": 0,  # a trainer inherits it, and cannot undo it
    "worker_oom_score_adjustment": 0,
    "memory_monitor_refresh_ms": 0,  # it would kill a worker where the kernel kills the culprit
    "process_group_cleanup_enabled": False,  # workers stay in the group that the keeper kills
    "idle_worker_killing_time_threshold_ms": 600_000,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "event_stats": False,
    "preload_python_modules": ["sweeps.execution.ray_backend.node_task"],
}
# We watch these processes ourselves, and a machine that swaps or sleeps for a while has not lost its trials.
_NEVER_PRESUMED_DEAD = {"health_check_failure_threshold": 1_000_000, "gcs_rpc_server_reconnect_timeout_s": 86_400}


def prepare_environment() -> None:
    """Ray reads these as it is imported."""
    os.environ.update(_QUIET)


def usable_cpus() -> int:
    """Ray heeds a container's quota but not the CPU affinity, which is how Slurm and taskset confine us."""
    from ray._private.utils import get_num_cpus

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(allowed, int(get_num_cpus(override_docker_cpu_warning=True))))


def start_node(
    scratch: str,
    *,
    join: str | None = None,
    bind: str = "127.0.0.1",
    port: int = 0,
    cpus: int | None = None,
    gpus: int | None = None,
    resources: Mapping[str, float] | None = None,
    first_workers: Callable[[Mapping[str, float]], int] = lambda resources: 0,
    alone: bool = False,
) -> Any:
    """Start a head, or a node that joins one. `alone`: no node will join, so nothing is ever shipped."""
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    core = importlib.import_module("ray._raylet")

    class QuietNode(Node):
        def start_api_server(self, **_: Any) -> None:
            pass

        def start_raylet(self, *args: Any, **kwargs: Any) -> None:
            workers = first_workers(self.get_resource_and_label_spec().to_resource_dict())
            flags = {"--num_prestart_python_workers": str(workers), "--dashboard_agent_command": _NO_AGENT}
            ports = [core.METRICS_AGENT_PORT_NAME, core.METRICS_EXPORT_PORT_NAME, core.DASHBOARD_AGENT_LISTEN_PORT_NAME]
            if alone:
                flags["--runtime_env_agent_command"] = _NO_AGENT
                ports.append(core.RUNTIME_ENV_AGENT_PORT_NAME)
            for name in ports:  # the raylet waits for each agent to say where it listens, if anywhere
                core.persist_port(self.get_session_dir_path(), self.node_id, name, -1)
            with _raylet_flags(flags):
                super().start_raylet(*args, **kwargs)

    ensure_token_if_auth_enabled(create_token_if_missing=join is None)
    parameters = RayParams(
        gcs_address=join,
        gcs_server_port=None if join else port,
        node_ip_address=bind,
        num_cpus=usable_cpus() if cpus is None else cpus,
        num_gpus=gpus,
        resources=dict(resources or {}),
        temp_dir=scratch,
        object_store_memory=80 << 20,  # about the least that Ray accepts; trials put nothing there
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config={} if join else _TUNED_FOR_TRIALS | (_NEVER_PRESUMED_DEAD if alone else {}),
    )
    return QuietNode(parameters, head=join is None, shutdown_at_exit=False, spawn_reaper=False)


def is_healthy(node: Any) -> bool:
    return not node.dead_processes()


@contextlib.contextmanager
def _raylet_flags(flags: Mapping[str, str]) -> Iterator[None]:
    from ray._private import services

    original = services.start_ray_process

    def start(command: list[str], *args: Any, **kwargs: Any) -> Any:
        kept = [word for word in command if word.partition("=")[0] not in flags]
        return original([*kept, *(f"{flag}={value}" for flag, value in flags.items())], *args, **kwargs)

    services.start_ray_process = start
    try:
        yield
    finally:
        services.start_ray_process = original
