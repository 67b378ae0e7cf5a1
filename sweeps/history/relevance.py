"""Which differences in their settings keep two runs from being compared."""

import re
from pathlib import PurePosixPath
from typing import Any

from sweeps.configs.deriving.kinds import never_searched
from sweeps.configs.words import split_key, vocabulary
from sweeps.core.values import is_number

_MACHINE = vocabulary("workers worker port rank threads device devices pin")
_OF_THE_MACHINE = _MACHINE | vocabulary(
    "num n number of data loader dataloader loading local global node master dist ddp distributed memory mem cpu gpu "
    "cuda id ids type persistent per train val valid test eval preprocessing"
)
_INPUTS = vocabulary(
    "model dataset data arch architecture backbone encoder decoder teacher tokenizer pretrained init weights task"
)
_OUTPUTS = vocabulary(
    "out output outputs save log logs logging cache result results run exp expt experiment work workspace tmp temp "
    "tensorboard tb wandb summary"
)
_OUTPUT_FOLDERS = {(first, last) for first in ("model", "ckpt", "checkpoint") for last in ("dir", "folder")}
_LOGARITHMS = vocabulary("target targets label labels scale transform space prob probs softmax mel input inputs")
_PLACE = re.compile(r"(~|\.\.?)?/")
_SAYS_NOTHING = re.compile(
    r"(train|val|valid|test|dev|data|images|model|pytorch_model|weights|checkpoint|ckpt|best|last|latest|final|"
    r"epoch|step|[\W\d_])+(?:(?<=\.)\w+)?",
    re.IGNORECASE,
)


def matters(key: str, *values: Any) -> bool:
    """Names, seeds, logging, outputs and the machine may differ."""
    if any("${" in str(value) for value in values):
        return False
    path, leaf = split_key(key)
    words = {*path, *leaf}
    if _MACHINE.intersection(leaf) and _OF_THE_MACHINE.issuperset(leaf):
        # A process's rank is 0 or -1 in the log that people keep. An adapter's is not.
        return leaf == ("rank",) and any(is_number(value) and value > 1 for value in values)
    texts = [value for value in values if isinstance(value, str)]
    if len(texts) == len(values) > 1 and all(map(_PLACE.match, texts)) and len(set(map(_telling_end, texts))) == 1:
        return False  # the same thing, on another machine
    reason = never_searched(key, [value for value in values if not isinstance(value, str)])
    if reason is None or ("log" in leaf and not _LOGARITHMS.isdisjoint(leaf)):
        return True
    if not _OUTPUTS.isdisjoint(words) or leaf[-2:] in _OUTPUT_FOLDERS:
        return False
    starts_from_weights = not words.isdisjoint({"resume", "load"}) and any(map(_is_file, texts))
    return reason == "a path" or starts_from_weights or not _INPUTS.isdisjoint(words if reason == "a name" else ())


def _is_file(text: str) -> bool:
    return "/" in text or "." in text


def _telling_end(place: str) -> tuple[str, ...]:
    """`cifar10/train` of `/data/cifar10/train`."""
    parts = PurePosixPath(place).parts
    last = max((index for index, part in enumerate(parts) if not _SAYS_NOTHING.fullmatch(part)), default=0)
    return parts[last:]
