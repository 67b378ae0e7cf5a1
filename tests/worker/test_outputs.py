"""Each trial gets its own copy of the paths in `outputs`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps.core.job import CHECKPOINT
from tests.worker.conftest import output_of, shell

PROJECT = {
    "data/shared.txt": "0.25",
    "project/data/set.txt": "0.5",
    "project/data/cache/old": "the user's",
    "project/out/model": "the user's",
    "project/last.pt": "the user's",
    "project/src/net/paths.py": "from pathlib import Path\nROOT = Path(__file__).resolve().parents[2]",
    "project/train.py": "import sys; sys.path.insert(0, 'src')\nfrom net.paths import ROOT\nexec(sys.argv[1])",
}


@pytest.fixture
def project(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "project/latest").symlink_to("out/model")
    return tmp_path / "project"


@pytest.fixture
def submit(trials, project):
    def submit(command, **fields):
        outputs = ("out", "last.pt", "data/cache", "new/deep")
        return trials.submit(command, workdir=str(project), outputs=outputs, **fields)

    return submit


def users_files(top):
    files = (path for path in top.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(top)): path.read_text() for path in files if "trials" not in path.parts}


@pytest.mark.slow
def test_the_users_outputs_are_neither_read_nor_written(trials, submit, project, tmp_path):
    script = """set -e
        for old in out/model last.pt data/cache/old latest new; do test ! -e $old; done
        mkdir -p new/deep; for file in out/model last.pt data/cache/x new/deep/x; do echo mine > $file; done
        cat latest; echo loss: $(cat data/set.txt) acc: $(cat ../data/shared.txt)"""
    for name in "ab":
        job = submit(shell(script), folder=str(project / "results/trials" / name))
        finished = trials.finished(job)
        assert (finished.metrics, finished.warnings) == ({"loss": 0.5, "acc": 0.25}, ())
        assert Path(job.folder, "workdir/out/model").read_text() == "mine\n"
    assert users_files(tmp_path) == PROJECT


def test_only_what_the_trainer_wrote_is_left(trials, submit):
    trials.finished(job := submit(shell("echo mine > out/model")))
    left = [Path(parent, name) for parent, inner, files in os.walk(job.folder) for name in (*inner, *files)]
    assert all(path.resolve().is_relative_to(job.folder) for path in left)
    assert {path.name for path in left if path.is_file()} == {"model", "output.txt", "sweep-metrics.jsonl"}


def test_paths_from_file_and_absolute_paths_in_the_command_are_covered(trials, submit, project, tmp_path):
    source = f"(ROOT / 'out/model').write_text('a'); open('{project}/last.pt', 'w'); print('loss: 0.5')"
    job = submit((sys.executable, "-S", f"{project}/train.py", source))
    assert trials.finished(job).outcome == "complete"
    assert trials.started(job).command == job.command
    assert users_files(tmp_path) == PROJECT


def test_a_mirror_can_be_made_by_hand(project, tmp_path):
    subprocess.run([sys.executable, "-m", "sweeps.execution.worker.outputs", "again", "out"], cwd=project, check=True)
    assert (project / "again/workdir/data/set.txt").exists() and not list((project / "again/workdir/out").iterdir())


@pytest.mark.parametrize(
    "script, top",
    [
        ("bin/go", '"$(dirname "$(readlink -f "$0")")/.."'),
        ("a/b/c/d/go.sh", '"$(dirname "$(readlink -f "$0")")/../../../.."'),
        ("job.sbatch", "{project}"),
    ],
)
def test_a_script_that_finds_the_project_stays_in_the_mirror(trials, submit, project, script, top):
    (project / script).parent.mkdir(parents=True, exist_ok=True)
    (project / script).write_text(f"#!/bin/sh\ncd {top.format(project=project)}; echo x > out/model; echo loss: 0.5")
    (project / script).chmod(0o755)
    assert trials.finished(job := submit((f"./{script}",))).outcome == "complete"
    assert [Path(top, "out/model").read_text() for top in (project, f"{job.folder}/workdir")] == ["the user's", "x\n"]


def test_an_absolute_path_from_elsewhere_is_reported(trials, submit, project):
    (project / "place.txt").write_text(str(project))
    assert (
        "absolute path" in trials.finished(submit(shell("echo x > $(cat place.txt)/out/x; echo loss: 1"))).warnings[0]
    )


def test_metric_files_and_checkpoints_are_found_among_the_outputs(trials, submit):
    fields = {"metric_files": ("out/m.csv",), "checkpoint": "**/*.pt", "resumable": True}
    first = submit(shell("printf 'epoch,loss\\n1,0.5\\n' > out/m.csv; echo mine > last.pt"), **fields)
    assert trials.finished(first).value == 0.5
    trials.finished(submit(("cat", CHECKPOINT), folder=first.folder, resume=True, **fields))
    assert output_of(first) == "mine\n"
