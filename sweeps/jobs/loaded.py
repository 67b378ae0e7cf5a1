"""A sweep together with the configs that its jobs are written from."""

from dataclasses import dataclass
from pathlib import Path

from sweeps.configs import Variants
from sweeps.definition.sweep import Sweep


@dataclass(frozen=True)
class LoadedSweep:
    sweep: Sweep
    variants: Variants | None
    warnings: list[str]
    path: Path | None
