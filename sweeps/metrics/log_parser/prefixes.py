"""What loggers, launchers and schedulers put before a message."""

import re
from typing import NamedTuple

from sweeps.metrics.log_parser import toolkits
from sweeps.metrics.log_parser.skeleton import ANY, DECIMAL, MARK, MARKS, STAMP, WHOLE
from sweeps.metrics.vocabulary import HELD_OUT, PHASES, is_counter_word, is_metric, phase_in, words

_RANK = re.compile(rf"\s*\[(?i:rank|default|gpu|worker|proc)[ _:=]*(\d+|{WHOLE})(?:/{WHOLE})?\]:?")
_ANCHOR = re.compile(
    rf"{STAMP}+|\b(?:INFO|DEBUG|WARNING|WARN|ERROR|CRITICAL|NOTICE|SUCCESS)\b(?![:= ]*{DECIMAL}(?!\S*\]))"
    r"|\[(?i:info|debug)\s*\]"
    rf"|[\w./-]+\.(?:py|cc|cpp|cu|h|hpp|go|lua)(?::[\w<>]+)?(?:[:,(\[ ]+(?:line:? ?)?{WHOLE}\)?)"
    rf"|\(\w+:{WHOLE}\)(?= [A-Z]{{4}})"
    rf"|[\w.]+:[\w<>]+:{WHOLE}(?= - )|(?<={STAMP} )(?!(?i:epoch|step|iter|batch))\w+:{WHOLE}(?=\] )"
)
_LOGGER = re.compile(
    rf"[\s\]:|,-]*\[?(?:[A-Za-z_]\w+(?:\.[A-Za-z_]\w*)+|root|main|__main__|tensorflow|absl|MainThread|MainProcess)"
    rf"(?::{WHOLE})?(?=\]|:(?! *{ANY})| +(?:[-|]|>>) | +: (?!\S+\s*$))"
)
_DEFAULT_FORMAT = re.compile(r"(?:INFO|DEBUG|WARNING):([A-Za-z_]\w*):(?![\s\U000f0000-\U0010ffff])")  # of `logging`
_SEPARATOR = re.compile(r"[\])]*(?: *(?:-(?!-):?|\||:|>>)(?=\s|\w|\[))? ?")
_MESSAGE = re.compile(rf"[{{=]|{DECIMAL}|{WHOLE}\]? */|%\||[^\s{MARKS}]{{60}}")
_REACH = 70  # characters between two parts of one prefix


class Prefix(NamedTuple):
    end: int
    rank: str | None  # a mark, or digits
    phase: str | None


def find_prefix(stamped: str) -> Prefix:
    """`stamped` is a skeleton whose timestamps are masked."""
    end, rank, phase = 0, None, None
    while True:
        if found := _RANK.match(stamped, end) or toolkits.find("rank", stamped, end):
            rank = rank or next(filter(None, found.groups()), None)
        elif found := toolkits.find("prefix", stamped, end):
            pass
        elif not end and (found := _DEFAULT_FORMAT.match(stamped)) and not _is_a_label(found[1]):
            phase = phase_in(found[1])
        elif (found := _ANCHOR.search(stamped, end, end + 3 * _REACH)) and _is_padding(
            stamped[end : found.start()], end
        ):
            phase = phase or _phase(stamped[end : found.start()], end)
        elif not (end and (found := _LOGGER.match(stamped, end))):
            break
        end = found.end()
    if end and (separator := _SEPARATOR.match(stamped, end)):
        end = separator.end()
    return Prefix(end, rank, phase)


def _is_a_label(text: str) -> bool:
    return any(is_counter_word(word) or is_metric(word) for word in words(text))


def _is_padding(text: str, position: int) -> bool:
    """Whether this text, which comes before a timestamp or a level, is no part of the message."""
    if len(text) > _REACH or _MESSAGE.search(text) or len(text.split()) > 6:
        return False
    if MARK.search(text):
        return position > 0 and not _is_a_label(text)
    return not re.search(r"\w ?: $", text) or position == 0


def _phase(text: str, position: int) -> str | None:
    """A logger called `train` prints every phase; one called `valid` prints only its own."""
    if any(word not in PHASES for word in words(text)):
        return None
    phase = phase_in(text)
    return phase if phase in HELD_OUT or (position == 0 and ":" not in text) else None
