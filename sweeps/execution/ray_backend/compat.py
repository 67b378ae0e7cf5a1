"""Every use of Ray's private interfaces, which change between releases.

Where one is missing, its feature alone is lost, and `lost_features` says so. Only a node's start cannot do without:
a stock head asks cloud metadata addresses where it is, whatever the settings say, so we start none.
"""

import contextlib
import importlib
import inspect
import json
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sweeps.execution.gpus import find_gpus
from sweeps.execution.messages import ClusterError

log = logging.getLogger(__name__)

NODE_GPUS = "SWEEP_NODE_GPUS"  # in the workers of a node that we started: its GPUs, as JSON
lost_features: dict[str, str] = {}  # each with its message for the user

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # or an older Ray hides the GPUs that nobody has counted
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or Ray uploads the current folder, and runs workers in the copy
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray looks for its address by aiming a socket at a public one
}
# The raylet insists on its agents. Each costs an import of Ray before the first trial; `cat` ends with the raylet.
_NO_AGENT = '/bin/sh -c "exec cat"'
_FOR_EVERY_NODE = {
    "worker_niceness": 0,  # a trainer inherits it, and cannot undo it
    "memory_monitor_refresh_ms": 0,  # it would kill a worker where the kernel kills the culprit
}
# These go in the environment, where Ray ignores a name that it does not know. In its system config that is fatal.
_TUNING = {
    "enable_pipe_based_agent_to_parent_health_check": "1",
    "worker_oom_score_adjustment": "0",
    "process_group_cleanup_enabled": "0",  # workers stay in the group that the watchdog kills
    "idle_worker_killing_time_threshold_ms": "600000",
    "enable_metrics_collection": "0",
    "task_events_report_interval_ms": "0",
    "event_stats": "0",
    "preload_python_modules": "sweeps.execution.ray_backend.node_task",
}
_WHEN_ALONE = {
    # We watch these processes ourselves, and a machine that swaps or sleeps for a while has not lost its trials.
    "health_check_failure_threshold": "1000000",
    "gcs_rpc_server_reconnect_timeout_s": "86400",
    "preload_python_modules": "sweeps.execution.ray_backend.embedded_worker",
}


@contextlib.contextmanager
def _optional(feature: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        import ray

        log.debug("lost: %s", feature, exc_info=feature not in lost_features)
        lost_features[feature] = f"With Ray {ray.__version__}, sweep cannot {feature} ({error})."


def _private(name: str) -> Any:
    return importlib.import_module(f"ray._private.{name}")


def prepare_environment() -> None:
    """Ray reads these as it is imported."""
    os.environ.update(_QUIET)


def skip_library_serializers() -> None:
    """Before its first task Ray imports pydantic, Arrow and NumPy, for objects that ours never hold: half a second."""
    with _optional("start as quickly as it might"):
        importlib.import_module("ray.util.serialization_addons").apply = lambda context: None  # type: ignore[attr-defined]


def show_token_if_any() -> None:
    """Before 2.61, Ray leaves a token unused unless it is told to use it."""
    file = os.path.expanduser("~/.ray/auth_token")
    if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH") or os.path.exists(file):
        os.environ.setdefault("RAY_AUTH_MODE", "token")


def usable_cpus() -> int:
    """Ray heeds a container's quota but not the CPU affinity, which is how Slurm and taskset confine us."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with _optional("see a container's limit on CPUs"):
        allowed = min(allowed, int(_private("utils").get_num_cpus(override_docker_cpu_warning=True)))
    return max(1, allowed)


def start_node(
    scratch: str,
    *,
    join: str | None = None,
    bind: str = "127.0.0.1",
    port: int = 0,
    cpus: int | None = None,
    gpus: int | None = None,
    resources: Mapping[str, float] | None = None,
    first_workers: Callable[[int, int], int] = lambda cpus, gpus: 0,
    alone: bool = False,
) -> Any:
    """Start a head, or a node that joins one, before Ray is imported. `alone`: no node will join."""
    prepare_environment()
    tuning = _TUNING | (_WHEN_ALONE if alone else {})
    os.environ.update({f"RAY_{name}": value for name, value in tuning.items()})
    gpus = _offer_gpus(gpus)
    import ray

    cpus = usable_cpus() if cpus is None else cpus
    flags = {"--num_prestart_python_workers": str(first_workers(cpus, gpus)), "--dashboard_agent_command": _NO_AGENT}
    if alone:  # nothing is ever uploaded
        flags["--runtime_env_agent_command"] = _NO_AGENT
    try:
        tokens = _private("authentication.authentication_token_setup")
        tokens.ensure_token_if_auth_enabled(create_token_if_missing=join is None)
        parameters = _private("parameter").RayParams(
            gcs_address=join,
            gcs_server_port=None if join else port,
            node_ip_address=bind,
            num_cpus=cpus,
            num_gpus=gpus,
            resources=dict(resources or {}),
            temp_dir=scratch,
            object_store_memory=80 << 20,  # about the least that Ray accepts; trials put nothing there
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            _system_config={} if join else dict(_FOR_EVERY_NODE),
        )
        with _quiet_node(flags) as quiet_node:
            return quiet_node(parameters, head=join is None, shutdown_at_exit=False, spawn_reaper=False)
    except (ImportError, AttributeError, TypeError) as error:
        log.debug("no node", exc_info=True)
        raise ClusterError(
            f"sweep cannot start Ray {ray.__version__} so that it contacts nobody ({error}). "
            "Install another Ray, or start a cluster yourself and give its --address."
        ) from None


def _offer_gpus(stated: int | None) -> int:
    """Ray checks their number against its vendor's variable, and cannot be imported with ROCR_'s alone."""
    stated = json.loads(os.environ.get("RAY_OVERRIDE_RESOURCES") or "{}").get("GPU", stated)
    gpus = find_gpus(os.environ, None if stated is None else int(stated))
    if not gpus and stated is None and not any(name.endswith("_VISIBLE_DEVICES") for name in os.environ):
        with _optional("count GPUs other than NVIDIA's and AMD's"):
            vendor = _private("accelerators").get_accelerator_manager_for_resource("GPU")
            gpus = find_gpus(os.environ, vendor.get_current_node_num_accelerators())
    log.debug("GPUs: %s", gpus)
    os.environ[NODE_GPUS] = json.dumps(gpus)
    names = ",".join(gpu.name for gpu in gpus)
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = names
    if any(gpu.vendor == "amd" for gpu in gpus) or "ROCR_VISIBLE_DEVICES" in os.environ:
        os.environ["HIP_VISIBLE_DEVICES"] = names
    return len(gpus)


@contextlib.contextmanager
def _replaced(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def _quiet_node(raylet_flags: Mapping[str, str]) -> Iterator[Any]:
    """Ray's Node class, which starts nothing but the GCS and the raylet. Raises if it cannot be made so."""
    node, services, core = _private("node").Node, _private("services"), importlib.import_module("ray._raylet")
    start_process, start_raylet = services.start_ray_process, node.start_raylet

    def start_only_ours(command: list[str], *args: Any, **kwargs: Any) -> Any:
        program = os.path.basename(command[0])
        if program not in ("gcs_server", "raylet"):
            raise TypeError(f"it also starts {' '.join(command[:3])}")
        if program == "raylet":
            pairs = (word.partition("=") for word in command)
            command = [flag + equals + raylet_flags.get(flag, value) for flag, equals, value in pairs]
        return start_process(command, *args, **kwargs)

    def start_without_agents(self: Any, *args: Any, **kwargs: Any) -> None:
        agents = ["METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"]
        agents += ["RUNTIME_ENV_AGENT"] * ("--runtime_env_agent_command" in raylet_flags)
        for agent in agents:  # a newer raylet waits for each to say where it listens, if anywhere
            if name := getattr(core, f"{agent}_PORT_NAME", None):
                core.persist_port(self.get_session_dir_path(), self.node_id, name, -1)
        start_raylet(self, *args, **kwargs)

    with (
        _replaced(node, "start_api_server", lambda *_, **__: None),
        _replaced(node, "start_raylet", start_without_agents),
        _replaced(services, "start_ray_process", start_only_ours),
        _replaced(_private("accelerators.tpu"), "_get_tpu_metadata", lambda key: None),
    ):
        yield node


def dead_processes(node: Any) -> list[str]:
    with _optional("notice at once that its Ray has died"):
        return [name for name, _ in node.dead_processes()]
    return []


def preferring(node_id: str) -> Any:
    """A scheduling strategy: that node, or another if some other job has taken its room."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    with _optional("move a trial away from a node that another job has filled"):
        return NodeAffinitySchedulingStrategy(node_id, soft=True, _spill_on_unavailable=True)
    return NodeAffinitySchedulingStrategy(node_id, soft=True)


def session_folder() -> str:
    with _optional("find a node's session folder"):
        return _private("worker")._global_node.get_session_dir_path()
    return tempfile.gettempdir()


def workers_are_nice() -> bool:
    with _optional("tell whether Ray lowers its workers' priority"):
        return _private("state").state.get_system_config().get("worker_niceness") != 0
    return True


def node_kinds() -> list[tuple[str, dict[str, float], int]]:
    """What the autoscaler may start: name, resources and how many, which is negative for any number."""
    with _optional("see what an autoscaler could start"):
        config = _private("state").state.get_cluster_config()
        groups = config.node_group_configs if config else ()
        return [(group.name, dict(group.resources), group.max_count) for group in groups if group.max_count]
    return []


def has_older_autoscaler() -> bool:
    """A fixed cluster publishes the same status, with a made-up type `node_ID` for each node."""
    with _optional("tell whether the older autoscaler runs"):
        from ray.experimental.internal_kv import _internal_kv_get

        status = json.loads(_internal_kv_get(b"__autoscaling_status") or "{}")
        types = (status.get("autoscaler_report") or {}).get("active_nodes") or ()
        return any(not re.fullmatch(r"node_[0-9a-f]+", name) for name in types)
    return False


def upload_folder(folder: str, excludes: list[str]) -> str:
    """Returns its URI. In public, Ray takes a folder only for a whole job, before we know that any node needs it."""
    feature = "send the working folder to a node that cannot see it"
    with _optional(feature), tempfile.TemporaryDirectory() as scratch:
        upload = _private("runtime_env.working_dir").upload_working_dir_if_needed
        options: dict[str, Any] = {"scratch_dir": scratch, "logger": logging.getLogger("ray")}
        if "include_gitignore" in inspect.signature(upload).parameters:
            options["include_gitignore"] = True
        return upload({"working_dir": folder, "excludes": excludes}, **options)["working_dir"]
    raise ClusterError(lost_features[feature])


def keep_upload(uri: str, seconds: int) -> None:
    with _optional("keep the working folder for nodes that join after ten minutes"):
        _private("runtime_env.packaging").pin_runtime_env_uri(uri, expiration_s=seconds)
