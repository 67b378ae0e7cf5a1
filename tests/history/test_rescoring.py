"""After an edit, each stored trial holds the values that the new file asks for."""

import json

import pytest

from sweeps.history.importing import add_runs, read_runs
from sweeps.history.opening import open_writer
from sweeps.store import open_sweep
from sweeps.sweep_file.load import load_spec

LOG = """Namespace(lr=0.1)
epoch 1 | Val Acc: 0.5 | Latency: 9.0
epoch 2 | Val Acc: 0.7 | Latency: 6.0
epoch 3 | Val Acc: 0.8 | Latency: 7.0
exported <<42>>
"""
ACCURACY = {"metric": "val_acc", "goal": "maximize"}
LATENCY = {"metric": "latency", "goal": "minimize"}


@pytest.mark.parametrize(
    ("edit", "value", "values"),
    [
        ({"objective": ACCURACY}, 0.8, {}),
        ({"objective": [ACCURACY, LATENCY | {"aggregate": "best"}]}, 0.8, {"latency": 6.0}),
        ({"objective": [LATENCY, ACCURACY]}, 7.0, {"val_acc": 0.8}),
        ({"objective": ACCURACY, "require": ["Latency < 8"]}, 0.8, {"Latency": 7.0}),
        (
            {"require": ["kilobytes < 50"], "metrics": {"patterns": [r"<<(?P<kilobytes>\d+)>>"]}},
            0.8,
            {"latency": 7.0, "kilobytes": 42.0},
        ),
    ],
    ids=["one is dropped", "another aggregate", "they swap", "a requirement", "a new pattern"],
)
def test_an_edit_scores_the_other_metrics_again(tmp_path, edit, value, values):
    def loaded_with(keys):
        common = {"command": "python train.py --lr ${lr}", "space": {"lr": [0.1, 0.2]}}
        (tmp_path / "s.yaml").write_text(json.dumps(common | {"objective": [ACCURACY, LATENCY]} | keys))
        return load_spec(tmp_path / "s.yaml")

    def scores():
        (record,) = open_sweep("s", tmp_path / "results").records
        return record.value, record.values

    (tmp_path / "run.log").write_text(LOG)
    loaded = loaded_with({})
    with open_writer(tmp_path / "results" / "s", loaded.sweep) as writer:
        add_runs(loaded, writer, read_runs(loaded, [tmp_path / "run.log"]))
    assert scores() == (0.8, {"latency": 7.0})
    with open_writer(tmp_path / "results" / "s", loaded_with(edit).sweep):
        pass
    assert scores() == (value, values)
