"""What the worker and the controller observe of real commands."""

import os
import subprocess
import time

import pytest

from sweeps.core.evidence import COMMIT, IMPORTS
from sweeps.core.job import Job
from sweeps.core.objective import Objective
from sweeps.execution.worker.evidence_files import changed_files
from sweeps.execution.worker.run import run_here
from sweeps.jobs.logged_params import logged_params
from sweeps.jobs.provenance import Provenance
from sweeps.sweep_file.load import load_spec


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def seen(work, script, on_event=lambda event: None):
    folder = work / "results" / "s" / "trials" / "0000"
    job = Job(0, ("sh", "-c", script), str(work), str(folder), Objective("val_loss"), env={"OWN": str(folder)})
    time.sleep(0.02)  # files are stamped by a coarse clock
    return run_here(job, on_event).evidence


def test_files_are_seen_however_they_are_written(work):
    for name in ("old.pt", "data.csv", "../theirs.pt"):
        (work / name).write_text("1")
    script = f"""echo 2 >> old.pt; mkdir -p a/b; cp -p data.csv a/b/copy; echo 3 > t; mv t moved.bin; cat data.csv
        echo 4 > {work.parent}/theirs.pt; echo 5 > $OWN/own.pt"""
    evidence = seen(work, script)
    assert set(evidence.written) == {"old.pt", "a/b/copy", "moved.bin", f"{work.parent}/theirs.pt"}
    assert evidence.files == 1


def test_a_link_to_the_latest_run_is_no_shared_file(work):
    assert set(seen(work, "mkdir 17; echo 1 > 17/w.pt; ln -s 17 latest; cat latest/w.pt").written) == {"17/w.pt"}


def test_a_file_beside_the_trials_folder_is_shared(work):
    (work / "results/s").mkdir(parents=True)
    with open(work / "results/s/study.log", "w"):
        assert set(seen(work, "echo 1 > $OWN/../w.pt; echo 2 > $OWN/w.pt").written) == {"results/s/trials/w.pt"}


def test_files_that_the_trainer_names(work):
    assert seen(work, "echo 1 > best.pt; echo 2 > $(echo ot)her.pt").named == ["best.pt"]


@pytest.mark.parametrize(
    "logged, expected",
    [
        ({"optimizer.learning_rate": 1, "Weight decay": 2}, {"lr": 1, "wd": 2}),
        ({"learning_rate": 1, "lr": 3}, {"lr": 3}),
        ({"teacher.learning_rate": 1, "min_lr": 1}, {}),
    ],
)
def test_a_setting_may_be_logged_under_its_other_name(logged, expected):
    spec = {"name": "s", "command": "echo ${args}", "space": {"lr": [0.1, 0.2], "wd": [0.1, 0.2]}}
    sweep = load_spec(spec | {"objective": {"metric": "loss", "goal": "minimize"}}).sweep
    assert logged_params(sweep, {"lr": 0.1, "wd": 0.1}, logged) == expected


def test_what_others_write_is_not_the_trials(work):
    wait = "while [ ! -s other.log ]; do sleep 0.01; done"
    assert seen(work, wait, lambda event: (work / "other.log").write_text("x")).written == {}
    with open(work / "held.log", "w", buffering=1) as held:
        script = "while [ ! -s held.log ]; do sleep 0.01; done; echo 1 > mine.pt"
        assert set(seen(work, script, lambda event: held.write("x\n")).written) == {"mine.pt"}


def test_data_does_not_use_up_the_search(work, monkeypatch):
    for index in range(3000):
        (work / "data" / str(index % 30)).mkdir(parents=True, exist_ok=True)
        (work / "data" / str(index % 30) / f"{index}.jpg").touch()
    (work / "z" / "deep" / "down").mkdir(parents=True)
    time.sleep(0.02)
    (target := work / "z" / "deep" / "down" / "last.pt").touch()
    looked, stat = [], os.stat
    since = stat(target).st_ctime
    monkeypatch.setattr(os, "stat", lambda path, **keys: looked.append(path) or stat(path, **keys))
    assert list(changed_files(str(work), since, 300, "saved to z/deep", "/none/trials/0")) == [str(target)]
    assert len(looked) < 400


@pytest.mark.parametrize(
    "log, expected",
    [
        ("Epoch 1/10 val_loss 0.5\nEpoch 2/10 val_loss 0.4", {"announced": [2, 10, "epoch"], "stopped_early": False}),
        ("Namespace(num_epochs=8, lr=1)\nepoch 0 val_loss 0.5\nepoch 1 val_loss 0.4", {"announced": [2, 8, "epoch"]}),
        ("Namespace(epochs=8, max_steps=20)\nepoch 1 val_loss 0.5\nepoch 2 val_loss 0.4", {"announced": []}),
        ("epoch 1 step 5/90 val_loss 0.5\nepoch 2 step 5/90 val_loss 0.4", {"announced": []}),
        ("Early stopping patience: 3\nEpoch 1/9 val_loss 0.5", {"stopped_early": False}),
        ("Epoch 1/9 val_loss 0.5\nval_loss did not improve, the end", {"stopped_early": True}),
        (
            "Resuming from a.pt\nepoch 6 val_loss 0.5\nepoch 7 val_loss 0.4",
            {"first": 6, "resumed": "Resuming from a.pt"},
        ),
        ("No checkpoint, not resuming\nepoch 5 val_loss 0.5\nepoch 10 val_loss 0.4", {"stride": 5, "resumed": ""}),
        ("Namespace(num_steps=900, a=1)\nstep 1 val_loss 0.5\nstep 2 val_loss 0.4", {"announced": []}),
        ("Namespace(max_steps=900, a=1)\nstep 1 val_loss 0.5\nstep 2 val_loss 0.4", {"announced": [2, 900, "step"]}),
        ("\r 30%|###| 3/10 [00:01<00:02]\nval_loss 0.4", {"announced": [3, 10, "step"]}),
        ("\r 30%|###| 3/10 [00:01<00:02]\r     \rval_loss 0.4", {"announced": []}),
        ("val loss 0.9\n" + "".join(f"epoch {n} top1 0.{n}\n" for n in (1, 2, 3)), {"scored_first": True}),
        ("".join(f"epoch {n} lr 0.{4 - n} d_lr 0.9 val_loss 0.{n}\n" for n in (1, 2, 3)), {"rates": [0.1, 0.3]}),
        ("epoch 1 val_loss 0.5\nOSError: stale\ndone", {"broke_off": "oserror: stale"}),
        ("OSError: stale\nepoch 1 val_loss 0.5 test error: 0.1", {"broke_off": ""}),
        (
            "".join(f"epoch {n} val_loss 0.5 val_acc 0.{acc}\n" for n, acc in enumerate((1, 1, 3, 2, 3))),
            {"waits": {"valid/acc": [2, 1]}},
        ),
        ("Fold 1 val_loss 0.5\nFold 2 val_loss 0.4", {"folds": 2}),
        ("val loss 0.9\n" + "".join(f"epoch {n} test loss 0.{9 - n}\n" for n in (1, 2, 3)), {"scored_first": True}),
        ("".join(f"epoch {n} train loss 0.{9 - n}\n" for n in (1, 2, 3)) + "val loss 0.9", {"scored_first": False}),
    ],
)
def test_what_the_log_says(work, log, expected):
    (work / "log").write_text(log + "\n")
    evidence = seen(work, "cat log")
    assert {name: getattr(evidence, name) for name in expected} == expected


@pytest.fixture
def project(work):
    files = {
        "run.sh": 'python train.py "$@"',
        "train.py": "import os, util\nfrom pkg.nets import (\n    resnet,\n)\nCONFIG = 'conf/base.yaml'\n",
        "util.py": "NET = HERE / 'conf' / 'net.json'\n",
        "conf/net.json": "",
        "pkg/nets/resnet.py": "from ..layers import norm\n",
        "pkg/layers.py": "",
        "conf/base.yaml": "defaults:\n  - model: small\n",
        "conf/model/small.yaml": "",
        "unused.py": "",
    }
    for name, text in files.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text)
    spec = {"name": "s", "workdir": str(work), "command": "sh run.sh ${x}", "space": {"x": [1, 2]}}
    return lambda: Provenance(load_spec(spec | {"objective": {"metric": "loss", "goal": "minimize"}}))


@pytest.mark.parametrize(
    "name", ["train.py", "util.py", "pkg/layers.py", "conf/model/small.yaml", "conf/net.json", "unused.py"]
)
def test_an_edit_shows_in_whatever_the_command_uses(project, work, name):
    provenance = project()
    before, text = provenance.now().code, (work / name).read_text()
    (work / name).write_text(f"{text}# a remark\n")
    assert provenance.now().code[IMPORTS].split()[0] == before[IMPORTS].split()[0] or name.endswith(".json")
    time.sleep(0.02)
    (work / name).write_text(f"{text}width: 2\n")
    after = provenance.now().code
    assert after["run.sh"] == before["run.sh"]
    assert (after[IMPORTS].split()[0] != before[IMPORTS].split()[0] and name in after[IMPORTS]) == (name != "unused.py")


def test_the_commit_is_recorded(project, work):
    def git(*words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
        return subprocess.run(command, cwd=work, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    git("commit", "--allow-empty", "-m", "first")
    assert project().now().code[COMMIT] == git("rev-parse", "HEAD")
    git("pack-refs", "--all")
    assert project().now().code[COMMIT] == git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    "word, choices", [("conf/model/${x}.yaml", ["small", "big"]), ("${x}", ["conf/model/small.yaml", "b"])]
)
def test_a_config_that_a_parameter_names_is_hashed(project, work, word, choices):
    spec = {"name": "s", "workdir": str(work), "command": f"cat {word}", "space": {"x": choices}}
    loaded = load_spec(spec | {"objective": {"metric": "loss", "goal": "minimize"}})
    assert "conf/model/small.yaml" in Provenance(loaded).now().code
