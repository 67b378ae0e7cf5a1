"""What a Ray cluster has now, what its autoscaler could add, and which nodes can run trials."""

import os
import sys
from collections.abc import Callable
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import sweeps
from sweeps.execution.messages import ClusterState, Machine
from sweeps.execution.ray_backend import compat

_UNLIMITED = 1_000_000
_FIRST_CHECK_LIMIT = 60  # seconds; a node that takes longer is counted once it has answered


def _installed_version() -> Callable[[], tuple[str | None, str]]:
    def probe() -> tuple[str | None, str]:  # a local function travels by value, to nodes that lack this module
        import importlib
        import sys

        try:
            version = getattr(importlib.import_module("sweeps"), "__version__", None)
            if version:
                importlib.import_module("sweeps.execution.ray_backend.node_task")
        except ImportError as error:
            return None, f"{sys.executable}: {error}"
        return version, sys.executable

    return probe


def worker_environment() -> dict[str, Any]:
    """A stock worker makes itself nice, which its trainer would inherit and could not undo."""
    return {"env_vars": {"RAY_worker_niceness": "0"}} if compat.workers_are_nice() else {}


def local_raylets() -> dict[psutil.Process, list[str]]:
    """With their command lines."""
    commands = {process: process.info["cmdline"] or [""] for process in psutil.process_iter(["cmdline"])}
    return {process: words for process, words in commands.items() if os.path.basename(words[0]) == "raylet"}


def raylet_watch() -> Callable[[], bool]:
    """Tells whether the node that this driver is attached to lives. Ray takes up to a minute to notice."""
    flag = f"--node_id={ray.get_runtime_context().get_node_id()}"
    raylets = [process for process, words in local_raylets().items() if flag in words]

    def lives() -> bool:
        try:
            return ray.is_initialized() and all(raylet.status() != psutil.STATUS_ZOMBIE for raylet in raylets)
        except psutil.NoSuchProcess:
            return False

    return lives


class ClusterWatcher:
    def __init__(self, embedded: bool, runtime_env: dict[str, Any]) -> None:
        self._embedded = embedded
        self._probe = ray.remote(num_cpus=0, max_retries=0, runtime_env=runtime_env or None)(_installed_version())
        self._probes: dict[str, Any] = {}
        self._defects: dict[str, str] = {}
        self.names: dict[str, str] = {}  # by node id

    def state(self, wait: bool = False) -> ClusterState:
        """A node is counted once it has said which `sweep` it has."""
        nodes = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        for node_id in sorted(nodes.keys() - self.names.keys()):
            host = nodes[node_id]["NodeManagerHostname"]
            is_taken = any(self.names.get(other) == host for other in nodes)  # one machine may run several
            self.names[node_id] = f"{host}-{node_id[:6]}" if is_taken else host
        if self._embedded:
            self._defects = dict.fromkeys(nodes, "")
        else:
            self._check(nodes, _FIRST_CHECK_LIMIT if wait else 0)
        machines = (
            Machine(node_id, node["Resources"], defect=self._defects[node_id], name=self.names[node_id])
            for node_id, node in nodes.items()
            if node_id in self._defects
        )
        if self._embedded:
            return ClusterState(tuple(machines))
        on_demand = tuple(
            Machine(name, has, _UNLIMITED if most < 0 else most) for name, has, most in compat.node_kinds()
        )
        return ClusterState(tuple(machines), on_demand, may_grow=bool(on_demand) or compat.has_older_autoscaler())

    def _check(self, nodes: dict[str, dict[str, Any]], timeout: float) -> None:
        for node_id in nodes.keys() - self._defects.keys() - self._probes.keys():
            there = NodeAffinitySchedulingStrategy(node_id, soft=False)
            self._probes[node_id] = self._probe.options(scheduling_strategy=there).remote()
        self._probes = {node_id: probe for node_id, probe in self._probes.items() if node_id in nodes}
        if not self._probes:
            return
        answered = ray.wait(list(self._probes.values()), num_returns=len(self._probes), timeout=timeout)[0]
        for node_id in [node_id for node_id, probe in self._probes.items() if probe in answered]:
            try:
                self._defects[node_id] = _defect(_name(nodes[node_id]), *ray.get(self._probes.pop(node_id)))
            except ray.exceptions.RuntimeEnvSetupError as error:
                self._defects[node_id] = f"Ray cannot start a worker on node {_name(nodes[node_id])}: {error}"
            except ray.exceptions.RayError:
                continue  # it is leaving, or else it is asked again


def _name(node: dict[str, Any]) -> str:
    return f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"


def _defect(node: str, version: str | None, python: str) -> str:
    if version == sweeps.__version__:
        return ""
    has = f"has sweep {version}" if version else "does not have sweep installed"
    return (
        f"Node {node} {has} ({python}), while the controller has sweep {sweeps.__version__} ({sys.executable}). "
        "Install the controller's version for the Python that runs Ray on every node."
    )
