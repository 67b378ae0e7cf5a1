"""Planted answers, from a real trainer to what the user reads."""

import json

import pytest

# The best `lr` is 0.64 / width. A seed moves every setting alike, and seed 0 flatters lr = 0.02 at width 64.
TRAINER = """
import math, random, sys
lr, width, seed = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
loss = 1 + 4 * width**-0.5 + 0.05 * math.log(lr * width / 0.64) ** 2
loss += 0.1 * seed + random.Random(str(sys.argv)).gauss(0, 0.0002) - 0.03 * ((lr, width, seed) == (0.02, 64, 0))
print(f"epoch 1 loss {loss:.5f} latency {width / 16}")
"""
COMMAND = "python train.py ${lr} ${width} ${sweep.seed}"


def test_the_run_off_finds_the_best_setting_that_is_quick_enough(project, cli):
    keys = {"require": "latency < 5", "repeats": {"top": 3, "runs": 3}, "baseline": {"lr": 0.001, "width": 64}}
    space = {"lr": [0.005, 0.01, 0.02], "width": [64, 256]}
    project.write(TRAINER, command=COMMAND, space=space, sampler={"kind": "grid", "seed": 0}, **keys)
    said = cli("run", "s.yaml").stdout
    for words in ("Use lr=0.01, width=64", "does not meet `require`", "beats the runner-up", "beats your own setting"):
        assert words in said
    searched = [trial for trial in project.trials() if trial["kind"] != "repeat" and trial["params"]["width"] == 64]
    assert min(searched, key=lambda trial: trial["value"])["params"]["lr"] == 0.02


def test_small_widths_give_a_front_each_and_predict_a_large_one(project, cli):
    space = {"lr": [0.003, 0.009, 0.027, 0.081, 0.243], "width": [8, 16, 32, 64]}
    goals = [{"metric": "loss", "goal": "minimize"}, {"metric": "latency", "goal": "minimize"}]
    project.write(TRAINER, command=COMMAND, space=space, objective=goals, compare=["width"])
    assert ", latency 0.5: " in cli("run", "s.yaml").stderr
    front = json.loads(cli("best", "s", "--json").stdout)
    assert [(one["params"]["lr"], one["values"]["latency"]) for one in front[::3]] == [(0.081, 0.5), (0.009, 4)]

    assert "\nPrediction for width=256\n" in cli("predict", "s", "width=256").stdout
    found = json.loads(cli("predict", "s", "width=256", "--json").stdout)
    assert found["params"]["lr"]["value"] == pytest.approx(0.0025, rel=0.1)
    assert found["objective"]["value"] == pytest.approx(1.25, abs=0.03)
