"""What stands around the metrics and must not rename, split or join them."""

import hashlib
import uuid

import pytest

from sweeps.metrics.log_parser import log
from tests.metrics.reading import by_series, points, read, values


@pytest.mark.parametrize(
    "line",
    [
        "[{short}] step {step} loss {loss}",
        "step {step} id={short} loss {loss}",
        "step {step} loss {loss} request {uuid}",
        "step {step} sample cat_{short}.png loss {loss}",
        '{{"step": {step}, "id": "{short}", "loss": {loss}}}',
    ],
)
def test_an_id_on_every_line_makes_no_new_kind_of_line(line, monkeypatch):
    analysed, analyse = [], log.analyse
    monkeypatch.setattr(log, "analyse", lambda key: analysed.append(key) or analyse(key))
    digests = [hashlib.sha256(bytes(step)).hexdigest() for step in range(600)]
    text = "".join(
        line.format(step=step, loss=step + 0.5, short=digest[:8], uuid=uuid.UUID(digest[:32])) + "\n"
        for step, digest in enumerate(digests)
    )
    assert points(text, "step") == {"loss": [(step + 0.5, step) for step in range(600)]}
    assert len(analysed) < 10


def test_a_hash_among_the_settings_is_kept_as_printed():
    assert read("commit: 9be41c07\ncommit: 9be41c07\nstep 1 loss 0.5\n")[0].config == {"commit": "9be41c07"}


def test_banners_and_warnings_are_no_settings():
    reader, _ = read("""
        wandb: Currently logged in as: someone. Use `wandb login --relogin` to force relogin
        wandb: Tracking run with wandb version 0.19.1
        wandb: View run at https://example.org/runs/1
        wandb: \tlr: 0.02
        lib.py:3: FutureWarning: This call is going away
        epoch 1 loss 0.5
    """)
    assert reader.config == {"lr": 0.02}


def test_headings_hold_behind_a_date_with_points():
    assert values("""
        [11.02.31|08:00:01] Training epoch: 0
        [11.02.31|08:00:02] mean_loss: 1.5
        [11.02.31|08:00:03] Eval epoch: 0
        [11.02.31|08:00:04] mean_loss: 1.75
    """) == {"train/mean_loss": [1.5], "eval/mean_loss": [1.75]}


def test_the_sizes_of_the_splits_are_no_headings():
    assert values("train 700\nval 150\ntest 150\nepoch 1 loss 0.5\n") == {"loss": [0.5]}


@pytest.mark.parametrize(
    ("label", "name"),
    [("Vali Loss", "valid/loss"), ("devloss", "valid/loss"), ("testset loss", "test/loss"), ("oof loss", "oof_loss")],
)
def test_another_split_after_training_is_not_called_training(label, name):
    assert values(f"Epoch 1 Train Loss: 0.5 {label}: 0.75\n") == {"train/loss": [0.5], name: [0.75]}


def test_a_checkpoint_s_message_does_not_take_the_plain_name():
    reader, _ = read("Epoch 1: train acc 0.5, test acc 0.25\nSaving model with acc 0.25\n")
    assert reader.match("acc") == ["train/acc", "test/acc"]


@pytest.mark.parametrize(
    "text",
    [
        "Epoch 4 [3.5s + 1.5s]: loss=2.5, recall=[0.125, 0.25]\n",
        "{'epoch': 4, 'loss': 2.5, 'recall': array([0.125, 0.25])}\n",
        "| Epoch | Loss | recall |\n| 4 | 2.5 | [0.125 0.25 ] |\n",
    ],
)
def test_each_item_of_a_short_list_is_a_series(text):
    reader, observations = read(text)
    assert by_series(observations, "value", "epoch") == {
        "loss": [(2.5, 4)],
        "recall/1": [(0.125, 4)],
        "recall/2": [(0.25, 4)],
    }
    assert reader.match("recall") == ["recall/1", "recall/2"]


def test_counters_in_short_spellings():
    assert points("3epoch:train:41-80batch: loss=2.5\n", "epoch", "step") == {"train/loss/batch": [(2.5, 3, 80)]}
    assert points("E    #    LOSS NER  SCORE\n2   400     12.50   0.75\n", "epoch", "step")["score"] == [(0.75, 2, 400)]


def test_the_number_of_batches_is_no_part_of_a_label():
    assert values("Mean test loss of 80 batches: 1.5.\n") == {"test/mean_loss": [1.5]}


def test_a_list_among_the_settings_is_no_metric():
    reader, observations = read("Config:\nhits: [1, 10]\nloss: [1.0, 0.5]\nwidth: 0.25\nepoch 1 acc 0.75\n")
    assert by_series(observations, "value") == {"acc": [0.75]}
    assert reader.config == {"hits": [1, 10], "loss": [1.0, 0.5], "width": 0.25}
