"""Reads dicts, JSON objects and anything else that is a list of keys and values."""

import re
from collections.abc import Iterable, Iterator

from sweeps.metrics.log_parser.sentences import LIST, TAIL, read_sentence
from sweeps.metrics.log_parser.skeleton import ANY, MARK, is_decimal, slot
from sweeps.metrics.log_parser.statement import Statement
from sweeps.metrics.vocabulary import HELD_OUT, PHASES, counter_kind, is_metric, phase_in, word_set, words

MAPPING_START = re.compile(r"""\{\s*u?["'][^"']{1,200}["']\s*[:=]|\[\(u?'[^']{1,200}',""")
_TOKEN = re.compile(r"""u?"((?:[^"\\]|\\.)*)"|u?'([^']*)'|([{}\[\]():,=])|([^\s{}\[\]():,='"][^{}\[\]():,='"]*)""")
_TUPLE = re.compile(r"""\((u?'[^']{1,200}'),([^()]*)\)""")
_SINGLE = re.compile(rf"\[\s*({ANY})\s*\]")
_LISTED = re.compile(rf"(?<=['\"]:) *(?:array\()?\[ *({LIST.pattern})(?:(?:, dtype=\w+)?\))?")
_NAME_KEYS = {"metric", "name", "tag", "key", "metric_name"}
_GROUP_KEYS = {"dataset", "task", "event", "type", "split", "mode", "phase", "stage", "set", "prefix", "subset"}
_WRAPPERS = word_set("metrics metric data results result stats logs metadata values value scalars")
_STAMP_KEYS = {"timestamp", "time_ms", "ts", "lineno", "pid", "wall_time", "date", "v_num", "eta"}


def read_mapping(text: str, start: int, into: Statement) -> None:
    read_sentence(text[:start], into)
    body = _SINGLE.sub(r"\1", text[start:])
    body = _LISTED.sub(lambda found: f' "[{" ".join(MARK.findall(found[1]))}]"', body)
    if body.startswith("["):
        body = "{" + _TUPLE.sub(r"\1:\2", body[1:]).replace("]", "}")
    end = body.rfind("}") + 1 or len(body)
    read_pairs(list(_flatten(body[:end])), into)
    if MARK.search(body, end):
        read_sentence(body[end:], into)


def _flatten(text: str) -> Iterator[tuple[str, str]]:
    """Each scalar under its keys, joined by slashes. Lists are skipped, unless they are quoted."""
    path: list[str | None] = []  # None stands for a list
    key = last = None
    for token in _TOKEN.finditer(text):
        sign = token[3]
        if not sign:
            last = (token[1] or token[2] or token[4] or "").strip()
            if key is not None and None not in path and not text.startswith("(", token.end()):
                yield "/".join(filter(None, [*path, key])), last
                key = None
        elif sign in ":=":
            key = last
        elif sign == ",":
            key = None
        elif sign in "{[(":
            path.append(None if sign != "{" else "" if key in _WRAPPERS else key or "")
            key = None
        elif path:
            path.pop()


def read_pairs(pairs: Iterable[tuple[str, str]], into: Statement) -> None:
    """Keys are labels as they stand. A value counts if it is one number, or a metric's short list."""
    into.keyed = True
    numbers, lists, name = [], [], None
    for key, value in pairs:
        tail = TAIL.fullmatch(value, 1) if MARK.match(value) else None
        plain = key.rpartition("/")[2].lower()
        if tail:
            numbers.append((key, plain, value[0], tail))
        elif value[:1] == "[" and LIST.fullmatch(value[1:].lstrip()) and (is_metric(key) or phase_in(key) in HELD_OUT):
            lists.append((key, MARK.findall(value)))
        elif plain in _NAME_KEYS and name is None:
            name = value
        elif plain.lstrip("_") in _GROUP_KEYS or value.lower() in PHASES:
            into.note(value)
    is_long_form = name is not None and any(plain == "value" for _, plain, _, _ in numbers)
    if name and not is_long_form and (phase_in(name) or is_metric(name)):
        into.note(name)
    for key, plain, mark, tail in numbers:
        kind = None if tail["unit"] or is_metric(key) else counter_kind(plain)
        if kind and (kind == "epoch" or not is_decimal(mark) or plain.endswith("step")):
            into.count(kind, mark, tail["total"] if MARK.match(tail["total"] or "") else None)
            into.phase = into.phase or (phase_in(plain) if len(words(plain)) == 2 else None)
        elif plain in ("rank", "global_rank") and not is_decimal(mark):
            into.rank = slot(mark)
        elif plain not in _STAMP_KEYS and words(key) and (is_decimal(mark) or not tail["total"]):
            label = name if name and is_long_form and plain == "value" else key
            into.add(label, label, mark, (tail["unit"] or "").strip() or None)
    for key, marks in lists:
        into.add_list(key, key, marks)
