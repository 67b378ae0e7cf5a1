"""Which keys are the learning rate, the batch size, the warmup and mixed precision."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sweeps.configs.words import EVALUATION, TRAINING, split_key, vocabulary, words
from sweeps.definition.sweep import Role

_OPTIMIZER = vocabulary("optimizer optimizers optimiser optim opt optimization optimisation adam adamw sgd")
_HOLDERS = vocabulary("value val base init initial max peak enable enabled use args kwargs params")
_NEUTRAL = TRAINING | _OPTIMIZER | vocabulary("args kwargs params config cfg hparams")
_SIDELINES = EVALUATION | vocabulary(
    "ema swa teacher profiler profiling profile benchmark logger logging log callbacks callback finder tuner hydra "
    "wandb metric metrics calibration bn probe knn visualization vis buffer transforms transform augment search sweep"
)
_COUNT_IN_A_BATCH = re.compile(r"(samples|imgs|images|videos) per (gpu|device)|max (sentences|tokens)")
_REFERENCE = re.compile(r"\$\{([\w.-]+)\}")
_DURATION = re.compile(r"[\d.]+ ?(ba|ep|dur|tok|sp|%)")
_HALF_TYPES = vocabulary("fp16 bf16")
_PRECISIONS = vocabulary(
    "16 32 64 16-mixed bf16-mixed 16-true bf16-true 32-true 64-true bf16 fp16 fp32 tf32 float16 bfloat16 float32 "
    "amp amp_bf16 amp_fp16 amp_bfloat16 mixed mixed_float16 mixed_bfloat16 half full no none o0 o1 o2 o3"
)


@dataclass(frozen=True)
class _Naming:
    """How a role is spelt. Any word that is not listed makes the key a decoy, as in `lr_decay`."""

    cores: frozenset[str]
    plain: frozenset[str]  # words that change nothing
    doubtful: frozenset[str]  # words of a key that has the role only for want of a plainer one
    decoys: frozenset[str] | None  # if given, any other word may stand before the core, as in `actor_lr`
    home: frozenset[str]  # words of the path at which it is expected
    fits: Callable[[Any], bool]


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


_NAMINGS: dict[Role, _Naming] = {
    "lr": _Naming(
        cores=vocabulary("lr blr"),
        plain=vocabulary("base init initial max peak 0 value"),
        doubtful=vocabulary("start g gen generator model net main actor policy global ref per img sample scheduler"),
        decoys=vocabulary(
            "min minimum end final last warmup decay scale auto use log print find lower low stop target bias cooldown"
        ),
        home=_OPTIMIZER | TRAINING | {"lr"},
        fits=lambda value: is_number(value) and 0 < value <= 100,
    ),
    "batch_size": _Naming(
        cores=vocabulary("batch bs bsz mbs gbs"),
        plain=vocabulary(
            "size sz 0 per gpu device videos ims imgs images img samples local global total replica card value"
        ),
        doubtful=vocabulary("micro mini effective max tokens sentences bins frames worker rank node first num"),
        decoys=vocabulary("base ref reference min log print accumulate accum auto virtual ghost n limit cache"),
        home=TRAINING | vocabulary("data loader dataloader datamodule"),
        fits=lambda value: is_number(value) and value >= 1 and value == int(value),
    ),
    "warmup": _Naming(
        cores=vocabulary("warmup warm warmups"),
        plain=vocabulary(
            "lr num n epoch epochs ep step steps iter iters iteration iterations update updates t length len period "
            "duration samples tokens batches scheduler sched linear epoches it its itr itrs frames examples kimg"
        ),
        doubtful=vocabulary(
            "ratio fraction frac proportion portion prop pct percent percentage total max "
            "rate end until till cosine noam"
        ),
        decoys=None,
        home=_OPTIMIZER | TRAINING | vocabulary("lr scheduler schedule"),
        fits=lambda value: (is_number(value) and value >= -1) or bool(_DURATION.fullmatch(str(value))),  # -1 is none
    ),
    "amp": _Naming(
        cores=vocabulary("amp fp16 bf16 autocast half precision"),
        plain=vocabulary("use enable enabled with auto automatic native torch cuda mixed mix run is"),
        doubtful=vocabulary("apex opt level dtype type mode param no disable"),
        decoys=None,
        home=TRAINING,
        fits=lambda value: isinstance(value, bool) or str(value).lower() in _PRECISIONS or value in (0, 1),
    ),
}


def recognise_roles(samples: Mapping[str, Sequence[Any]]) -> dict[Role, str]:
    """The best key for each role, from its name and its values: one value for each variant that has the key."""
    most = max(map(len, samples.values()), default=1)
    ranked: dict[Role, list[tuple[float, str]]] = {role: [] for role in _NAMINGS}
    for key, values in samples.items():
        if not (named := _name_score(key)):
            continue
        role, score = named
        if target := _pointed_at(values, samples):  # the value is set there, whatever that key is called
            key, values, score = target, samples[target], score - 1
        fitting = [value for value in values if _NAMINGS[role].fits(value)]
        if fitting or not values:
            varies = len(set(fitting)) > 1
            ranked[role].append((score + 1.5 * varies + 4 * len(fitting) / max(most, 1), key))
    best = {role: max(keys, key=lambda scored: scored[0])[1] for role, keys in ranked.items() if keys}
    return {role: key_in_force(role, key, samples) for role, key in best.items()}


def key_in_force(role: Role, key: str, samples: Mapping[str, Sequence[Any]]) -> str:
    """A key that is always off yields to its alternative that is on: `fp16` to `bf16`, warmup steps to a ratio."""
    if role not in ("amp", "warmup") or any(samples.get(key) or [True]):
        return key
    for other, values in samples.items():
        if other.rpartition(".")[0] == key.rpartition(".")[0] and role_by_name(other) == role:
            if role == "warmup" and any(is_number(value) and value > 0 for value in values):
                return other
            if any(value is True for value in values) and all(_HALF_TYPES & set(words(name)) for name in (key, other)):
                return other
    return key


def _pointed_at(values: Sequence[Any], samples: Mapping[str, Sequence[Any]]) -> str | None:
    """The key that every value interpolates."""
    targets = {match and match[1] for match in (_REFERENCE.fullmatch(str(value)) for value in values)}
    target = targets.pop() if len(targets) == 1 else None
    return target if target in samples else None


def role_by_name(key: str) -> Role | None:
    """The role that a key could have, whatever its values."""
    named = _name_score(key)
    return named[0] if named else None


def is_plain_name(key: str) -> bool:
    """Whether the key's last part is a role's own name, not that of a component's such as `head_lr`."""
    role = role_by_name(key)
    return role is not None and _leaf_score(role, split_key(key)[1]) == 0


@lru_cache(maxsize=50_000)
def _name_score(key: str) -> tuple[Role, float] | None:
    path, leaf = split_key(key)
    if not _SIDELINES.isdisjoint(path) or not _SIDELINES.isdisjoint(leaf) or not leaf:
        return None
    parent = words(key.split(".")[-2]) if path else ()
    for role, naming in _NAMINGS.items():
        score = _leaf_score(role, leaf)
        if score is None and parent and (_HOLDERS | naming.plain | naming.doubtful).issuperset(leaf):
            score = _nested_score(role, parent, leaf)
        if score is not None and not _is_misplaced(role, path, leaf):
            at_home = not path or not naming.home.isdisjoint(path)
            strangers = len(set(path) - naming.home - _NEUTRAL) + 3 * any(map(str.isdigit, key.split(".")))
            return role, score + at_home + 0.3 * (not TRAINING.isdisjoint(path + leaf)) - 0.4 * min(strangers, 6)
    return None


def _is_misplaced(role: Role, path: tuple[str, ...], leaf: tuple[str, ...]) -> bool:
    if leaf == ("max", "tokens"):  # elsewhere it is the length of a text
        return "dataset" not in path
    return role == "lr" and "warmup" in path


def _nested_score(role: Role, parent: tuple[str, ...], leaf: tuple[str, ...]) -> float | None:
    """`AMP.ENABLED`, `warmup.steps`, `lr.base`."""
    if _NAMINGS[role].cores.isdisjoint(parent) or (
        role == "warmup" and not (_NAMINGS[role].plain - {"lr"}) & set(leaf)
    ):
        return None
    score = _leaf_score(role, parent + leaf)
    return None if score is None else score - 0.5


def _leaf_score(role: Role, leaf: tuple[str, ...]) -> float | None:
    naming = _NAMINGS[role]
    if role == "batch_size" and _COUNT_IN_A_BATCH.fullmatch(" ".join(leaf)):
        leaf = ("batch", *leaf)
    core = next((at for at, word in enumerate(leaf) if word in naming.cores), None)
    if core is None or _is_lookalike(role, leaf):
        return None
    score = 0.0
    for at, word in enumerate(leaf):
        if word in naming.cores or word in naming.plain or word in _NEUTRAL:
            continue
        if word in naming.doubtful:
            score -= 2
        elif naming.decoys is not None and at < core and word not in naming.decoys:
            score -= 3.5
        else:
            return None
    return score


def _is_lookalike(role: Role, leaf: tuple[str, ...]) -> bool:
    """Keys made of a role's own words that still mean something else."""
    if role == "warmup":  # the rate during warmup, not its length
        return "lr" in leaf[max(leaf.index(word) for word in leaf if word.startswith("warm")) :] and leaf[-1] == "lr"
    if role == "batch_size":  # regions sampled from one image; a count of batches
        return leaf[-2:] in (("per", "img"), ("per", "image"), ("num", "batch"), ("max", "batch"))
    return False
