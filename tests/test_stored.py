"""Results that a release stored open in every later one. The folders in `stored/` are never made again."""

import json
import shutil
from pathlib import Path

import pytest

import sweeps
from sweeps.store.folder import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=[f"v{version}" for version in range(1, FORMAT_VERSION + 1)])
def expected(request, tmp_path):
    """What `sweep trials --json` printed then, beside a copy of the project and its results."""
    shutil.copytree(STORED / request.param, tmp_path, symlinks=True, dirs_exist_ok=True)
    return json.loads((tmp_path / "trials.json").read_text())


def trials_now(cli, expected):
    rows = json.loads(cli("trials", "kept", "--json").stdout)
    return [{key: row[key] for key in then} for then, row in zip(expected, rows, strict=False)]


def test_it_opens_whole(cli, tmp_path, expected):
    assert trials_now(cli, expected) == expected
    result = sweeps.load("kept", tmp_path / "results")
    assert [trial.user_attrs["outcome"] for trial in result.study.trials] == [row["outcome"] for row in expected]
    assert result.study.trials[2].intermediate_values == {0: 0.25, 1: 0.5, 2: 0.75}
    assert list(result.curves().query("trial == 2 and series == 'loss'")["value"]) == [0.75, 0.5, 0.25]
    assert list(result.best()["value"]) == pytest.approx([0.749, 0.7515])
    assert "no luck" in cli("logs", "kept", 5).stdout
    assert "epochs is 9, not 4" in cli("report", "kept").stdout


def test_its_sweep_file_continues_it(cli, tmp_path, expected):
    file = tmp_path / "kept.yaml"
    file.write_text(file.read_text().replace("0.4, 0.8]", "0.4, 0.8, 0.9]"))
    cli("run", file)
    assert trials_now(cli, expected) == expected
    added = sweeps.load("kept", tmp_path / "results").trials()[len(expected) :]
    assert list(added["lr"]) == [0.9, 0.9]
