import re
import subprocess
from pathlib import Path

import pytest
import yaml

import sweeps

PAGE = (Path(__file__).parents[2] / "docs/start/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_tutorial_does_what_it_says(tmp_path):
    (tmp_path / "train.py").write_text(*blocks("python"))
    script = "\n".join(['sweep() { python -m sweeps "$@"; }', *blocks("sh")])
    script = script.replace("--probe", "--probe --yes")  # for a kernel without Landlock
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert blocks("text")[0] in done.stderr
    assert yaml.safe_load((tmp_path / "sweep.yaml").read_text()) == yaml.safe_load(*blocks("yaml"))
    result = sweeps.load("sweep", tmp_path / "results")
    assert len(result.trials()) == 30
    assert list(result.best()["lr"]) == pytest.approx([0.03], rel=0.6)
    assert (result.folder / "report.html").is_file()
    assert not (tmp_path / "model.txt").exists()
