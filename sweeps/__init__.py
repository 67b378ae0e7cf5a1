"""Tune a training program that nobody edits."""

import importlib
from typing import TYPE_CHECKING, Any

from sweeps.errors import SpecError, SweepError

if TYPE_CHECKING:
    from sweeps.api import run
    from sweeps.result import Result, load
    from sweeps.scraping import scrape
    from sweeps.spec.file import Spec
    from sweeps.variants import derive_paths as derive

__version__ = "0.1.0"
__all__ = ["Result", "Spec", "SpecError", "SweepError", "derive", "load", "run", "scrape"]

# Imported on first use: workers and `sweep --help` import this package and need none of it.
_LATE = {
    "run": ("sweeps.api", "run"),
    "load": ("sweeps.result", "load"),
    "Result": ("sweeps.result", "Result"),
    "scrape": ("sweeps.scraping", "scrape"),
    "Spec": ("sweeps.spec.file", "Spec"),
    "derive": ("sweeps.variants", "derive_paths"),
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    module, attribute = _LATE[name]
    return getattr(importlib.import_module(module), attribute)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
