"""The settings that a trainer echoes: `Namespace(...)`, dicts, flags and blocks of keys and values."""

import re
from collections.abc import Iterator
from typing import Any

from sweeps.metrics.numbers import parse_number
from sweeps.metrics.vocabulary import STOP_WORDS, is_rate, is_setting, word_set, words

ANNOUNCEMENT = re.compile(
    r"(?i)(?:\b|_)(?:\w*config(?:s|uration)?|cfg|\w*args|\w*arguments|hyper[- _]?param\w*|hparams|options?|opts?"
    r"|settings|flags|namespace|param(?:eter)?s)(?:\b|_)|参数|配置"
)
_KEY = re.compile(
    r"""(?:(?P<quote>["'])(?P<quoted>[\w./ -]{1,80})(?P=quote)|(?<![\w./-])(?:--)?(?P<bare>[^\W\d][\w./-]{0,79}))"""
    r"""(?:\s*[:=：](?![/\\=])| \.{3,})\s*|(?P<close>[})])|--(?P<flag>[A-Za-z][\w.-]*) +(?!--)"""
)
_OPENING = re.compile(r"(?:[A-Za-z][\w.]*\()?\{|[A-Za-z][\w.]*\((?=\w+=)")
_VALUE = re.compile(
    r"""u?'[^']*'|"(?:[^"\\]|\\.)*"|\[(?:[^\[\]]|\[[^\[\]]*\])*\]|[\w.]*\([^()]*\)|<[^<>]*>"""
    r"""|\d{1,3}(?:,\d{3})+(?!\d)|[^\s,;|})]+"""
)
_SPACED = re.compile(r"[\s:>*|│-]*([^\W\d][\w./-]*)[ \t|│]+(\S+|\[.*\]|\{.*\})[\s|│]*")
_WORDS_BEFORE = re.compile(r"(?:^|[,;|(\t]|\s\s)[\s>*-]*((?:[^\W\d]+ ){1,3})$")
_PREAMBLE = re.compile(r"(?i)^.*\b(?:with|using|and|for|at|set|setting|got) ")
_COMMENT = re.compile(r"\s*# [^#]*$")
_ARGUMENT = re.compile(r" +(?:\w+=|dict\(|['\"]\w+['\"]: ).*[,)]\s*$")
_SPOKEN = re.compile(
    r"(?i)(?:^\W*|[,;(] ?|\b(?:with|using|use|and|at|setting|set|an?|the) )"
    r"(?=((?:[a-z][a-z_-]* ){0,2}?[a-z][a-z_]*)(?: of| is| (?:is )?(?:set )?to| ?[:=])? "
    r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)\.*(?:,? |,?$|[;)]))"
)
_CONNECTIVES = STOP_WORDS | word_set("with using use setting set from")
_TUNED = word_set("size momentum decay dropout seed smoothing temperature epochs steps layers")
_LONG_CONFIG = 5
_LITERALS = {"true": True, "false": False, "none": None, "null": None}


def literal(text: str) -> Any:
    text = text.strip()
    if re.fullmatch(r"""u?'.*'|".*\"""", text):
        return text.removeprefix("u")[1:-1]
    if text.lower() in _LITERALS:
        return _LITERALS[text.lower()]
    if text[:1] in "[(" and text[-1:] in "])" and not re.search(r"[\[({]", text[1:]):
        return [literal(item) for item in text[1:-1].split(",") if item.strip()]
    number = None if "%" in text else parse_number(text.removesuffix("."))
    if number is None:
        return text
    return int(text.replace(",", "")) if re.fullmatch(r"[-+]?[\d,]{1,30}", text) else number


def _pairs(line: str) -> Iterator[tuple[str, Any]]:
    path: list[str] = []
    position = 0
    while found := _KEY.search(line, position):
        before, position = line[position : found.start()], found.end()
        if found["close"]:
            del path[-1:]
            continue
        key = found["quoted"] or found["bare"] or found["flag"]
        if found["bare"] and "_" not in key and (phrase := _WORDS_BEFORE.search(before[-60:])):
            key = _PREAMBLE.sub("", phrase[1]) + key
        if opening := _OPENING.match(line, position):
            path.append("" if not path and ANNOUNCEMENT.search(key) else key)
            position = opening.end()
        elif (value := _VALUE.match(line, position)) and not _is_a_key(line, value):
            position = value.end()
            yield ".".join(filter(None, [*path, key])), literal(value[0])


def spoken(line: str) -> Iterator[tuple[str, Any]]:
    """`with a learning rate of 0.1 and momentum 0.9`. Any word may precede a number, so only usual ones count."""
    for name, value in _SPOKEN.findall(line[:500]):
        said = words(name)
        is_usual = is_rate(" ".join(said[-2:])) if said[-1] in ("lr", "rate") else said[-1] in _TUNED
        if (
            (is_usual or said == ("dropout", "rate"))
            and said != ("size",)
            and not ("_" in name and " " in name)
            and _CONNECTIVES.isdisjoint(said)
        ):
            yield name, literal(value)


def _is_a_key(line: str, value: re.Match[str]) -> bool:
    """In `Overriding: lr = 0.1`, `lr` is not the value of `Overriding`."""
    is_spaced = line[value.start() - 1].isspace()
    return is_spaced and bool(
        re.match(r"[^\W\d][\w.]*(?: [a-z]+)? ?[:=](?![/\\])", line[value.start() : value.end() + 20])
    )


class LoggedSettings:
    """Keeps track of indentation, so that a nested block gives dotted keys."""

    def __init__(self) -> None:
        self.announced = False  # a heading such as `Arguments:` opened the current block
        self.in_block = False  # the line before was a setting
        self._parents: list[tuple[int, str]] = []
        self._run = 0  # settings since the last line that was neither one nor indented

    def goes_on(self, line: str) -> bool:
        """Whether the line is a comment or a nested part of a long config, whatever it sounds like."""
        if self._run < _LONG_CONFIG:
            return False
        return bool(_COMMENT.match(line) or (line[:1] == " " and (self._parents or _ARGUMENT.match(line))))

    def interrupt(self) -> None:
        self.announced = self.in_block = False
        self._parents, self._run = [], 0

    def read(self, line: str) -> dict[str, Any]:
        if self._run and _COMMENT.match(line):
            return {}
        indent = len(line) - len(line.lstrip())
        self._parents = [parent for parent in self._parents if parent[0] < indent]
        if parent := re.fullmatch(r"\s*([\w.-]+) ?:\s*", line):
            if not ANNOUNCEMENT.search(parent[1]) or indent:
                self._parents.append((indent, parent[1]))
            return {}
        spaced = _SPACED.fullmatch(line)
        if (
            spaced
            and not re.search(r"^[:=]|^[^{]*=", spaced[2])
            and (self.announced or "_" in spaced[1] or is_setting(spaced[1]))
        ):
            found = {spaced[1]: literal(spaced[2])}
        else:
            found = dict(_pairs(line))
        if "value" in found and (name := found.get("key") or found.get("name")):
            found = {str(name): found["value"]}
        self.in_block = bool(found)
        self._run = self._run + bool(found) if found or indent or not line[:1].isalpha() or "=" in line else 0
        parents = "".join(f"{name}." for _, name in self._parents)
        return {parents + key: value for key, value in found.items()}
