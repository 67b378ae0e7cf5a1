"""However a trial ends, none of its processes is left."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from sweeps.execution import processes
from sweeps.execution.worker.supervisor import SupervisedCommand
from sweeps.execution.worker.supervisor_client import Supervisor
from tests.clusters import Cluster, named_below, wait_until
from tests.execution.conftest import joined
from tests.execution.trials import TREE, Trials, shell, survivors, tree_in

pytestmark = pytest.mark.slow

# The first run grows the tree; its rerun fails unless that tree is gone.
TRAINER = f"""\
if [ -e "$PIDS" ]; then
  for pid in $(cat "$PIDS"); do grep -qs '^State:.[^Z]' /proc/$pid/status && exit 1; done
  echo loss: 0.5; exit
fi
{TREE}"""


@pytest.fixture(params=["embedded", "cluster"])
def place(request):
    """None for the embedded Ray, or a cluster that outlives the controller."""
    return request.getfixturevalue("cluster") if request.param == "cluster" else None


def test_prune_timeout_and_exit(place, tmp_path, request):
    def check(trials):
        pruned = trials.submit(shell(TREE), env={"PIDS": "pruned"})
        exited = trials.submit(
            shell(TREE.replace("\nwait", "\nuntil [ -e go ]; do sleep 0.05; done")), env={"PIDS": "e"}
        )
        trees = {pruned.number: tree_in(tmp_path / "pruned"), exited.number: tree_in(tmp_path / "e")}
        trials.backend.stop(pruned.number, "pruned")
        (tmp_path / "go").touch()
        for job, outcome in ((pruned, "pruned"), (exited, "complete")):
            assert trials.finished(job).outcome == outcome
            assert not survivors(trees[job.number])
        timed = trials.submit(shell(TREE), env={"PIDS": "timed"}, timeout=3)
        trials.started(timed)
        tree = tree_in(tmp_path / "timed")
        assert trials.finished(timed).outcome == "timeout"
        assert not survivors(tree)

    if place:
        with joined(place, tmp_path) as trials:
            check(trials)
    else:
        check(Trials(request.getfixturevalue("embedded"), tmp_path))


class Run:
    """`sweep run` of one trial, in a process group of its own, like a job in a terminal."""

    def __init__(self, folder, cluster):
        self.folder, self.cluster = folder, cluster
        (folder / "train.sh").write_text(TRAINER)
        sweep = {
            "command": "sh train.sh ${x}",
            "space": {"x": [1]},
            "env": {"PIDS": "pids"},
            "objective": {"metric": "loss", "goal": "minimize"},
            "budget": {"trials": 1},
        }
        (folder / "s.yaml").write_text(json.dumps(sweep))
        self.controllers = []

    def start(self):
        address = ["--address", self.cluster.address] if self.cluster else []
        env = {**os.environ, **(self.cluster.env if self.cluster else {})}
        command = [sys.executable, "-m", "sweeps", "run", "s.yaml", *address]
        self.controllers.append(subprocess.Popen(command, cwd=self.folder, env=env, start_new_session=True))
        return self.controllers[-1]

    def outcomes(self):
        from sweeps.store import open_sweep

        return [record.outcome for record in open_sweep("s", self.folder / "results").records]


@pytest.fixture
def run(tmp_path, place):
    run = Run(tmp_path, place)
    yield run
    for controller in run.controllers:
        controller.kill()
        controller.wait()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm(run, number):
    controller = run.start()
    everything = tree_in(run.folder / "pids") + psutil.Process(controller.pid).children(recursive=True)
    os.killpg(controller.pid, number)
    assert controller.wait(60) == 128 + number
    assert not survivors(everything)
    assert run.outcomes() == ["interrupted"]


def test_kill_9_of_the_controller_and_an_immediate_restart(run):
    controller = run.start()
    everything = tree_in(run.folder / "pids") + psutil.Process(controller.pid).children(recursive=True)
    controller.kill()
    controller.wait()
    assert run.start().wait(120) == 0
    assert run.outcomes() == ["interrupted", "complete"]
    wait_until(lambda: not survivors(everything), limit=30)


def test_kill_9_of_the_worker(run):
    controller = run.start()
    tree = tree_in(run.folder / "pids")
    (worker,) = named_below((run.cluster.nodes[0] if run.cluster else controller).pid, "ray::run_attempt")
    worker.kill()
    assert controller.wait(120) == 0
    assert not survivors(tree)
    assert run.outcomes() == ["interrupted", "complete"]


@pytest.mark.parametrize("place", ["embedded"], indirect=True)
def test_kill_9_of_the_embedded_raylet(run):
    controller = run.start()
    everything = tree_in(run.folder / "pids") + psutil.Process(controller.pid).children(recursive=True)
    (raylet,) = named_below(controller.pid, "raylet")
    raylet.kill()
    assert controller.wait(120) == 0
    assert not survivors(everything)
    assert run.outcomes() == ["interrupted", "complete"]


def test_kill_9_of_a_clusters_raylet(tmp_path):
    with Cluster() as cluster:
        cluster.add_node(cpus=0)
        node = cluster.add_node(cpus=1)
        watchdog = psutil.Process(node.pid)
        with joined(cluster, tmp_path) as trials:
            job = trials.submit(shell(TREE), env={"PIDS": "pids"})
            tree = tree_in(tmp_path / "pids")
            watchdog.suspend()  # a stock cluster has none
            try:
                named_below(node.pid, "raylet")[0].kill()
                finished = trials.finished(job)
                assert not survivors(tree)
            finally:
                watchdog.resume()
    assert (finished.outcome, finished.lost) == ("interrupted", True)


def test_kill_9_of_the_supervisor(trials, tmp_path):
    job = trials.submit(shell(TREE), env={"PIDS": "pids"})
    main, *others = tree_in(tmp_path / "pids")
    try:
        main.parent().kill()
        assert trials.finished(job).lost
        # Nothing ties a daemon with an empty environment to its trial any more. It ends with the embedded Ray.
        assert [process.environ() for process in survivors([main, *others])] == [{}]
    finally:
        processes.signal_all([process.pid for process in survivors(others)], signal.SIGKILL)


def test_where_orphans_cannot_be_adopted_the_session_and_the_mark_find_them(tmp_path):
    supervisor = Supervisor(adopt_orphans=False)
    env = {**os.environ, "PIDS": "pids", processes.TRIAL_MARK: os.urandom(8).hex()}
    script = TREE.replace("{})", "os.environ)").replace("signal.SIG_IGN", "signal.SIG_DFL")
    with open(tmp_path / "output", "wb") as output:
        supervisor.start(
            SupervisedCommand(shell(script), str(tmp_path), env, os.nice(0), 256, None, None), output.fileno()
        )
    tree = tree_in(tmp_path / "pids")
    supervisor.close()
    wait_until(lambda: not survivors(tree))


def test_term_comes_first_and_a_bystander_is_left_alone(trials, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tmp_path) as bystander:
        job = trials.submit(shell("trap 'sleep 0.5; echo saved; exit' TERM; echo loss: 0.5; sleep 600 & wait"))
        trials.until(lambda: trials.points(job))
        trials.backend.stop(job.number, "interrupted")
        assert trials.finished(job).tail.endswith("saved")
        assert bystander.poll() is None
