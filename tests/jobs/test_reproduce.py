"""The winner's command is run by a real shell."""

import subprocess
from types import SimpleNamespace

import pytest

from sweeps.core.trial import TrialRecord
from sweeps.jobs.build import locally, make_job
from sweeps.jobs.reproduce import Reproducer
from tests.jobs.conftest import start

TRAINER = """
import os, sys, yaml
config = yaml.safe_load(open(sys.argv[1]))[sys.argv[2]]
for folder in (config["out"], "runs/" + sys.argv[2]):
    os.makedirs(folder)  # fails where it would resume or overwrite
print(config["lr"], config["key"], os.environ["E"], *sys.argv[3:])
"""


def test_the_command_runs_the_winner_again_in_a_new_folder(load_with_variants, tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "made-up-key")
    (tmp_path / "train.py").write_text(TRAINER)
    loaded = load_with_variants(
        command="${sweep.python} train.py ${sweep.config} ${sweep.variant}",
        space="{out: {value: '${sweep.trial_dir}/o', new: true}, key: {value: '${envvar:API_KEY}', new: true}}",
        env="{E: '${envvar:API_KEY}'}",
        resume="{args: --continue}",
    )
    results = tmp_path / "res[u]lts & m|ore"
    record = TrialRecord(0, {"lr": 0.3, "batch_size": 32}, folder="trials/0000", variant="v-0000-ab")
    job = make_job(loaded, 0, record.params, 0, results / record.folder, record.variant, False, resume=True)
    record.command, record.ran_in = list(map(locally, job.command)), job.folder
    start(job)
    for _ in range(2):
        line = Reproducer(loaded.sweep, results).command(record)
        assert "made-up-key" not in line
        assert subprocess.check_output(line, shell=True, text=True) == "0.3 made-up-key made-up-key\n"
    assert sorted(path.parent.name for path in results.glob("reruns/*/o")) == ["0000-1", "0000-2"]


@pytest.mark.parametrize(
    ("space", "params", "shown"),
    [("{lr: [0.1, 0.2]}", {"lr": 0.1}, "wins as it is, with\nlr: 0.1"), ("{wd: [1, 2]}", {"wd": 2}, "wd: 2")],
)
def test_the_variant_is_never_empty(load, tmp_path, space, params, shown):
    (tmp_path / "base.json").write_text('{"lr": 0.1, "epochs": 3}')
    sweep = load(command="run ${sweep.config} ${args}", variants="base.json", derive="[]", space=space).sweep
    [snippet] = Reproducer(sweep, tmp_path).snippets([SimpleNamespace(group={}, record=TrialRecord(0, params))])
    assert shown in snippet
