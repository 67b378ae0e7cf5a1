import json
from collections import Counter

import pytest

import sweeps
from sweeps.sweep_file.load import load_spec
from tests.examples.conftest import ROOT, shrunk

SWEEPS = {
    "lr_scaling": ({"lr", "batch_size"}, 5),
    "batch_size": ({"lr", "batch_size", "lr_warmup_epochs"}, 5),
    "warmup": ({"lr", "lr_warmup_epochs"}, 3),
    "amp": ({"lr", "enable_amp"}, 2),
    "width": ({"lr", "hidden_units"}, 5),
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
