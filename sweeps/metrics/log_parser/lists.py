"""Several labels, then as many numbers: `loss, acc: 0.3 0.9`."""

import re

from sweeps.metrics.log_parser.skeleton import ANY, DECIMAL, MARK, MARKS
from sweeps.metrics.vocabulary import counter_kind, is_metric, phase_in

_BRACKETED = re.compile(rf"[\[(]([^\[\]():=]{{3,120}})[\])] *[:=] *[\[(]((?:{ANY}%?,? *){{2,}})[\])]")
_NUMBERS = re.compile(rf"(?<=\w)(?: *[:=] *| +)[\[(]?({ANY}%?(?:(?:, *| +){ANY}%?){{1,19}})[\])]?(?= *(?:$|[|;,]))")
_NAMES = re.compile(rf"[^:=|;\[\](){MARKS}]*$")
_BETWEEN_NAMES = re.compile(r",? and | & |[,/]")
_REACH = 160


def pair_up(text: str) -> str:
    """Puts each number beside its label, where the first would otherwise go to the last label."""
    text = _BRACKETED.sub(lambda found: _paired(found[1].split(","), found[2]) or found[0], text)
    for found in reversed(list(_NUMBERS.finditer(text))):
        before = _NAMES.search(text, max(0, found.start() - _REACH), found.start())
        assert before
        listed = before[0].lstrip(" ,-")
        names = _BETWEEN_NAMES.split(listed) if _BETWEEN_NAMES.search(listed) else listed.split()
        is_plain = all(is_metric(name) or counter_kind(name) or phase_in(name) for name in names)
        if not re.search(DECIMAL, found[1]) or not any(map(is_metric, names)):
            continue
        if not _BETWEEN_NAMES.search(listed) and not all(is_metric(name) or counter_kind(name) for name in names):
            continue  # `test loss` is one label
        if ("/" not in listed or (is_plain and _are_alike(names))) and (paired := _paired(names, found[1])):
            text = text[: before.start()] + paired + text[found.end() :]
    return text


def _are_alike(names: list[str]) -> bool:
    """`loss/acc` and `train/test acc` are two names; `train/loss` is one."""
    return all(map(is_metric, names)) or all(map(phase_in, names))


def _paired(names: list[str], numbers: str) -> str | None:
    marks = re.findall(rf"{MARK.pattern}%?", numbers)
    if len(names) != len(marks):
        return None
    shared = names[-1].split()[1:]  # `train, test acc`
    names = [" ".join([name, *shared]) if phase_in(name) and name.strip().isalpha() else name for name in names]
    return "".join(f"| {name.strip()}: {mark} " for name, mark in zip(names, marks, strict=True)) + "|"
