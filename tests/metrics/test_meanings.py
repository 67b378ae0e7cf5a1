"""A typed name finds the figure for the whole set, however the lines around it are worded."""

import pytest

from sweeps.metrics import scrape
from sweeps.metrics.naming import contenders
from tests.metrics.reading import as_bytes, points, read, values

BAR = "100%|###| 9/9 [00:01<00:00, 2.0it/s"
COCO = (
    " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.25\n"
    " Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.5\n"
    " Average Precision  (AP) @[ IoU=0.50:0.95 | area= small | maxDets=100 ] = 0.125\n"
)
MASKS = "Class  Images  mAP50  mAP50\nall  9  %s  %s\nValidation results:\nmAP50 0.5\n"


def epochs(lines):
    """Three epochs. `@` is the epoch, so the figure that is meant is 0.15, 0.25 and 0.35."""
    return "".join(lines.replace("@", str(n)) + "\n" for n in (1, 2, 3))


CURVE = [0.15, 0.25, 0.35]
MEANT = {
    "a record in the typed spelling": (epochs("Epoch @ val accuracy 0.@5\nNew best! val_acc 0.9"), "val_acc", CURVE),
    "a bar in the typed spelling": (epochs(f"Val: {BAR}, acc=0.9]\nEpoch @ val accuracy 0.@5"), "val_acc", CURVE),
    "the batches' average": (epochs("Epoch @ [1/9] loss 0.9\nEpoch @ average loss 0.@5"), "loss", CURVE),
    "an average in Chinese": (epochs("Epoch @ [1/9] loss 0.9\nEpoch @ 平均 loss 0.@5"), "loss", CURVE),
    "the batches, when asked for": (epochs("Epoch @ [1/9] loss 0.@5\nEpoch @ avg loss 0.9"), "loss/batch", CURVE),
    "the samples' overall figure": (
        epochs(
            "step @ loss 0.9\n"
            + "".join(f"Image: {n}, val dice: 0.9{n}\n" for n in range(12))
            + "Overall val dice: 0.@5"
        ),
        "dice",
        CURVE,
    ),
    "a line under test batches": (
        epochs("Train: [@][0/9] loss 0.9\nEpoch @ training takes 0:01:00\nTest: [0/9] Acc 0.9 (0.9)\n * Acc 0.@5"),
        "test_acc",
        CURVE,
    ),
    "two handlers of one logger": (
        epochs("INFO:fit:Epoch @ [4/9] loss 0.@5\nEpoch @ [4/9] loss 0.@5"),
        "loss",
        CURVE,
    ),
    "two handlers of a logger named train": (
        epochs("INFO:train:Test: @ [4/9] acc 0.@5\nTest: @ [4/9] acc 0.@5"),
        "test_acc",
        CURVE,
    ),
    "a unit set apart in a row": (
        "Epoch   Test Acc   Time\n" + epochs("@       0.@5       1.5   s"),
        "test_acc",
        CURVE,
    ),
    "COCO's AP": (COCO, "mAP", [0.25]),
    "COCO's AP50": (COCO, "AP50", [0.5]),
    "a key after its phase": (epochs("Eval metrics/eval/Entropy: 0.@5"), "metrics/eval/Entropy", CURVE),
    "va for validation": (epochs("ep @ tr_acc 0.9 va_acc 0.@5"), "val_acc", CURVE),
    "batches beside their bar": (epochs(f"Epoch @ [1/9] loss 0.@5\nEpoch @: {BAR}, loss=0.9]"), "loss", CURVE),
    "a key under a set's name": (epochs("epoch @\ncoco_test.ber: 0.@5"), "ber", CURVE),
    "one loss twice in a hundredth of an epoch": (
        "".join(f"{{'loss': {loss}, 'epoch': 0.0{n // 2}}}\n" for n, loss in enumerate([0.9, 0.8, 0.7, 0.6, 0.5, 0.5])),
        "loss",
        [0.9, 0.8, 0.7, 0.6, 0.5, 0.5],
    ),
    "the whole beside its classes": (
        epochs("Epoch @ [1/9] acc 0.9\naccuracy: 0.@5\nclass: 0 acc: 0.8\nclass: 1 acc: 0.7"),
        "acc",
        CURVE,
    ),
    "an average with a hyphen": (epochs("Epoch @ [1/9] loss 0.9\nEpoch @ avg-loss 0.@5"), "loss", CURVE),
    "an error that is called a loss": (epochs("Epoch @ val MAE loss 0.@5"), "val_mae", CURVE),
    "the training loss under a bar": (
        epochs(f"Epoch @: {BAR}, loss=0.9]\nTrain loss 0.@5 Val loss 0.8"),
        "loss",
        CURVE,
    ),
    "the validation under a bar called eval": (
        epochs(f"Epoch @\nEval: {BAR}, loss=0.9]\nVal loss 0.@5"),
        "eval_loss",
        CURVE,
    ),
    "remarks after rows": (
        "Epoch  Val Acc  Time\n1  0.15  9s  <- best\n2  0.25  9s\n3  0.35  9s  saved\n",
        "val_acc",
        CURVE,
    ),
    "marks in cells": (
        "| Epoch | Acc | Note |\n| 1 | 0.15 | ✓ |\n| 2 | 0.25 ★ | |\n| 3 | 0.35 | new best |\n",
        "acc",
        CURVE,
    ),
    "a name spelt out": (epochs("epoch @ val mean absolute error 0.@5"), "val_mae", CURVE),
    "ROC-AUC beside PR-AUC": (epochs("epoch @ val ROC-AUC 0.@5 | val PR-AUC 0.9"), "val_auc", CURVE),
    "top-1 for accuracy": (epochs("epoch @ val top1 0.@5 top5 0.9"), "val_acc", CURVE),
    "a table of classes under the whole": (
        epochs(
            "step @ loss 0.9\nEvaluation results:\n| AP | AP50 |\n| 0.@5 | 0.9 |\n"
            "step @1 loss 0.8\n| name | AP | AR |\n| cat | 0.8 | 0.7 |"
        ),
        "AP",
        CURVE,
    ),
    "batches before the whole run's mean": (
        epochs("epoch 1 [@/9] loss 0.@5") + "{'train_loss': 0.9, 'epoch': 1.0}\n",
        "loss",
        CURVE,
    ),
    "many steps in a rounded epoch before that mean": (
        "".join(f"{{'loss': {n}.5, 'epoch': 0.{n // 12}}}\n" for n in range(30))
        + "{'train_loss': 0.9, 'epoch': 1.0}\n",
        "loss",
        [n + 0.5 for n in range(30)],
    ),
    "a line about saving among several checks": (
        epochs("epoch @ loss 0.9\n" + "".join(f"Val dice: 0.@{n}\n" for n in range(4)) + "Model saved! Val dice: 0.9"),
        "val_dice",
        [float(f"0.{epoch}{n}") for epoch in (1, 2, 3) for n in range(4)],
    ),
    "a line about resuming": (
        "Resuming from epoch 0 with loss 0.9\n" + epochs("Epoch @\nAvg loss: 0.@5"),
        "loss",
        CURVE,
    ),
    "a count that never moves": (epochs("step @ gnorm 0.9\nEval batches[50] | acc 0.5"), "eval_acc", [0.5, 0.5, 0.5]),
    "validation steps with no total": (
        epochs("epoch:@ val step:0 top1: 0.9\nEND epoch:@ val top1_avg: 0.@5"),
        "val_top1",
        CURVE,
    ),
    "the boxes' column": (MASKS % (0.15, 0.9), "metrics/mAP50(B)", [0.15]),
    "the masks' column": (MASKS % (0.9, 0.15), "metrics/mAP50(M)", [0.15]),
    "AUROC": (epochs("epoch @ val AUROC 0.@5"), "val_auc", CURVE),
    "a label in Chinese": (epochs("第@轮 验证准确率: 0.@5"), "val_acc", CURVE),
}


@pytest.mark.parametrize(("text", "typed", "expected"), MEANT.values(), ids=MEANT)
def test_a_name_finds_its_series(tmp_path, text, typed, expected):
    (tmp_path / "train.log").write_bytes(as_bytes(text))
    found = scrape(tmp_path / "train.log")
    (name,) = found.match(typed)
    assert next(one.values for one in found.series if one.name == name) == expected


@pytest.mark.parametrize(
    "stamp", ["2031-05-06 07:08:09,010 ", "[2031/05/06 07:08:09] ", "05/06 07:08:09 ", "07:08:09 "]
)
def test_a_line_that_runs_into_the_next_ones_timestamp(stamp):
    lines = [f"{stamp}INFO step {n} loss: {n}.25" + "\n" * (n % 100 != 1) for n in range(400)]
    assert points("".join(lines), "step") == {"loss": [(n + 0.25, n) for n in range(400)]}


@pytest.mark.parametrize(
    ("text", "typed", "said"),
    [
        (epochs("epoch @ test loss 0.@5\nNew best! val loss 0.@5"), "val_loss", "best-so-far"),
        (epochs("epoch @ train loss 0.@5\nNew best! val loss 0.@5"), "val_loss", None),
        (epochs("epoch @ train=0.9 val=0.@5"), "val_loss", "do not say what"),
        (epochs("epoch @ val_acc 0.@5") + "Checkpoint saved | val_acc=0.25\n", "val_acc", None),
        (epochs("epoch @ val_acc 0.@5") + "Best epoch: 2 (val_acc: 0.25)\n", "val_acc", None),
        (epochs("[val] epoch @ accuracy_top-1: 0.@5"), "val_top1", None),
        (epochs("Epoch @ [1/9] r=0.9\nEpoch @ avg_r=0.@5"), "r", "may mean r/batch"),
        (epochs("Epoch @ [1/9] r=0.9\nEpoch @ avg_r=0.@5"), "avg_r", None),
        (
            "".join(f"epoch {n} val_loss {0.5 / n * (n % 3 == 0):.4f}\n" for n in range(1, 8)),
            "val_loss",
            "not measured",
        ),
        ("".join(f"epoch {n} val_loss {0.5 * (n < 3):.4f}\n" for n in range(1, 8)), "val_loss", None),
        ("At epoch 0 the loss is 0.9\n" + epochs("Epoch @\nAvg loss: 0.@5"), "loss", "may mean avg_loss"),
        ("Epoch(test) [9/9]  mIoU: 0.5\n", "mIoU", None),
        (epochs("epoch @ rmse 0.00@5") + "wandb:  rmse 0.00353\n", "rmse", None),
    ],
)
def test_a_warning_comes_only_where_another_figure_may_be_meant(tmp_path, text, typed, said):
    (tmp_path / "train.log").write_bytes(as_bytes(text))
    assert [said in warning for warning in scrape(tmp_path / "train.log").other_readings(typed)] == [True] * bool(said)


def test_rows_under_a_column_called_metric_do_not_look_alike():
    assert (
        read(epochs("Step @\n| Metric | Train | Val |\n| Loss | 0.9 | 0.@5 |\n| Acc | 0.8 | 0.7 |"))[0].warnings == []
    )


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{{'loss': {n}.5, 'epoch': 0.{n // 3 + 1}}}\n" for n in range(15)),
        epochs("epoch @ [1/9] loss 0.9\nacc 0.@1\nepoch @ [5/9] loss 0.8\nacc 0.@5")
        + "epoch 4 [1/9] loss 0.9\nacc 0.5\n",
    ],
)
def test_lines_with_training_between_them_are_one_curve(text):
    assert read(text)[0].warnings == []


@pytest.mark.parametrize(
    "line", ["step @ reward=%s kl=0.1", "step @ | reward %s", "{'step': @, 'reward': '%s'}", "@   %s"]
)
def test_a_plus_sign_hides_no_value(line):
    lines = [line.replace("@", str(step)) % value for step, value in enumerate(["-0.5", "+0.25", "-0.75"])]
    assert values("step   reward\n" + "\n".join(lines) + "\n")["reward"] == [-0.5, 0.25, -0.75]


@pytest.mark.parametrize("line", ["@   %s   0.9", "| @ | %s | 0.9 |", "epoch @ | loss %s | acc 0.9"])
@pytest.mark.parametrize("remark", ["(best)", "★ NEW BEST!", "<-- model saved", "(no gain 1/5)", "improved: True"])
def test_a_remark_hides_no_value(line, remark):
    lines = [line.replace("@", str(epoch)) % value for epoch, value in enumerate(["0.75", f"0.5 {remark}", "0.25"])]
    assert values("epoch   loss   acc\n" + "\n".join(lines) + "\n")["loss"] == [0.75, 0.5, 0.25]


def test_a_threshold_is_part_of_the_label():
    found = values("mAP @ IoU=0.50:0.95 | 0.25\nmAP @ IoU=0.75 : 0.125\n")
    assert found == {"map@0.50_0.95": [0.25], "map@0.75": [0.125]}


def test_a_counter_of_timings_may_start_again():
    assert read(epochs("Done 1/9. Eval: 0.0@ s/iter\nDone 8/9. Eval: 0.0@5 s/iter"))[0].warnings == []


def test_a_sweep_that_scores_the_batches_goes_on_beside_their_average():
    assert contenders("loss/batch", ["average_loss"]) == ("loss/batch",)
