"""What a W&B agent or Hydra's sweeper would give its program, with no account, network or plugin."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweeps.configs.formats import dump_yaml
from sweeps.definition.sweep import Sweep
from sweeps.jobs.hooks_site import HOOKS, RECORDED

FOLDER = "sweep-hooks"
_WANDB_CONFIG = "sweep-wandb/config.yaml"  # the commands that reproduce stored trials look for it there
HYDRA_CONFIGS = f"{FOLDER}/hydra-configs"
_KEPT_IN_THE_TRIAL = ("CONFIG", "CACHE", "DATA", "ARTIFACT")
_OPTUNA_SAMPLERS = ("tpe", "random", "grid", "cmaes", "nsgaii", "motpe", "qmc", "gp", "bruteforce")


def hooks_of(sweep: Sweep) -> tuple[str, ...]:
    return ("wandb",) if sweep.wandb else sweep.hooks


def hook_files(sweep: Sweep, parameters: Mapping[str, Any]) -> dict[str, str]:
    files = {f"{FOLDER}/sitecustomize.py": Path(__file__).with_name("hooks_site.py").read_text(encoding="utf-8")}
    if sweep.wandb:
        config = {"wandb_version": 1, **{key: {"value": value} for key, value in parameters.items()}}
        files[_WANDB_CONFIG] = dump_yaml(config)
    if "hydra" in sweep.hooks:  # the user's config names the plugin's groups, and the plugin may not be installed
        files[f"{HYDRA_CONFIGS}/hydra/sweeper/optuna.yaml"] = "defaults:\n  - sampler: tpe\n"
        files |= {f"{HYDRA_CONFIGS}/hydra/sweeper/sampler/{name}.yaml": "{}\n" for name in _OPTUNA_SAMPLERS}
    return files


def recorded_file(trial_folder: Path) -> Path:
    return trial_folder / FOLDER / RECORDED


def hook_environment(sweep: Sweep, trial_folder: Path, variant: str, env: Mapping[str, str]) -> dict[str, str]:
    """The user's `env`, with what loads the hooks, and keeps `wandb` offline and inside the trial's folder."""
    folder = trial_folder / FOLDER
    ours = {HOOKS: ",".join(hooks_of(sweep))}
    if "wandb" in hooks_of(sweep):
        ours |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_DIR": str(trial_folder)}
        ours |= {f"WANDB_{kind}_DIR": str(folder / kind.lower()) for kind in _KEPT_IN_THE_TRIAL}
    if sweep.wandb:
        ours |= {"WANDB_SWEEP_ID": variant.rsplit("-", 2)[0], "WANDB_RUN_ID": variant}
        ours |= {"WANDB_SWEEP_PARAM_PATH": str(trial_folder / _WANDB_CONFIG)}
        ours |= {f"WANDB_{label.upper()}": text for label, text in sweep.wandb_labels.items()}
    python_path = env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return {**ours, **env, "PYTHONPATH": os.pathsep.join(filter(None, (str(folder), python_path)))}
