"""The embedded Ray keeps to itself."""

import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from sweeps.core.errors import SpecError
from sweeps.core.events import Started
from sweeps.core.job import Resources
from sweeps.execution.ray_backend.backend import open_ray_backend
from tests.clusters import cage, named_below, needs, wait_until
from tests.execution.conftest import environment
from tests.execution.trials import TREE, Trials, hold, output_of, release, shell, survivors, tree_in

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ONE_TRIAL = """
import sys
sys.path.remove("")  # as for the `sweep` command
import os, pathlib, resource, signal
from sweeps.execution.ray_backend.backend import open_ray_backend
from tests.execution.trials import Trials, shell

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
    return dict(os.environ), handlers, resource.getrlimit(resource.RLIMIT_NOFILE), sorted(os.listdir("/dev/fd"))

def one_trial():
    with open_ray_backend() as backend:
        assert Trials(backend, pathlib.Path.cwd()).run(shell("echo loss: 0.5")).value == 0.5
"""


def run_python(source, folder, prefix=(), **env):
    script = ONE_TRIAL + textwrap.dedent(source)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])), **env}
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
        with open_ray_backend() as backend:
            assert Trials(backend, pathlib.Path.cwd()).run(shell("echo loss: 0.5")).value == 0.5
            scratch = psutil.Process().children()[0].children()[0].cwd()
            assert glob.glob(scratch + "/session_*")
        assert state() == before and not os.path.exists(scratch)
        assert "ray" not in sys.modules and not psutil.Process().children()
    """
    # The trainers' bytecode is the one thing that is meant to stay in the home folder.
    done = run_python(source, tmp_path, HOME=str(home), TMPDIR=str(long_folder), PYTHONDONTWRITEBYTECODE="1")
    assert done.stdout + done.stderr == ""
    assert not [*home.iterdir(), *long_folder.iterdir()]


def test_it_neither_listens_nor_connects_beyond_loopback(tmp_path):
    needs("strace")
    calls = "trace=connect,bind,listen,sendto,sendmmsg"
    run_python("one_trial()", tmp_path, [*cage(), "strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", calls])
    addresses, bound = [], {}
    for thread, call, socket, rest in re.findall(r"^(\d+) +(\w+)\((\d+), (.*)", (tmp_path / "calls").read_text(), re.M):
        assert "htons(53)" not in rest, "a resolver on loopback would pass the question on"
        named = re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', rest)
        if call == "bind":  # an older Ray finds free ports by binding to any address, without listening
            bound[thread, socket] = named
        else:
            addresses += bound[thread, socket] if call == "listen" else named
    assert len(addresses) > 10
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize(
    "change",
    [
        "del node.Node.start_api_server",
        "node.Node.start_head_processes = lambda self: services.start_ray_process(['touch', MARK], 'reporter', False)",
    ],
)
def test_a_ray_that_cannot_be_kept_quiet_is_not_started(tmp_path, change):
    source = f"""
        from ray._private import node, services
        from sweeps.execution.ray_backend import compat
        import tempfile
        MARK = os.path.abspath("started")
        {change}
        try:
            with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
                compat.start_node(scratch, alone=True)
        except compat.ClusterError as error:
            print(error)
    """
    said = run_python(source, tmp_path, cage(), RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_TOKEN="test").stdout
    assert "so that it contacts nobody" in said and not (tmp_path / "started").exists()


def test_a_missing_private_call_costs_only_its_feature(tmp_path, cluster):
    source = f"""
        import ray
        from sweeps.core.events import Notice
        ray.init({cluster.address!r}, log_to_driver=False)
        del ray._private.state.GlobalState.get_cluster_config
        with open_ray_backend() as backend:
            trials = Trials(backend, pathlib.Path.cwd())
            assert trials.run(shell("echo loss: 0.5")).value == 0.5
            print(*trials.events[None], sep="\\n")
    """
    said = run_python(source, tmp_path, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", **cluster.env).stdout
    assert said.count("Notice(") == 1 and "cannot see what an autoscaler could start" in said


def test_every_process_writes_to_the_debug_log(tmp_path):
    run_python("one_trial()", tmp_path, SWEEP_DEBUG_LOG=str(tmp_path / "debug.log"))
    writers = set(re.findall(r" ([\w-]+)\[\d+\] ", (tmp_path / "debug.log").read_text()))
    assert writers >= {"watchdog", "ray-driver", "worker"}


def test_a_paused_trial_gets_its_grace_and_comes_again_under_its_number(trials):
    job = trials.submit(shell("trap 'sleep 5; touch saved; exit' TERM; echo loss: 0.9; sleep 600 & wait"), grace=60)
    trials.until(lambda: trials.points(job))
    trials.backend.stop(job.number, "paused")
    assert trials.finished(job).outcome == "paused"
    job = trials.again(job, command=shell("test -e saved && echo loss: 0.5; sleep 600"))
    trials.until(lambda: any(point.value == 0.5 for point in trials.points(job)))
    trials.backend.stop(job.number, "cancelled")
    assert trials.finished(job).outcome == "cancelled"


def test_more_trials_run_as_soon_as_the_limit_is_raised(trials):
    jobs = [hold(trials, Resources()) for _ in range(3)]
    trials.started(jobs[1])
    assert not trials.seen(jobs[2], Started)
    trials.backend.set_parallel(3)
    try:
        trials.started(jobs[2])
    finally:
        trials.backend.set_parallel(2)
    release(trials, jobs)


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
        environment(
            SWEEP_GPU_LEASES=str(tmp_path / "leases"), RAY_OVERRIDE_RESOURCES=resources, CUDA_VISIBLE_DEVICES="6,3"
        ),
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
def test_only_the_allowed_cores_and_no_invented_gpus(tmp_path, cards):
    source = """
        from sweeps.core.errors import SpecError
        from sweeps.core.job import Resources
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        with open_ray_backend() as backend:
            try:
                backend.expect([Resources(cpus=2)])
            except SpecError as error:
                print(error, *backend.events(0), backend.has_gpus)
    """
    said = run_python(source, tmp_path, CUDA_VISIBLE_DEVICES="0").stdout
    assert "has 1 node with 1 CPU." in said
    assert said.split()[-1] == "False"
    assert "No GPU was found, though CUDA_VISIBLE_DEVICES is" in said and "may train on the CPU" in said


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
            wait_until(lambda: list(Path(scratch).glob("sweep-*/session_*")), what="Ray to begin")
        assert not os.listdir(scratch)
