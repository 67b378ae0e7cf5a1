"""What both trainers do alike: take their settings from a YAML section, and schedule the learning rate."""

import argparse
import math
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import yaml

Settings = TypeVar("Settings")


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--yaml_config", type=Path, required=True, help="a YAML file of named variants")
    parser.add_argument("--config", required=True, help="the variant to train")
    parser.add_argument("--seed", type=int, default=0, help="for the first weights and the order of the samples")
    return parser


def read_settings(kind: type[Settings], path: Path, section: str) -> Settings:
    """Fills the dataclass `kind` from one section of a YAML file."""
    try:
        variants = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise SystemExit(f"error: cannot read {path}: {error}") from None
    if not isinstance(variants, dict) or not isinstance(variants.get(section), dict):
        raise SystemExit(f"error: {path} has no section {section!r}")
    try:
        return kind(**_typed(kind, variants[section]))
    except (TypeError, ValueError) as error:
        raise SystemExit(f"error: {path}, section {section!r}: {error}") from None


def _typed(kind: Any, section: Mapping[str, Any]) -> dict[str, Any]:
    typed = dict(section)
    for field in fields(kind):
        value = section.get(field.name)
        if field.type is bool and isinstance(value, str):
            raise ValueError(f"{field.name} must be true or false, not {value!r}")
        if isinstance(value, str):  # PyYAML reads 1e-3 as text
            typed[field.name] = int(value) if field.type is int else float(value)
    return typed


def lr_factor(epochs_done: float, epochs_after_step: float, warmup_epochs: float, max_epochs: int) -> float:
    """A linear rise over the warmup, then half a cosine. Neither the first step nor the last has a rate of zero."""
    if epochs_done < warmup_epochs:
        return min(1.0, epochs_after_step / warmup_epochs)
    return (1 + math.cos(math.pi * (epochs_done - warmup_epochs) / (max_epochs - warmup_epochs))) / 2
