"""Tables, boxes and bars, and the frameworks that print them."""

from sweeps.metrics import Reader
from tests.metrics.reading import points, read, values


def tqdm(title, at, of, postfix=""):
    return f"\r{title}{100 * at // of:3}%|███   | {at}/{of} [00:01<00:02,  3.10it/s{postfix and ', '}{postfix}]"


def test_a_table_with_a_blank_cell():
    log = """
          epoch    train_loss    valid_acc    valid_loss
        -------  ------------  -----------  ------------
              1        0.8100       0.5500        0.7900
        saving a checkpoint
              2        0.7200                     0.7300
        """
    assert points(log, "epoch") == {
        "train/loss": [(0.81, 1), (0.72, 2)],
        "valid/acc": [(0.55, 1)],
        "valid/loss": [(0.79, 1), (0.73, 2)],
    }


def test_a_table_whose_rows_are_metrics():
    log = "       Training | Validation\nloss |  0.4 | 0.6\n"
    assert values(log) == {"train/loss": [0.4], "valid/loss": [0.6]}


def test_a_table_whose_rows_are_classes():
    log = "| class | IoU | Acc |\n|---|---|---|\n| sky | 0.9 | 0.8 |\n| road | 0.7 | 0.6 |\n"
    assert values(log) == {"iou/sky": [0.9], "acc/sky": [0.8], "iou/road": [0.7], "acc/road": [0.6]}


def test_comma_separated_rows_on_the_console():
    assert values("go\nepoch,loss\n1,0.5\n2,345.5\n") == {"loss": [0.5, 345.5]}


def test_boxes_with_sections():
    box = "------\n| rollout/ |  |\n|  ep_rew_mean | {} |\n| time/ |  |\n|  total_timesteps | {} |\n------\n"
    assert points(box.format(3, 64) + box.format(4.5, 128), "step") == {"rollout/ep_rew_mean": [(3, 64), (4.5, 128)]}


def test_json_over_many_lines():
    assert points('{\n  "f1": 71.5,\n  "epoch": 2\n}\n', "epoch") == {"f1": [(71.5, 2)]}


def test_only_the_last_drawing_counts():
    bars = ("".join(tqdm(f"Epoch {n}: ", at, 4, f"loss={n}.{at}") for at in range(5)) + "\n" for n in (1, 2))
    assert points("".join(bars), "epoch") == {"loss/bar": [(1.4, 1), (2.4, 2)]}
    assert values("\rloss 0.9\rloss 0.8\n") == {"loss": [0.8]}
    assert values("loss 0.9" + "\b" * 8 + "loss 0.8\n") == {"loss": [0.8]}


def test_two_bars_in_an_epoch():
    bar = " [====== {0}/{0} ======>] Acc: {1}%\n"
    log = "".join(f"Epoch: {n}\n{bar.format(80, f'{n}1.0')}{bar.format(20, f'{n}2.0')}" for n in (1, 2))
    assert values(log) == {"acc/bar": [11, 21], "acc/bar-2": [12, 22]}


def test_a_row_in_the_title_of_a_bar():
    log = f"  Epoch  box_loss  Size\n{tqdm('  1/9  1.25  320: ', 4, 4)}\n"
    assert points(log, "epoch")["box_loss/bar"] == [(1.25, 1)]


def keras_epoch(n, message=""):
    bar = "\x1b[1m{}/6\x1b[0m \x1b[32m━━━━━━━━━━━━━━━━━━━━\x1b[0m \x1b[1m0s\x1b[0m 7ms/step - loss: {}"
    redraw = "\b" * 60 + "\r"
    drawings = [bar.format(1, f"{n}.9"), bar.format(6, f"{n}.8") + message, bar.format(6, f"{n}.5 - val_loss: {n}.6")]
    return f"Epoch {n}/2\n{redraw.join(drawings)}\n"


def test_keras():
    log = keras_epoch(1, "\nEpoch 1: val_loss improved from None to 1.6, saving model to a.keras\n") + keras_epoch(2)
    assert points(log, "epoch") == {"loss": [(1.5, 1), (2.5, 2)], "valid/loss": [(1.6, 1), (2.6, 2)]}


def test_keras_is_seen_when_its_bar_ends():
    assert [one.value for one in Reader().feed(keras_epoch(1).encode())] == [1.5, 1.6]


def test_lightning_shows_the_last_epochs_validation_until_the_next():
    log, stale = "", ""
    for n in (0, 1):
        log += tqdm(f"Epoch {n}: ", 0, 4, stale) + tqdm(f"Epoch {n}: ", 4, 4, f"v_num=0, train_loss={n}.3{stale}")
        log += "\n" + tqdm("Validation DataLoader 0: ", 2, 2) + "\x1b[A\n\r      \x1b[A"
        stale = f", val_loss={n}.7"
        log += tqdm(f"Epoch {n}: ", 4, 4, f"v_num=0, train_loss={n}.3{stale}")
    log += "\n┏━━━━━━━━┳━━━━━━━━┓\n┃ Test metric ┃ DataLoader 0 ┃\n│ test_loss │ 0.25 │\n└────────┴────────┘\n"
    assert points(log, "epoch") == {
        "train/loss/bar": [(0.3, 0), (1.3, 1)],
        "valid/loss": [(0.7, 0), (1.7, 1)],
        "test/loss": [(0.25, 1)],
    }


def test_hugging_face_dicts_glued_to_a_bar():
    log = tqdm("", 2, 4) + "{'loss': '0.71', 'epoch': '0.5'}\n" + tqdm("", 4, 4) + "{'loss': '0.64', 'epoch': '1'}\n"
    log += "{'eval_loss': '0.66', 'epoch': '1'}\n{'train_loss': '0.68', 'epoch': '1'}\n"
    assert points(log, "epoch") == {
        "loss": [(0.71, 0.5), (0.64, 1)],
        "eval/loss": [(0.66, 1)],
        "train/loss": [(0.68, 1)],
    }


def test_lightgbm():
    row = "[{0}]\ttraining's binary_logloss: 0.{0}1\tvalid_1's binary_logloss: 0.{0}2\n"
    log = "[LightGBM] [Warning] No further splits with positive gain, best gain: -inf\n" + row.format(5) + row.format(6)
    assert points(log, "step") == {
        "train/binary_logloss": [(0.51, 5), (0.61, 6)],
        "valid/binary_logloss/1": [(0.52, 5), (0.62, 6)],
    }


def test_lightgbm_repeats_a_round_from_long_ago():
    rows = [f"[{n}]\tvalid_0's auc: 0.{n}\n" for n in range(10, 40)]
    log = "".join(rows) + "Early stopping, best iteration is:\n" + rows[3]
    assert values(log)["valid/auc/0"][-2:] == [0.38, 0.39]
    assert read(log)[0].match("valid_0's auc") == read(log)[0].match("auc") == ["valid/auc/0"]
