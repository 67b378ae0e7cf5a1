"""Shapes that the large training toolkits print."""

import pytest

from sweeps.metrics.read_file import scrape
from tests.metrics.reading import by_series, points, read, values

CONFIG = "".join(f"option_{name}: 1\n" for name in "abcdef")


def test_a_padded_counter_is_no_bar():
    assert points("Iter(train) [    4/90000]  loss: 0.5\n", "step") == {"train/loss": [(0.5, 4)]}


def test_a_validation_summary_takes_the_training_step():
    text = "".join(f"Iter(train) [{n}0/90] loss: 2.5\nIter(val) [7/7] mIoU: {v}\n" for n, v in ((1, 0.5), (2, 0.5)))
    assert points(text, "step")["valid/miou"] == [(0.5, 10), (0.5, 20)]


def test_a_validation_summary_is_not_named_as_a_batch():
    text = "Epoch(val) [2][3/7]  eta: 0:00:04  time: 0.25\nEpoch(val) [2][7/7]  top1: 50.5\n"
    assert points(text, "epoch", "step")["valid/top1"] == [(50.5, 2, None)]


def test_a_held_out_batch_may_repeat_its_value_after_more_training():
    text = "step 10 loss 2.5\nTest: [0/1] acc 0.5\nstep 20 loss 1.5\nTest: [0/1] acc 0.5\n"
    assert values(text)["test/acc/batch"] == [0.5, 0.5]


@pytest.mark.parametrize(
    "block",
    [
        "SOLVER:\n  # decays at epoch 3, so the loss is 0.5\n  RATE: 0.25\n",
        "steps = [\n    dict(\n        fill_val=7.5,\n        RATE=0.25),\n]\n",
    ],
)
def test_a_long_config_goes_on_whatever_it_sounds_like(block):
    reader, observations = read(f"{CONFIG}{block}epoch 1 loss 2.5\n")
    assert by_series(observations, "value") == {"loss": [2.5]}
    assert 0.25 in reader.config.values()


def test_a_dotted_setting_is_no_logger():
    assert read("2031-02-03 04:05:06 - INFO - cfg.model.gain     : 0.5\n")[0].config == {"cfg.model.gain": 0.5}


@pytest.mark.parametrize(
    "prefix",
    [
        "[node:0/2] 2031-02-03 04:05:06,789 (runner:12) INFO: ",
        "LOG (fit[1.2]:Report():fit.cc:12) ",
        "[INFO|2031-02-03 04:05:06] some.module:12 >> ",
        "2031-02-03 04:05:06,789 INFO [fit.py:12] (0/4) ",
    ],
)
def test_more_prefixes(prefix):
    assert points(f"{prefix}Epoch 2 loss=0.5\n", "step") == {"loss": [(0.5, None)]}


@pytest.mark.parametrize(
    ("line", "epoch", "step"),
    [
        ("Ep. 2 : Up. 30 : Cost 0.5", 2, 30),
        ("Epoch[2] Batch [20-30] loss=0.5", 2, 30),
        ("Epochs: 2/9 || Iters: 30/90 || Loss: 0.5", 2, 30),
        ("step:30 ep:2K loss:0.5", 2000, 30),
        ("30: 0.75, 0.5 avg, 2.5 seconds", None, 30),
        ("Epoch 2 PSNR: 0.5 (Best: 0.75 @epoch 1)", 2, None),
    ],
)
def test_more_counters(line, epoch, step):
    assert next(iter(points(line, "epoch", "step").values())) == [(0.5, epoch, step)]


def test_a_best_epoch_does_not_turn_the_clock_back():
    assert points("Epoch 4\nPSNR: 0.5 (best: 0.75 at epoch 1)\n", "epoch")["psnr"] == [(0.5, 4)]


def test_an_epoch_and_a_batch_that_look_like_a_fraction():
    text = "Epoch 1\nBatch 1/100 loss 2.5\nBatch 1/200 loss 1.5\nBatch 1/300 loss 0.5\n"
    assert values(text) == {"loss/batch": [2.5, 1.5, 0.5]}


def test_rates_in_a_row_keep_their_own_numbers():
    found = values("step 1 Speed: 5.5 samples/sec 70.5 tokens/sec 2.5 updates/sec loss=0.5\n")
    assert (found["speed"], found["tokens/sec"], found["updates/sec"]) == ([5.5], [70.5], [2.5])


def test_a_fraction_with_its_quotient():
    assert values("step 1 loss 2.5\nRiddles: 1/3 = 0.333\n")["riddles"] == [0.333]


def test_a_tensor_that_is_broken_over_two_lines():
    tensor = "Tensor(shape=[1], dtype=float32, place=CUDAPlace(0), stop_gradient=True,\n       [{}])"
    assert values(f"epoch 1 loss: {tensor.format(2.5)}, acc: {tensor.format(0.5)}\n") == {"loss": [2.5], "acc": [0.5]}


def test_a_list_below_its_label():
    assert values("Class IoU: \n[0.5 0.25]\n") == {"class_iou/1": [0.5], "class_iou/2": [0.25]}


def test_twelve_scores_under_a_held_out_key():
    found = values(f'{{"epoch": 0, "test_boxes": {[n + 0.5 for n in range(12)]}}}\n')
    assert (found["test/boxes/1"], found["test/boxes/12"]) == ([0.5], [11.5])


def test_a_mean_length_is_no_setting():
    assert values("iteration 1/9\nMean reward: 0.5\nMean episode length: 7.5\n")["mean_episode_length"] == [7.5]


def test_a_scheduler_s_report_does_not_hide_a_crash(tmp_path):
    log = tmp_path / "job.log"
    log.write_text("epoch 1 loss 0.5\nRuntimeError: no\nCores per node: 8\n")
    assert scrape(log).outcome == "crashed"


def test_lists_with_commas_in_a_table():
    found = values("Step    Train loss    Test loss\n100    [2.5, 1.5]    [0.5, 0.25]\n")
    assert (found["train/loss/2"], found["test/loss/1"]) == ([1.5], [0.5])


def test_a_label_with_nested_brackets():
    assert values("[1/5][2/9] loss: 2.5 D(G(z)): 0.5\n")["d_g_z/batch"] == [0.5]


@pytest.mark.parametrize(
    ("line", "config"),
    [
        ("Using SGD with learning rate 0.02", {"learning rate": 0.02}),
        ("Adam with a learning rate of 1e-3, weight decay of 0.05", {"learning rate": 0.001, "weight decay": 0.05}),
        ("Using SGD with lr=0.02 and momentum 0.8.", {"lr": 0.02, "momentum": 0.8}),
        ("Training with batch size 48 for 10 epochs", {"batch size": 48}),
        ("Setting the learning rate to 0.02", {"learning rate": 0.02}),
        ("Learning rate set to 0.02...", {"Learning rate": 0.02}),
        ("Using warmup learning rate 1e-6", {"warmup learning rate": 1e-6}),
        ("lr: 0.1\nUsing lr 0.4", {"lr": 0.1}),
        ("Scaling the learning rate by 4", {}),
        ("Reducing learning rate from 0.1 to 0.01", {}),
        ("Found a table of size 5000", {}),
        ("UserWarning: try again with learning rate 0.02", {}),
    ],
)
def test_settings_in_a_sentence(line, config):
    reader, observations = read(f"{line}\nepoch 1 loss 0.5\n")
    assert (reader.config, by_series(observations, "value")) == (config, {"loss": [0.5]})


def fitted(text, room):
    """As Ultralytics fits a bar's title to a terminal."""
    return f"\r\x1b[K{text[:room]}…\x1b[0m: 100% ━━━━━━━━━━━━ 4/4 2.5it/s 1.6s\n"


def clipped(text, room):
    """As tqdm clips the whole bar."""
    return "\r" + f"{text}: 100%|██████████| 4/4 [00:01<00:00,  2.50it/s]"[:room] + "\n"


def columns(first, *others):
    return f"{first:>22}" + "".join(f"{one:>11}" for one in others)


@pytest.mark.parametrize(
    ("cut", "room"), [(fitted, room) for room in (30, 36, 41, 44, 52, 75, 84)] + [(clipped, 79), (clipped, 80)]
)
@pytest.mark.parametrize("masks", [(), ("Mask(P", "R", "mAP50", "mAP50-95)")])
def test_ultralytics_in_a_narrow_terminal(cut, room, masks):
    def validation(n):
        header = columns("Class", "Images", "Instances", "Box(P", "R", "mAP50", "mAP50-95)", *masks)
        return cut(header, room) + columns("all", 20, 31, *(f"0.{n}{k}" for k in range(1, 5 + len(masks)))) + "\n"

    text = "".join(
        f"\n{columns('Epoch', 'GPU_mem', 'box_loss', 'cls_loss', 'dfl_loss', 'Instances', 'Size')[11:]}\n"
        + cut(columns(f"{n}/3", "1.25G", 1.234, 2.345, 3.456, 17, 640)[11:], room)
        + validation(n)
        for n in (1, 2, 3)
    )
    reader, observations = read(f"{text}\nValidating runs/a/best.pt...\n{validation(3)}")
    found = by_series(observations, "value", "epoch")
    for typed, k in [("mAP50", 3), ("metrics/mAP50-95(B)", 4), ("metrics/mAP50(M)", 7)][: 2 + bool(masks)]:
        (name,) = reader.match(typed)
        assert found[name] == [(float(f"0.{n}{k}"), n) for n in (1, 2, 3)]
    losses = {one.value for one in observations if "loss" in one.series}
    assert losses <= {1.234, 2.345, 3.456} and not reader.warnings  # no half of a number
    assert not [name for name in found if name.endswith("/bar") and name.startswith(("map", "im", "instanc/"))]
