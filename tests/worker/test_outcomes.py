import dataclasses
import errno
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from sweeps.core.events import Finished, Progress, Started
from sweeps.core.job import Job
from sweeps.core.objective import Objective
from sweeps.execution.worker import outcomes
from sweeps.execution.worker.supervisor import Ended
from sweeps.metrics import read_observations
from tests.clusters import wait_until
from tests.worker.conftest import output_of, python, shell

OOM = "echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.00 GiB' >&2"
NANS = "for i in 1 2 3 4 5; do echo epoch $i loss: nan acc: 0.1; done"
FORCE = "Forcefully terminating all other processes to avoid zombies"
ACCURACY = Objective("acc", "maximize")


@pytest.mark.parametrize(
    ("script", "fields", "outcome", "cause"),
    [
        ("echo loss: 0.5", {}, "complete", ""),
        (f"echo loss: 0.5; {OOM}", {}, "complete", ""),
        ("for loss in 1e30 inf 0.5; do echo loss: $loss grad_norm: inf; done", {}, "complete", ""),
        ("echo loss: 0.5; echo loss: nan", {}, "diverged", "loss ended at nan"),
        (f"{NANS}; sleep 600", {"objective": ACCURACY}, "diverged", "stayed NaN"),
        (NANS, {"objective": ACCURACY}, "diverged", "stayed NaN"),
        (f"echo loss: nan; {OOM}; exit 1", {}, "diverged", "nan"),
        (f"echo loss: 0.5; {OOM}; exit 1", {}, "oom", "CUDA out of memory"),
        (f"{OOM}; sleep 600", {"timeout": 1}, "oom", "CUDA out of memory"),
        ("trap 'exit 0' TERM; echo loss: 0.5; sleep 600 & wait", {"timeout": 0.5}, "timeout", "after 0.5 s"),
        ("echo loss: 0.5; sleep 600", {"stall_timeout": 0.5}, "timeout", "no output for 0.5 s"),
        ("echo loss: 0.5; echo 'KeyError: depth' >&2; exit 3", {}, "crashed", "exit status 3: KeyError: depth"),
        ("echo loss: 0.5; kill -9 $$", {}, "oom", "SIGKILL"),
        ("echo loss: 0.5; kill -SEGV $$", {}, "crashed", "SIGSEGV"),
        ("echo 'OSError: No space left on device'; exit 1", {}, "interrupted", "disk is full: OSError"),
        ("echo 'unable to write to file </torch_1_2>: No space left on device'; exit 1", {}, "crashed", "status 1"),
        ("echo 'RuntimeError: unexpected pos 64 vs 0'; exit 1", {}, "crashed", "unexpected pos"),
        (f"echo 'Child process with PID 7 terminated with code 1. {FORCE}'; kill -9 $$", {}, "crashed", "SIGKILL"),
        (f"echo 'Child process with PID 7 terminated with code -9. {FORCE}'; kill -9 $$", {}, "oom", "SIGKILL"),
        ("echo \"['python', 'train.py'] exits with return code = -9\"; exit 247", {}, "oom", "SIGKILL"),
        ("printf 'exitcode  : 1\\nRoot Cause:\\nexitcode  : -9 (pid: 7)\\n'; exit 1", {}, "oom", "SIGKILL"),
        ("printf 'exitcode  : -9 (pid: 7)\\nRoot Cause:\\nexitcode  : 1\\n'; exit 1", {}, "crashed", "status 1"),
        ("echo Epoch 3/3 loss: 0.5; echo 'server: received SIGTERM, saving state'", {}, "complete", ""),
        ("echo loss: 0.5; echo 'worker 1 received SIGTERM'", {}, "complete", ""),
        ("echo 'Will save a checkpoint on SIGTERM'; echo Epoch 2/9 loss: 0.5", {}, "complete", ""),
        ("echo Epoch 2/9 loss: 0.5; echo Early stopping; echo 'server got SIGTERM'", {}, "complete", ""),
        ("echo lost: 0.5", {}, "no_metric", "Did you mean 'lost'?"),
        ("echo train_loss: 0.5 val_loss: 0.6", {}, "no_metric", "several series: train/loss, valid/loss"),
        (
            "echo train_auc: 0.9",
            {"objective": Objective("auc", "maximize"), "series": "test/auc"},
            "no_metric",
            "test/auc",
        ),
    ],
)
@pytest.mark.slow
def test_outcome(trials, script, fields, outcome, cause):
    finished = trials.run(shell(script), **fields)
    assert finished.outcome == outcome
    assert cause in finished.cause
    assert bool(finished.cause) == bool(finished.tail) == (outcome != "complete")
    assert not finished.lost


@pytest.mark.parametrize(
    "script",
    [
        "trap 'echo Received SIGTERM, saving; exit 0' TERM; echo Epoch 2/10 loss: 0.5; kill $$; sleep 9",
        "trap 'echo Caught signal 15. Writing a checkpoint; exit 0' TERM; echo loss: 0.5; kill $$; sleep 9",
        "echo 'epoch 2 of 10 loss: 0.5'; echo 'Detected KeyboardInterrupt, attempting graceful shutdown ...'",
        "sh -c 'echo Epoch 2/10 loss: 0.5; kill $$'; true",
        "echo loss: 0.5; kill $$",
        "echo loss: 0.5; echo '[rank: 0] Received SIGTERM: 15'",
        "echo loss: 0.5; echo Got SIGTERM; echo ' 40%|####  | 40/100 [00:02<00:03]'",
        "echo loss: 0.5; echo 'Preemption notice: requeueing'",
    ],
)
def test_a_signal_that_we_did_not_send_leaves_no_result(trials, script):
    finished = trials.run(shell(script))
    assert (finished.outcome, finished.value, finished.lost) == ("interrupted", None, True)
    assert "sweep did not send" in finished.cause


@pytest.mark.parametrize(("was_short", "outcome"), [(True, "oom"), (False, "interrupted")])
def test_a_killed_trainer_that_can_resume_goes_on_unless_memory_was_short(was_short, outcome):
    ending = outcomes.Ending(Ended("exited", -9), memory_was_short=was_short)
    assert outcomes.decide(dataclasses.replace(JOB, resumable=True), ending).outcome == outcome


@pytest.mark.slow
def test_time_spent_suspended_does_not_count(trials, tmp_path):
    script = "echo $$ > pid; echo loss: 0.9; until [ -e go ]; do sleep 0.05; done; echo loss: 0.5"
    job = trials.submit(shell(script), stall_timeout=3, timeout=3)
    trials.until(lambda: trials.points(job))
    supervisor = psutil.Process(int((tmp_path / "pid").read_text())).parent()
    supervisor.suspend()
    time.sleep(3.2)
    supervisor.resume()
    time.sleep(0.3)
    (tmp_path / "go").touch()
    assert trials.finished(job).outcome == "complete"


def test_a_cancelled_trial_has_no_result(trials):
    job = trials.submit(shell("trap 'exit 0' TERM; echo loss: 0.5; sleep 600 & wait"), grace=600, resumable=True)
    trials.until(lambda: trials.points(job))
    trials.stop(job, "cancelled")
    finished = trials.finished(job)
    assert (finished.outcome, finished.value, finished.lost) == ("cancelled", None, False)


def test_a_complete_trial_reports_everything(trials):
    script = "echo 'Namespace(lr=0.25, depth=3)'; for i in 3 1 2; do echo loss: 0.$i acc: 0.7; done"
    job = trials.submit(shell(script), objective=Objective("loss", "minimize", "best"))
    finished = trials.finished(job)
    assert (finished.value, finished.matches, finished.exit_code) == (0.1, ("loss",), 0)
    assert finished.metrics == {"loss": 0.2, "acc": 0.7}
    assert finished.settings == {"lr": 0.25, "depth": 3}
    assert isinstance(trials.events[job.number][0], Started)
    assert [point[:2] for point in trials.points(job)] == [(0, 0.3), (1, 0.1), (2, 0.2)]
    assert len(list(read_observations(Path(job.folder, "sweep-metrics.jsonl")))) == 6


@pytest.mark.parametrize(
    ("content", "mode", "cause"),
    [(None, 0, "not found"), ("#!/bin/sh\n", 0o644, "not executable"), ("echo hi\n", 0o755, "#! line")],
)
def test_a_command_that_cannot_start_says_why(trials, tmp_path, content, mode, cause):
    if content:
        (tmp_path / "train").write_text(content)
        (tmp_path / "train").chmod(mode)
    finished = trials.run(("./train",))
    assert finished.outcome == "crashed"
    assert "./train" in finished.cause and cause in finished.cause


def test_a_missing_workdir_and_a_null_byte_say_why(trials, tmp_path):
    assert f"cannot start in {tmp_path}/gone" in trials.run(("true",), workdir=f"{tmp_path}/gone").cause
    assert "null byte" in trials.run(("echo", "a\0b")).cause


@pytest.mark.slow
def test_output_keeps_a_trial_from_stalling(trials):
    script = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do printf .; sleep 0.25; done; echo; echo loss: 1.5"
    assert trials.run(shell(script), stall_timeout=2).outcome == "complete"


@pytest.mark.slow
def test_a_growing_metrics_file_counts_as_output(trials):
    script = "echo epoch,loss > m.csv; for i in 1 2 3 4 5 6 7 8 9 10 11 12; do echo $i,0.5 >> m.csv; sleep 0.25; done"
    job = trials.submit(shell(script), stall_timeout=2, metric_files=("m.csv",))
    assert trials.finished(job).outcome == "complete"
    assert len(trials.points(job)) == 12


def test_a_stop_that_comes_too_late_changes_nothing(trials, tmp_path):
    # The child that ignores TERM holds the trial open after its command has exited.
    script = "(trap 'touch ending' TERM; until [ -e go ]; do sleep 0.05; done) & echo loss: 0.5"
    job = trials.submit(shell(script))
    wait_until((tmp_path / "ending").exists)
    trials.stop(job, "pruned")
    time.sleep(0.3)
    (tmp_path / "go").touch()
    finished = trials.finished(job)
    assert (finished.outcome, finished.value) == ("complete", 0.5)
    assert "left processes running" in finished.warnings[0]


def test_a_trainer_that_exits_well_on_term_is_not_complete(trials):
    job = trials.submit(shell("trap 'printf \"loss: 0.1\"; exit 0' TERM; echo loss: 0.5; sleep 600 & wait"))
    trials.until(lambda: trials.points(job))
    trials.stop(job, "interrupted")
    finished = trials.finished(job)
    assert (finished.outcome, finished.value, finished.lost) == ("interrupted", None, False)
    assert finished.metrics == {"loss": 0.5}  # the unfinished line may be half of 0.15


def test_a_trial_can_be_stopped_at_any_moment(trials):
    for delay in range(12):
        job = trials.submit(shell("sleep 600"))
        time.sleep(delay / 2000)
        trials.stop(job, "interrupted")
        assert trials.finished(job).outcome == "interrupted"
    assert trials.run(shell("echo loss: 1.5")).outcome == "complete"


def test_a_resumed_trial_extends_the_earlier_stretch(trials):
    objective = Objective("val_acc", "maximize", "best")
    first = trials.submit(shell("echo epoch 1 val_acc: 0.9; printf torn"), objective=objective)
    trials.finished(first)
    with open(Path(first.folder, "sweep-metrics.jsonl"), "a") as metrics:
        metrics.write('{"series": "valid/acc", "val')
    second = trials.submit(shell("echo epoch 2 val_acc: 0.8"), objective=objective, folder=first.folder, resume=True)
    assert trials.finished(second).value == 0.9
    assert [point[:3] for point in trials.points(second)] == [(0, 0.9, 1), (1, 0.8, 2)]
    assert output_of(first) == "epoch 1 val_acc: 0.9\ntorn\nepoch 2 val_acc: 0.8\n"
    assert trials.run(("true",), objective=objective, folder=first.folder, resume=True).value == 0.9
    assert trials.run(("true",), objective=objective, folder=first.folder).outcome == "no_metric"


def test_the_curve_starts_again_when_a_better_match_appears(trials, tmp_path):
    job = trials.submit(shell("echo train_loss: 0.5; until [ -e go ]; do sleep 0.05; done; echo loss: 0.7"))
    trials.until(lambda: trials.points(job))
    (tmp_path / "go").touch()
    assert trials.finished(job).value == 0.7
    assert [(event.series, event.points[0].position) for event in trials.seen(job, Progress)] == [
        ("train/loss", 0),
        ("loss", 0),
    ]


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "none", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize(
    "source",
    [
        "print('loss: 0.5'); print('words and more words\\n' * 50000); print('loss: 0.1')",
        "print('loss: 0.5\\n' * 8000)",  # the log fits, its metrics do not
        "print('loss: 0.5'); open('disk/checkpoint', 'w').write('x' * 2**20)",
        "try: open('disk/checkpoint', 'w').write('x' * 2**20)\nexcept OSError: exit('unexpected pos 64 vs 0')",
    ],
)
def test_a_full_disk_interrupts_a_trial(trials, small_disk, source):
    finished = trials.run(python(source), folder=str(small_disk / "trials" / "0"))
    assert (finished.outcome, finished.value, finished.lost) == ("interrupted", None, False)
    assert "disk is full" in finished.cause


def test_a_disk_that_is_already_full_interrupts_a_trial(trials, small_disk):
    (small_disk / "ballast").write_bytes(b"x" * shutil.disk_usage(small_disk).free)
    finished = trials.run(shell("echo loss: 0.5"), folder=str(small_disk / "trials" / "0"), files={"c.yaml": "a: 1"})
    assert finished.outcome == "interrupted" and "disk is full" in finished.cause


@pytest.fixture
def small_memory():
    for root, limit in (("/sys/fs/cgroup", "memory.max"), ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")):
        group = Path(root, f"sweep-test-{os.getpid()}")
        if os.access(root, os.W_OK) and Path(root, "cgroup.procs").exists():
            group.mkdir()
            try:
                if (group / limit).exists():
                    (group / limit).write_text(str(64 << 20))
                    yield group
                    return
            finally:
                group.rmdir()
    pytest.skip("needs a memory cgroup of its own")


def test_the_kernels_killer_is_named(trials, small_memory):
    script = f"echo $$ > {small_memory}/cgroup.procs; python -S -c 'b\"x\" * 2**30' || exit 1"
    finished = trials.run(shell(script))
    assert (finished.outcome, finished.cause) == ("oom", "killed by the kernel's out-of-memory killer")


JOB = Job(0, ("train",), "/work", "/results/0", Objective("loss", "minimize"))


def test_a_neighbours_oom_kill_does_not_explain_a_crash():
    ending = outcomes.Ending(Ended("exited", 1), tail="KeyError: 'x'", kernel_killed_something=True)
    assert outcomes.decide(JOB, ending).outcome == "crashed"


def test_a_folder_that_can_never_be_written_is_not_tried_again():
    assert outcomes.unwritable(JOB, OSError(errno.EACCES, "Permission denied"))[0] == "crashed"


def test_a_lost_node_explains_the_crash_on_the_others():
    crashed = Finished(0, "crashed", cause="NCCL error")
    lost = Finished(0, "interrupted", cause="its node went away", lost=True)
    combined = outcomes.combine([crashed, lost])
    assert (combined.outcome, combined.lost, combined.cause) == ("interrupted", True, "node 1: its node went away")
