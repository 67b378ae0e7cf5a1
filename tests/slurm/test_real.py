"""Whole sweeps on a real Slurm."""

import json
import signal
from collections import Counter

import pytest

from sweeps.store import open_sweep
from tests.e2e.conftest import project, wait_for  # noqa: F401
from tests.examples.conftest import ROOT
from tests.slurm.site import queued, real_slurm, slurm

pytestmark = real_slurm

# Continues from its checkpoint. Waits after its second epoch for as long as the file `hold` exists.
TRAINER = """
x=$1 folder=$2
echo "$x" >>started
for epoch in $(seq $(($(cat "$folder/done" 2>/dev/null || echo 0) + 1)) 8); do
  sleep 0.2; echo "$epoch" >"$folder/done"; echo "epoch $epoch loss $((10 * x + 10 - epoch))"
  while [ "$epoch" -ge 2 ] && [ -e hold ]; do sleep 0.2; done
done
"""


@pytest.fixture
def site(project):  # noqa: F811
    def write(**keys):
        project.write(TRAINER, **{"command": "sh train.py ${x} ${sweep.trial_dir}", "slurm": {"time": 10}, **keys})

    def records():
        folder = project.folder / "results/s"
        return open_sweep(folder).records if (folder / "sweep.yaml").exists() else []

    def hold(count):
        (project.folder / "hold").touch()
        wait_for(lambda: sum(record.outcome is None and len(record.curve) >= 2 for record in records()) == count)

    project.configure, project.records, project.hold = write, records, hold
    yield project
    slurm("scancel", "--me")
    wait_for(lambda: not queued())


@pytest.mark.timeout(600)
def test_a_pruned_sweep_survives_a_kill_a_preemption_a_time_limit_and_a_lost_node(site):
    def job_of(record):
        return queued(f"--name=s-{record.number}")[0]

    def running():
        return [record for record in site.records() if record.outcome is None and record.started_at]

    def causes():
        return " ".join(record.cause for record in site.records())

    site.configure(space={"x": list(range(1, 31))}, pruner="median", resume=True, retries=1)
    (site.folder / "hold").touch()
    first = site.start("run", "s.yaml", "--parallel", "5")
    site.hold(4)
    wait_for(lambda: "pending in Slurm" in site.cli("status", "s").stdout)
    first.kill()
    first.wait()
    before = queued()
    second = site.start("run", "s.yaml", "--parallel", "5")
    site.hold(4)
    assert (queued(), len(site.records())) == (before, 5)

    slurm("scontrol", "update", f"JobId={job_of(running()[0])}", "EndTime=now")
    wait_for(lambda: "time limit" in causes())
    slurm("sbatch", "--partition=urgent", "--gres=gpu:1", "--output=/dev/null", "--wrap=true")
    wait_for(lambda: "pre-empted" in causes())
    site.hold(4)
    slurm("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")  # it comes back by itself
    wait_for(lambda: "a node of Slurm job" in causes())
    site.release()
    assert second.wait(400) == 0

    ended = [record for record in site.records() if record.outcome != "interrupted"]
    assert sorted(record.params["x"] for record in ended) == list(range(1, 31))
    assert {record.outcome for record in ended} == {"complete", "pruned"}
    for record in (record for record in ended if record.outcome == "complete"):
        assert [point.value for point in record.curve] == [10 * record.params["x"] + 9 - n for n in range(8)]
    assert queued() == []


def test_jobs_that_end_after_a_logout_are_taken_and_not_run_again(site):
    site.configure(space={"x": [1, 2]})
    (site.folder / "hold").touch()
    run = site.start("run", "s.yaml")
    site.hold(2)
    run.send_signal(signal.SIGHUP)
    run.wait()
    site.release()
    wait_for(lambda: not queued())
    site.cli("run", "s.yaml")
    assert sorted(record.value for record in site.records()) == [12, 22]
    assert Counter((site.folder / "started").read_text().split()) == {"1": 1, "2": 1}


def test_stopping_leaves_no_job_of_ours_and_touches_no_other(site):
    other = slurm("sbatch", "--parsable", "--job-name=s-0", "--output=/dev/null", "--wrap=sleep 600")
    site.configure(space={"x": [1, 2, 3, 4]}, resources={"gpus": 2})
    (site.folder / "hold").touch()
    run = site.start("run", "s.yaml")
    site.hold(2)
    slurm("scancel", *queued("--name=s-1"))
    wait_for(lambda: site.records()[1].outcome == "cancelled")
    run.send_signal(signal.SIGINT)
    assert (run.wait(120), queued()) == (130, [other])

    run = site.start("run", "s.yaml")
    wait_for(lambda: len(queued()) == 4)
    run.kill()
    run.wait()
    assert "3 of its Slurm jobs" in site.cli("stop", "s").stdout
    wait_for(lambda: queued() == [other])
    site.release()
    site.cli("run", "s.yaml")
    assert Counter(record.outcome for record in site.records() if record.costs_budget) == {
        "complete": 3,
        "cancelled": 1,
    }


def test_a_trial_on_two_nodes_and_text_that_stays_text(site):
    text = "a b; $(touch pwned) '\n#SBATCH --hold"
    script = 'printf %s "$1|$2|$3|$CUDA_VISIBLE_DEVICES|$SLURM_NTASKS" >"seen$4"; echo loss: 1'
    words = ["sh", "-c", script, "sh", "${x}", "${sweep.master_addr}", "${sweep.port}", "${sweep.node_rank}"]
    site.configure(
        command=words,
        space={"x": [text]},
        resources={"nodes": 2, "gpus": 2, "cpus": 2},
        slurm={"comment": "$(touch pwned)"},
    )
    site.cli("run", "s.yaml")
    first, second = ((site.folder / f"seen{rank}").read_text().split("|") for rank in (0, 1))
    assert first == second == [text, "127.0.0.1", first[2], "0,1", ""]
    assert not list(site.folder.rglob("pwned"))


def test_a_refusal_shows_slurms_reason(site):
    site.configure(slurm={"partition": "nowhere"})
    assert "nvalid partition" in site.cli("run", "s.yaml", status=2).stderr


@pytest.mark.parametrize(("options", "gpus"), [(["--exclusive"], 2), (["--nodes=2", "--gpus=4"], 4)])
def test_the_allocation_script_gives_each_trial_one_gpu(site, options, gpus):
    all_started = f"until [ $(ls seen* | wc -l) -ge {gpus} ]; do sleep 0.1; done"
    script = f'echo "$CUDA_VISIBLE_DEVICES" >"seen$1"; {all_started}; echo loss: $1'
    site.write(command=["sh", "-c", script, "sh", "${x}"], timeout="60s")
    slurm("sbatch", "--wait", f"--chdir={site.folder}", *options, ROOT / "deploy/slurm.sbatch", "s.yaml")
    assert {path.read_text() for path in site.folder.glob("seen*")} == {"0\n", "1\n"}
    assert json.loads(site.cli("status", "s", "--json").stdout)["outcomes"] == {"complete": 4}
