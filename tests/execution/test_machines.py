"""The embedded Ray on machines with odd GPUs, or with other people on them."""

import json
import os
import subprocess
import sys

import pytest

from sweeps.core.errors import SpecError
from sweeps.core.events import Notice, Started
from sweeps.core.job import Resources
from sweeps.execution.ray_backend.backend import open_ray_backend
from tests.clusters import wait_until
from tests.execution.trials import Trials, hold, output_of, release, shell

pytestmark = pytest.mark.slow
ONE_GPU = Resources(gpus=1)


def test_gpus_hidden_by_minus_one_are_not_there(cards, monkeypatch):
    cards({}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with open_ray_backend() as backend:
        with pytest.raises(SpecError, match="1 node with 0 GPUs"):
            backend.expect([ONE_GPU])
        assert backend.events(0) == []


def test_each_mig_slice_gets_trials_until_it_is_set_aside(cards, tmp_path):
    cards({"slices": ["MIG-a", "MIG-b", "MIG-c"]})
    with open_ray_backend() as backend:
        trials = Trials(backend, tmp_path)
        jobs = [hold(trials, ONE_GPU) for _ in range(3)]
        assert sorted(trials.started(job).devices for job in jobs) == [("MIG-a",), ("MIG-b",), ("MIG-c",)]
        release(trials, jobs)
        node = trials.started(jobs[0]).node
        assert [backend.exclude(node, name) for name in ("MIG-a", "MIG-c", "MIG-b", None)] == [True, True, False, False]
        jobs = [hold(trials, ONE_GPU) for _ in range(2)]
        assert not backend.has_room()
        assert [trials.started(job).devices for job in jobs] == [("MIG-b",)] * 2


def test_amd_gpus_as_slurm_grants_them(cards, tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_AMD_CARDS", "4")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,3")
    with open_ray_backend() as backend:
        trials = Trials(backend, tmp_path)
        script = "echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES; until [ -e go ]; do sleep 0.05; done"
        jobs = [trials.submit(shell(script), resources=ONE_GPU) for _ in range(2)]
        trials.until(lambda: all(trials.seen(job, Started) and output_of(job) for job in jobs))
        assert sorted(map(output_of, jobs)) == ["2,3 0\n", "2,3 1\n"]


def test_a_trial_waits_for_a_filled_gpu_and_heeds_what_happens_meanwhile(cards, tmp_path):
    filled = {"used": 9000, "programs": [[os.getpid(), 9000]]}
    cards(filled, filled, {})
    with open_ray_backend() as backend:
        trials = Trials(backend, tmp_path)
        node = trials.started(hold(trials, ONE_GPU, gate="never")).node
        cancelled, patient = hold(trials, ONE_GPU), hold(trials, ONE_GPU)
        notice = trials.until(lambda: trials.seen(patient, Notice))[0]
        assert f"pid {os.getpid()}" in notice.message and "SWEEP_SHARE_GPUS=1" in notice.message
        backend.stop(cancelled.number, "cancelled")
        assert trials.finished(cancelled).outcome == "cancelled" and not trials.seen(cancelled, Started)
        assert backend.exclude(node, "0")
        trials.until(lambda: "GPU 1 is" in trials.seen(patient, Notice)[-1].message)
        cards({}, {}, {})
        assert trials.started(patient).devices == ("1",)


def test_two_sweeps_share_the_gpus_and_a_killed_one_lets_go(cards, tmp_path):
    cards({}, {})
    script = """
        trap 'rm "on$CUDA_VISIBLE_DEVICES"; exit' TERM
        ln -s "$1" "on$CUDA_VISIBLE_DEVICES" || touch clash
        until rm "end-$1" 2>/dev/null; do sleep 0.05; done
        rm "on$CUDA_VISIBLE_DEVICES"; echo loss: 0.$2
    """
    (tmp_path / "train.sh").write_text(script)
    sweeps = []

    def start(name):
        sweep = {"command": f"sh train.sh {name} ${{x}}", "space": {"x": [*range(1, 9)]}, "sampler": "grid"}
        (tmp_path / f"{name}.yaml").write_text(
            json.dumps({**sweep, "objective": {"metric": "loss", "goal": "minimize"}})
        )
        sweeps.append(subprocess.Popen([sys.executable, "-m", "sweeps", "run", f"{name}.yaml"], cwd=tmp_path))

    def users():
        return subprocess.run("readlink on0 on1 | sort", shell=True, cwd=tmp_path, capture_output=True).stdout.split()

    def claims():
        return [path for path in (tmp_path / "leases").glob("*.json") if path.stat().st_size]

    try:
        start("first")
        wait_until(lambda: users() == [b"first"] * 2, 120)
        start("second")
        wait_until(lambda: len(claims()) == 4, 120)
        (tmp_path / "end-first").touch()
        wait_until(lambda: users() == [b"first", b"second"])
        sweeps[0].kill()
        wait_until(lambda: users() == [b"second"] * 2)
    finally:
        for sweep in sweeps:
            sweep.terminate()
            sweep.wait()
    assert not (tmp_path / "clash").exists()
