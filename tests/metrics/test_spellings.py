"""One line at a time."""

import math

import pytest

from tests.metrics.reading import points, read, values

SPELLINGS = {
    "loss 0.31 val_acc=0.87": {"loss": 0.31, "valid/acc": 0.87},
    "score: 0.5": {"score": 0.5},
    "accuracy=1": {"accuracy": 1},
    "hypervolume=3": {"hypervolume": 3},
    "reward: -12, loss: 1e-05, gain: .25": {"reward": -12, "loss": 1e-5, "gain": 0.25},
    "Loss: 2.7E+01 | Acc: 81.25 %": {"loss": 27, "acc": 81.25},
    "TrainLoss:0.4 ValAcc:0.6": {"train/loss": 0.4, "valid/acc": 0.6},
    "loss/train 0.4 loss/val 0.6": {"train/loss": 0.4, "valid/loss": 0.6},
    "val loss: 0.7, acc: 0.6, lr: 0.01": {"valid/loss": 0.7, "valid/acc": 0.6, "lr": 0.01},
    "val_loss=0.4 loss=0.3": {"valid/loss": 0.4, "loss": 0.3},
    "loss=0.4 (train) 0.7 (val)": {"train/loss": 0.4, "valid/loss": 0.7},
    "loss: train 0.4, val 0.7": {"train/loss": 0.4, "valid/loss": 0.7},
    "accuracy 0.91 on the test set": {"test/accuracy": 0.91},
    "loss (train/val): 0.4/0.7": {"train/loss": 0.4, "valid/loss": 0.7},
    "P/R/F1: 0.5/0.7/0.6": {"p": 0.5, "r": 0.7, "f1": 0.6},
    "[loss, acc]: [0.4, 0.8]": {"loss": 0.4, "acc": 0.8},
    "loss: tensor(0.42, device='cuda:1', grad_fn=<MeanBackward0>)": {"loss": 0.42},
    "loss: tf.Tensor(0.42, shape=(), dtype=float32) acc: np.float64(0.7)": {"loss": 0.42, "acc": 0.7},
    "loss: [0.42], recall: [0.1, 0.2]": {"loss": 0.42, "recall/1": 0.1, "recall/2": 0.2},
    "Accuracy: 412/500 (82.4%)": {"accuracy": 82.4},
    "accuracy: 30/40": {"accuracy": 0.75},
    "Acc: 82.400% (412/500)": {"acc": 82.4},
    "loss: 0.3 tps: 12,345.5": {"loss": 0.3, "tps": 12345.5},
    "Loss 0.31 (0.44)": {"loss": 0.31, "loss_avg": 0.44},
    "auc: 0.81 + 0.02": {"auc": 0.81},
    "got 93.5% test accuracy": {"test/accuracy": 93.5},
    "Accuracy of the model on the 2000 test images: 61 %": {"test/accuracy": 61},
    "top 5 acc: 0.9, top-1 error 0.3, R^2: 0.2": {"top5_acc": 0.9, "top-1_error": 0.3, "r2": 0.2},
    "mAP@0.5: 0.6 mAP50-95: 0.3 ndcg@10 0.2": {"map@0.5": 0.6, "map50-95": 0.3, "ndcg@10": 0.2},
    "('loss:', 0.43)": {"loss": 0.43},
    "Test accuracy:\n0.93": {"test/accuracy": 0.93},
    "Mean reward: 1.5, Std of reward: 0.5": {"mean_reward": 1.5, "std_reward": 0.5},
    "batch_size=32 seed=3 score=7": {"score": 7},
    "3D loss: 0.2": {"3d_loss": 0.2},
    "optimizer=adam loss=0.3": {"loss": 0.3},
    "训练损失：0.53，验证准确率：81.2%": {"train/损失": 0.53, "valid/准确率": 81.2},
    "потери = 0.5": {"потери": 0.5},
    "{'loss': '0.61', 'eval': {'f1': 0.7}, 'ids': [1, 2]}": {"loss": 0.61, "eval/f1": 0.7},
    '{"split": "test", "metric": "auc", "value": 0.7}': {"test/auc": 0.7},
    "test result: OrderedDict([('hit@5', 0.3), ('mrr', 0.1)])": {"test/hit@5": 0.3, "test/mrr": 0.1},
    "\x1b[32mloss:\x1b[0m 0.3": {"loss": 0.3},
    "loss: 0.3 /opt/x/aug.py:12: UserWarning: version 2.1 is old": {"loss": 0.3},
}


@pytest.mark.parametrize(("line", "expected"), SPELLINGS.items())
def test_a_label_and_its_number(line, expected):
    assert values(line) == {name: [value] for name, value in expected.items()}


@pytest.mark.parametrize(
    "prefix",
    [
        "2031-02-03 04:05:06,789 - pkg.train - INFO - ",
        "[2031-02-03 04:05:06,789][__main__][INFO] - ",
        "I0203 04:05:06.789012  4242 solver.cc:17] ",
        "INFO:root:",
        "[02/03 04:05:06 trainer.events]: ",
        "Mon 03 Feb 2031 04:05:06 INFO  ",
        "2031-02-03T04:05:06.789Z | INFO     | __main__:fit:88 - ",
        "[rank0]:[job] 2031/02/03 04:05:06 - root - INFO - ",
        "[1,0]<stdout>:",
        "(Worker pid=4242) ",
        "Training: 2031-02-03 04:05:06,789-",
    ],
)
def test_a_prefix_adds_nothing(prefix):
    assert points(f"{prefix}step 7 loss 0.25", "step") == {"loss": [(0.25, 7)]}


@pytest.mark.parametrize(
    ("line", "epoch", "step"),
    [
        ("Epoch 3/10 loss 0.5", 3, None),
        ("Epoch: [3][40/90] loss 0.5", 3, 40),
        ("[3,  40] loss: 0.5", 3, 40),
        ("[3/10][40/90] loss: 0.5", 3, 40),
        ("| epoch 3 | 40/ 90 batches | loss 0.5", 3, 40),
        ("Train: 3 [ 40/90 ( 44%)] loss: 0.5", 3, 40),
        ("global step 400, epoch: 3, batch: 40, loss: 0.5", 3, 400),
        ("epoch3 step40 loss0.5", 3, 40),
        ("loss = 0.5, step = 1,200 (3.1 sec)", None, 1200),
        ("Average loss at step 40: 0.5", None, 40),
        ("[40]\tloss:0.5", None, 40),
        ("40:\tloss: 0.5", None, 40),
        ("{'loss': 0.5, 'epoch': 0.25}", 0.25, None),
        ("第3轮 损失：0.5", 3, None),
    ],
)
def test_counters(line, epoch, step):
    assert list(points(line, "epoch", "step").values()) == [[(0.5, epoch, step)]]


@pytest.mark.parametrize(
    "decoy",
    [
        "saved to runs/ep3_loss0.11.ckpt",
        "torch version 2.4.1",
        "val_loss improved from 0.9 to 0.1, saving",
        "Validation loss decreased (0.9 --> 0.1)",
        "loss is nan, skipping this batch",
        '  File "fit.py", line 12, in loss',
    ],
)
def test_decoys_are_not_series(decoy):
    assert values(f"epoch 1 val_loss 0.5\n{decoy}\nepoch 2 val_loss 0.4\n") == {"valid/loss": [0.5, 0.4]}


def test_values_that_are_not_finite():
    found = values("step 1 loss 0.5\nstep 2 loss inf\nstep 3 loss NaN\n")["loss"]
    assert found[:2] == [0.5, math.inf] and math.isnan(found[2])


def test_a_series_keeps_its_first_unit():
    assert values("step 1 loss 1.0 time 2s\nstep 2 loss 1.0 time 500ms\nstep 3 loss 1.0 time 1m 5s\n")["time"] == [
        2,
        0.5,
        65,
    ]


def test_a_decimal_comma_is_not_read_as_zero():
    reader, observations = read("epoch 1 loss 0,532")
    assert not observations
    assert "decimal comma" in reader.warnings[0]
