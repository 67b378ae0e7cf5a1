"""What the lines around a value say about it."""

import pytest

from sweeps.metrics import Reader, scrape
from tests.metrics.reading import points, read, values


def test_the_epoch_in_a_heading():
    log = "Epoch 1/2\nloss: 0.9\nEpoch 2/2\nloss: 0.7\n"
    assert points(log, "epoch") == {"loss": [(0.9, 1), (0.7, 2)]}


def test_the_epoch_just_after(tmp_path):
    (tmp_path / "a.log").write_text("loss: 0.9\nEpoch 1 finished\nloss: 0.7\nEpoch 2 finished\n")
    assert scrape(tmp_path / "a.log").series[0].epochs == [1, 2]


def test_phases_in_headings():
    log = "".join(f"Epoch {n}\nTraining\nacc: 0.{n}\nValidating...\nacc: 0.{n}5\n" for n in (1, 2))
    assert values(log) == {"train/acc": [0.1, 0.2], "valid/acc": [0.15, 0.25]}


def test_a_heading_ends_when_training_goes_on():
    log = "Evaluating\nacc: 0.1\nstep 1 loss 0.9\nEvaluating\nacc: 0.2\nstep 2 loss 0.8\n"
    assert values(log) == {"eval/acc": [0.1, 0.2], "loss": [0.9, 0.8]}


def test_a_final_score_after_a_word_on_training_has_no_phase():
    assert values("Training...\naccuracy: 0.9\n") == {"accuracy": [0.9]}


def test_a_test_phase_after_all_of_training():
    epochs = "epoch: 0 done, auc: 0.{0}1\nepoch: 1 done, auc: 0.{0}2\n"
    reader, _ = read(log := f"rank train\n{epochs.format(7)}rank test\n{epochs.format(6)}")
    assert values(log) == {"train/auc": [0.71, 0.72], "test/auc": [0.61, 0.62]}
    assert reader.match("auc") == ["train/auc", "test/auc"]


def test_epochs_that_start_again():
    first, second = ("".join(f"epoch {n} auc 0.{tens}{n}\n" for n in (1, 2, 3)) for tens in (7, 6))
    for between in ("", "Fold 2\n"):
        reader, observations = read(first + between + second)
        assert [one.series for one in observations] == ["auc"] * 6
        assert "joined" in reader.warnings[0]


def test_a_batch_counter_that_starts_again_within_an_epoch():
    log = "".join(f"Epoch {n}\n[1/9] loss {n}.1\n[9/9] loss {n}.2\n[1/3] loss {n}.3\n" for n in (1, 2))
    assert values(log) == {"loss/batch": [1.1, 1.2, 2.1, 2.2], "loss/batch-2": [1.3, 2.3]}


def test_names_do_not_depend_on_whether_batches_were_printed():
    summary = "Epoch 1 loss 0.5\n"
    assert values("Epoch 1 step 50 loss 0.9\n" + summary) == {"loss/batch": [0.9], "loss": [0.5]}
    assert values(summary) == {"loss": [0.5]}


def test_a_label_as_printed_is_not_ambiguous():
    assert read("Epoch 1 step 50 loss 0.9\nEpoch 1 val_loss 0.5\n")[0].match("loss") == ["loss/batch"]
    assert len(read("Epoch 1 step 50 loss 0.9\nTest: loss 0.5\n")[0].match("loss")) == 2


def test_a_line_that_gains_a_field_or_a_word_is_the_same_series():
    log = "epoch 1 [warmup] loss 0.9\nepoch 2 loss 0.8\nepoch 3 loss 0.7 (best)\n"
    assert values(log) == {"loss": [0.9, 0.8, 0.7]}
    assert values("epoch 1 loss 0.9\nepoch 2 loss 0.8 val_acc 0.5\n") == {"loss": [0.9, 0.8], "valid/acc": [0.5]}


def test_a_line_that_is_cut_short():
    assert values("loss 0.9 Global Step: 5\nloss 0.8 Glo")["loss"] == [0.9, 0.8]


def test_tags_titles_and_classes_keep_series_apart():
    assert values("[cars][5]acc: 0.1\n[birds][5]acc: 0.2\n") == {"acc": [0.1], "acc/birds": [0.2]}
    assert values("Results for boxes:\nAP: 0.4\nResults for masks:\nAP: 0.3\n") == {"ap": [0.4], "ap/masks": [0.3]}
    assert values("class 0 acc 0.1\nclass 1 acc 0.2\n") == {"acc/class0": [0.1], "acc/class1": [0.2]}


def test_the_best_so_far_is_not_the_series():
    log = "epoch 1 val_acc 0.8 best_acc 0.8\nNew best at epoch 1: val_acc 0.8\nepoch 2 val_acc 0.6 best_acc 0.8\n"
    assert values(log)["valid/acc"] == [0.8, 0.6]
    assert read(log)[0].match("acc") == ["valid/acc"]


@pytest.mark.parametrize("rank", ["", "[rank{}]: ", "rank {} "])
def test_ranks_count_once(rank):
    log = "".join(f"{rank.format(r)}step {n} loss 0.{n} time 0.{r}\n" for n in (1, 2) for r in (1, 0, 2))
    assert values(log)["loss"] == [0.1, 0.2]


def test_rank_zero_speaks_for_all_unless_it_is_silent():
    assert values("[rank1]: step 1 loss 0.9\n[rank0]: step 1 loss 0.1\n") == {"loss": [0.1]}
    assert values("[rank7]: step 1 loss 0.9\n[rank7]: step 2 loss 0.8\n") == {"loss": [0.9, 0.8]}


def test_an_unchanged_value_counts_in_each_epoch():
    assert values("Epoch 1\nacc: 0.5\nEpoch 2\nacc: 0.5\n") == {"acc": [0.5, 0.5]}


@pytest.mark.parametrize(
    "echo",
    [
        "Namespace(lr=0.03, batch_size=48, amp=True, loss='ce', min_loss=0.1)",
        "config: {'lr': 0.03, 'batch_size': 48, 'amp': True, 'epoch': 90}",
        '{\n  "lr": 0.03,\n  "batch_size": 48,\n  "amp": true\n}',
        "lr: 0.03\nbatch_size: 48\nepoch: 90\nwidth_mult: 0.5\ncutmix: 1.0\namp: True",
        "---- Configuration ----\nlr 0.03\nbatch_size 48\namp True\n----",
        "arguments\n  lr ....... 0.03\n  batch_size ....... 48\n  amp ....... True",
        "| lr | 0.03 |\n| batch_size | 48 |\n| amp | True |",
        "Training with lr=0.03, batch_size=48, amp=True",
        "python fit.py --lr 0.03 --batch_size=48 --amp True",
        "lr = 0.5\nbatch_size = 48\namp = True\nOverriding: lr = 0.03",
    ],
)
def test_settings_go_to_the_config(echo):
    reader, observations = read(f"{echo}\nepoch 1 loss 0.5 lr 0.001\n")
    assert {"lr": 0.03, "batch_size": 48, "amp": True}.items() <= reader.config.items()
    assert [(one.series, one.epoch) for one in observations] == [("loss", 1), ("lr", 1)]


def test_nested_settings_have_dotted_keys():
    assert read("optim:\n  lr: 0.1\nseed: 3\n")[0].config == {"optim.lr": 0.1, "seed": 3}
    assert read("args: {'optim': {'lr': 0.1}, 'seed': 3}\n")[0].config == {"optim.lr": 0.1, "seed": 3}


def test_an_unknown_label_after_settings_is_still_a_result():
    assert values("lr: 0.1\nsharpe: 1.4\n") == {"sharpe": [1.4]}
    assert values("lr: 0.1\nsharpe: 1.4\nsharpe: 1.6\n") == {"sharpe": [1.4, 1.6]}


def test_each_line_is_seen_at_once_and_streams_do_not_mix():
    reader = Reader()
    assert reader.feed(b"Epoch 4\nlo", 2) == []
    assert [one[:3] for one in reader.feed(b"val_acc 0.5\n", 1)] == [("valid/acc", 0.5, 4)]
    assert [one[:3] for one in reader.feed(b"ss 0.25\n", 2)] == [("loss", 0.25, 4)]


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ("valid/acc1", ["valid/acc1"]),
        ("Val Acc1", ["valid/acc1"]),
        ("val_acc1", ["valid/acc1"]),
        ("eval_acc1", ["valid/acc1"]),
        ("acc1", ["train/acc1", "valid/acc1"]),
        ("loss", ["loss"]),
        ("test/loss", ["test/average_loss"]),
        ("test/acc1", []),
        ("acc", ["train/acc1", "valid/acc1"]),
        ("acc5", []),
    ],
)
def test_what_a_name_means(asked, found):
    reader, _ = read("loss 0.5 | train acc1 0.7 | valid acc1 0.6\nTest set: Average loss: 0.4\n")
    assert reader.match(asked) == found
