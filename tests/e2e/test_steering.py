"""Changing a running sweep from another terminal."""

import json
import re
import subprocess

from sweeps.store import open_sweep
from tests.e2e.conftest import wait_for

TRAINER = """
import os, sys, time
x = float(sys.argv[-1])
print(f"epoch 1 loss {x + 1}")
while not os.path.exists(f"go{x:g}") and not os.path.exists("go"):
    time.sleep(0.05)
print(f"epoch 2 loss {x}")
"""


def test_add_cancel_reload_and_drain_also_across_a_kill(project):
    def running():
        folder = project.folder / "results/s"
        records = open_sweep(folder).records if (folder / "sweep.yaml").exists() else []
        return sorted(record.params["x"] for record in records if record.outcome is None and record.curve)

    cli = project.cli
    project.write(TRAINER, space={"x": [1, 2]})
    first = project.start("run", "s.yaml", "--parallel", "2")
    wait_for(lambda: running() == [1, 2])
    assert "runs next" in cli("add", "s", "x=7").stdout
    project.write(TRAINER, space={"x": [1, 2, 3]})
    assert "2 running trials" in cli("reload", "s").stdout
    cancelled = next(row["trial"] for row in project.trials() if row["params"]["x"] == 1)
    cli("stop", "s", cancelled)
    wait_for(lambda: running() == [2, 7])
    cli("add", "s", "x=8")
    first.kill()
    first.wait()
    assert json.loads(cli("status", "s", "--json").stdout)["state"] == "stopped"
    assert "not running" in cli("stop", "s", status=2).stderr

    second = project.start("run", "s.yaml", "--parallel", "3")
    wait_for(lambda: running() == [2, 7, 8])
    assert "3 running trials" in cli("stop", "s", "--drain").stdout
    (project.folder / "go").touch()
    assert second.wait(120) == 0
    ended = sorted((row["params"]["x"], row["outcome"]) for row in project.trials() if row["outcome"] != "interrupted")
    assert ended == [(1, "cancelled"), (2, "complete"), (7, "complete"), (8, "complete")]

    planned = json.loads(cli("run", "s.yaml", "--dry-run", "--json").stdout)
    assert [trial["params"] for trial in planned["trials"]] == [{"x": 3}]
    assert planned["estimate"]["seconds"] > 0


def test_a_closed_pipe_or_descriptor_gives_the_usual_status_and_the_debug_log_hears_every_process(project):
    run = project.start("run", "s.yaml", "--verbose", stderr=subprocess.STDOUT)
    run.stdout.close()
    assert run.wait(120) == 141
    assert [row["outcome"] for row in project.trials()] == ["complete"] * 4
    closed = subprocess.run(["sh", "-c", "python -m sweeps trials s >&- 2>&- <&-"], cwd=project.folder)
    assert closed.returncode == 0
    log = (project.folder / "results/s/debug.log").read_text()
    assert len(set(re.findall(r"^\S+ \S+ (.+?)\[\d+\]", log, re.M))) == 5
