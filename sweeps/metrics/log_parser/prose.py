"""Generated text, whose every line is a new kind. It is cut out before the slow analysis sees it."""

import re
from collections.abc import Callable
from functools import lru_cache

from sweeps.metrics.health import may_have_sign, sign_in
from sweeps.metrics.log_parser.skeleton import OPAQUE
from sweeps.metrics.vocabulary import PHASES, counter_kind, is_metric, is_metric_word

_PROSE = re.compile(r" [^ 0-9:=|]+ [^ 0-9:=|]+ [^ 0-9:=|]+ [^ 0-9:=|]+(?: |$)")
_CHINESE_PROSE = re.compile(r"[\u4e00-\u9fff，。]{12}")
_QUOTED = re.compile(r'(?<=": ")(?:[^"\\]|\\.){24,}(?=")')
_NUMBER = re.compile(r"[0-9][0-9,]*(\.[0-9]|[eE]-[0-9]| ?[%/])?[^ ]*")
_NOT_FINITE = re.compile(r"\b(?:nan|inf)\b")
_WORD = re.compile(r"[^\W\d][\w@/-]*")
_TEXT_STARTS = re.compile(r"[:>|：] *(?=[^\s\d:>|.-]|(?:\d+ )+[^\W\d][^:=|]{30})")
_HEADING_WORDS = 8
_COUNTER_REACH = 80  # further on, `step 2` is part of the text

_counts = lru_cache(maxsize=8192)(counter_kind)


def without_prose(line: str) -> str:
    """The line up to where its text starts. One that may report something in or after its text stays whole."""
    lower = line.lower()
    if may_have_sign(lower) and sign_in(line):
        return line
    if _has_not_finite(lower) and any(map(_is_known, _WORD.findall(line))):
        return line
    if '": "' in line:
        line = _QUOTED.sub(OPAQUE, line)
    prose = _PROSE.search(line) or (None if line.isascii() else _CHINESE_PROSE.search(line))
    numbers = list(_NUMBER.finditer(line))
    if not numbers:
        may_be_heading = line.count(" ") < _HEADING_WORDS or "  " in line
        is_known = may_be_heading and any(map(_is_known, _WORD.findall(line)))
        return line if is_known or (not prose and line.lstrip()[:1] in "{}[]|") else OPAQUE
    if not prose:
        return line
    start = prose.start() + 1
    for number in reversed(numbers):
        if _is_reported(line, number, start):
            if number.end() > start:
                return line
            text = _TEXT_STARTS.search(line, number.end() - 1)
            text = text if text and text.start() <= start else None
            end = text.end() if text else max(one.end() for one in numbers if one.end() <= start)
            return f"{line[:end]} {OPAQUE}"
    return OPAQUE


def before_prose(start: re.Pattern[str]) -> Callable[[str], re.Match[str] | None]:
    """Matches the lines of a known kind of metric line that goes on in text. Faster than cutting each one."""

    def match(line: str) -> re.Match[str] | None:
        found = start.match(line)
        if not found or not (found[0].endswith(" ") or line.startswith(" ", found.end())):
            return None
        text = line[found.end(start.groups) :]
        if not _PROSE.search(text) or _has_not_finite(text.lower()):
            return None
        for number in _NUMBER.finditer(text):
            if number[1] or _is_reported(text, number, 0):
                return None
        return found

    return match


def _has_not_finite(lower: str) -> bool:
    return ("nan" in lower or "inf" in lower) and bool(_NOT_FINITE.search(lower))


def _is_known(word: str) -> bool:
    return word.lower() in PHASES or _is_metric(word)


@lru_cache(maxsize=8192)
def _is_metric(word: str) -> bool:
    return is_metric_word(word.lower()) if word.isalpha() and word[1:].islower() else is_metric(word)


def _is_reported(line: str, number: re.Match[str], prose_starts: int) -> bool:
    start = number.start()
    before = line[max(0, start - 60) : start].rstrip(" -'\"")
    is_stated = before.endswith((":", "=", " is"))
    last = before.rpartition(" ")[2]
    if _is_metric(last) or (number[1] and is_stated):
        return True
    if start < min(prose_starts, _COUNTER_REACH) and _counts(last):
        return True
    after = _WORD.findall(line, number.end(), number.end() + 30)[:3] if number[1] else []
    return bool(number[1] or is_stated) and any(map(_is_metric, _WORD.findall(before)[-9:] + after))
