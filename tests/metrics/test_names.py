"""Which series a typed name means, where several could be meant or none has that very name."""

import pytest

from sweeps.core.job import Job
from sweeps.core.objective import Objective
from sweeps.execution.worker.scoreboard import Scoreboard
from sweeps.metrics import Reader
from tests.metrics.reading import by_series, read


def epochs(lines):
    return "".join(lines.replace("#", str(epoch)) + "\n" for epoch in (1, 2))


def samples(label, count=5):
    return "".join(f"image {n}: {label} 0.#{n}\n" for n in range(1, count + 1))


SUMMED_UP = epochs("Epoch #\n" + samples("val dice") + "all images: val dice 0.#")
RECAPPED = epochs("epoch # val F1 Score: 0.#") + "wandb:  val f1 0.2\n"
BOX = epochs("| rollout/ | |\n|    ep_rew_mean | #.5 |\n| time/ | |\n|    total_timesteps | #00 |\n-----")

# The log, the name, the values meant, and a word of the warning.
MEANT = {
    "the end of a path": (BOX, "ep_rew_mean", [1.5, 2.5], None),
    "the end of a dotted path": (epochs("epoch # head.loss_ce: 0.#"), "loss_ce", [0.1, 0.2], None),
    "the start of a path's mean": (
        epochs("{'scores/tidy/mean': 0.#, 'scores/tidy/std': 0.5}"),
        "tidy",
        [0.1, 0.2],
        None,
    ),
    "a column of results.csv": (epochs("Class  mAP50\nall  0.#"), "metrics/mAP50(B)", [0.1, 0.2], None),
    "the epoch's, not the step's": (
        epochs("epoch # train_loss_step=0.#5 train_loss_epoch=0.#"),
        "train_loss",
        [0.1, 0.2],
        None,
    ),
    "a label that ends in `value`": (epochs("validation at step # | lm loss value: #.5"), "val_loss", [1.5, 2.5], None),
    "the closer of two endings": (
        epochs("step # | lm loss: #.25\nvalidation at step # | lm loss value: #.5"),
        "loss",
        [1.25, 2.25],
        None,
    ),
    "another name for top 1": (epochs("epoch # test Acc@1 #.5 Acc@5 9#.5"), "eval_top1", [1.5, 2.5], None),
    "numbers in braces": (epochs("epoch: {#/9}, loss : {0.#}"), "loss", [0.1, 0.2], None),
    "keys and values between commas": (epochs("step,#,val_loss,0.#"), "val_loss", [0.1, 0.2], None),
    "a word that adds nothing": (epochs("epoch # val_f1_score=0.# val_f1_macro=0.5"), "val_f1", [0.1, 0.2], None),
    "a word before the phase": (epochs("Total reward during evaluation: #.5"), "total reward", [1.5, 2.5], None),
    "an average": (epochs("epoch # avg_val_loss=0.# val_kl_loss=0.5"), "val_loss", [0.1, 0.2], None),
    "not the line that saves": (
        "save model at epoch 1, auc: 0.1\n" + epochs("[Epoch #/2] loss: 0.5 | auc: 0.#"),
        "auc",
        [0.1, 0.2],
        None,
    ),
    "samples with no summary": (
        epochs("Epoch #\n" + samples("val dice", 11)),
        "val_dice",
        [float(f"0.{epoch}{n}") for epoch in (1, 2) for n in range(1, 12)],
        "one batch's",
    ),
    "not the time that it took": (
        epochs("step:# - judge/rewards/mean:0.# - timing_s/reward:7.5"),
        "reward",
        [0.1, 0.2],
        None,
    ),
    "the same word before a longer label": (
        epochs("Epoch # | Val Accuracy: 0.# | Val Balanced Acc: 0.5"),
        "val_acc",
        [0.1, 0.2],
        None,
    ),
    "an average with no phase": (epochs("Epoch # Avg Loss: 0.#"), "train_loss", [0.1, 0.2], None),
    "a checkpoint whose path has a space": (
        epochs("Epoch #\nClass  mAP50\nall  0.#") + "Validating C:\\my runs\\best.pt...\nClass  mAP50\nall  0.75\n",
        "mAP50",
        [0.1, 0.2],
        "map50/final",
    ),
    "one more look after the last epoch": (
        "".join(f"{{'eval_f1': 0.{n}, 'epoch': {min(n, 3)}.0}}\n" for n in (1, 2, 3, 4)),
        "eval_f1",
        [0.1, 0.2, 0.3, 0.4],
        "once more",
    ),
    "two looks in each epoch": (
        "".join(f"Epoch {n}\nval_f1 0.{n}\nval_f1 0.{n}5\n" for n in (1, 2, 3)),
        "val_f1",
        [0.1, 0.15, 0.2, 0.25, 0.3, 0.35],
        None,
    ),
    "the curve that W&B repeats": (RECAPPED, "val_f1", [0.1, 0.2], None),
    "the batches that W&B repeats": (epochs("Epoch # [1/9] loss 0.#") + "wandb:  loss 0.2\n", "loss", [0.1, 0.2], None),
    "one value beside a curve": (epochs("epoch # val_loss=0.5 mIoU=0.#") + "mIoU 0.75\n", "miou", [0.75], "valid/miou"),
    "one value beside a curve in other words": (
        epochs("epoch # val_accuracy=0.#") + "val_acc 0.75\n",
        "val_acc",
        [0.75],
        "valid/accuracy",
    ),
    "a few lines that end as the curve does": (
        "[a] epoch 1 acc 0.5\n" + "".join(f"[b] epoch {n} acc 0.{n}\n" for n in (1, 2, 5)) + "[a] epoch 6 acc 0.5\n",
        "acc",
        [0.5, 0.5],
        "acc/b",
    ),
    "the end of a key": (epochs("epoch # val_binary_accuracy: 0.#"), "val_acc", [0.1, 0.2], "only ends"),
    "no phase, and a closing line": (
        epochs("{'eval_f1': 0.#, 'epoch': #}") + "eval_f1 = 0.2\n",
        "f1",
        [0.1, 0.2],
        None,
    ),
    "training, said or not": (epochs("Epoch # [1/9] Loss 0.#5\nTrain | Loss 0.#"), "loss", [0.1, 0.2], None),
    "the epoch, not its batches": (epochs("Epoch # [1/9] loss 0.#5\nEpoch # loss 0.#"), "train_loss", [0.1, 0.2], None),
    "the summary of uncounted batches": (SUMMED_UP, "val_dice", [0.1, 0.2], None),
    "a closing line sums up nothing": (
        epochs("Epoch #\n" + samples("loss").rstrip()) + "restored, loss 0.5\n",
        "loss",
        [0.11, 0.12, 0.13, 0.14, 0.15, 0.21, 0.22, 0.23, 0.24, 0.25],
        "may mean",
    ),
    "a meter's average": (epochs("Averaged stats: f1: 0.#5 (0.#)"), "f1", [0.1, 0.2], None),
    "the summary after a meter": (
        epochs("Epoch #\nValidate: Time 0.5 (0.4) Loss 0.#9 (0.#01)\n* Val Acc 7#.5 Val Loss 0.#"),
        "val_loss",
        [0.1, 0.2],
        None,
    ),
    "a deviation is no average": (epochs("epoch # val acc 0.# (0.01)"), "val_acc", [0.1, 0.2], None),
    "a first line with a gap": (
        "low: None, val_loss: 0.75\n" + epochs("low: 0.75, val_loss: 0.#"),
        "val_loss",
        [0.75, 0.1, 0.2],
        None,
    ),
}


@pytest.mark.parametrize(("text", "typed", "expected", "said"), MEANT.values(), ids=MEANT)
def test_a_name_means(text, typed, expected, said):
    reader, observations = read(text)
    series = by_series(observations, "value")
    (name,) = reader.match(typed)
    assert series[name] == expected
    assert [said in warning for warning in reader.other_readings(typed, name, series)] == [True] * bool(said)


@pytest.mark.parametrize(
    ("line", "typed", "count"),
    [
        ("kl_loss=0.5", "loss", 0),
        ("value_loss=0.5", "loss", 0),
        ("loss=0.5", "value_loss", 0),
        ("kl_coef=0.5", "kl", 0),
        ("val_best_acc=0.5", "val_acc", 0),
        ("max_reward=0.5", "reward", 0),
        ("reward/std=0.5", "reward", 0),
        ("box/map=0.5 mask/map=0.25", "map", 2),
    ],
)
def test_a_loose_name_is_not_forced_on_a_series(line, typed, count):
    assert len(read(f"epoch 1 {line}\n")[0].match(typed)) == count


@pytest.mark.parametrize(
    ("text", "typed", "pinned", "value"),
    [
        (SUMMED_UP, "val_dice", "valid/dice", 0.25),
        (RECAPPED, "val_f1", "valid/f1", 0.2),
        (MEANT["the batches that W&B repeats"][0], "loss", "loss", 0.2),
        (MEANT["a meter's average"][0], "f1", "f1", 0.25),
        (MEANT["a first line with a gap"][0], "valid/loss/2", "valid/loss/2", 0.2),
    ],
)
def test_a_sweep_keeps_the_series_that_it_has_scored(text, typed, pinned, value):
    reader = Reader()
    board = Scoreboard(Job(0, (), "", "", Objective(typed), series=pinned), reader)
    board.add(reader.feed(text.encode()) + reader.close())
    assert (board.matches, board.value) == ((pinned,), value)


def test_episodes_that_end_at_one_step_are_no_lookalikes():
    assert not read("".join(f"global_step={n // 2}, episodic_return={n}.5\n" for n in range(2, 10)))[0].warnings
