import functools
import json
import subprocess
import sys

import pytest
import yaml

from tests.clusters import wait_until

# Waits at `--x 2` for as long as the file `hold` exists.
TRAINER = """
import os, sys, time
x = float(sys.argv[-1])
for epoch in (1, 2, 3):
    print(f"epoch {epoch} loss {x + 1 / epoch:.4f} val_acc {0.9 - x / 10:.2f}")
    while x == 2 and os.path.exists("hold"):
        time.sleep(0.05)
"""


wait_for = functools.partial(wait_until, limit=120)


class Project:
    def __init__(self, folder, cli):
        self.folder, self.cli, self.processes = folder, cli, []
        self.write()

    def write(self, trainer=TRAINER, **keys):
        spec = {
            "command": "python train.py --x ${x}",
            "space": {"x": [1, 2, 3, 4]},
            "objective": {"metric": "loss", "goal": "minimize"},
            "sampler": "grid",
        }
        (self.folder / "train.py").write_text(trainer)
        (self.folder / "s.yaml").write_text(yaml.safe_dump(spec | keys, sort_keys=False))

    def start(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True} | options
        command = [sys.executable, "-m", "sweeps", *words]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, start_new_session=True, **options))
        return self.processes[-1]

    def start_and_hold(self, *words, **options):
        """Returns once the trial with x = 2 has printed its first epoch."""
        (self.folder / "hold").touch()
        process = self.start("run", "s.yaml", "--parallel", "1", *words, **options)
        wait_for(
            lambda: any("loss 3.0000" in log.read_text() for log in self.folder.glob("results/s/trials/*/output.txt"))
        )
        return process

    def release(self):
        (self.folder / "hold").unlink()

    def trials(self, name="s"):
        return json.loads(self.cli("trials", name, "--json").stdout)


@pytest.fixture
def project(tmp_path, cli):
    project = Project(tmp_path, cli)
    yield project
    for process in project.processes:
        process.kill()
        process.wait()
        process.stdout.close()
