"""Unedited trainers of each kind, swept end to end. Each one's score spells out what it was given."""

import pytest

import sweeps

pytestmark = pytest.mark.slow

OBJECTIVE = "objective: {metric: val_loss, goal: minimize}\nresources: {gpus: 0, cpus: 0.5}\n"

ARGPARSE = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--amp", action="store_true")
parser.add_argument("--no-ema", dest="ema", action="store_false")
parser.add_argument("--scale", type=int, default=0)
args = parser.parse_args()
print(args)
print(f"epoch 1 val_loss: {100 * args.scale + 10 * args.amp + args.ema}")
"""

HYDRA = """
import hydra

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    print(f"epoch 1 val_loss: {cfg.optimizer.lr + cfg.optimizer.offset + 10 * cfg.amp}")

main()
"""
HYDRA_FILES = {
    "app.py": HYDRA,
    "conf/config.yaml": "defaults: [optimizer: sgd, _self_]\namp: false\n",
    "conf/optimizer/sgd.yaml": "lr: 0.1\noffset: 100\n",
    "conf/optimizer/adam.yaml": "lr: 0.1\noffset: 200\n",
}

WITH_PARENTS = """
import os, sys, yaml

def read(path):
    own = yaml.safe_load(open(path))
    parent = read(os.path.join(os.path.dirname(path), own.pop("_BASE_"))) if "_BASE_" in own else {}
    return {key: {**parent.get(key, {}), **own.get(key, {})} for key in (*parent, *own)}

config = read(sys.argv[1])
print("epoch 1 val_loss:", config["SOLVER"]["BASE_LR"] + config["SOLVER"]["STEPS"] + config["MODEL"]["DEPTH"])
"""

UNDER_AN_AGENT = """
import ast, os, sys, yaml
assert os.environ["WANDB_MODE"] == "offline"
config = yaml.safe_load(open(os.environ["WANDB_SWEEP_PARAM_PATH"]))
given = dict(word[2:].split("=") for word in sys.argv[1:])
assert ast.literal_eval(given["optimizer"]) == config["optimizer"]["value"]
print("epoch 1 val_loss:", config["optimizer"]["value"]["lr"] + int(given["epochs"]))
"""


@pytest.fixture
def scores(tmp_path, cli):
    """Runs the sweep, checks that the user's folder is untouched, and returns the trials' values."""

    def scores(sweep, files):
        project = tmp_path / "project"
        files = {**files, "it.yaml": sweep}
        for name, text in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        done = cli("run", "it.yaml", "--results", tmp_path / "results", cwd=project)
        assert "warning" not in done.stderr
        found = (path for path in project.rglob("*") if path.is_file())
        assert {str(path.relative_to(project)): path.read_text() for path in found} == files
        return sorted(trial.value for trial in sweeps.load("it", results=tmp_path / "results").study.trials)

    return scores


def test_argparse_switches(scores):
    sweep = """
command: python train.py ${args}
space:
  amp: {choices: [false, true], flag: --amp}
  ema: {choices: [false, true], false_flag: --no-ema}
  scale: {choices: [3], when: amp}
"""
    assert scores(sweep + OBJECTIVE, {"train.py": ARGPARSE}) == [0, 1, 310, 311]


def test_hydra_overrides(scores):
    sweep = """
command: python app.py ${args_no_hyphens}
space:
  optimizer: [sgd, adam]
  optimizer.lr: [1e-5]
  amp: {expr: optimizer == 'adam'}
  hydra.run.dir: ${sweep.trial_dir}
"""
    assert scores(sweep + OBJECTIVE, HYDRA_FILES) == pytest.approx([100.00001, 210.00001], abs=1e-9)


def test_hydra_reads_the_trial_config(scores):
    sweep = """
command: >-
  python app.py --config-path ${sweep.trial_dir} --config-name ${sweep.variant} hydra.run.dir=${sweep.trial_dir}
variants: conf/config.yaml
derive: []
space: {optimizer.lr: [0.25, 0.5]}
"""
    assert scores(sweep + OBJECTIVE, HYDRA_FILES) == [100.25, 100.5]


def test_shell_script(scores):
    sweep = """
command: [sh, train.sh, ${label}, 3]
env: {DEPTH: ${depth}, OFFSET: 1000}
space:
  depth: [1, 2]
  label: "a b; $(x)"
"""
    script = 'echo "epoch 1 val_loss: $((OFFSET + 100 * DEPTH + 10 * $2 + ${#1}))"\n'
    assert scores(sweep + OBJECTIVE, {"train.sh": script}) == [1139, 1239]


def test_config_with_a_parent(scores):
    sweep = """
command: python train.py ${sweep.config}
variants: configs
base: deep
derive: []
space: {SOLVER.BASE_LR: [0.25, 0.5]}
"""
    files = {
        "train.py": WITH_PARENTS,
        "configs/common.yaml": "SOLVER: {BASE_LR: 0.1, STEPS: 100}\nMODEL: {DEPTH: 18}\n",
        "configs/deep.yaml": "_BASE_: common.yaml\nMODEL: {DEPTH: 50}\n",
    }
    assert scores(sweep + OBJECTIVE, files) == [150.25, 150.5]


def test_wandb_file(scores):
    sweep = """
program: train.py
method: grid
metric: {name: val_loss}
parameters:
  epochs: {value: 4}
  optimizer:
    parameters:
      lr: {values: [25e-2, 0.5]}
"""
    assert scores(sweep, {"train.py": UNDER_AN_AGENT}) == [4.25, 4.5]
