"""Real Ray clusters for tests, on loopback or between test hosts with networks of their own.

with Cluster() as cluster:
    cluster.add_node(cpus=2, gpus=2)   # the first is the head
    cli("run", "sweep.yaml", "--address", cluster.address, env=cluster.env)
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time

import psutil
import pytest


def wait_until(condition, limit=60, what="a condition"):
    deadline = time.monotonic() + limit
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {limit} s for {what}"
        time.sleep(0.05)
    return result


def missing(what):
    """CI installs all that the tests need, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(program)


def cage():
    """Words to put before a command, which then has no network but loopback: a regression could reach nobody."""
    needs("unshare", "ip")
    as_root = ["--map-root-user"] if os.geteuid() else []
    words = ["unshare", "--net", *as_root, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run([*words, "true"], capture_output=True).returncode:
        missing("a network namespace")
    return words


def named_below(pid, name):
    """The live descendants of a process whose command line starts with a program of this name."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error, IndexError):
            if os.path.basename(process.cmdline()[0]).startswith(name):
                found.append(process)
    return found


class Cluster:
    def __init__(self):
        self.address = None
        self._leases = tempfile.TemporaryDirectory()  # its GPUs are make-believe, and no other cluster's
        self.env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)}  # a sweep needs these
        self.env["SWEEP_GPU_LEASES"] = self._leases.name
        self.nodes = []

    def add_node(self, cpus=2, gpus=0, resources=None, host=None, env=None):
        """Returns the node's process once it is up."""
        command = [sys.executable, "-m", "sweeps.execution.node", "--cpus", str(cpus), "--gpus", str(gpus)]
        command += ["--resources", json.dumps(resources or {})]
        command += ["--address", self.address] if self.address else []
        command = [*host.prefix, *command, "--bind", host.address] if host else command
        env = {**without_gpu_choice(os.environ), **self.env, **(env or {})}
        node = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, cwd="/")
        self.nodes.append(node)
        with node.stdout:
            self.address = node.stdout.readline().strip()
        assert self.address, "the node did not start"
        return node

    def remove_node(self, node):
        """As abruptly as a machine fails: Ray is told nothing."""
        node.terminate()
        node.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.terminate()
        for node in self.nodes:
            node.wait(60)
        self._leases.cleanup()


def without_gpu_choice(env):
    return {name: value for name, value in env.items() if name != "CUDA_VISIBLE_DEVICES"}


class Host:
    """A machine's worth of namespaces: its own name, mounts and network."""

    def __init__(self, name, address):
        self.address = address
        hold = f"echo {name} > /proc/sys/kernel/hostname; ip link set lo up; echo ready; exec cat"
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-ec", hold]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.is_up = bool(self.holder.stdout.readline())
        self.prefix = ["nsenter", "--target", str(self.holder.pid), "--net", "--mount", "--uts"]

    def run(self, *words):
        done = subprocess.run([*self.prefix, *map(str, words)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def hide(self, folder):
        self.run("mount", "-t", "tmpfs", "none", folder)


@contextlib.contextmanager
def two_hosts():
    """Joined to each other by a cable, and to nothing else."""
    if sys.platform != "linux" or os.geteuid() or not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("network namespaces need Linux, root, iproute2 and util-linux")
    hosts = Host("first", "10.77.0.1"), Host("second", "10.77.0.2")
    try:
        if not all(host.is_up for host in hosts):
            pytest.skip("this machine does not allow namespaces")
        hosts[0].run("ip", "link", "add", "cable", "type", "veth", "peer", "cable", "netns", hosts[1].holder.pid)
        for host in hosts:
            host.run("ip", "address", "add", f"{host.address}/24", "dev", "cable")
            host.run("ip", "link", "set", "cable", "up")
        yield hosts
    finally:
        for host in hosts:
            host.holder.communicate()
