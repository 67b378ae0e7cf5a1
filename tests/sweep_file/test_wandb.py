import math
import os
import subprocess
import sys

import pytest
import yaml

from sweeps.core.errors import SpecError
from sweeps.jobs.build import check_program, make_job
from sweeps.jobs.secrets import revealed
from tests.sweep_file.conftest import job_for


@pytest.fixture
def load_wandb(load):
    keys = {"program": "fit.py", "method": "random", "metric": "{name: loss}", "parameters": "{x: {values: [1, 2]}}"}
    return lambda **more: load(**{"command": None, "space": None, "objective": None, "run_cap": 5, **keys, **more})


@pytest.mark.parametrize(
    ("entry", "low", "median", "high"),
    [
        ("min: 2, max: 6", 2, 4, 6),
        ("min: 0, max: 1", 0, None, 1),
        ("min: 0, max: 0.5", 0.0, 0.25, 0.5),
        ("distribution: uniform, min: 0, max: 4", 0.0, 2.0, 4.0),
        ("distribution: log_uniform, min: -4, max: 0", math.exp(-4), math.exp(-2), 1.0),
        ("distribution: log_uniform_values, min: 1e-4, max: 1", 1e-4, 0.01, 1.0),
        ("distribution: inv_log_uniform, min: 0, max: 4", math.exp(-4), math.exp(-2), 1.0),
        ("distribution: inv_log_uniform_values, min: 1e-4, max: 1", 1e-4, 0.01, 1.0),
        ("distribution: q_uniform, min: 3, max: 29, q: 8", 0, 16, 32),
        ("distribution: q_uniform, min: 1, max: 5", 1.0, 3.0, 5.0),
        ("distribution: q_log_uniform, min: 0, max: 4, q: 2", 2, 8, 54),
        ("distribution: q_log_uniform_values, min: 8, max: 512, q: 8", 8, 64, 512),
        ("distribution: normal, mu: 3", None, 3.0, None),
        ("distribution: log_normal", None, 1.0, None),
        ("distribution: q_normal, mu: 7, sigma: 2, q: 3", None, 6, None),
        ("distribution: q_log_normal, mu: 1, q: 0.5", None, 2.5, None),
        ("distribution: beta, a: 2", None, math.sqrt(0.5), None),
        ("distribution: q_beta, q: 0.25", 0.0, 0.5, 1.0),
        ("values: [1, 2, 3, 4], probabilities: [0, 0.1, 0.1, 0.8]", 2, 4, 4),
    ],
)
def test_distributions(load_wandb, entry, low, median, high):
    parameter = load_wandb(parameters=f"{{x: {{{entry}}}}}").sweep.space.searched["x"]
    for unit, expected in ((0, low), (0.5, median), (1, high)):
        if expected is not None:
            assert parameter.from_unit(unit) == pytest.approx(expected)
            assert type(parameter.from_unit(unit)) is type(expected)


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ("min: 1, max: 3", [1, 2, 3]),
        ("distribution: q_uniform, min: 1, max: 7, q: 2", [1, 3, 5]),
        ("distribution: q_uniform, min: 0.1, max: 0.4, q: 0.1", [0.1, 0.2, 0.3]),
        ("distribution: q_uniform, min: 1, max: 2, q: 5", [1]),
    ],
)
def test_grids(load_wandb, entry, values):
    space = load_wandb(method="grid", parameters=f"{{x: {{{entry}}}}}").sweep.space
    assert [cell["x"] for cell in space.cells()] == values


def test_nested_parameters_are_passed_whole(load_wandb):
    loaded = load_wandb(
        parameters="{opt: {parameters: {lr: {values: [1e-5]}, a.b: {value: [u]}}}, "
        "c.d: {value: '${x}'}, env: {value: }}"
    )
    job = job_for(loaded, **{"opt.lr": 1e-5})
    assert job.command[:3] == ("/usr/bin/env", "python", "fit.py")
    assert job.command[3:] == ("--opt={'lr': 1e-05, 'a.b': ['u']}", "--c.d=${x}", "--env=None")
    config = yaml.safe_load(job.files[os.path.relpath(job.env["WANDB_SWEEP_PARAM_PATH"], job.folder)])
    assert config["opt"] == {"value": {"lr": 1e-5, "a.b": ["u"]}}


def test_macros_are_whole_items(load_wandb, monkeypatch):
    monkeypatch.setenv("SET", "yes")
    monkeypatch.delenv("UNSET", raising=False)
    loaded = load_wandb(command="['${program}', 3, '${x}', 'a=${args}', '${envvar:SET}/${envvar:UNSET}', '$${x']")
    assert tuple(map(revealed, job_for(loaded, x=1).command)) == ("fit.py", "3", "a=${args}", "yes/UNSET", "$${x")
    assert all(any(word in warning for warning in loaded.warnings) for word in ("${x}", "a=${args}", "UNSET"))


@pytest.mark.parametrize(
    ("keys", "bands"),
    [
        ("min_iter: 2", (2, 6, 18)),
        ("min_iter: 3, eta: 1.5", (3, 4, 6)),
        ("min_iter: 1, max_iter: 50, s: 3", (1, 5, 16)),
    ],
)
def test_bands(load_wandb, keys, bands):
    pruner = load_wandb(early_terminate=f"{{type: hyperband, strict: false, {keys}}}").sweep.pruner
    assert (pruner.kind, pruner.bands[:3], pruner.strict) == ("bands", bands, False)


def test_other_keys(load_wandb):
    sweep = load_wandb(name="'My sweep: a/b'", metric="{name: acc, goal: maximize, target: 0.9}", timeout="1m").sweep
    assert (sweep.name, sweep.workdir, sweep.budget.trials, sweep.timeout) == ("My-sweep-a-b", os.getcwd(), 5, 60)
    assert (sweep.objective.maximize, sweep.objective.target) == (True, 0.9)
    assert "names no program" in check_program(load_wandb(program=None).sweep)


@pytest.mark.parametrize(
    ("keys", "word"),
    [
        ({"run_cap": None}, "until it is stopped"),
        ({"metric": "{name: loss, impute: best}"}, "impute"),
        ({"metric": None}, "loss"),
        ({"controller": "{type: local}"}, "controller"),
        ({"entity": "team"}, "entity"),
        ({"parameters": "{x: {min: 1, max: 5, q: 2}}"}, "no use for q"),
        ({"parameters": "{x: {distribution: log_uniform, min: 1e-4, max: 0.1}}"}, "log_uniform_values"),
    ],
)
def test_nothing_is_dropped_in_silence(load_wandb, keys, word):
    assert [word in warning for warning in load_wandb(**keys).warnings] == [True]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": "custom"}, "only on W&B"),
        ({"method": "bayesian"}, "Did you mean 'bayes'"),
        ({"method": "bayes", "metric": None}, "metric"),
        ({"method": "grid", "parameters": "{x: {min: 0.1, max: 0.2}}"}, "parameters.x: a grid takes"),
        ({"parameters": "{x: {min: 2, max: 1}}"}, "must be below"),
        ({"parameters": "{x: [1, 2]}"}, "{values: [1, 2]}"),
        ({"parameters": "{x: {values: [1, 2], probabilities: [0.5, 0.6]}}"}, "sum to 1"),
        ({"parameters": "{x: {distribution: loguniform}}"}, "Did you mean 'log_uniform'"),
        ({"early_terminate": "{type: hyperband, max_iter: 9}"}, "max_iter with s"),
    ],
)
def test_faults(load_wandb, keys, message):
    with pytest.raises(SpecError, match=r"trial\.yaml") as raised:
        load_wandb(**keys)
    assert message in str(raised.value)


def test_a_program_that_asks_to_be_online_stays_offline(load_wandb, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "wandb.py").write_text("def init(**options): return options\ndef login(): raise SystemExit('a login')\n")
    (site / "sitecustomize.py").write_text("print('their own')\n")
    folder = tmp_path / "trial"
    job = make_job(load_wandb(env=f"{{PYTHONPATH: {site}}}"), 0, {"x": 1}, 0, folder, "v", False)
    for name, text in job.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    program = "from wandb import init, login; login(); print(init(mode='online', dir='.'))"
    printed = subprocess.check_output([sys.executable, "-c", program], env={**os.environ, **job.env}, text=True)
    assert printed.splitlines() == ["their own", str({"mode": "offline", "dir": str(folder)})]


def test_whole_floats_become_integers(load_wandb):
    loaded = load_wandb(
        parameters="{n: {value: 1e6}, size: {distribution: q_uniform, min: 8, max: 32}, lr: {value: 0.5}}"
    )
    assert job_for(loaded, size=22.0).command[3:] == ("--n=1000000", "--size=22", "--lr=0.5")


def test_the_last_of_two_equal_keys_counts(load_wandb):
    loaded = load_wandb(parameters="{x: {values: [1, 2]}, x: {values: [3, 4]}}")
    assert loaded.sweep.space.searched["x"].choices == (3, 4)
    assert "duplicate key 'x'" in loaded.warnings[0]


def test_our_own_placeholders_work_beside_the_programs(load_wandb):
    loaded = load_wandb(
        command="[run, '--seed=${sweep.seed}', '${args}']",
        parameters="{out_dir: {value: '${sweep.trial_dir}/${name}'}, fast: {value: true}}",
    )
    assert job_for(loaded).command == ("run", "--seed=42", "--out_dir=/results/0007/${name}", "--fast=True")
    assert not loaded.warnings
