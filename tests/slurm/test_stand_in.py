"""What a Slurm without accounting or cgroups cannot be made to say, from stand-ins for its programs."""

import os

import pytest

from sweeps.core.events import Finished, Notice
from sweeps.core.job import Job, Resources
from sweeps.core.objective import Objective
from sweeps.execution.slurm_backend import backend as slurm_backend
from sweeps.execution.slurm_backend.commands import QueuedJob, request
from sweeps.execution.slurm_backend.endings import explained

PROGRAMS = {
    "sinfo": "echo 'n1|main*|(null)'; echo 'n2|main*|(null)'",
    "scancel": "true",
    "squeue": 'for job in "$SITE"/slurm/*; do [ ! -s "$SITE/ran" ] || echo "7|$STATE|N/A|None|n1|$job"; done',
    "sbatch": """
        echo >>"$SITE/asked"
        if [ $(wc -l <"$SITE/asked") -le "$REFUSALS" ]; then echo "sbatch: error: $REASON" >&2; exit 1; fi
        [ "$STATE" = FAILED ] || sh >/dev/null 2>&1; echo >>"$SITE/ran"; echo '7;cluster'
    """,
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name, body in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    for name, value in {"SITE": tmp_path, "STATE": "FAILED", "REFUSALS": 0}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(slurm_backend, "SOONEST", 0.01)

    def one_job(script="echo loss: 1", state="COMPLETED", refusals=0, reason=""):
        for name, value in {"STATE": state, "REFUSALS": refusals, "REASON": reason}.items():
            monkeypatch.setenv(name, str(value))
        events = []
        with slurm_backend.open_slurm_backend(tmp_path, {}, None, False) as backend:
            backend.submit(Job(0, ("sh", "-c", script), str(tmp_path), str(tmp_path / "trials/0"), Objective("loss")))
            while not (events and isinstance(events[-1], Finished)):
                events += backend.events(0.02)
        return events

    return one_job


@pytest.mark.slow
def test_a_full_queue_waits_and_says_so(run, tmp_path):
    events = run(refusals=2, reason="QOSMaxSubmitJobPerUserLimit")
    assert ["QOSMaxSubmit" in event.message for event in events if isinstance(event, Notice)] == [True]
    assert (events[-1].value, (tmp_path / "ran").read_text()) == (1, "\n")
    assert not list(tmp_path.glob("slurm/*"))


def test_another_refusal_is_not_the_settings_fault(run):
    [finished] = run(refusals=1, reason="Invalid account")
    assert (finished.outcome, finished.lost, "Invalid account" in finished.cause) == ("interrupted", False, True)


def test_a_node_on_which_a_job_cannot_start_is_set_aside(run, monkeypatch):
    monkeypatch.setattr(slurm_backend, "FILE_DELAY", 0)
    notice, finished = run(state="FAILED")
    assert ("n1 is set aside" in notice.message, finished.outcome, finished.blameless) == (True, "interrupted", True)


def test_an_error_in_the_controller_leaves_the_jobs_alone(run, tmp_path):
    with pytest.raises(OSError, match="full"), slurm_backend.open_slurm_backend(tmp_path, {}, None, False) as backend:
        backend.submit(Job(0, ("true",), str(tmp_path), str(tmp_path / "trials/0"), Objective("loss")))
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.glob("slurm/*/stops.jsonl")] == [""]


@pytest.mark.slow
def test_slurm_says_why_a_trainer_was_killed(run):
    finished = run("kill -9 $$", state="OUT_OF_MEMORY")[-1]
    assert (finished.outcome, finished.cause) == ("oom", "Slurm job 7 ran out of memory; raise slurm.mem")


@pytest.mark.parametrize(
    ("state", "was_preempted", "may_continue", "expected"),
    [
        ("TIMEOUT", False, True, ("interrupted", False, True)),
        ("TIMEOUT", False, False, ("timeout", False, False)),
        ("COMPLETED", True, False, ("interrupted", False, True)),
        ("NODE_FAIL", False, True, ("interrupted", True, False)),
        ("CANCELLED", False, True, ("cancelled", False, False)),
        ("COMPLETED", False, True, ("interrupted", True, False)),
    ],
)
def test_a_trainer_that_exits_well_on_slurms_signal_has_no_result(state, was_preempted, may_continue, expected):
    ended = explained(
        Finished(0, "complete", value=1.0), QueuedJob("7", state, "", was_preempted), "signal", may_continue
    )
    assert (ended.outcome, ended.lost, ended.blameless, ended.value) == (*expected, None)


def test_resources_size_the_job_unless_the_users_options_do():
    shape = Resources(gpus=0.5, cpus=3, nodes=2, accelerator="a100")
    usual = ["--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=3"]
    assert request(shape, {"gres": "tmp:10G", "exclusive": True}) == [
        *usual,
        "--gres=tmp:10G,gpu:a100:1",
        "--exclusive",
    ]
    assert request(shape, {"gpus-per-node": "h100:1"}) == [*usual, "--gpus-per-node=h100:1"]
