"""The words in a key or a variant's name."""

import re
from functools import lru_cache

_WORD = re.compile(r"[bf][fp]\d+|[BF][FP]\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_COMPOUNDS = {
    "learning rate": "lr",
    "learningrate": "lr",
    "learn rate": "lr",
    "l rate": "lr",
    "lrate": "lr",
    "warm up": "warmup",
    "burn in": "warmup",
    "batchsize": "batch size",
    "minibatch": "mini batch",
    "microbatch": "micro batch",
    "bsize": "batch size",
    "b size": "batch size",
    "mb size": "mini batch size",
    "lr rate": "lr",
    "mixed precision": "amp",
    "bfloat 16": "bf16",
    "float 16": "fp16",
}
_RUN_TOGETHER = re.compile(
    r"\b(base|init|max|min|n|num|train|test|val|eval)?(lr|batchsize|warmup)(steps|epochs|iters)?\b"
)
_COMPOUND = re.compile(rf"\b({'|'.join(_COMPOUNDS)})\b")


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


TRAINING = vocabulary("train training trainer tr trn solver fit")
EVALUATION = vocabulary(
    "test testing tester val valid validation validate eval evaluate evaluation evaluator dev infer inference "
    "predict prediction query gallery export deploy"
)


@lru_cache(maxsize=50_000)
def words(name: str) -> tuple[str, ...]:
    """`LearningRate.base_lr` is lr, base, lr."""
    spaced = " ".join(_WORD.findall(name)).lower()
    spaced = _RUN_TOGETHER.sub(lambda match: " ".join(filter(None, match.groups())), spaced)
    return tuple(_COMPOUND.sub(lambda match: _COMPOUNDS[match[0]], spaced).split())


def split_key(key: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words of a dotted key's path, and those of its last part."""
    path, _, leaf = key.rpartition(".")
    return words(path), words(leaf)
