"""Tune a training program that nobody edits."""

import importlib
from typing import TYPE_CHECKING, Any

from sweeps.core.errors import SpecError, SweepError

if TYPE_CHECKING:
    from sweeps.api.steering import add, reload, stop
    from sweeps.configs import derive_paths as derive
    from sweeps.metrics import scrape
    from sweeps.result import Result, load, predict
    from sweeps.sweep_file.schema import Spec
    from sweeps.ui.commands.check import check_sweep as check
    from sweeps.ui.python import run

__version__ = "0.2.0"
__all__ = [
    "Result",
    "Spec",
    "SpecError",
    "SweepError",
    "add",
    "check",
    "derive",
    "load",
    "predict",
    "reload",
    "run",
    "scrape",
    "stop",
]

# Imported on first use: workers and `sweep --help` import this package and need none of it.
_LATE = {
    "run": ("sweeps.ui.python", "run"),
    **{name: ("sweeps.api.steering", name) for name in ("add", "reload", "stop")},
    "check": ("sweeps.ui.commands.check", "check_sweep"),
    "predict": ("sweeps.result", "predict"),
    "load": ("sweeps.result", "load"),
    "Result": ("sweeps.result", "Result"),
    "scrape": ("sweeps.metrics", "scrape"),
    "Spec": ("sweeps.sweep_file.schema", "Spec"),
    "derive": ("sweeps.configs", "derive_paths"),
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    module, attribute = _LATE[name]
    return getattr(importlib.import_module(module), attribute)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
