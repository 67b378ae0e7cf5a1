"""Joining a cluster, and what happens when its nodes come and go."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps.core.errors import SpecError
from sweeps.core.job import Resources
from sweeps.execution.messages import ClusterError
from sweeps.execution.ray_backend.backend import open_ray_backend
from sweeps.store import open_sweep
from tests.clusters import Cluster, two_hosts, wait_until
from tests.execution.conftest import environment, joined
from tests.execution.trials import Trials, hold, release, shell

pytestmark = pytest.mark.slow

LOSS = {"metric": "loss", "goal": "minimize"}


def test_an_address_that_leads_nowhere_is_bad_input():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        for address, message in ((nowhere, "Nothing answers"), ("head", "HOST:PORT"), (f"ray://{nowhere}", "Client")):
            with open_ray_backend(address) as backend, pytest.raises(SpecError, match=message):
                backend.expect([Resources()])


def test_ray_address_is_joined_and_a_cluster_that_is_gone_is_an_error(tmp_path):
    with Cluster() as cluster:
        head = cluster.add_node(resources={"mine": 1})
        with environment(RAY_ADDRESS=cluster.address, **cluster.env), open_ray_backend() as backend:
            trials = Trials(backend, tmp_path)
            job = trials.submit(shell("sleep 600"), resources=Resources(custom=(("mine", 1),)))
            trials.started(job)
            cluster.remove_node(head)
            assert trials.finished(job).lost
            with pytest.raises(ClusterError, match="is gone"):
                trials.run(shell("echo loss: 0.5"))


def test_a_private_cluster_obeys_only_its_token(tmp_path):
    with Cluster() as cluster, environment(RAY_AUTH_MODE=None, RAY_AUTH_TOKEN=None, HOME=str(tmp_path)):
        del cluster.env["RAY_AUTH_MODE"]  # as the docs start it
        cluster.add_node()
        with joined(cluster, tmp_path) as trials:
            assert trials.run(shell("echo loss: 0.5")).value == 0.5
        for token in (None, "another"):
            with (
                environment(RAY_AUTH_TOKEN=token),
                open_ray_backend(cluster.address) as backend,
                pytest.raises(SpecError, match="token"),
            ):
                backend.expect([Resources()])


def test_a_node_with_no_cpus_gets_no_trial_though_its_gpu_is_free(tmp_path):
    with Cluster() as cluster:
        cluster.add_node(cpus=0, gpus=1, env={"CUDA_VISIBLE_DEVICES": "0"})
        cluster.add_node(cpus=1, gpus=1, env={"CUDA_VISIBLE_DEVICES": "1"})
        with joined(cluster, tmp_path) as trials:
            release(trials, jobs := [hold(trials, Resources(gpus=1)) for _ in range(2)])
            assert [trials.started(job).devices for job in jobs] == [("1",)] * 2


def as_a_stock_node(folder):
    """The environment of a node whose workers, like those of `ray start`, were not told its GPUs."""
    (folder / "sitecustomize.py").write_text("import os; os.environ.pop('SWEEP_NODE_GPUS', None)")
    return {"PYTHONPATH": str(folder)}


def test_where_ray_names_the_gpus_one_can_still_be_set_aside(tmp_path):
    with Cluster() as cluster:
        cluster.add_node(gpus=3, env=as_a_stock_node(tmp_path))
        with joined(cluster, tmp_path) as trials:
            first = trials.started(job := hold(trials, Resources(gpus=1)))
            release(trials, [job])
            assert trials.backend.exclude(first.node, *first.devices)
            jobs = [hold(trials, Resources(gpus=1), "second") for _ in range(2)]
            assert {trials.started(job).devices[0] for job in jobs} == {"0", "1", "2"} - set(first.devices)
            release(trials, jobs, "second")
            assert first.devices[0] not in trials.started(hold(trials, Resources(gpus=2))).devices


def test_of_the_trials_that_ray_ends_for_memory_only_the_largest_is_to_blame():
    from sweeps.execution.ray_backend.job_tasks import ended_for_memory

    greedy, neighbour = (ended_for_memory(number, {1: 0.6, 2: 0.02}) for number in (1, 2))
    assert (greedy.outcome, neighbour.outcome, neighbour.blameless) == ("oom", "interrupted", True)
    elsewhere = ended_for_memory(1, {1: 0.001})  # it costs a retry, or a node that stays full would never let go
    assert (elsewhere.outcome, elsewhere.lost, elsewhere.blameless) == ("interrupted", True, False)


def test_nodes_with_another_version_or_none_are_named(tmp_path):
    faults = {"old": "import sweeps; sweeps.__version__ = '0.0.1'", "bare": "sys.modules['sweeps'] = None"}
    with Cluster() as cluster:
        for name, fault in faults.items():
            (tmp_path / name).mkdir()
            (tmp_path / name / "sitecustomize.py").write_text(f"import sys\nif 'worker' in sys.argv[0]: {fault}")
            cluster.add_node(env={"PYTHONPATH": str(tmp_path / name)})
        with joined(cluster, tmp_path) as trials, pytest.raises(SpecError) as refusal:
            trials.backend.expect([Resources()])
    assert "(127.0.0.1) has sweep 0.0.1" in str(refusal.value)
    assert "(127.0.0.1) does not have sweep installed" in str(refusal.value)


# Speaks to the head as Ray's autoscaler does: says what it could start, then waits to be asked for it.
AUTOSCALER = """
import sys, time
from ray._raylet import GcsClient
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated.autoscaler_pb2 import ClusterConfig, NodeGroupConfig

head = GcsClient(address=sys.argv[1])
kinds = [NodeGroupConfig(name="big", resources={"CPU": 1, "GPU": 2}, max_count=3)]
head.report_cluster_config(ClusterConfig(node_group_configs=kinds).SerializeToString())
print("ready", flush=True)
while not (asked := get_cluster_resource_state(head).pending_gang_resource_requests):
    time.sleep(0.1)
print(asked[0].requests[0].resources_bundle["GPU"], flush=True)
"""


def test_an_autoscaler_is_asked_for_a_node_that_it_could_start(tmp_path):
    with Cluster() as cluster:
        cluster.add_node(cpus=0)
        command, env = [sys.executable, "-c", AUTOSCALER, cluster.address], {**os.environ, **cluster.env}
        autoscaler = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
        try:
            assert autoscaler.stdout.readline() == "ready\n"
            with joined(cluster, tmp_path) as trials:
                assert trials.backend.has_gpus
                trials.backend.expect([Resources(gpus=2)])
                assert "up to 3 nodes with 2 GPUs" in trials.run(("true",), resources=Resources(gpus=4)).cause
                job = trials.submit(shell("echo loss: 0.5"), resources=Resources(gpus=2))
                assert autoscaler.stdout.readline() == "2.0\n"
                cluster.add_node(cpus=1, gpus=2)
                assert trials.finished(job).outcome == "complete"
        finally:
            autoscaler.kill()
            autoscaler.communicate()


def test_every_cell_completes_once_while_nodes_leave_and_join(tmp_path):
    script = 'touch "on$CUDA_VISIBLE_DEVICES"; until [ -e go ]; do sleep 0.05; done; echo loss: 0.$1; echo $1 >> done'
    (tmp_path / "train.sh").write_text(script)
    sweep = {"command": "sh train.sh ${x}", "space": {"x": [*range(1, 9)]}, "sampler": "grid", "objective": LOSS}
    (tmp_path / "s.yaml").write_text(json.dumps(sweep))
    with Cluster() as cluster:
        nodes = [cluster.add_node(gpus=1, env={"CUDA_VISIBLE_DEVICES": device}) for device in "012"]
        command = [sys.executable, "-m", "sweeps", "run", "s.yaml", "--address", cluster.address]
        controller = subprocess.Popen(command, cwd=tmp_path, env={**os.environ, **cluster.env})
        try:
            wait_until(lambda: len(list(tmp_path.glob("on?"))) == 3, 120)
            cluster.remove_node(nodes[2])
            cluster.add_node(gpus=1, env={"CUDA_VISIBLE_DEVICES": "3"})
            wait_until((tmp_path / "on3").exists, 120)
            (tmp_path / "go").touch()
            assert controller.wait(120) == 0
        finally:
            controller.kill()
    records = open_sweep("s", tmp_path / "results").records
    assert sorted(record.params["x"] for record in records if record.outcome == "complete") == [*range(1, 9)]
    assert [record.devices for record in records if record.outcome != "complete"] == [["2"]]
    assert sorted((tmp_path / "done").read_text().split()) == list("12345678")


def test_two_hosts_that_share_no_folder(tmp_path):
    project = tmp_path / "project"
    (project / "code").mkdir(parents=True)
    (project / "sweeps_here").mkdir()
    (project / "code" / "train.sh").write_text(
        'echo "on $(uname -n) with $SETTING"; grep lr "$1"; printf "epoch,loss\\n1,0.9\\n2,$2\\n" > "$3/log.csv"'
    )
    (project / "sweeps_here" / "variants.yaml").write_text("a: {lr: 0.1}\nb: {lr: 0.2}\n")
    sweep = {
        "command": "sh ../code/train.sh ${sweep.config} ${lr} ${sweep.trial_dir}",
        "variants": "variants.yaml",
        "base": "a",
        "space": {"lr": [0.1, 0.2, 0.3]},
        "sampler": "grid",
        "objective": LOSS,
        "metrics": {"files": ["${sweep.trial_dir}/log.csv"]},
    }
    (project / "sweeps_here" / "s.yaml").write_text(json.dumps(sweep))
    with two_hosts() as (first, second), Cluster() as cluster:
        second.hide(project)
        cluster.add_node(cpus=0, host=first)
        cluster.add_node(cpus=1, host=second)
        variables = [f"{name}={value}" for name, value in {**cluster.env, "SETTING": "mine"}.items()]
        sweep_command = ["env", "-C", project, *variables, sys.executable, "-m", "sweeps"]
        first.run(*sweep_command, "run", "sweeps_here/s.yaml", "--address", cluster.address)
        assert "on second with mine" in first.run(*sweep_command, "logs", "s", "0")
        assert second.run("ls", "-A", project) == ""
    stored = open_sweep("s", project / "results")
    assert sorted((record.params["lr"], record.value) for record in stored.records) == [(x, x) for x in (0.1, 0.2, 0.3)]
    for record in stored.records:
        assert record.node == "second"
        assert [observation.value for observation in stored.observations(record)] == [0.9, record.value]
        assert f"lr: {record.value}" in Path(stored.folder, record.folder, "output.txt").read_text()
        assert list(Path(stored.folder, record.folder).rglob("*.yaml"))
