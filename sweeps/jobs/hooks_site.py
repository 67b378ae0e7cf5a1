"""Records what a trainer hands to `wandb.log` or returns to Hydra, and keeps `wandb` offline whatever it asks for.

A trial gets this file as `sitecustomize`. It runs in the trainer's Python, which may be old.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

HOOKS = "SWEEP_HOOKS"  # in the environment: the libraries to hook
RECORDED = "recorded.jsonl"
RETURNED = "returned"
HERE = os.path.dirname(os.path.abspath(__file__))


def numbers_in(data: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from numbers_in(value, f"{prefix}{key}.")
        elif not isinstance(value, (str, bytes, bool)):
            try:
                number = float(value.item() if hasattr(value, "item") else value)
            except Exception:  # an image, a table or a whole tensor
                continue
            yield f"{prefix}{key}", number


def record(data: Any, step: Any = None) -> None:
    if not isinstance(data, Mapping) or os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) not in ("0", "-1"):
        return
    row = dict(numbers_in({"step": step, **data}))
    if row:
        with open(os.path.join(HERE, RECORDED), "a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")


def after(owner: Any, name: str, then: Callable[..., None]) -> None:
    """Calls `then` with the result and the arguments of each call of the function."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def hooked(*args: Any, **options: Any) -> Any:
        result = function(*args, **options)
        then(result, *args, **options)
        return result

    setattr(owner, name, hooked)


def hook_wandb(wandb: Any) -> None:
    init = getattr(wandb, "init", None)
    if init is None:  # some other module of that name
        return

    @functools.wraps(init)
    def offline_init(*args: Any, **options: Any) -> Any:
        mode = "disabled" if options.get("mode") == "disabled" else "offline"
        return init(*args, **{**options, "mode": mode, "dir": os.path.dirname(HERE)})

    wandb.init = offline_init
    wandb.login = lambda *args, **options: True


def hook_wandb_run(module: Any) -> None:
    after(module.Run, "log", lambda _, run, data, step=None, *args, **options: record(data, step))


def hook_wandb_summary(module: Any) -> None:
    after(module.Summary, "update", lambda _, summary, d: record(d))  # setting an item calls it too


def hook_hydra(utils: Any) -> None:
    def record_result(job: Any, *args: Any, **options: Any) -> None:
        value: Any = getattr(job, "_return_value", None)  # `return_value` would raise the job's error
        several = isinstance(value, Sequence) and not isinstance(value, str)
        record({f"{RETURNED}_{index}": one for index, one in enumerate(value)} if several else {RETURNED: value})

    after(utils, "run_job", record_result)


MODULES = {
    "wandb": hook_wandb,
    "wandb.sdk.wandb_run": hook_wandb_run,
    "wandb.sdk.wandb_summary": hook_wandb_summary,
    "hydra.core.utils": hook_hydra,
}


class HookFinder:
    """Hooks each module as soon as it has been imported."""

    def __init__(self, libraries: Sequence[str]) -> None:
        self.hooks = {name: hook for name, hook in MODULES.items() if name.partition(".")[0] in libraries}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in self.hooks else None
        if spec is None or spec.loader is None:
            return None
        after(spec.loader, "exec_module", lambda _, module: self.hooks[name](module))
        return spec


def run_hidden_sitecustomize() -> None:
    """The environment may have one of its own, which this file would otherwise replace."""
    others = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, HookFinder(os.environ.get(HOOKS, "").split(",")))
    run_hidden_sitecustomize()
