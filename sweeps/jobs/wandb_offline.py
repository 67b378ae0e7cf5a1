"""What a W&B agent would give its program, without an account or a network."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweeps.configs.formats import dump_yaml

FOLDER = "sweep-wandb"
_KEPT_IN_THE_TRIAL = ("CONFIG", "CACHE", "DATA", "ARTIFACT")


def offline_files(parameters: Mapping[str, Any]) -> dict[str, str]:
    config = {"wandb_version": 1, **{key: {"value": value} for key, value in parameters.items()}}
    return {
        f"{FOLDER}/config.yaml": dump_yaml(config),
        f"{FOLDER}/sitecustomize.py": Path(__file__).with_name("wandb_site.py").read_text(encoding="utf-8"),
    }


def offline_environment(trial_folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """The user's `env`, with what keeps `wandb` offline and inside the trial's folder."""
    folder = trial_folder / FOLDER
    python_path = env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_SWEEP_PARAM_PATH": str(folder / "config.yaml"),
        "WANDB_DIR": str(trial_folder),
        **{f"WANDB_{kind}_DIR": str(folder / kind.lower()) for kind in _KEPT_IN_THE_TRIAL},
        **env,
        "PYTHONPATH": os.pathsep.join(filter(None, (str(folder), python_path))),
    }
