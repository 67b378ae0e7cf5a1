"""The embedded Ray keeps to itself."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from sweeps.core.errors import SpecError
from sweeps.core.job import Resources
from sweeps.execution.ray_backend.backend import open_ray_backend
from tests.clusters import named_below
from tests.execution.conftest import environment
from tests.execution.trials import TREE, Trials, output_of, shell, survivors, tree_in

ROOT = Path(__file__).parents[2]
ONE_TRIAL = """
import sys
sys.path.remove("")  # as for the `sweep` command
import os, pathlib, resource, signal
from sweeps.execution import open_executor
from tests.execution.trials import Trials, shell

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
    return dict(os.environ), handlers, resource.getrlimit(resource.RLIMIT_NOFILE), sorted(os.listdir("/dev/fd"))

def one_trial():
    with open_executor() as executor:
        assert Trials(executor, pathlib.Path.cwd()).run(shell("echo loss: 0.5")).value == 0.5
"""


def run_python(source, folder, prefix=(), **env):
    script = ONE_TRIAL + textwrap.dedent(source)
    env = {**os.environ, "PYTHONPATH": str(ROOT), **env}
    done = subprocess.run([*prefix, sys.executable, "-c", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_it_leaves_the_caller_the_home_and_the_temporary_folder_as_they_were(tmp_path):
    home, long_folder = tmp_path / "home", tmp_path / ("long" * 30)
    home.mkdir(mode=0o555)
    long_folder.mkdir()
    (tmp_path / "psutil.py").write_text("raise SystemExit('imported from the user')")
    source = """
        import glob, psutil
        before = state()
        with open_executor() as executor:
            assert Trials(executor, pathlib.Path.cwd()).run(shell("echo loss: 0.5")).value == 0.5
            scratch = psutil.Process().children()[0].children()[0].cwd()
            assert glob.glob(scratch + "/session_*")
        assert state() == before and not os.path.exists(scratch)
        assert "ray" not in sys.modules and not psutil.Process().children()
    """
    done = run_python(source, tmp_path, HOME=str(home), TMPDIR=str(long_folder))
    assert done.stdout + done.stderr == ""
    assert not [*home.iterdir(), *long_folder.iterdir()]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_it_neither_listens_nor_connects_beyond_loopback(tmp_path):
    # With no way out, a regression could reach nobody.
    cage = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*cage, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    calls = "trace=connect,bind,sendto,sendmmsg"
    run_python("one_trial()", tmp_path, [*cage, "strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", calls])
    addresses = re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', (tmp_path / "calls").read_text())
    assert len(addresses) > 10
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_callers_own_ray_is_used_and_left_running(tmp_path, cluster):
    source = f"""
        import ray
        ray.init({cluster.address!r}, log_to_driver=False)
        before = state()[:3]
        one_trial()
        import psutil
        assert state()[:3] == before and not psutil.Process().children()
        assert ray.get(ray.remote(lambda: 7).remote()) == 7
    """
    run_python(source, tmp_path, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", **cluster.env)


def test_logical_gpus_more_slots_than_cores_and_leaving_with_trials_running(tmp_path):
    slots = min(os.cpu_count(), 2) + 1
    resources = json.dumps({"CPU": slots - 1, "GPU": 2})
    with (
        environment(RAY_OVERRIDE_RESOURCES=resources, CUDA_VISIBLE_DEVICES="6,3"),
        open_ray_backend(parallel=slots) as backend,
    ):
        trials = Trials(backend, tmp_path)
        with pytest.raises(SpecError, match="needs 3 GPUs, but the cluster has 1 node with 2 GPUs"):
            backend.expect([Resources(gpus=3)])
        job = trials.submit(shell("echo $CUDA_VISIBLE_DEVICES"), resources=Resources(gpus=2))
        trials.finished(job)
        assert sorted(output_of(job).strip().split(",")) == ["3", "6"]
        for slot in range(slots):
            assert backend.has_room()
            trials.submit(shell(TREE), env={"PIDS": f"pids{slot}"})
        assert not backend.has_room()
        trees = [process for slot in range(slots) for process in tree_in(tmp_path / f"pids{slot}")]
    assert not survivors(trees)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_only_the_allowed_cores_and_no_invented_gpus(tmp_path):
    source = """
        from sweeps.core.errors import SpecError
        from sweeps.core.events import Needs
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        with open_executor() as executor:
            try:
                executor.expect([Needs(cpus=2)])
            except SpecError as error:
                print(error, executor.has_gpus)
    """
    said = run_python(source, tmp_path, CUDA_VISIBLE_DEVICES="0").stdout
    assert "has 1 node with 1 CPU." in said
    assert said.split()[-1] == str(os.path.exists("/dev/nvidiactl"))


def test_a_dead_ray_costs_only_the_trial_that_was_running(tmp_path):
    others = set(named_below(os.getpid(), "gcs_server"))
    with open_ray_backend(parallel=1) as backend:
        trials = Trials(backend, tmp_path)
        trials.started(first := trials.submit(shell("sleep 600")))
        second = trials.submit(shell("echo loss: 0.5"))
        (head,) = set(named_below(os.getpid(), "gcs_server")) - others
        head.kill()
        assert trials.finished(first).lost
        assert trials.finished(second).outcome == "complete"


def test_leaving_before_ray_is_up_leaves_nothing():
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, environment(TMPDIR=scratch):
        with open_ray_backend():
            pass
        assert not os.listdir(scratch)
