from optuna.trial import TrialState

import sweeps

MISBEHAVING = """
import sys, time
how = sys.argv[-1]
if how != "silent":
    print("epoch 1 loss 2.5")
if how == "scary":
    print("RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB; trying a smaller batch")
    print("epoch 2 loss 174886.0 grad_norm: inf")
    print("epoch 3 loss nan")
    print("epoch 4 loss 0.25")
if how == "oom":
    raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 GiB")
if how == "crash":
    raise KeyError("no such layer")
if how == "hang":
    time.sleep(600)
for epoch in range(2, 6000 if how == "nan" else 0):
    print(f"epoch {epoch} loss nan")
    time.sleep(0.1)
"""


def test_each_failure_has_its_outcome_and_shows_its_cause(project, cli):
    expected = {"fine": "complete", "scary": "complete", "nan": "diverged", "oom": "oom"}
    expected |= {"hang": "timeout", "crash": "crashed", "silent": "no_metric"}
    project.write(MISBEHAVING, space={"x": list(expected)}, stall_timeout="8s")
    shown = cli("run", "s.yaml").stderr
    trials = sweeps.load("s", project.folder / "results").study.trials
    assert {trial.params["x"]: trial.user_attrs["outcome"] for trial in trials} == expected
    assert {trial.params["x"]: trial.value for trial in trials if trial.state != TrialState.FAIL} == {
        "fine": 2.5,
        "scary": 0.25,
    }
    assert "KeyError: 'no such layer'" in shown
    assert all(trial.user_attrs["cause"] in shown for trial in trials if trial.state == TrialState.FAIL)


def test_a_pruned_trial_keeps_its_curve(project, cli):
    trainer = """
import sys, time
x = int(sys.argv[-1])
for epoch in range(1, 4 if x == 8 else 6):
    print(f"epoch {epoch} loss {(50 if x == 8 else 1) + 1 / epoch}")
if x == 8:
    time.sleep(600)
"""
    project.write(trainer, space={"x": [1, 2, 3, 4, 5, 6, 7]}, pruner="median")
    cli("run", "s.yaml")
    project.write(trainer, space={"x": [1, 2, 3, 4, 5, 6, 7, 8]}, pruner="median")
    cli("run", "s.yaml")
    last = sweeps.load("s", project.folder / "results").study.trials[-1]
    assert (last.state, last.user_attrs["outcome"], last.intermediate_values[0]) == (TrialState.PRUNED, "pruned", 51)


def test_a_misspelt_metric_stops_the_sweep_and_can_be_mended(project, cli):
    space = {"x": list(range(10, 30))}
    project.write(space=space, objective={"metric": "losss", "goal": "minimize"})
    shown = cli("run", "s.yaml", "--parallel", "1", status=1).stderr
    assert "Did you mean 'loss'" in shown
    assert "acc" in shown
    assert len(project.trials()) == 3

    project.write(space=space)
    cli("run", "s.yaml")
    assert [trial["outcome"] for trial in project.trials()] == ["complete"] * 20


def test_an_ambiguous_metric_exits_2_and_lists_the_series(project, cli):
    project.write("print('epoch 1 train loss 0.5 test loss 0.7')")
    shown = cli("run", "s.yaml", status=2).stderr
    assert "train/loss" in shown
    assert "test/loss" in shown


def test_a_second_series_with_the_objectives_label_gets_a_warning(project, cli):
    project.write("print('Epoch 1 loss 0.5'); print('Epoch 1 loss 0.7 acc 0.9')", space={"x": [1]})
    assert "were read as loss/2" in cli("run", "s.yaml").stderr


def test_a_missing_program_exits_2_and_writes_nothing(project, cli):
    project.write(command="no-such-trainer ${x}")
    assert "no-such-trainer" in cli("run", "s.yaml", status=2).stderr
    assert "warning" in cli("run", "s.yaml", "--dry-run").stderr
    assert not (project.folder / "results").exists()
