"""Generated text, whose every line is a new kind. It is cut out before the slow analysis sees it."""

import re
from functools import lru_cache

from sweeps.metrics.health import may_have_sign, sign_in
from sweeps.metrics.log_parser.skeleton import OPAQUE
from sweeps.metrics.vocabulary import PHASES, counter_kind, is_metric

_PROSE = re.compile(r" (?:[^\s\d:=|]{1,30} ){4}|[\u4e00-\u9fff，。]{12}")
_QUOTED = re.compile(r'(?<=": ")(?:[^"\\]|\\.){24,}(?=")')
_NUMBER = re.compile(r"\d[\d,]*(\.\d|[eE]-\d| ?[%/])?\S*")
_NOT_FINITE = re.compile(r"\b(?:nan|inf)\b")
_WORD = re.compile(r"[^\W\d][\w@/-]*")
_TEXT_STARTS = re.compile(r"[:>|：] *(?=[^\s\d:>|.-])")
_HEADING_WORDS = 8
_COUNTER_REACH = 80  # further on, `step 2` is part of the text

_counts = lru_cache(maxsize=8192)(counter_kind)


def without_prose(line: str) -> str:
    """The line up to where its text starts. One that may report something in or after its text stays whole."""
    if may_have_sign(line) and sign_in(line):
        return line
    if '": "' in line:
        line = _QUOTED.sub(OPAQUE, line)
    prose = _PROSE.search(line)
    numbers = list(_NUMBER.finditer(line))
    if not numbers:
        is_heading = line.count(" ") < _HEADING_WORDS + 4 or "  " in line
        is_known = (is_heading or _NOT_FINITE.search(line.lower())) and any(map(_is_known, _WORD.findall(line)))
        return line if is_known or (not prose and line.lstrip()[:1] in "{}[]|") else OPAQUE
    if not prose:
        return line
    end = next((number.end() for number in reversed(numbers) if _is_reported(line, number, prose.start())), 0)
    if end > prose.start() + 1:
        return line
    if not end:
        return OPAQUE
    text = _TEXT_STARTS.search(line, end - 1, prose.start() + 2)
    end = text.end() if text else max(number.end() for number in numbers if number.end() <= prose.start() + 1)
    return f"{line[:end]} {OPAQUE}"


def _is_known(word: str) -> bool:
    return word.lower() in PHASES or is_metric(word)


def _is_reported(line: str, number: re.Match[str], prose_starts: int) -> bool:
    start = number.start()
    before = line[max(0, start - 60) : start]
    is_stated = before.rstrip(" -'\"").endswith((":", "="))
    if number[1] and is_stated:
        return True
    near = _WORD.findall(before)[-9 if number[1] or is_stated else -1 :]
    if near and start < min(prose_starts, _COUNTER_REACH) and _counts(near[-1]):
        return True
    after = _WORD.findall(line, number.end(), number.end() + 30)[:3] if number[1] else []
    return any(map(is_metric, near + after))
