"""Finds the label in the text before a number, or after it."""

import re
from typing import NamedTuple

from sweeps.metrics.log_parser.skeleton import ANY, MARK, MARKS, OPAQUE, STAMP
from sweeps.metrics.vocabulary import (
    BEST_WORDS,
    CLOSING_WORDS,
    FILLER_WORDS,
    PHASES,
    STOP_WORDS,
    is_metric,
    is_setting,
    words,
)

_JOINT_CHARACTERS = " \t:=：[(（#*>-≈~.'\"|$→"
_LINKING = re.compile(r"(?:\s(?:is|was|of|are|reached)|[为是])$")
_BREAK = re.compile(
    rf"[,;|\t\[\](){{}}<>!?\"：，；。、（）【】│┃•·*#=:{STAMP}{OPAQUE}]|\s[-–—/]+\s|--+|\s\s|\.\.+|(?<=\w{{5}})\.\s"
    r"|(?<!\w)'|'(?!s )|\b(?:True|False|None|N/A)\b|[\ufffd\u2190-\u27ff\U0001f000-\U0001faff]"
)
_QUALIFIED = re.compile(
    rf"(?<=[\w{MARKS}@])(?: +\(\w+\) @\[[^\[\]]{{1,70}}\]| ?\((?:[^():=]|\(\w\)){{1,30}}\)| ?\[[^\[\]:=]{{1,30}}\])$"
)
_AFTER = re.compile(rf" ([^\W\d][\w@ -]{{0,40}}?)(?= *(?:[,;|)\]]|\.?$)| (?:on|in|at|after|with|and|for) (?!{ANY}))")
_NUMBERED = re.compile(rf"(?i)(?:(?<=top)|(?<=[@_]))[ -]*({ANY})|{ANY}(?![a-z][ _])")
_STATISTICS = {"std", "stdev", "deviation", "variance", "mean", "average", "median", "sum", "min", "max", "norm"}
_WORDS_BEFORE_METRIC = 2
_MAX_WORDS = 4


class Gap(NamedTuple):
    """The text between two numbers."""

    context: str  # what comes before the label
    printed: str
    label: str  # without `the`, `of` and the like
    joint: str  # what stands between the label and the number

    @property
    def is_explicit(self) -> bool:
        return bool(re.search(r"[:=：≈→>]|\.\.|\w", self.joint))


def read_gap(text: str) -> Gap:
    body = text.rstrip(_JOINT_CHARACTERS)
    if linking := _LINKING.search(body):
        body = body[: linking.start()].rstrip("'\" ")
    joint = text[len(body) :]
    qualified = _QUALIFIED.search(body, max(0, len(body) - 90)) if body.endswith((")", "]")) else None
    stem = body[: qualified.start()].rstrip() if qualified else body
    start = max((found.end() for found in _BREAK.finditer(stem)), default=0)
    if qualified and not stem[start:].strip():
        return Gap(body, "", "", joint)
    tokens = _NUMBERED.sub(lambda found: found[1] or " ", stem[start:]).strip(" -/.+").split()
    dropped = _starts_with_a_value(stem[:start], tokens)
    first = max(_first_of_label(tokens), dropped)
    content = [token for token in tokens[first:] if token.lower() not in STOP_WORDS or token == "A"] or tokens[first:][
        -1:
    ]
    if len(content) > 1:
        content = [token for token in content if token.lower() not in FILLER_WORDS | CLOSING_WORDS] or content
    if content[-1:] == ["batches"] and any(map(is_metric, content)):
        content.pop()  # `loss of 80 batches`
    suffix = body[len(stem) :]
    if "@[" not in suffix and "@" not in stem[-1:]:
        suffix = MARK.sub("", suffix)
    context = stem[:start] + " ".join(tokens[dropped:first])
    return Gap(context, " ".join(tokens[first:]) + suffix, " ".join(content) + suffix, joint)


def _starts_with_a_value(before: str, tokens: list[str]) -> bool:
    """In `optimizer=adam loss=0.3`, `adam` is no part of the label."""
    key = re.search(r"(\w+)([:=])$", before[-40:])
    if not key or len(tokens) < 2 or tokens[0].lower() in PHASES:
        return False
    return key[2] == "=" or is_setting(key[1]) or key[1].lower() in ("model", "arch", "opt", "activation", "method")


def _first_of_label(tokens: list[str]) -> int:
    """Where the label starts among the last words of a sentence."""
    lowered = [token.lower() for token in tokens]
    metric = next((index for index in range(max(0, len(tokens) - 9), len(tokens)) if is_metric(tokens[index])), None)
    if tokens and "_" in tokens[-1] and (metric is None or is_metric(tokens[-1])):
        first = len(tokens) - 1
        modifiers = {*BEST_WORDS, *PHASES, "avg", "average", "mean", "final", "max", "min"}
        while first and (lowered[first - 1] in modifiers or lowered[first - 1].endswith("'s")):
            first -= 1
        return first
    if metric is None:
        closing = [index + 1 for index, word in enumerate(lowered[:-1]) if word in CLOSING_WORDS]
        return max([0, len(tokens) - _MAX_WORDS - sum(word in STOP_WORDS for word in lowered), *closing])
    if metric > 1 and lowered[metric - 1] == "of" and lowered[metric - 2] in _STATISTICS:
        metric -= 2
    first, room = metric, _WORDS_BEFORE_METRIC
    while first and lowered[first - 1] not in STOP_WORDS | CLOSING_WORDS:
        room -= lowered[first - 1] not in {*PHASES, *FILLER_WORDS, *BEST_WORDS}
        if room < 0:
            break
        first -= 1
    return first


def label_after(text: str, position: int) -> tuple[str, int] | None:
    """The label in `0.31 avg loss,` or `93% test accuracy`, and where it ends."""
    found = _AFTER.match(text, position)
    if not found or len(found[1].split()) > 3 or words(found[1])[0] in STOP_WORDS:
        return None
    return found[1], found.end()
