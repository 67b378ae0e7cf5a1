"""Real wandb, offline, and real Hydra, in programs that print nothing."""

import json
from pathlib import Path

import pytest

from sweeps.core.errors import SpecError
from sweeps.definition.space import Choice, Fixed, Range
from sweeps.jobs.build import make_job
from sweeps.sweep_file.load import load_spec
from tests.jobs.conftest import start

LOGS_TO_WANDB = """
import numpy, wandb
with wandb.init(project="p") as run:
    assert run.sweep_id and run.offline
    wandb.log({"val_loss": numpy.float32(0.5), "note": "text", "all": numpy.ones(3)}, step=4)
    run.log({"val": {"loss": 1.2345678901e-06 * wandb.config.x}})
    run.summary["best"] = 3
with wandb.init(project="p"):  # the next fold
    wandb.log({"again": 1})
"""

APP = """
import hydra

@hydra.main(version_base="1.3", config_path="../configs", config_name="{name}.yaml")
def main(cfg):
    return cfg.lr + sum(cfg.sizes) + cfg.offset

main()
"""
SWEEPER = """\
# @package _global_
defaults:
  - override /hydra/sweeper: optuna
offset: 100
hydra:
  mode: MULTIRUN
  sweeper:
    _target_: hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper
    direction: maximize
    n_trials: 7
    sampler: {_target_: optuna.samplers.RandomSampler, seed: 3}
    params:
"""


def recorded(loaded, folder, **params):
    job = make_job(loaded, 0, params, 0, folder, "sweep-0000-ab", False)
    start(job)
    return [json.loads(line) for line in Path(job.metric_files[-1]).read_text().splitlines()]


@pytest.mark.slow
def test_what_wandb_is_handed_is_recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(LOGS_TO_WANDB)
    loaded = load_spec({"name": "w", "program": "train.py", "method": "grid", "parameters": {"x": {"value": 2}}})
    rows = [{"step": 4, "val_loss": 0.5}, {"val.loss": 2.4691357802e-06}, {"best": 3}, {"again": 1}]
    assert recorded(loaded, tmp_path / "trial") == rows


@pytest.fixture
def load_sweeper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("src", "configs/search"):
        Path(folder).mkdir(parents=True)
    for name, group in (("fit", "search: null, "), ("eval", "")):
        Path(f"src/{name}.py").write_text(APP.format(name=name))
        Path(f"configs/{name}.yaml").write_text(
            f"defaults:\n- _self_\n{group and '- search: null'}\nlr: 0\nsizes: []\n"
        )

    def load_sweeper(*params):
        Path("configs/search/optuna.yaml").write_text(SWEEPER + "".join(f"      {line}\n" for line in params))
        return load_spec("configs/search/optuna.yaml")

    return load_sweeper


@pytest.mark.slow
def test_a_sweeper_file_scores_what_the_app_returns(load_sweeper, tmp_path):
    loaded = load_sweeper("lr: interval(0.1, 1)", "sizes: choice([1,2], [10, 20])", "+new: 1")
    sweep = loaded.sweep
    assert (sweep.budget.trials, sweep.sampler.kind, sweep.sampler.seed, loaded.warnings) == (7, "random", 3, [])
    assert recorded(loaded, tmp_path / "trial", lr=0.5, sizes="[10, 20]") == [{sweep.objective.metric: 130.5}]
    assert sweep.objective.maximize
    assert sorted(path.name for path in tmp_path.iterdir()) == ["configs", "src", "trial"]


@pytest.mark.parametrize(
    ("written", "parameter"),
    [
        ("interval(1, 4)", Range(low=1.0, high=4.0)),
        ("tag(log, interval(1e-4, 1))", Range(low=1e-4, high=1.0, log=True)),
        ("tag(log, int(interval(start=2, end=64)))", Range(low=2, high=64, log=True, integer=True)),
        ("range(2, 8, step=2)", Range(low=2, high=8, step=2, integer=True)),
        ("shuffle(range(0, 3))", Choice(choices=(0, 1, 2))),
        ("choice(null, 1e-3, True, sgd, '1,2')", Choice(choices=(None, 0.001, True, "sgd", "'1,2'"))),
        ("a, no", Choice(choices=("a", "no"))),
        ("cifar", Fixed(value="cifar")),
    ],
)
def test_the_sweepers_parameters(load_sweeper, written, parameter):
    assert load_sweeper(f"x: {written}").sweep.space.parameters["x"] == parameter


@pytest.mark.parametrize("written", ["glob(*)", "interval(1", "interval(a, b)", "interval(2, 1)", "choice()", "tag()"])
def test_a_fault_in_a_sweeper_file_names_its_line(load_sweeper, written):
    with pytest.raises(SpecError, match=r"line 13: hydra\.sweeper\.params\.x: "):
        load_sweeper(f"x: {written}")
