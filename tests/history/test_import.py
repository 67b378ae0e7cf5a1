import json
import shutil

import pytest

from sweeps import SpecError
from sweeps.analysis.best import best_per_group
from sweeps.analysis.findings import Findings
from sweeps.core.job import METRICS_FILE, OUTPUT_FILE
from sweeps.core.trial import Proposal, TrialRecord
from sweeps.history.importing import add_runs, read_runs
from sweeps.history.opening import open_writer
from sweeps.metrics import Observation, append_observations
from sweeps.store import open_sweep
from sweeps.sweep_file.load import load_spec

CONFIGS = """
base: &base {lr: 0.05, batch_size: 40, warmup_epochs: 0, epochs: 2, log_dir: out, num_workers: 2}
wide: {<<: *base, lr: 0.1, batch_size: 160}
wide-warm: {<<: *base, lr: 0.1, batch_size: 160, warmup_epochs: 1, log_dir: elsewhere, num_workers: 8}
wide-long: {<<: *base, lr: 0.1, batch_size: 160, epochs: 6}
"""
WITH_VARIANTS = {
    "command": "python train.py ${sweep.config} ${sweep.variant}",
    "variants": "nets.yaml",
    "base": "base",
    "compare": ["batch_size"],
}
WITH_OPTIONS = {
    "command": "python train.py --learning-rate ${lr} --depth 4 --amp=${amp}",
    "space": {"lr": {"low": 0.01, "high": 1.0, "log": True}, "amp": [False, True]},
}


def log(path, value, echo=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    head = f"Namespace({echo})\n" if echo else ""
    path.write_text(f"{head}epoch 1 val_acc: 0.11\nepoch 2 val_acc: {value}\n")
    return path


@pytest.fixture
def write_sweep(tmp_path):
    def write(keys=WITH_VARIANTS, metric="val_acc"):
        (tmp_path / "nets.yaml").write_text(CONFIGS)
        common = {"objective": {"metric": metric, "goal": "maximize"}, "budget": {"trials": 9}}
        (tmp_path / "old.yaml").write_text(json.dumps(keys | common))
        return tmp_path / "old.yaml"

    return write


def imported(file, *paths):
    loaded = load_spec(file)
    runs = read_runs(loaded, paths)
    with open_writer(file.parent / "results" / "old", loaded.sweep) as writer:
        add_runs(loaded, writer, runs)
    return open_sweep("old", file.parent / "results")


def test_runs_named_after_variants_import_once_and_only_matching_ones_win(cli, tmp_path, write_sweep):
    file = write_sweep()
    for name, value in [("wide.log", 0.61), ("wide-warm/train.log", 0.64), ("wide-long.log", 0.9)]:
        log(tmp_path / "runs" / name, value)
    assert "cannot win: epochs is 6, not 2" in cli("import", file, "runs").stdout
    shutil.copytree(tmp_path / "runs", tmp_path / "copy")
    stored = imported(file, tmp_path / "copy" / "wide.log", tmp_path / "runs")
    assert len(stored.records) == len(stored.study.trials) == 3
    assert not any(record.costs_budget for record in stored.records)
    (best,) = best_per_group(stored.sweep, stored.records)
    assert (best.value, best.record.baseline, best.params["warmup_epochs"]) == (0.64, "wide-warm", 1)
    assert "0.64" in stored.log_path(best.record).read_text()


def test_single_runs_are_compared_at_the_same_batch_size(tmp_path, write_sweep):
    file = write_sweep({key: value for key, value in WITH_VARIANTS.items() if key != "compare"})
    runs = [log(tmp_path / f"{name}.log", value) for name, value in [("base", 0.9), ("wide", 0.6), ("wide-warm", 0.7)]]
    stored = imported(file, *runs)
    (contrast,) = Findings(stored.sweep, stored.records).effects["warmup_epochs"].groups
    assert (contrast.group, contrast.difference) == ({"batch_size": 160}, pytest.approx(0.1))


def test_what_a_run_echoed_wins_over_its_name(tmp_path, write_sweep):
    (record,) = imported(write_sweep(), log(tmp_path / "wide_seed2.log", 0.5, "lr=0.3, epochs=2")).records
    assert (record.params["lr"], record.params["batch_size"], record.baseline, record.mismatch) == (0.3, 160, None, "")


def test_options_of_the_command_name_parameters_and_fix_settings(tmp_path, write_sweep):
    same = log(tmp_path / "a.log", 0.5, "learning_rate=5.0, depth=4, amp='True', seed=3")
    deeper = log(tmp_path / "b.log", 0.7, "learning_rate=0.2, depth=9, amp=False")
    records = imported(write_sweep(WITH_OPTIONS), same, deeper).records
    assert [(record.params, record.mismatch) for record in records] == [
        ({"lr": 5.0, "amp": True}, ""),
        ({"lr": 0.2, "amp": False}, "depth is 9, not 4"),
    ]


@pytest.mark.parametrize(
    ("option", "echo", "differs"),
    [
        ("--lora_rank 8", "lora_rank=64", True),
        ("--rank 8", "rank=64", True),
        ("--per_device_train_batch_size 8", "per_device_train_batch_size=64", True),
        ("--model_name_or_path org/small", "model_name_or_path='org/large'", True),
        ("--model org/small", "model='other/small'", True),
        ("--data_path /data/cifar10", "data_path='/data/cifar100'", True),
        ("--data_dir /data/cifar100/train", "data_dir='/data/cifar10/train'", True),
        ("--pretrained /ckpt/resnet18/model.pt", "pretrained='/ckpt/resnet50/model.pt'", True),
        ("--val_file a.json", "val_file='easy.json'", True),
        ("--resume_from none", "resume_from='big.pt'", True),
        ("--log_target false", "log_target=True", True),
        ("--mixup", "mixup=False", True),
        ("--mixup data", "mixup=False", True),
        ("--no-mixup", "mixup=True", True),
        ("--mixup", "mixup=True", False),
        ("--mixup data", "mixup=True", False),
        ("--mixup false", "mixup=False", False),
        ("--no-mixup", "mixup=False", False),
        ("--no-mixup", "no_mixup=True", False),
        ("--data_path /data/cifar10", "data_path='/mnt/old/cifar10'", False),
        ("--output_dir out/new", "output_dir='out/old'", False),
        ("--model_dir out/new", "model_dir='out/old'", False),
        ("--data_dir /data/cifar10/train", "data_dir='/mnt/cifar10/train'", False),
        ("--checkpoint_dir a", "checkpoint_dir='b'", False),
        ("--log_every 5", "log_every=50", False),
        ("--run_name new", "run_name='old'", False),
        ("--dataloader_num_workers 2 --local_rank 0", "dataloader_num_workers=8, local_rank=-1", False),
        ("--device cuda:0", "device='cuda:3'", False),
    ],
)
def test_which_fixed_settings_keep_a_run_from_winning(tmp_path, write_sweep, option, echo, differs):
    file = write_sweep({"command": f"train --lr ${{lr}} {option}", "space": {"lr": [0.1, 0.2]}})
    (run,) = read_runs(load_spec(file), [log(tmp_path / "a.log", 0.5, f"lr=0.1, {echo}")])
    assert bool(run.mismatch) == differs


def test_the_sweeps_env_fixes_settings_and_a_harmless_difference_is_named(tmp_path, write_sweep):
    file = write_sweep({"command": "train ${lr} --log_every 5", "space": {"lr": [0.1]}, "env": {"MODEL": "small"}})
    logs = [log(tmp_path / f"{size}.log", 0.5, f"lr=0.1, model='{size}', log_every=9") for size in ("big", "small")]
    big, small = read_runs(load_spec(file), logs)
    assert (big.mismatch, small.mismatch) == ("MODEL is 'big', not 'small'", "")
    assert small.warnings == ["it has another log_every, which is taken not to matter"]


def test_a_folder_of_run_folders_stands_for_those_runs(tmp_path, write_sweep):
    for name, lr, value in (("a", 0.1, 0.6), ("deep/b", 0.2, 0.8), ("deep/c", 0.3, 0.7)):
        log(tmp_path / "runs" / name / "train.log", value, f"learning_rate={lr}, amp=False")
    records = imported(write_sweep(WITH_OPTIONS), tmp_path / "runs").records
    assert [(one.params["lr"], one.value) for one in records] == [(0.1, 0.6), (0.2, 0.8), (0.3, 0.7)]


@pytest.mark.parametrize(
    "beside",
    [
        {"stderr.log": "a warning\n"},
        {"test.log": "test acc: 0.3\n"},
        {"rank1.log": "epoch 1 val_acc: 0.12\nepoch 2 val_acc: 0.58\n"},
        {"csv/metrics.csv": "epoch,val_acc\n1,0.1104\n2,0.6\n", "logs/setup.log": "ready\n"},
    ],
)
def test_one_runs_files_are_one_trial(tmp_path, write_sweep, beside):
    log(tmp_path / "run" / "main.log", 0.6, "learning_rate=0.1, amp=False")
    for name, text in beside.items():
        (tmp_path / "run" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "run" / name).write_text(text)
    assert [one.value for one in imported(write_sweep(WITH_OPTIONS), tmp_path / "run").records] == [0.6]


def test_a_variants_folder_may_hold_a_folder_for_each_seed(tmp_path, write_sweep):
    for seed, value in enumerate((0.6, 0.7)):
        log(tmp_path / "wide" / f"seed{seed}" / "train.log", value)
    assert [one.value for one in imported(write_sweep(), tmp_path / "wide").records] == [0.6, 0.7]


def test_files_of_two_runs_are_never_read_as_one(tmp_path, write_sweep):
    log(tmp_path / "wide" / "first.log", 0.6, "lr=0.1, epochs=2")
    log(tmp_path / "wide" / "second.log", 0.8, "lr=0.2, epochs=2")
    with pytest.raises(SpecError, match="different values of lr"):
        imported(write_sweep(), tmp_path / "wide")


def test_a_later_import_can_show_that_the_objective_is_ambiguous(tmp_path, write_sweep):
    file = write_sweep(metric="auc")
    (tmp_path / "base.log").write_text("train auc: 0.9\n")
    (tmp_path / "wide.log").write_text("train auc: 0.99\ntest auc: 0.6\n")
    imported(file, tmp_path / "base.log")
    with pytest.raises(SpecError, match="train/auc, test/auc"):
        imported(file, tmp_path / "wide.log")


def test_a_run_without_a_log_is_scored_again_by_a_printed_label(tmp_path, write_sweep):
    (run := tmp_path / "wide").mkdir()
    (run / "metrics.csv").write_text("epoch,val_acc,val_f1\n1,0.2,0.3\n2,0.4,0.5\n")
    imported(write_sweep(), run)
    assert [one.value for one in imported(write_sweep(metric="val_f1"), run).records] == [0.5]


def test_a_length_that_the_sweep_leaves_to_the_trainer_gets_a_warning(tmp_path, write_sweep):
    old = log(tmp_path / "a.log", 0.5, "learning_rate=0.1, depth=4, amp=False, epochs=90")
    (run,) = read_runs(load_spec(write_sweep(WITH_OPTIONS)), [old])
    assert any("epochs=90" in warning for warning in run.warnings)


def test_an_edited_sweep_judges_its_imported_runs_again(tmp_path, write_sweep):
    runs = [log(tmp_path / f"{depth}.log", 0.5, f"learning_rate=0.1, depth={depth}, amp=False") for depth in (4, 9)]
    assert [bool(one.mismatch) for one in imported(write_sweep(WITH_OPTIONS), *runs).records] == [False, True]
    deeper = write_sweep(WITH_OPTIONS | {"command": WITH_OPTIONS["command"].replace("4", "9")})
    assert [one.mismatch for one in imported(deeper, *runs).records] == ["depth is 4, not 9", ""]


def test_settings_saved_beside_a_metrics_file_are_read(tmp_path, write_sweep):
    (run := tmp_path / "version_0").mkdir()
    (run / "metrics.csv").write_text("epoch,val_acc\n0,0.2\n1,0.45\n")
    (run / "hparams.yaml").write_text("optim:\n  lr: 2e-2\namp: true\n")
    (record,) = imported(write_sweep(WITH_OPTIONS), run).records
    assert (record.params, record.value) == ({"lr": 0.02, "amp": True}, 0.45)


@pytest.mark.parametrize("name", ["wide-lr0.7.log", "missing.log"])
def test_nothing_is_guessed_and_one_bad_run_imports_none(tmp_path, write_sweep, name):
    log(tmp_path / "wide-lr0.7.log", 0.8)
    with pytest.raises(SpecError, match=name):
        imported(write_sweep(), log(tmp_path / "wide.log", 0.6), tmp_path / name)
    assert not (tmp_path / "results").exists()


def test_failed_runs_keep_their_outcome(tmp_path, write_sweep):
    crashed = log(tmp_path / "wide-warm.log", 0.9)
    with crashed.open("a") as file:
        file.write('Traceback (most recent call last):\n  File "t.py", line 2, in <module>\nKeyError: 3\n')
    stored = imported(write_sweep(), log(tmp_path / "base.log", 0.4), log(tmp_path / "wide.log", "nan"), crashed)
    assert [(one.outcome, one.value) for one in stored.records] == [
        ("complete", 0.4),
        ("diverged", None),
        ("crashed", None),
    ]


def test_an_unknown_objective_lists_the_series(tmp_path, write_sweep):
    with pytest.raises(SpecError, match="valid/acc"):
        imported(write_sweep(metric="bleu"), log(tmp_path / "wide.log", 0.6))


def earlier_sweep(tmp_path, command, rows):
    """A stored sweep, with a trial for each (width, outcome, value)."""
    keys = {"command": command, "space": {"width": [128, 256, 512]}, "sampler": "grid"}
    (tmp_path / "first.yaml").write_text(json.dumps(keys | {"objective": {"metric": "val_acc", "goal": "maximize"}}))
    with open_writer(tmp_path / "results" / "first", load_spec(tmp_path / "first.yaml").sweep) as writer:
        for number, (width, outcome, value) in enumerate(rows):
            record = TrialRecord.proposed("first", number, Proposal({"width": width}, seed=number))
            writer.begin(record)
            with log(writer.trial_folder(number) / OUTPUT_FILE, value).with_name(METRICS_FILE).open("w") as file:
                append_observations(file, [Observation("valid/acc", 0.11, 1), Observation("valid/acc", value, 2)])
            record.outcome, record.value = outcome, value if outcome == "complete" else None
            writer.finish(record)
    return tmp_path / "results" / "first"


WIDER = {"command": "python fit.py ${width} --epochs 2", "space": {"width": [128, 256, 512, 1024]}}


def test_another_sweep_brings_its_real_trials(tmp_path, write_sweep):
    rows = [(128, "complete", 0.5), (128, "complete", 0.5), (256, "pruned", 0.9), (512, "oom", 0.2)]
    folder = earlier_sweep(tmp_path, WIDER["command"], [*rows, (512, "interrupted", 0.3)])
    assert [one.params for one in imported(write_sweep(WIDER), folder / "trials" / "0002").records] == [{"width": 256}]
    stored = imported(write_sweep(WIDER), folder)
    assert [(one.params["width"], one.outcome, one.value, one.seed, one.mismatch) for one in stored.records] == [
        (256, "pruned", None, 2, ""),
        (128, "complete", 0.5, 0, ""),
        (128, "complete", 0.5, 1, ""),
        (512, "oom", None, 3, ""),
    ]


@pytest.mark.parametrize(
    ("options", "mismatch"), [("--epochs 9", "epochs is 9, not 2"), ("--epochs 2 --dropout 0.1", "dropout is 0.1")]
)
def test_a_trial_of_a_sweep_with_other_settings_cannot_win(tmp_path, write_sweep, options, mismatch):
    folder = earlier_sweep(tmp_path, "python fit.py ${width} " + options, [(128, "complete", 0.5)])
    assert mismatch in imported(write_sweep(WIDER), folder.parent).records[0].mismatch


def test_a_key_that_the_other_sweep_never_set_is_not_invented(tmp_path, write_sweep):
    folder = earlier_sweep(tmp_path, WIDER["command"], [(128, "complete", 0.5)])
    with pytest.raises(SpecError, match="does not echo lr, amp"):
        imported(write_sweep(WITH_OPTIONS), folder)


def test_a_table_is_a_run_a_row_unless_it_counts_epochs(tmp_path, write_sweep):
    (tmp_path / "all.csv").write_text("width,epochs,val_acc\n128,2,0.5\n256,2,0.5\n512,9,0.75\n")
    records = imported(write_sweep(WIDER), tmp_path / "all.csv").records
    assert [(one.params["width"], one.value, bool(one.mismatch)) for one in records] == [
        (128, 0.5, False),
        (256, 0.5, False),
        (512, 0.75, True),
    ]
    (tmp_path / "one.csv").write_text("epoch,width,val_acc\n1,128,0.5\n2,128,0.75\n")
    with pytest.raises(SpecError, match="does not echo width"):
        imported(write_sweep(WIDER), tmp_path / "one.csv")
