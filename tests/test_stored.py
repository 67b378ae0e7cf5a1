"""Results that a release stored open in every later one. The folders in `stored/` are never made again."""

import json
import shutil
from pathlib import Path

import pytest

import sweeps
from sweeps.api import prepare
from sweeps.controller.status import Callback
from sweeps.history.opening import open_writer
from sweeps.store import open_sweep
from sweeps.store.folder import FORMAT_VERSION
from sweeps.sweep_file.load import load_spec

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=[f"v{version}" for version in range(1, FORMAT_VERSION + 1)])
def expected(request, tmp_path):
    """What `sweep trials --json` printed then, beside a copy of the project and its results."""
    shutil.copytree(STORED / request.param, tmp_path, symlinks=True, dirs_exist_ok=True)
    return json.loads((tmp_path / "trials.json").read_text())


def trials_now(cli, expected):
    rows = json.loads(cli("trials", "kept", "--json").stdout)
    return [{key: row[key] for key in then} for then, row in zip(expected, rows, strict=False)]


def test_it_opens_whole_and_unchanged(cli, tmp_path, expected):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert trials_now(cli, expected) == expected
    result = sweeps.load("kept", tmp_path / "results")
    assert [trial.user_attrs["outcome"] for trial in result.study.trials] == [row["outcome"] for row in expected]
    assert json.loads(cli("status", "kept", "--json").stdout)["state"] == "finished"
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("expected", ["v1"], indirect=True)
def test_version_1_has_its_curves_winners_and_imports(cli, tmp_path, expected):
    result = sweeps.load("kept", tmp_path / "results")
    assert result.study.trials[2].intermediate_values == {0: 0.25, 1: 0.5, 2: 0.75}
    assert list(result.curves().query("trial == 2 and series == 'loss'")["value"]) == [0.75, 0.5, 0.25]
    assert list(result.best()["value"]) == pytest.approx([0.749, 0.7515])
    assert "no luck" in cli("logs", "kept", 5).stdout
    assert "epochs is 9, not 4" in cli("report", "kept").stdout


@pytest.mark.parametrize("expected", ["v2"], indirect=True)
def test_version_2_has_its_pauses_requirements_and_excuses(tmp_path, expected):
    records = open_sweep("kept", tmp_path / "results").records
    assert (records[10].pauses, [point.epoch for point in records[10].curve]) == (4, list(range(1, 13)))
    assert (records[4].values, "train.sh" in records[4].evidence.code) == ({"loss": 0.25}, True)
    assert (records[1].kind, records[11].superseded, records[15].retry_of) == ("added", True, 11)
    assert list(sweeps.load("kept", tmp_path / "results").best()["trial"]) == [4]


def test_its_sweep_file_continues_it(cli, tmp_path, expected):
    file = tmp_path / "kept.yaml"
    file.write_text(file.read_text().replace("0.4, 0.8]", "0.4, 0.8, 0.9]"))
    cli("run", file)
    assert trials_now(cli, expected) == expected
    added = sweeps.load("kept", tmp_path / "results").trials()[len(expected) :]
    assert list(added["lr"]) == [0.9, 0.9]


def test_a_sweep_of_version_1_keeps_the_variants_that_it_began_with(tmp_path):
    (tmp_path / "c.yaml").write_text("lr: 0.1\nbatch_size: 32\njobs: [{name: pre, lr: 0.1}, {name: fine, lr: 0.01}]\n")
    spec = {"name": "s", "workdir": str(tmp_path), "command": "cat ${sweep.config}", "variants": "c.yaml"}
    spec |= {"objective": {"metric": "loss", "goal": "minimize"}, "budget": {"trials": 2}}
    then = load_spec(spec, plain_variants=True).sweep
    with open_writer(tmp_path / "s", then):
        pass
    definition = tmp_path / "s/sweep.yaml"
    text = definition.read_text().replace("format_version: 2", "format_version: 1")
    definition.write_text(text.replace("plain_variants: true\n", ""))
    assert prepare(spec, None, None, Callback(), tmp_path).sweep == then
    assert prepare(spec, None, None, Callback(), tmp_path / "new").sweep.base_settings != then.base_settings


def test_a_base_may_name_a_data_file_among_scripts(tmp_path):
    for name, size in (("a", 16), ("b", 32)):
        (tmp_path / f"{name}.yaml").write_text(f"hidden: {size}\n")
        (tmp_path / f"run{size}.sh").write_text(f"python train.py --batch_size {size}\n")
    spec = {"name": "s", "workdir": str(tmp_path), "command": "cat ${sweep.config}", "variants": ".", "base": "a"}
    spec |= {"derive": ["hidden"], "objective": {"metric": "loss", "goal": "minimize"}}
    assert load_spec(spec).sweep.base_settings == {"hidden": 16}


def test_a_dry_run_fills_in_variables_but_for_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", "/data")
    monkeypatch.setenv("API_KEY", "hunter2hunter2")
    spec = {"name": "s", "command": "echo ${envvar:DATA} ${envvar:API_KEY} ${x}", "space": {"x": [1]}}
    [trial] = sweeps.run(spec | {"objective": {"metric": "loss", "goal": "minimize"}}, results=tmp_path, dry_run=True)
    assert trial["command"] == ["echo", "/data", "${envvar:API_KEY}", "1"]
