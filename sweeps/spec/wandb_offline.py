"""What a W&B agent would give its program, without an account or a network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweeps.documents import dump_yaml

PARAMETERS_FILE = "sweep-wandb-config.yaml"


def offline_environment(folder: Path, parameters: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, str]]:
    """The environment, and the files in the trial's folder that it points to."""
    env = {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_CONSOLE": "off",  # its capture would reorder what the trainer prints
        "WANDB_SWEEP_PARAM_PATH": str(folder / PARAMETERS_FILE),
        "WANDB_DIR": str(folder),
        **{
            f"WANDB_{kind}_DIR": str(folder / "wandb" / kind.lower())
            for kind in ("CONFIG", "CACHE", "DATA", "ARTIFACT")
        },
    }
    config = {"wandb_version": 1, **{key: {"value": value} for key, value in parameters.items()}}
    return env, {PARAMETERS_FILE: dump_yaml(config)}
