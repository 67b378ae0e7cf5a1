"""What a key is for, judged by its name and its values."""

import re
from collections.abc import Sequence
from typing import Any

from sweeps.configs.words import EVALUATION, split_key, vocabulary

_PATHS = vocabulary("path paths dir dirs directory folder file files filename root url uri ckpt weights pretrained")
_NAMES = vocabulary("name names id description desc comment notes tag tags project entity title prefix suffix version")
_LOGGING = vocabulary(
    "log logs logging logger loggers print verbose verbosity wandb tensorboard tb mlflow comet neptune save saving "
    "ckpt ckpts chkpt checkpoint checkpoints checkpointing snapshot resume profile profiling profiler debug plot vis "
    "visualize visualization display show progress monitor dump report metrics callbacks hydra overwrite"
)
_MACHINE = vocabulary("gpu gpus device devices workers worker port nodes rank threads backend cuda pin parallelism")
_LENGTH_UNITS = vocabulary(
    "epoch epochs epoches nepoch nepochs niter iter iters iteration iterations step steps update updates time timesteps"
)
_LENGTH_WORDS = _LENGTH_UNITS | vocabulary("max num n total train training nb number of end")
_PATH_VALUE = re.compile(r"[/\\]|\.[A-Za-z][A-Za-z0-9]{1,7}$")
_CLASS_NAME = re.compile(r"([a-z_]\w*\.)+[A-Z]\w*|([a-z_]\w*\.){3,}\w{5,}")
_TASK = re.compile(r"dataset( type)?|task|(num|n) (classes|class|labels)|lang|language")
_NUMBERED = vocabulary("id name version")
_COMPONENTS = vocabulary("optimizer optim scheduler sched lr loss activation act norm policy")


def never_searched(key: str, values: Sequence[Any]) -> str | None:
    """Why the key is no hyperparameter, if it is none."""
    path, leaf = split_key(key)
    everywhere = {*path, *leaf}
    texts = [value for value in values if isinstance(value, str) and value != "None"]
    numeric = any(type(value) in (int, float) for value in values)
    switch = any(isinstance(value, bool) for value in values)
    if any("${" in text for text in texts) and not numeric:
        return "computed from other keys"
    if any(map(_CLASS_NAME.fullmatch, texts)) or _NAMES.intersection(leaf[-1:]):
        if _COMPONENTS.isdisjoint(everywhere) and not (numeric and _NUMBERED.isdisjoint(leaf[-1:])):
            return "a name"
    elif any(map(_PATH_VALUE.search, texts)) or (_PATHS.intersection(leaf) and not numeric and not switch):
        return "a path"
    if not _LOGGING.isdisjoint(everywhere) and everywhere.isdisjoint({"gradient", "grad", "activation", "std"}):
        return "logging, profiling or checkpointing"
    if "seed" in leaf:
        return "a seed"
    return None


def not_a_training_choice(key: str) -> str | None:
    """Why a key that could be searched is not offered."""
    path, leaf = split_key(key)
    if not EVALUATION.isdisjoint(path + leaf):
        return "belongs to evaluation"
    if not _MACHINE.isdisjoint(path + leaf):
        return "describes the machine"
    if _TASK.fullmatch(" ".join(leaf)):
        return "defines the task, so scores would not be comparable"
    if is_run_length(key):
        return "the length of training: it comes from the base, so that trials can be compared"
    return None


def is_run_length(key: str) -> bool:
    path, leaf = split_key(key)
    elsewhere = EVALUATION | _LOGGING | {"warmup", "decay", "model"}
    return (
        not _LENGTH_UNITS.isdisjoint(leaf)
        and _LENGTH_WORDS.issuperset(leaf)
        and elsewhere.isdisjoint(path)
        and leaf != ("step",)
    )
