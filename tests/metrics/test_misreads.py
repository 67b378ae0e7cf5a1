"""Logs in which a name once went to the wrong numbers without a word."""

import random

import pytest

from sweeps.metrics import scrape
from sweeps.metrics.log_parser import log, toolkits
from tests.metrics.reading import as_bytes, points, read, values

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in go\n    loss = 0.25\nValueError: no\n'


@pytest.fixture
def scraped(tmp_path):
    def run(text):
        (tmp_path / "train.log").write_bytes(as_bytes(text))
        return scrape(tmp_path / "train.log")

    return run


def bar(title, at, of, tail=""):
    return f"\r{title}: {100 * at // of:3}%|###| {at}/{of} [00:01<00:01, 2.0it/s{tail}]"


def batches(epoch, of, *losses):
    return "".join(f"Epoch: [{epoch}] [{5 * n}/{of}] loss: {loss}\n" for n, loss in enumerate(losses))


@pytest.mark.parametrize("rule", toolkits.RULES, ids=lambda rule: rule.toolkit)
def test_each_toolkit_rule_is_needed_for_its_sample(rule, monkeypatch):
    assert points(rule.sample + "\n", "epoch", "step") == rule.reads
    monkeypatch.setattr(toolkits, "RULES", [other for other in toolkits.RULES if other is not rule])
    monkeypatch.setattr(toolkits, "_compiled", toolkits._compiled.__wrapped__)
    assert points(rule.sample + "\n", "epoch", "step") != rule.reads


MEANT = {
    "an abandoned start": (
        "Hello\n" + batches(0, 50, 3.5, 3.25) + "Hello\n" + batches(0, 10, 2.5, 2.25) + batches(1, 10, 1.5),
        "loss",
        [3.5, 3.25, 2.5, 2.25, 1.5],
    ),
    "eval for the only held-out set": ("epoch 1 acc 0.5\nepoch 1 test acc 0.25\n", "eval_acc", [0.25]),
    "a check before training": ("loss: 9.5\nepoch 1 loss 0.5\nepoch 2 loss 0.25\n", "loss", [0.5, 0.25]),
    "a check at step 0": ("step:0 - val/acc:0.25\nglobal_step:5 - val/acc:0.5 - loss:0.75\n", "val/acc", [0.25, 0.5]),
    "a padded epoch": ("E 99/500 | acc:0.25\nE100/500 | acc:0.5\n", "acc", [0.25, 0.5]),
    "a sanity check": (
        bar("Sanity Checking", 1, 2) + "\nEpoch 0 val_acc: 0.875\n" + bar("Epoch 0", 4, 4) + "\nEpoch 0 val_acc: 0.5\n",
        "val_acc",
        [0.5],
    ),
    "echoed source": (
        "import os\nbest_loss = 0.0\ndef f():\n    val_loss = 0.125\n# gets val_loss 3.28\n=====\nval_loss = 0.75\n",
        "val_loss",
        [0.75],
    ),
    "source in a traceback": (f"step 1 loss 0.5\n{TRACEBACK}loss: 0.75\n", "loss/2", [0.75]),
    "an aside": ("epoch 1 acc (higher is better): 0.5\n", "acc", [0.5]),
    "a number in an aside": ("step 1, Val Loss (avg over last 50): 0.5\n", "val_loss", [0.5]),
    "a window in brackets": ("Episode 10 | Reward: -5 | Avg(100): -3.25\n", "avg", [-3.25]),
    "a metric's window": ("Episode 10 | Mean reward (50): 7.5\n", "mean_reward", [7.5]),
    "a superscript": ("epoch 1 Val R²: 0.5\n", "val_r2", [0.5]),
    "a heading's word first": ("== fold 0 ==\nScore: 0.5\n== CV ==\nScore: 0.75\n", "cv_score", [0.75]),
    "another word for it": ("epoch 1 validation accuracy: 0.5\n", "val_acc", [0.5]),
    "a leading zero": ("epoch 1 mAP@.5: 0.25\n", "map@0.5", [0.25]),
    "no phase": ("{'loss': 0.5, 'epoch': 1.0}\n{'eval_loss': 0.75, 'epoch': 1.0}\n", "train_loss", [0.5]),
    "a running average": ("Test: [0/4] Acc 0.5 (0.5)\nTest: [4/4] Acc 0.25 (0.625)\n", "test/acc", [0.5, 0.625]),
    "a tag that changes": (
        "[log old] step 1 loss 0.5\n[log old] step 2 loss 0.4\n[log new] step 3 loss 0.3\n",
        "loss",
        [0.5, 0.4, 0.3],
    ),
    "a field that is gained": (
        "Training\niter 1 | loss: 0.5 | lr: 0.1\niter 2 | loss: 0.4 | lr: 0.1 | norm: 2.5\n",
        "loss",
        [0.5, 0.4],
    ),
    "the same value after each batch": (
        "".join(f"Epoch 1, Batch {n}, loss: 0.{n}\nVal Accuracy: 0.00\n" for n in (1, 2, 3)),
        "val_accuracy",
        [0, 0, 0],
    ),
    "placeholders": (
        "".join(f"[rank0]: step {n} loss -1.0000\n[rank1]: step {n} loss {n}.5\n" for n in (1, 2)),
        "loss",
        [1.5, 2.5],
    ),
    "steps that also validate": (
        "".join(
            f"step:{n} - a1/kl:0.5 - {'val/acc:0.5 - ' * (n == 2)}training/global_step:{n}.000"
            f" - training/epoch:0.000 - a1/reward:0.{n}\n"
            for n in (1, 2, 3)
        ),
        "a1/reward",
        [0.1, 0.2, 0.3],
    ),
    "a wrapped bar": (
        f"Epoch 1/1 ━━━━━━━━ 6/6 0:00:00 2.0it/s val/loss:\n{' ' * 40}0.5 val/acc:\n{' ' * 40}0.75\n",
        "val/acc",
        [0.75],
    ),
    "a garbled bar": (
        f"Epoch  box_loss  Size\n1/3  1.5  512: 100% {'━━━━━━'.encode().decode('cp437')} 4/4 1.2s/it 4.4s\n",
        "box_loss",
        [1.5],
    ),
    "metrics at the level ERROR": ("ERROR:root:epoch 1 loss 0.5\n", "loss", [0.5]),
}


@pytest.mark.parametrize(("text", "typed", "expected"), MEANT.values(), ids=MEANT)
def test_a_name_finds_what_a_person_means(scraped, text, typed, expected):
    found = scraped(text)
    (name,) = found.match(typed)
    assert next(one.values for one in found.series if one.name == name) == expected


@pytest.mark.parametrize(
    ("text", "typed", "said"),
    [
        ("[cars] acc 0.5\n[birds] acc 0.75\n", "acc", "may mean acc/birds"),
        ("step 1 loss 0.5\nstep 2 loss 0.25\n{'train_loss': 0.375}\n", "train_loss", "may mean loss"),
        ("Test: [0/4] Acc 0.5\nTest: [4/4] Acc 0.25\n", "test_acc", "one batch's"),
        ("Epoch 8 loss 0.5\nEpoch 9 loss 0.4\nEpoch 1 | loss 7.5 | step 90\n", "loss", "may mean loss/batch"),
        ("epoch 1 acc 0.5\n", "train_acc", "do not say"),
        ("Checkpoint: epoch=1 val_loss=0.5\n" + batches(2, 20, 0.4, 0.3, 0.2), "val_loss", "before training"),
        (batches(1, 20, 0.4, 0.3, 0.2) + "val_loss=0.5\n" + batches(2, 20, 0.1), "val_loss", None),
        ("[cars] acc 0.5\n[birds] acc 0.75\n", "acc/birds", None),
        ("epoch 1 val_acc 0.5\nepoch 2 val_acc 0.61234\nwandb:  val_acc 0.6123\n", "val_acc", None),
        (batches(1, 10, 0.5, 0.4) + "Epoch 1 loss 0.45\n" + batches(2, 10, 0.3) + "Epoch 2 loss 0.35\n", "loss", None),
    ],
)
def test_a_name_that_may_mean_something_else_says_so(scraped, text, typed, said):
    warnings = scraped(text).other_readings(typed)
    assert [said in warning for warning in warnings] == [True] * bool(said)


@pytest.mark.parametrize(
    "after",
    [
        "Set the environment variable FULL_ERROR=1 for a complete stack trace.\n",
        "[E Group.cpp:47] [Rank 2] Watchdog caught a timeout: Work(SeqNum=91, Timeout(ms)=600) ran for 603 ms\n",
        "[ERROR] [launch.py:30] ['python', '--eval_every', '50'] exits with return code = -6\n",
        "  with val_loss 0.5 and limit 0.25\n",
        bar("Epoch 0", 3, 9, ", acc=0.5") + "\n",
    ],
)
def test_what_follows_a_crash_is_no_sign_of_life(scraped, after):
    found = scraped(bar("Epoch 0", 2, 9, ", acc=0.5") + "\n" + TRACEBACK + after)
    assert (found.outcome, found.failure) == ("crashed", "ValueError: no")
    assert [one.name for one in found.series] == ["acc/bar"]


def test_a_bar_that_moves_on_after_an_error_is_one(scraped):
    bars = [bar("Epoch 0", at, 9, f", loss=0.{at}") for at in range(1, 5)]
    assert scraped(bars[0] + "\n" + TRACEBACK + "".join(bars[1:]) + "\n").outcome == "ok"


def test_the_cause_heads_a_box():
    rows = ["Unrecognized options: --lr", "─" * 30, "Perhaps you meant:", "  --rate FLOAT", "Invalid? See --help"]
    reader, _ = read("╭" + "─" * 34 + "╮\n" + "".join(f"│ {row:32} │\n" for row in rows))
    assert reader.failure == "Unrecognized options: --lr"


def test_a_table_row_named_error_is_no_crash(scraped):
    found = scraped("│ loss │ 0.5 │\n│ error │ 0.25 │\n")
    assert (found.outcome, found.match("error")) == ("ok", ["error"])


@pytest.mark.parametrize(("norm", "outcome"), [("nan", "diverged"), ("0.0", "ok")])
def test_a_loss_of_zero_beside_a_nan_gradient(scraped, norm, outcome):
    lines = "".join(f"{{'loss': 0.0, 'grad_norm': {norm}, 'epoch': 0.{n}}}\n" for n in range(1, 5))
    assert scraped(lines).outcome == outcome


@pytest.mark.parametrize(
    "line",
    [
        "{text}\nstep {n} loss {n}.5",
        "step {n} loss {n}.5 sample: {text}",
        "step {n} loss {n}.5 {text}",
        '{{"step": {n}, "text": "{text}", "loss": {n}.5}}',
    ],
)
def test_generated_text_is_not_analysed_line_by_line_and_hides_nothing(line, monkeypatch):
    rng, analysed, analyse = random.Random(0), [], log.analyse
    monkeypatch.setattr(log, "analyse", lambda key: analysed.append(key) or analyse(key))
    words = ["".join(rng.choices("bdgkuo", k=6)) for _ in range(500)] + ["the", "of", "1984"] * 9
    text = "".join(line.format(n=n, text=" ".join(rng.choices(words, k=14))) + "\n" for n in range(1000))
    end = "in the end it went well and the test accuracy is 81\nand then it ran out of memory on the first card\n"
    reader, observations = read(text + end)
    assert len(analysed) < 300
    assert [one.value for one in observations if one.series == "loss"] == [n + 0.5 for n in range(1000)]
    assert observations[-1][:2] == ("test/accuracy", 81)
    assert reader.out_of_memory


def test_a_warning_that_shows_an_import_starts_no_source():
    assert values("a.py:1: UserWarning: old\n  import pkg\n  acc = 0.5\n") == {"acc": [0.5]}


@pytest.mark.parametrize(
    ("end", "name", "value"),
    [
        (" and the test accuracy is 81", "test/accuracy", "81.0"),
        (" reward=0.25", "reward", "0.25"),
        (" acc nan", "acc", "nan"),
    ],
)
def test_a_result_after_text_is_read_among_many_lines_without_one(end, name, value):
    rng = random.Random(0)
    texts = (" ".join("".join(rng.choices("bdgkuo", k=6)) for _ in range(9)) for _ in range(400))
    found = values("".join(f"step {n} loss 0.5 sample: {text}{end * (n == 350)}\n" for n, text in enumerate(texts)))
    assert [str(one) for key, series in found.items() if key.endswith(name) for one in series] == [value]
