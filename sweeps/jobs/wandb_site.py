"""Keeps a W&B program offline even where its own arguments say `mode="online"`, which beat the environment.

A trial of a W&B sweep file gets this file as `sitecustomize`. It runs in the trainer's Python, which may be old.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


def keep_offline(wandb: Any, folder: str) -> None:
    init = getattr(wandb, "init", None)
    if init is None:  # some other module of that name
        return

    @functools.wraps(init)
    def offline_init(*args: Any, **options: Any) -> Any:
        mode = "disabled" if options.get("mode") == "disabled" else "offline"
        return init(*args, **{**options, "mode": mode, "dir": folder})

    wandb.init = offline_init
    wandb.login = lambda *args, **options: True


class WandbFinder:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == "wandb" else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_offline(module: Any) -> None:
            execute(module)
            keep_offline(module, self.folder)

        spec.loader.exec_module = execute_offline
        return spec


def run_hidden_sitecustomize(here: str) -> None:
    """The environment may have one of its own, which this file would otherwise replace."""
    others = [entry for entry in sys.path if os.path.abspath(entry) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    HERE = os.path.dirname(os.path.abspath(__file__))
    sys.meta_path.insert(0, WandbFinder(os.path.dirname(HERE)))
    run_hidden_sitecustomize(HERE)
