"""The few lines that someone prints to try the tool, with and without settings before them."""

import pytest

from tests.metrics.reading import by_series, read, values

ECHOES = [
    "",
    "lr=0.3 batch_size=8\n",
    "x=0.7\n",
    "Namespace(x=0.7, lr=0.3)\n",
    '{"x": 0.7, "lr": 0.3}\n',
    "Config:\n  x: 0.7\n  lr: 0.3\n",
]
RUNS = [["7"], ["-2.5e-3"], ["4e-06"], ["7", "7", "7"], ["0.25", "0.25"], ["9", "8", "7"], ["1", "0.25", "4e-06"]]
LINES = [
    ("loss={value}", "loss", "loss"),
    ("step {step} loss {value}", "loss", "loss"),
    ("score: {value}", "score", "score"),
    ("val_acc {value}", "val_acc", "valid/acc"),
    ("result = {value}", "result", "result"),
    ("RESULT {value}", "RESULT", "result"),
    ("epoch={step} y={value}", "y", "y"),
    ("step {step} hops {value}", "hops", "hops"),
    ("hops: {value}", "hops", "hops"),
    ('{{"gain": {value}}}', "gain", "gain"),
    ("lr=0.3 loss={value}", "loss", "loss"),
    ("test accuracy: {value}", "test accuracy", "test/accuracy"),
]


@pytest.mark.parametrize(("line", "label", "name"), LINES)
def test_every_value_is_read_under_the_name_that_one_would_guess(line, label, name):
    for echo in ECHOES:
        for run in RUNS:
            text = echo + "".join(line.format(step=step, value=value) + "\n" for step, value in enumerate(run, 1))
            reader, observations = read(text)
            assert reader.match(label) == [name], text
            assert by_series(observations, "value")[name] == [float(value) for value in run], text


def test_a_result_before_another_metric_is_no_setting():
    reader, observations = read("depth: 4\nresult = 12\nloss = 0.25\n")
    assert by_series(observations, "value") == {"result": [12], "loss": [0.25]}
    assert reader.config == {"depth": 4}


def test_an_input_that_is_echoed_before_the_answer_stays_a_setting():
    assert read("x=0.7\ny=0.49\n")[0].config == {"x": 0.7}


def test_a_negative_exponent_is_read_like_a_point_however_long_the_log():
    printed = [f"{step % 9 + 1}e-07" if step % 2 else f"0.{step + 1}" for step in range(900)]
    assert values("".join(f"gap {value}\n" for value in printed)) == {"gap": [float(value) for value in printed]}
