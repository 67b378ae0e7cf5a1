"""Lines in which the obvious reading gives a wrong number, or joins or parts the wrong series."""

import math

import pytest

from tests.metrics.reading import by_series, points, read, values


def test_a_diagnostic_that_comes_and_goes_does_not_split_a_series():
    assert values("loss: inf\nloss: 0.5 grad_norm: inf\nloss: 0.25\n")["loss"] == [math.inf, 0.5, 0.25]


def test_a_last_field_that_varies_does_not_cut_a_series_short():
    text = "epoch 1 loss=0.5 acc=0.25 f1=0.25 warm=1.5\nepoch 2 loss=0.25 acc=0.5 f1=0.5 cool=2.5\n"
    assert values(text)["loss"] == [0.5, 0.25]


def test_an_epoch_of_one_letter():
    assert points("E1 | loss 0.5\nE2 | loss 0.25\n", "epoch") == {"loss": [(0.5, 1), (0.25, 2)]}


def test_a_line_with_another_metric_and_no_counter_is_another_series():
    assert values("loss: 0.75\nloss: 0.5 acc: 0.25\n")["loss"] == [0.75]


def test_two_crowded_names_in_a_header_do_not_shift_the_columns():
    assert values("""
        Class     Images     recall precision
          all         40        0.5      0.25
    """) == {"images": [40], "recall": [0.5], "precision": [0.25]}


def test_a_report_by_class():
    found = values(
        b"          precision    recall   support\n"
        b"       0       0.50      0.25        30\n"
        b"accuracy                 0.75        60\n"
    )
    assert found == {"precision/class0": [0.5], "recall/class0": [0.25], "support/class0": [30], "accuracy": [0.75]}


@pytest.mark.parametrize(
    ("line", "first", "second"),
    [
        ("loss, acc: 0.5 0.75", "loss", "acc"),
        ("loss acc 0.5 0.75", "loss", "acc"),
        ("Epoch 2 | loss/acc: 0.5, 0.75", "loss", "acc"),
        ("test loss and accuracy: 0.5, 0.75", "test/loss", "test/accuracy"),
        ("train/test: acc 0.5/0.75", "train/acc", "test/acc"),
        ("train, test acc = 0.5 0.75", "train/acc", "test/acc"),
    ],
)
def test_labels_in_a_row_take_their_numbers_in_turn(line, first, second):
    assert values(line) == {first: [0.5], second: [0.75]}


@pytest.mark.parametrize("line", ["test loss 0.5 0.75", "test/loss: 0.5 0.75"])
def test_a_phase_and_a_metric_are_one_label(line):
    assert values(line) == {"test/loss": [0.5]}


def test_a_list_needs_no_brackets():
    assert values("dice: 0.5, 0.25, 0.75\n") == {"dice/1": [0.5], "dice/2": [0.25], "dice/3": [0.75]}


def test_an_epoch_that_is_tagged_as_the_best_stays_in_its_series():
    assert values("[New best] Epoch 1: val_loss=0.5\nEpoch 2: val_loss=0.75\n") == {"valid/loss": [0.5, 0.75]}


def test_a_line_under_each_batch_belongs_to_the_batch_s_phase():
    epoch = "Epoch: [{}][0/2] loss 2.5\nacc 0.5\nEpoch: [{}][1/2] loss 1.5\nacc 0.5\nTest: [0/1] loss 3.5\nacc 0.25\n"
    found = values(epoch.format(1, 1) + epoch.format(2, 2))
    assert (found["acc"], found["test/acc"]) == ([0.5] * 4, [0.25] * 2)


def test_a_summary_is_one_series_whether_or_not_its_epoch_was_validated():
    assert values("""
        Epoch: [1][0/1] loss 2.5
        mean loss 2.25
        Epoch: [2][0/1] loss 1.5
        Test: [0/1] loss 3.5
        mean loss 1.25
    """)["mean_loss"] == [2.25, 1.25]


def test_two_alike_lines_in_each_epoch_get_a_warning():
    text = "".join(f"Epoch {epoch}\nAccuracy: 0.{epoch}5\nAccuracy: 0.{epoch}\n" for epoch in range(1, 5))
    (warning,) = read(text)[0].warnings
    assert warning.startswith("accuracy: 2 lines that look alike")


@pytest.mark.parametrize(
    "text",
    [
        "epoch 1: 20 / 80 loss=0.5, num_updates=20\nepoch 1 | loss 0.25 | num_updates 80\n",
        "batch 20/80 loss 0.5\nEpoch [1]/[4] loss 0.25\n",
    ],
)
def test_the_summary_keeps_the_plain_name(text):
    assert values(text) == {"loss/batch": [0.5], "loss": [0.25]}


@pytest.mark.parametrize(
    "text",
    [
        "step:900 loss:0.5\nstep:2K loss:0.25\n",
        "After 900 training step(s), loss is 0.5\nAfter 2000 training step(s), loss is 0.25\n",
        "points: 64\n---- Iteration: 900 ----\nloss 0.5\n---- Iteration: 2000 ----\nloss 0.25\n",
    ],
)
def test_steps_in_more_spellings(text):
    assert points(text, "step") == {"loss": [(0.5, 900), (0.25, 2000)]}


def test_a_section_of_the_config_is_no_phase():
    assert values("TRAIN:\n  BATCH_SIZE: 8\nEpoch 1\nmIoU: 0.5\n") == {"miou": [0.5]}


def test_announced_settings_may_sound_like_metrics():
    reader, observations = read("hyperparameters: momentum=0.5, warmup=2, iou_t=0.25\nepoch 1 loss 0.5\n")
    assert by_series(observations, "value") == {"loss": [0.5]}
    assert reader.config["iou_t"] == 0.25


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("%WER 12.5 [ 10 / 80, 2 ins ]", "wer"),
        ("Accuracy on Test-Set: 12.5%", "test/accuracy"),
        ("Accuracy for class: owl   is 12.5 %", "accuracy_owl"),
        ("Rank-1  :12.5%", "rank-1"),
        ("测试集上的损失：12.5", "test/损失"),
        ("[Lib I 2031-02-03 04:05:06 wer:77] loss 12.5", "loss"),
        ("Epoch 1: 'val_wer' reached 12.5, saving it", "valid/wer/best"),
    ],
)
def test_labels_in_more_spellings(line, name):
    assert values(line) == {name: [12.5]}


def test_a_number_between_a_label_and_its_value_is_part_of_the_label():
    assert values("Prec@1 005 50.5 Prec@5 005 70.5\n") == {"prec@1_005": [50.5], "prec@5_005": [70.5]}
    assert values("AP: 0.25  AP .5: 0.75\n") == {"ap": [0.25], "ap_.5": [0.75]}


def test_training_that_follows_a_test_of_the_untrained_model():
    test = "Testing...\nepoch {} loss {}\n"
    text = (
        test.format(0, 9.5) + "epoch 0 loss 2.5\n" + test.format(0, 3.5) + "epoch 1 loss 1.5\n" + test.format(1, 3.25)
    )
    reader, observations = read(text)
    assert by_series(observations, "value") == {"test/loss": [9.5, 3.5, 3.25], "loss": [2.5, 1.5]}
    assert "a second line like the first" in reader.warnings[0]


def test_a_second_line_under_a_test_heading_gets_a_warning():
    (warning,) = read("epoch 1 loss 2.5\nTesting...\nepoch 1 loss 3.5\nepoch 1 loss 1.5\n")[0].warnings
    assert "is taken for test too" in warning


def test_the_last_look_at_a_checkpoint_is_no_epoch():
    rows = "".join(f"Epoch {epoch}\n  Class  Images  mAP\n  all  40  0.{epoch}\n" for epoch in (1, 2))
    found = values(f"{rows}Validating out/best.pt...\nFusing...\n  Class  Images  mAP\n  all  40  0.75\n")
    assert (found["map"], found["map/final"]) == ([0.1, 0.2], [0.75])


def test_the_same_scores_for_two_subjects():
    block = "IoU metric: {}\nAdding up...\nmAP: {}\n"
    found = values("".join(f"Epoch {n}\n" + block.format("box", 0.5) + block.format("mask", 0.25) for n in (1, 2)))
    assert found == {"map": [0.5, 0.5], "map/mask": [0.25, 0.25]}


def test_numbered_labels_follow_their_headings():
    epoch = "Epoch {}\nValidating...\ntop 1 acc: 0.5\nTesting...\ntop 1 acc: 0.25\n"
    assert values(epoch.format(1) + epoch.format(2)) == {"valid/top1_acc": [0.5, 0.5], "test/top1_acc": [0.25, 0.25]}


@pytest.mark.parametrize(
    "before", ["validation: Dataset({\n", "the val_set has 50 images\n", "Validation set\nEpoch 1/9\n"]
)
def test_talk_of_the_data_names_no_phase(before):
    assert values(f"{before}epoch 1 loss 0.5\n") == {"loss": [0.5]}


def test_a_loss_beside_a_learning_rate_is_not_held_out():
    assert list(values("Validation set\nepoch 1 loss 0.5 lr 0.25\n")) == ["loss", "lr"]


def test_a_value_may_come_twice_where_no_rank_has_echoed():
    text = "".join(f"step {step} lr 0.5\nloss: {step}.5\n" for step in (1, 2, 3)) + "loss: 3.5\n"
    assert values(text)["loss"] == [1.5, 2.5, 3.5, 3.5]


def test_a_number_that_selects_splits_lines_of_one_moment():
    epoch = "Epoch {}\nhorizon 3 mae 0.5\nhorizon 6 mae 0.75\n"
    assert values(epoch.format(1) + epoch.format(2)) == {"mae": [0.5, 0.5], "mae/horizon6": [0.75, 0.75]}


def test_a_threshold_that_moves_between_epochs_selects_nothing():
    assert values("Epoch 1\nthreshold 0.3 f1 0.5\nEpoch 2\nthreshold 0.4 f1 0.75\n")["f1"] == [0.5, 0.75]


def test_the_accuracy_of_a_numbered_class():
    assert values("Accuracy of 0 : 90 %\nAccuracy of 1 : 80 %\n") == {"accuracy_0": [90], "accuracy_1": [80]}


def test_a_long_list_is_not_its_first_item():
    assert values("loss 2.5\niou: " + "0.5 " * 19 + "\n") == {"loss": [2.5]}


def test_a_score_that_comes_again_under_a_heading():
    found = values("Epoch 1\nmiou: 0.75\nEvaluating\neval loss: 2.5\nmiou: 0.5\n")
    assert (found["miou"], found["eval/miou"]) == ([0.75], [0.5])


def test_the_next_fold_is_not_the_last_one_s_test():
    fold = "Epoch 0 Batch 1/2 loss 2.5\nEpoch 1 Batch 1/2 loss 1.5\nTesting...\nTest acc 0.5\n"
    assert not [name for name in values(fold + fold.replace(".5", ".25")) if name.startswith("test/loss")]


@pytest.mark.parametrize(
    ("line", "name", "point"),
    [
        ("Loss after 30 examples: 0.5", "loss", (0.5, None, 30)),
        ("2/9 epochs: 0.5 val loss", "valid/loss", (0.5, 2, None)),
    ],
)
def test_a_counter_s_word_before_a_colon_is_no_label(line, name, point):
    assert points(line, "epoch", "step") == {name: [point]}
