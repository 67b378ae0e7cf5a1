"""A cluster of three nodes with two logical GPUs each."""

import itertools
import os
from pathlib import Path

import pytest

from sweeps.core.errors import SpecError
from sweeps.core.events import Started
from sweeps.core.job import LATE_VALUES, Resources
from tests.clusters import Cluster
from tests.execution.conftest import joined
from tests.execution.trials import TREE, Trials, hold, output_of, python, release, shell, survivors, tree_in

pytestmark = pytest.mark.slow

# Each node has its own device numbers, as if its owner had chosen them, so that a number names a GPU.
DEVICES = ("4,5", "10,11", "20,21")
TWO_NODES = Resources(gpus=1, nodes=2)


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    with Cluster() as cluster:
        for devices, resources in zip(DEVICES, ({}, {"licence": 1}, {"accelerator_type:T4": 1}), strict=True):
            cluster.add_node(gpus=2, resources=resources, env={"CUDA_VISIBLE_DEVICES": devices})
        with joined(cluster, None) as trials:
            yield trials.backend


@pytest.fixture
def trials(backend, tmp_path):
    return Trials(backend, tmp_path)


def fill(trials, needs):
    trials.backend.expect([needs])
    jobs = []
    while trials.backend.has_room():
        jobs.append(hold(trials, needs))
    return jobs


def test_every_whole_gpu_trial_has_a_gpu_to_itself(trials):
    assert trials.backend.has_gpus
    jobs = fill(trials, Resources(gpus=1))
    devices = [trials.started(job).devices for job in jobs]
    assert sorted(devices) == sorted((device,) for device in ",".join(DEVICES).split(","))
    release(trials, jobs)
    assert [output_of(job).splitlines()[0] for job in jobs] == [f"on [{one}]" for (one,) in devices]


def test_mixed_widths_never_share_a_gpu(trials):
    # mkdir fails if another trial holds the device.
    script = 'd=$(echo $CUDA_VISIBLE_DEVICES | tr , " "); mkdir $d && sleep 0.1 && rmdir $d && echo loss: 0.5'
    trials.backend.expect([Resources(gpus=1), Resources(gpus=2)])
    jobs = []
    for width in itertools.islice(itertools.cycle([1, 2, 1, 1, 2]), 30):
        trials.until(trials.backend.has_room)
        jobs.append(trials.submit(shell(script), resources=Resources(gpus=width)))
    assert {trials.finished(job).outcome for job in jobs} == {"complete"}
    assert all(len(trials.started(job).devices) == job.resources.gpus for job in jobs)


def test_fractions_pack_onto_one_device(trials):
    jobs = [hold(trials, Resources(gpus=0.5)) for _ in range(2)]
    assert trials.started(jobs[0]).devices == trials.started(jobs[1]).devices
    release(trials, jobs)


def test_a_trial_without_gpus_sees_none_and_is_not_nice(trials):
    job = trials.submit(shell('echo "[$CUDA_VISIBLE_DEVICES]" $(nice)'))
    trials.finished(job)
    assert output_of(job) == f"[] {os.nice(0)}\n"
    assert sorted(path.name for path in Path(job.folder).iterdir()) == ["output.txt", "sweep-metrics.jsonl"]


def test_custom_resources_and_accelerator_types_choose_the_node(trials):
    licensed = [hold(trials, Resources(gpus=1, custom=(("licence", 1),))) for _ in range(2)]
    typed = hold(trials, Resources(gpus=2, accelerator="T4"))
    assert sorted(trials.started(typed).devices) == ["20", "21"]
    assert trials.started(licensed[0]).devices[0] in ("10", "11")
    assert not trials.seen(licensed[1], Started)
    release(trials, [*licensed, typed])


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        (Resources(gpus=4), "needs 4 GPUs, but the cluster has 3 nodes with 2 GPUs"),
        (Resources(gpus=1, nodes=4), "on each of 4 nodes"),
    ],
)
def test_a_request_that_can_never_be_met_is_refused(trials, needs, message):
    with pytest.raises(SpecError, match=message):
        trials.backend.expect([needs])
    assert message in trials.run(("true",), resources=needs).cause


def test_a_two_node_trial_meets_at_its_master(trials):
    source = """
        import os, socket, sys, time
        rank, master = int(sys.argv[1]), (sys.argv[2], int(sys.argv[3]))
        if rank == 0:
            print("loss:", socket.create_server(master).accept()[0].recv(9).decode())
        else:
            while (line := socket.socket()).connect_ex(master):
                time.sleep(0.02)
            line.send(b"0.25")
            print("loss: 99.5")
    """
    late = (LATE_VALUES[name] for name in ("node_rank", "master_addr", "port"))
    job = trials.submit((*python(source), *late), resources=TWO_NODES)
    finished = trials.finished(job)
    assert (finished.outcome, finished.value) == ("complete", 0.25)
    assert output_of(job, "output.node1.txt") == "loss: 99.5\n"
    devices = trials.started(job).devices
    assert len({next(node for node in DEVICES if device in node.split(",")) for device in devices}) == 2


def test_each_node_reads_its_own_rank_in_a_rendered_file(trials, tmp_path):
    folder = tmp_path / "trials" / "ranks"
    files = {"conf/a.yaml": f"loss: {LATE_VALUES['node_rank']}.5\n"}
    job = trials.submit(("cat", f"{folder}/conf/a.yaml"), resources=TWO_NODES, folder=str(folder), files=files)
    finished = trials.finished(job)
    assert (finished.outcome, finished.value) == ("complete", 0.5)
    assert output_of(job, "output.node1.txt") == "loss: 1.5\n"


def test_a_failure_on_one_node_ends_the_others(trials, tmp_path):
    crash = "until [ -e go ]; do sleep 0.05; done; echo 'ValueError: bad shard'; exit 2"
    script = f"if [ {LATE_VALUES['node_rank']} = 1 ]; then {crash}; fi\n{TREE}"
    job = trials.submit(shell(script), resources=TWO_NODES, env={"PIDS": "pids"})
    trials.started(job)
    tree = tree_in(tmp_path / "pids")
    (tmp_path / "go").touch()
    finished = trials.finished(job)
    assert (finished.outcome, finished.cause) == ("crashed", "node 1: exit status 2: ValueError: bad shard")
    assert not survivors(tree)
    release(trials, fill(trials, Resources(gpus=2)))  # its placement group is gone


def test_a_two_node_trial_is_paused_and_goes_on(trials):
    job = trials.submit(shell("echo loss: 0.9; sleep 600"), resources=TWO_NODES, stop_at=1)
    assert trials.finished(job).outcome == "paused"
    job = trials.again(job, command=shell("echo loss: 0.5"), stop_at=None)
    assert (trials.finished(job).outcome, output_of(job).count("loss")) == ("complete", 2)


def test_a_node_that_is_set_aside_gets_nothing(trials):
    """Last, since it lasts."""
    first = trials.started(job := hold(trials, Resources(gpus=2)))
    release(trials, [job])
    assert trials.backend.exclude(first.node)
    jobs = [hold(trials, needs) for needs in [TWO_NODES, *[Resources(gpus=1)] * 6]]
    release(trials, jobs)
    assert not set(first.devices) & {device for job in jobs for device in trials.started(job).devices}
