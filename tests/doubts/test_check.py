"""`sweep check`, on real trainers."""

import json
import sys

import pytest

import sweeps
from sweeps.preflight import check_guard, check_sandbox

pytestmark = pytest.mark.slow
guarded = pytest.mark.skipif(not check_guard.is_available(), reason="needs Landlock")

TRAINER = """
import os, random, sys, time
given = dict(word[2:].split("=") for word in sys.argv[1:])
lr, wd, out, first, total = float(given["lr"]), float(given["wd"]), given["out"], 1, 5
{before}
for epoch in range(first, total + 1):
    loss = 1 / (epoch + 0.3) + lr + wd
    {each}
    print(f"Epoch {{epoch}}/{{total}} val_loss {{loss:.4f}}")
"""


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def spec_of(work, before="", each="", **keys):
    (work / "train.py").write_text(TRAINER.format(before=before, each=each))
    return {
        "name": "s",
        "workdir": str(work),
        "command": [sys.executable, "-S", "train.py", "${args}", "--out=${sweep.trial_dir}"],
        "space": {"lr": {"low": 0.001, "high": 1, "log": True}, "wd": [0.0, 0.1]},
        "objective": {"metric": "val_loss", "goal": "minimize"},
        "budget": {"trials": 10},
    } | keys


def checked(work, before="", each="", time="2m", **keys):
    report = sweeps.check(spec_of(work, before, each, **keys), time=time, yes=True)
    return {check["name"]: check for check in report["checks"]} | {"estimate": report["estimate"]}


def not_ok(found):
    return {name: check["ok"] for name, check in found.items() if name != "estimate" and not check["ok"]}


def test_the_command_and_its_exit_status(work, cli):
    (work / "s.yaml").write_text(json.dumps(spec_of(work, resources={"gpus": 2})))
    report = json.loads(cli("check", "s.yaml", "--json", "--yes", cwd=work).stdout)
    assert [(check["name"], check["ok"]) for check in report["checks"]] == [
        (name, True) for name in ("runs", "objective", "parameters", "outputs")
    ]
    assert report["estimate"]["gpu_hours"] == pytest.approx(report["estimate"]["seconds"] * 2 / 3600, rel=0.05)
    assert sorted(path.name for path in work.iterdir()) == ["s.yaml", "train.py"]
    spec_of(work, "import missing_module")
    assert "No module named 'missing_module'" in cli("check", "s.yaml", "--yes", cwd=work, status=1).stdout


def test_a_parameter_that_is_not_used(work):
    found = checked(work, "wd = 0")
    assert not_ok(found) == {"parameters": False} and found["parameters"]["message"].startswith("wd=")


def test_noise_leaves_a_parameter_open_unless_it_is_logged(work):
    noisy = {"each": "loss += 100 * random.random()"}
    assert not_ok(checked(work, **noisy)) == {"parameters": None}
    assert not_ok(checked(work, "print(f'Namespace(lr={lr}, wd={wd})')", **noisy)) == {}


def test_a_conditional_parameter_is_tried_where_it_is_active(work):
    space = {
        "lr": [0.1, 0.2],
        "wd": 0,
        "opt": ["adam", "sgd"],
        "momentum": {"choices": [0.5, 0.9], "when": "opt == 'sgd'"},
    }
    found = checked(work, "lr += len(given['opt'])", space=space)
    assert found["parameters"]["message"].startswith("momentum=")


def test_an_objective_that_is_missing_or_constant(work):
    found = checked(work, objective={"metric": "accuracy", "goal": "maximize"})
    assert not_ok(found) == {"objective": False} and "valid/loss" in found["objective"]["message"]
    assert not_ok(checked(work, each="print(f'epoch {epoch} reward {loss}'); loss = 0.5")) == {"objective": False}


@guarded
@pytest.mark.parametrize("path, size", [("last.pt", 1), ("last.pt", 200), ("../last.pt", 1), ("{work}/last.pt", 1)])
def test_the_users_checkpoint_is_never_written(work, monkeypatch, path, size):
    path = path.format(work=work)
    (work / path).write_text("x" * size)
    monkeypatch.setattr(check_sandbox, "_is_small", lambda name: name.endswith(".py") or size < 100)
    found = checked(work, each=f"open({path!r}, 'w').write('new')")
    assert found["outputs"]["ok"] is False and "last.pt" in found["outputs"]["message"]
    assert (work / path).read_text() == "x" * size


@guarded
def test_a_large_checkpoint_is_found_though_the_error_does_not_name_it(work, monkeypatch):
    (work / "last.pt").write_text("mine")
    monkeypatch.setattr(check_sandbox, "_is_small", lambda name: name.endswith(".py"))
    found = checked(work, "try: open('last.pt', 'w')\nexcept OSError: sys.exit('strerror: Permission denied')")
    assert not_ok(found) == {"outputs": False} and "overwrite your last.pt" in found["outputs"]["message"]
    assert (work / "last.pt").read_text() == "mine"


@guarded
def test_a_new_file_elsewhere_is_written_only_if_the_user_agrees(work):
    (cache := work.parent / "cache").mkdir()
    spec = spec_of(work, f"os.path.exists(path := {str(cache / 'data')!r}) or open(path, 'w')")
    assert sweeps.check(spec)["checks"][-1]["ok"] is None and not (cache / "data").exists()
    assert sweeps.check(spec, yes=True)["checks"][-1]["ok"] and (cache / "data").exists()


def test_a_cache_or_a_folder_for_each_run_is_not_shared(work):
    before = "os.path.exists('cache') or open('cache', 'w'); open(f'run-{lr}-{wd}.pt', 'w')"
    assert not_ok(checked(work, before)) == {}


@pytest.mark.parametrize("folder", [".", "{work}"])
def test_outputs_mends_a_shared_path(work, folder):
    before = f"os.chdir({folder.format(work=work)!r})\n"
    before += "os.makedirs('ckpt', exist_ok=True); open('ckpt/last.pt', 'w').write('1')"
    assert not_ok(checked(work, before)) == {"outputs": False}
    assert not_ok(checked(work, before, outputs=["ckpt"])) == {}


def test_it_asks_where_it_cannot_protect(work, monkeypatch, capsys):
    monkeypatch.setattr(check_guard, "is_available", lambda: False)
    with pytest.raises(sweeps.SpecError, match="--yes"):
        sweeps.check(spec_of(work, f"open({str(work / 'ran')!r}, 'w')"))
    assert "At risk" in capsys.readouterr().err and not (work / "ran").exists()


@pytest.mark.parametrize("loads", [True, False])
def test_resume(work, loads):
    before = f"if {loads} and os.path.exists(out + '/e'): first = len(open(out + '/e').read()) + 1"
    each = "time.sleep(0.1 if 2 < epoch else 0); open(out + '/e', 'a').write('.')"
    assert checked(work, before, each, resume=True)["resume"]["ok"] is loads


def test_a_long_run_is_cut_and_its_length_estimated(work):
    found = checked(work, "total = 10_000", "time.sleep(0.1)", time=6)
    assert found["runs"]["ok"] and found["estimate"]["seconds"] > 5000


def test_coarse_values_that_agree_early_on_prove_nothing(work):
    found = checked(
        work, "total = 10_000", "time.sleep(0.02); loss = epoch % 7", time=4, space={"lr": [0.1, 0.2], "wd": 0}
    )
    assert found["parameters"]["ok"] is None


@pytest.mark.parametrize("each", ["print(f'mfu {random.random()}')", "loss += random.random(); print(f'lr {lr}')"])
def test_noise_does_not_hide_a_rate_that_is_parsed_and_not_used(work, each):
    found = checked(work, "print(f'Namespace(lr={lr}, wd={wd})'); lr = 0.02", each.replace("f'", "f'epoch {epoch} "))
    assert found["parameters"]["ok"] is False and found["parameters"]["message"].startswith("lr")


def test_a_file_beside_the_trials_folder_is_shared(work):
    assert not_ok(checked(work, "open(out + '/../last.pt', 'w').write('1')")) == {"outputs": False}


def test_a_trainer_that_cannot_load_its_checkpoint_fails_the_check(work):
    each = "time.sleep(0.1 if 2 < epoch else 0); open(out + '/e', 'a').write('.')"
    resume = {"checkpoint": "e", "args": "--load=${sweep.checkpoint}"}
    found = checked(work, "assert 'load' not in given, 'no such option'", each, resume=resume)["resume"]
    assert found["ok"] is False and "no such option" in found["message"]


def test_a_trainer_that_resumes_its_count_and_not_its_weights(work):
    before = "if os.path.exists(out + '/e'): first = len(open(out + '/e').read()) + 1"
    each = "loss = 1 / (epoch - first + 1.3) + lr + wd; time.sleep(0.1 * (2 < epoch)); open(out + '/e', 'a').write('.')"
    found = checked(work, before, each, resume=True)["resume"]
    assert found["ok"] is False and "weights" in found["message"]
