import json
import re
import subprocess
import sys
from collections import Counter

import pytest

import sweeps
from sweeps.sweep_file.load import load_spec
from tests.examples.conftest import ROOT, shrunk, variant

SWEEPS = {
    "lr_scaling": ({"lr", "batch_size"}, 5),
    "batch_size": ({"lr", "batch_size", "lr_warmup_epochs"}, 5),
    "warmup": ({"lr", "lr_warmup_epochs"}, 3),
    "amp": ({"lr", "enable_amp"}, 2),
    "width": ({"lr", "hidden_units"}, 4),
    "resume": ({"lr", "weight_decay"}, 1),
    "resnet": ({"lr", "batch_size", "lr_warmup_epochs"}, 5),
    "resnet_per_gpu": ({"lr", "processes"}, 3),
}


@pytest.mark.parametrize("path", sorted((ROOT / "search_spaces").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_sweep_searches_what_it_says_without_a_warning(path):
    loaded = load_spec(path)
    assert (set(loaded.sweep.space.searched), len(loaded.sweep.groups())) == SWEEPS[path.stem]
    assert loaded.warnings == []


def test_lr_scaling_is_found_from_an_empty_folder(cli):
    trials = json.loads(cli("run", "lr_scaling.yaml", "--dry-run", "--json").stdout)["trials"]
    assert len({trial["params"]["batch_size"] for trial in trials}) >= 4


def test_the_amp_sweep_trains_in_both_precisions(examples, tmp_path):
    spec = shrunk(examples / "amp.yaml", {"max_epochs": 2, "valid_samples": 500}, repeats=0)
    study = sweeps.run(spec, trials=2, results=tmp_path / "results").study

    assert Counter(trial.params["enable_amp"] for trial in study.trials) == {False: 1, True: 1}
    full, half = (trial.value for trial in study.trials)
    assert full > 0.6
    assert half == pytest.approx(full, abs=0.08)


@pytest.mark.slow
def test_small_networks_predict_a_larger_one(examples, tmp_path):
    space = {"lr": [0.04, 0.07, 0.12, 0.2, 0.35]}
    spec = shrunk(examples / "width.yaml", space, repeats=0, sampler="grid")
    assert sweeps.run(spec, trials=20, results=tmp_path / "results").doubts() == []
    found = sweeps.predict("width", hidden_units=512, results=tmp_path / "results")

    large = variant("widths.yaml", "large", lr=found["params"]["lr"]["value"])
    (tmp_path / "large.yaml").write_text(json.dumps({"large": large}))
    train = [sys.executable, examples.parent / "runners/train_digits.py", "--yaml_config", tmp_path / "large.yaml"]
    log = subprocess.check_output([*train, "--config", "large"], text=True)
    loss = float(re.findall(r"valid loss (\S+)", log)[-1])
    assert found["objective"]["interval"][0] < loss < found["objective"]["interval"][1]
    assert loss == pytest.approx(found["objective"]["value"], rel=0.2)
