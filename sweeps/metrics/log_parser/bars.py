"""Recognises progress bars, and takes them out of a line."""

import re
from typing import NamedTuple

from sweeps.metrics.log_parser.skeleton import ANY, MARK, MARKS, STAMP, WHOLE, slot
from sweeps.metrics.vocabulary import counter_kind, words

_RATE = rf"(?:{ANY}|\?) ?[kMG]? ?(?:\w+/s\b|s/\w+)"
_TIMES = rf"\[(?:{STAMP}|{WHOLE}:{WHOLE})[^,\]]*(?:, *{_RATE})?(?P<postfix>(?:[^\[\]]|\[[^\[\]]*\])*)(?:\]|$)"
TQDM = re.compile(rf"(?:{ANY}% ?(?:\|[^|]*\|)? *|\|[^|\w]*\| *)(?P<at>{ANY})[kMG]?/(?P<of>{ANY}|\?)[kMG]? {_TIMES}")
_ENDLESS = re.compile(rf"(?P<at>{WHOLE})(?P<of>)[a-z]{{2,8}} {_TIMES}")
_GARBLED = rf"[^\x00-\x3e\x40-\x7f{MARKS}]"  # of a bar that went through another code page
_DRAWN = re.compile(
    rf"\[(?! *{WHOLE})[=>.#* -]{{4,}}(?P<inside>{WHOLE}/{WHOLE})?[=>.#* -]*\]"
    r"|\|[#=>█▉▊▋▌▍▎▏░▒▓ .-]{8,}\|(?<!-{8}\|)"
    r"|[━╸╺█▉▊▋▌▍▎▏░▒▓■□][━─╸╺█▉▊▋▌▍▎▏░▒▓■□]{4,}|(?<=% )─{5,}"
    rf"|(?<=[%{MARKS}] )(?={_GARBLED}{{0,12}}?(?P<unit>{_GARBLED}{{1,3}})(?P=unit){{3}}){_GARBLED}+"
)
_FRACTION = re.compile(rf"(?P<at>{WHOLE}) ?/ ?(?P<of>{WHOLE}|Unknown)")
_SUMMARY = re.compile(rf"\s*(?P<at>{WHOLE})/(?P<of>{WHOLE}|Unknown)(?= - {ANY}s - |\s*$)")
_CLUTTER = re.compile(rf"(?<![:=] )(?<![:=])(?:{_RATE}|{ANY}m?s {ANY}[mµu]?s/\w+|{ANY}[mµu]s/\w+)")
_PERCENT = re.compile(rf"(?P<at>{ANY}) ?% *$")


class Bar(NamedTuple):
    title: str  # what stands before the bar
    text: str  # the line without the bar
    at: int  # slots
    of: int | None  # None: unknown; -1: a hundred
    is_summary: bool  # `50/50 [====] - loss: 0.3`: its last drawing sums up the epoch

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(word for word in words(self.title) if not word.isdigit())


def _bar(title: str, rest: str, position: re.Match[str], is_summary: bool = False) -> Bar:
    total = position.groupdict().get("of")
    of = -1 if total is None else slot(total) if MARK.match(total) else None
    return Bar(title, f"{title} | {rest}", slot(position["at"]), of, is_summary)


def find_bar(text: str) -> Bar | None:
    if STAMP in text and (found := TQDM.search(text) or _ENDLESS.search(text)):
        return _bar(text[: found.start()], f"{found['postfix']} | {text[found.end() :]}", found)
    drawn = _DRAWN.search(text)
    if not drawn:
        found = _SUMMARY.match(text)
        return _bar("", _CLUTTER.sub("", text[found.end() :]), found, True) if found and " - " in text else None
    title, rest = text[: drawn.start()], _CLUTTER.sub("", _DRAWN.sub(" ", text[drawn.end() :]))
    if drawn["inside"] and (found := _FRACTION.match(drawn["inside"])):
        return _bar(title, rest, found)
    if found := _SUMMARY.match(title):
        return _bar("", rest, found, True)
    percent = _PERCENT.search(title)
    title = title[: percent.start()] if percent else title
    for found in _FRACTION.finditer(rest):
        if not words(rest[: found.start()]) or not rest[found.end() :].strip():
            return _bar(title, rest[: found.start()] + " | " + rest[found.end() :], found)
    for found in reversed(list(_FRACTION.finditer(title))):
        if counter_kind(title[: found.start()]) != "epoch":
            return _bar(f"{title[: found.start()]} | {title[found.end() :]}", rest, found)
    if percent := percent or re.match(rf" *(?P<at>{ANY}) ?%", rest):
        return _bar(title, rest if percent.re is _PERCENT else rest[percent.end() :], percent)
    return None
