"""deploy/slurm.sbatch with a real Ray and a real sweep. Only Slurm's own commands are stand-ins."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.examples.conftest import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")]

SLURM = {
    "srun": 'echo $$ >>steps; while [[ $1 == --* ]]; do shift; done; SLURM_PROCID=0 exec "$@"',
    "scancel": "kill -HUP $(cat steps)",
    "squeue": "[[ $* == *%l ]] && echo $LIMIT || echo $(($(date +%s) + SECONDS_LEFT))",
    "sinfo": "echo gpu:4",
    "scontrol": 'case $* in *"show job"*) echo Nodes=n1 "GRES=gpu:a100:1(IDX:3)";; show*) echo "$3";;'
    ' *) echo "$*" >>requests;; esac',
}

TRAINER = """
import json, os, sys, time
if not os.path.exists("go"):
    time.sleep(600)
seen = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "SLURM_PROCID")}
with open("seen", "a") as file:
    file.write(json.dumps(seen) + "\\n")
print("loss", sys.argv[1])
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "bin").mkdir()
    for name, body in SLURM.items():
        (tmp_path / "bin" / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "train.py").write_text(TRAINER)
    (tmp_path / "my sweep.yaml").write_text(
        "name: job\ncommand: python train.py ${x}\nspace: {x: [1, 2]}\nsampler: grid\n"
        "objective: {metric: loss, goal: minimize}\n"
    )
    allocation = {
        "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NUM_NODES": "1",
        "SLURM_JOB_NODELIST": "n1",
        "SLURMD_NODENAME": "n1",
        "SLURM_CPUS_ON_NODE": "1",
        "SLURM_GPUS_ON_NODE": "1",
        "CUDA_VISIBLE_DEVICES": "3",
        "SLURM_PROCID": "0",
    }

    def run(*words, status=0, **env):
        (tmp_path / "steps").write_text("")
        done = subprocess.run(
            ["bash", ROOT / "deploy/slurm.sbatch", *words],
            cwd=tmp_path,
            env={**os.environ, **allocation, "LIMIT": "UNLIMITED", **env},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        steps = [int(pid) for pid in (tmp_path / "steps").read_text().split() if psutil.pid_exists(int(pid))]
        _, alive = psutil.wait_procs(list(map(psutil.Process, steps)), timeout=5)
        assert [step for step in alive if step.status() != psutil.STATUS_ZOMBIE] == []
        return done.stderr

    return run


def test_it_stops_before_the_limit_requeues_and_then_finishes(job, cli, tmp_path):
    job("my sweep.yaml", LIMIT="1:00", SECONDS_LEFT="6")
    assert (tmp_path / "requests").read_text() == "requeue 7\n"
    assert json.loads(cli("status", "job", "--json").stdout)["state"] == "stopped"

    (tmp_path / "go").touch()
    job("my sweep.yaml", LIMIT="1:00:00", SECONDS_LEFT="3600", SLURM_RESTART_COUNT="1")
    assert (tmp_path / "requests").read_text() == "requeue 7\n"
    trials = json.loads(cli("trials", "job", "--json").stdout)
    assert sorted(trial["value"] for trial in trials if trial["outcome"] == "complete") == [1, 2]
    seen = json.loads((tmp_path / "seen").read_text().splitlines()[0])
    assert seen == {"CUDA_VISIBLE_DEVICES": "3", "SLURM_PROCID": None}


def test_bad_input_fails_the_job_and_does_not_requeue_it(job, tmp_path):
    assert "Usage" in job(status=2)
    assert "whole number" in job("my sweep.yaml", status=2, SWEEP_MAX_REQUEUES="many")
    assert "absent.yaml" in job("absent.yaml", status=2)
    assert not (tmp_path / "requests").exists()


def test_requeueing_has_an_end(job, tmp_path):
    errors = job("my sweep.yaml", status=1, LIMIT="1:00", SECONDS_LEFT="1", SLURM_RESTART_COUNT="10")
    assert "SWEEP_MAX_REQUEUES (10) is reached" in errors
    assert not (tmp_path / "requests").exists()
