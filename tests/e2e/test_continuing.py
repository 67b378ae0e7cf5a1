import json
import os
import re
import signal
import subprocess

import pytest

from tests.e2e.conftest import wait_for


def complete_cells(trials):
    return sorted(trial["params"]["x"] for trial in trials if trial["outcome"] == "complete")


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_the_same_command_carries_on_after_a_signal(project, cli, sent, status):
    driver = project.start_and_hold()
    os.killpg(driver.pid, sent)
    assert driver.wait(100) == status
    held = project.trials()[-1]
    assert (held["params"], held["outcome"]) == ({"x": 2}, "interrupted")

    project.release()
    cli("run", "s.yaml")
    trials = project.trials()
    assert complete_cells(trials) == [1, 2, 3, 4]
    assert len(trials) == 5
    assert trials[held["trial"] + 1]["retry_of"] == held["trial"]


def test_stop_after_limits_one_invocation(project, cli):
    (project.folder / "hold").touch()
    assert "--stop-after" in cli("run", "s.yaml", "--stop-after", "6s").stderr
    assert json.loads(cli("status", "s", "--json").stdout)["state"] == "stopped"
    project.release()
    cli("run", "s.yaml")
    assert complete_cells(project.trials()) == [1, 2, 3, 4]
    assert json.loads(cli("status", "s", "--json").stdout)["state"] == "finished"


def test_a_running_sweep_can_be_read_refuses_a_second_driver_and_has_neighbours(project, cli):
    driver = project.start_and_hold()
    number = project.trials()[-1]["trial"]
    follower = project.start("logs", "s", str(number), "-f")
    assert follower.stdout.readline().startswith("epoch 1 loss 3.0000")
    shown = wait_for(lambda: "starting" not in (text := cli("status", "s").stdout) and text)
    assert re.search(r"x=2 +epoch 1 +3 ", shown)
    assert "already running" in cli("run", "s.yaml", status=2).stderr

    project.write(space={"x": [5, 6]})
    cli("run", "s.yaml", "--name", "neighbour")
    assert complete_cells(project.trials("neighbour")) == [5, 6]

    project.release()
    assert driver.wait(100) == 0
    assert [trial["outcome"] for trial in project.trials()] == ["complete"] * 4
    assert len(follower.stdout.readlines()) == 2


def test_a_full_disk_loses_no_finished_trial(project, cli):
    results = project.folder / "results"
    results.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", results], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        driver = project.start_and_hold(stderr=subprocess.PIPE)
        subprocess.run(["dd", "if=/dev/zero", f"of={results / 'filler'}", "bs=1k"], capture_output=True)
        project.release()
        _, errors = driver.communicate(timeout=100)
        assert driver.returncode == 1
        assert "same command" in errors
        assert "Traceback" not in errors
        finished = complete_cells(project.trials())
        assert 1 in finished

        (results / "filler").unlink()
        cli("run", "s.yaml")
        assert complete_cells(project.trials()) == [1, 2, 3, 4]
    finally:
        subprocess.run(["umount", "--lazy", results], check=True)
