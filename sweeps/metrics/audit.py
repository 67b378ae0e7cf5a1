"""How far a run came, and what else in its log bears on whether the objective can be believed."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sweeps.core.values import is_number
from sweeps.metrics.observations import Observation
from sweeps.metrics.vocabulary import (
    BEST_WORDS,
    HELD_OUT,
    PHASES,
    is_better_high,
    is_incidental,
    is_metric,
    is_rate,
    is_setting,
    word_set,
    words,
)

_OUT_OF = re.compile(r"\b(epoch|ep|round|step|iter|iteration|update|episode)s?\W{0,5}(\d+)\]? ?(?:/|of) ?(\d+)\b")
_BAR = re.compile(r"(?m)^(epoch|train|)[a-z]*:? *\d+%\|[^|\n]*\| *([1-9]\d*)/(\d+) .*$(?!\n +$)")  # not erased
_PLANNED = re.compile(r"\b(?:train\w*|run\w*) for (\d+) (epoch|step|iter)")
_LIMIT = re.compile(  # a bare `num_steps` may be those of a sampler or a rollout
    r"(?!.*(?:sched|warm|lr))(?:.*\.)?(?:(?:(?:n|nb|num|max|total|train|training)_?)+(epoch|iter|iteration)s?"
    r"|(epoch|iter|iteration)s|(?:num_)?(?:(?:max|total|train|training)_?)+(?:time)?(step)s?)"
)
_COUNTED = re.compile(r"\b(?:epoch|step|iter\w*)\W{0,5}\d")
_STOPS_EARLY = re.compile(
    r"early[ _-]?(?:stop|exit|terminat)|(?:stop|end|exit|halt|finish)\w* (?:\w+ )?early|patience|plateau|solved"
    r"|(?<!not )converged|(?:\bno|not|n't|without|stopped) (?:\w+ ){0,2}(?:improv|progress|better|gain|decreas)"
    r"|早停|提前|(?:target|goal|threshold|tolerance)[^\n]{0,30}(?:reached|met|hit)|reached[^\n]{0,20}(?:target|goal|threshold)"
)
_BREAKS_OFF = re.compile(
    r"(?m)^.*(?:\w(?:error|exception): |time.?limit|wall.?time|out of time|pre-?empt|abort|interrupt"
    r"|\bsig(?:term|int|nal)\b|segmentation fault|core dumped).*"
)
_RESUMES = re.compile(
    r"\b(?:resum(?:ing|ed)|resume (?:from|training)|restor(?:ing|ed)|continuing from"
    r"|load(?:ing|ed) (?:\w+ )?checkpoint)\b"
)
_DENIES = re.compile(r"\b(?:no|not|none|false|scratch|best|pretrained|shards)\b")
_FOLD = re.compile(r"\b(?:fold|split)\W{0,4}(\d+)\b(?!\.\d)")
_ALIKE = {"accuracy": "acc", "losses": "loss", "error": "err", "rew": "reward", "perplexity": "ppl"}
_QUALIFIERS = {*PHASES, *BEST_WORDS, "console", "avg", "mean", "average", "final", "epoch", "step", "ema"}
_OF_THE_MAIN_RATE = word_set(
    "lr learning rate base init initial max peak current model train training trainer solver optim optimizer opt adam "
    "adamw sgd args params charts console"
)
_MOST_WATCHED = 4


def is_main_rate(name: str) -> bool:
    """`optimizer.lr` is; `backbone_lr` and `min_lr` are not."""
    return is_rate(name) and _OF_THE_MAIN_RATE.issuperset(words(name))


class _Extreme:
    """The highest value so far, and how long new ones took to come."""

    __slots__ = ("longest_wait", "value", "waited")

    def __init__(self) -> None:
        self.value, self.waited, self.longest_wait = -math.inf, 0, 0

    def see(self, value: float) -> None:
        if value > self.value:
            self.value, self.waited, self.longest_wait = value, 0, max(self.longest_wait, self.waited)
        else:
            self.waited += 1


class _Seen:
    __slots__ = ("count", "first", "first_at", "high", "last", "last_at", "low", "moves", "second")

    def __init__(self, first: Observation, at: int) -> None:
        self.first = self.last = first
        self.second: Observation | None = None
        self.first_at = self.last_at = at
        self.count, self.moves = 0, False
        self.high, self.low = _Extreme(), _Extreme()  # the latter of the negated values


class Audit:
    """Keeps a few numbers of each series."""

    def __init__(self) -> None:
        self._series: dict[str, _Seen] = {}
        self._count = 0

    def see(self, observations: Iterable[Observation]) -> None:
        for at, observation in enumerate(observations, self._count):
            seen = self._series.get(observation.series)
            if seen is None:
                seen = self._series[observation.series] = _Seen(observation, at)
            elif not seen.moves:
                seen.moves = observation.value != seen.first.value and math.isfinite(observation.value)
            if seen.second is None and _counter(observation) != _counter(seen.first):
                seen.second = observation
            seen.last, seen.last_at = observation, at
            seen.count += 1
            seen.high.see(observation.value)
            seen.low.see(-observation.value)
            self._count = at + 1

    def findings(self, objective: str | None, head: str, tail: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Fields of Evidence. `head` and `tail` are the two ends of the output, and may overlap."""
        tail = tail.lower().replace("\r", "\n")
        found = self._extent()
        found["announced"] = _announced(found, head.lower(), tail, settings)
        found["stopped_early"] = bool(_STOPS_EARLY.search(_last_words(tail)))
        found["broke_off"] = _broke_off(tail)
        found["waits"], found["rates"] = self._waits(objective), self._rates()
        found["resumed"] = _resumed(head)
        folds = {*_FOLD.findall(head.lower()), *_FOLD.findall(tail)}
        found["folds"] = len(folds) if len(folds) > 1 else 0
        return found | (self._beside(objective) if objective in self._series else {})

    def _extent(self) -> dict[str, Any]:
        for unit in ("epoch", "step"):
            counted = [seen for seen in self._series.values() if _is_finite(getattr(seen.last, unit))]
            if not counted:
                continue
            # A value from before the first counter says nothing of where the counting began.
            ends = ([getattr(one, unit, None) for one in (seen.first, seen.second, seen.last)] for seen in counted)
            starts: list[list[Any]] = [list(filter(_is_finite, counters)) for counters in ends]
            strides = [counters[1] - counters[0] for counters in starts if len(counters) == 3]
            return {
                "unit": unit,
                "first": min(counters[0] for counters in starts),
                "stride": min((stride for stride in strides if stride > 0), default=None),
                "reached": max(counters[-1] for counters in starts),
            }
        return {}

    def _waits(self, objective: str | None) -> dict[str, list[int]]:
        watched = {
            name: seen.high if is_better_high(name) else seen.low
            for name, seen in self._series.items()
            if seen.moves and name != objective and name.partition("/")[0] in HELD_OUT and is_metric(name)
        }
        return {name: [best.waited, best.longest_wait] for name, best in list(watched.items())[:_MOST_WATCHED]}

    def _rates(self) -> list[float]:
        printed = [seen for name, seen in self._series.items() if seen.count > 2 and is_main_rate(name)]
        rates = [rate for seen in printed for rate in (-seen.low.value, seen.high.value) if math.isfinite(rate)]
        return [min(rates), max(rates)] if rates else []

    def _beside(self, objective: Any) -> dict[str, Any]:
        moving = [
            name
            for name, seen in self._series.items()
            if seen.moves and seen.count > 2 and name != objective and not (is_incidental(name) or is_setting(name))
        ]
        stem, own = _stem(objective), self._series[objective]
        namesakes = [name for name in moving if stem and (stem <= _stem(name) or _stem(name) <= stem) and _stem(name)]
        if not moving:
            return {}
        namesake = min(namesakes, key=lambda name: name.partition("/")[0] not in HELD_OUT, default="")
        other = self._series[namesake or moving[0]]
        is_first = own.last_at - other.first_at < (other.last_at - other.first_at) / 10
        return {"moving": moving[0], "namesake": namesake, "scored_first": is_first}


def _counter(observation: Observation) -> float | None:
    return observation.step if observation.epoch is None else observation.epoch


def _is_finite(number: float | None) -> bool:
    return number is not None and math.isfinite(number)


def _stem(series: str) -> set[str]:
    return {_ALIKE.get(word, word) for word in words(series) if word not in _QUALIFIERS and not word.isdigit()}


def _announced(extent: Mapping[str, Any], head: str, tail: str, settings: Mapping[str, Any]) -> list[Any]:
    """Of the limits that it stated, the one that it came closest to: any of them may end a run."""
    limits = list(_limits(extent, head, tail, settings))
    return list(max(limits, key=lambda limit: limit[0] / limit[1])) if limits else []


def _limits(
    extent: Mapping[str, Any], head: str, tail: str, settings: Mapping[str, Any]
) -> Iterator[tuple[float, float, str]]:
    unit, from_zero = extent.get("unit"), extent.get("first") == 0
    counts = [(_unit(word), int(at), int(total)) for word, at, total in _BAR.findall(tail) + _OUT_OF.findall(tail)]
    last = {name: (at, total) for name, at, total in counts}
    if steps := [(at, total) for name, at, total in counts if name == "step" and total]:  # of several loops, perhaps
        last["step"] = max(steps, key=lambda count: count[0] / count[1])
    if unit == "epoch" or "epoch" in last:  # steps may be those of one epoch
        last.pop("step", None)
    for name, (at, total) in last.items():
        if total:
            yield at + (from_zero and name == "epoch" and at < total), total, name
    stated = [(_unit(word), int(total)) for total, word in _PLANNED.findall(head)]
    for key, total in settings.items():
        if is_number(total) and (limit := _LIMIT.fullmatch(key.lower())):
            stated.append((_unit(limit[limit.lastindex or 0]), total))
    stated = [(name, total) for name, total in stated if 0 < total < math.inf]
    if all(name == unit for name, _ in stated):  # a limit in another unit may have been met unseen
        for name, total in stated:
            yield extent["reached"] + (from_zero and name == "epoch"), total, name


def _unit(word: str) -> str:
    return "epoch" if word in ("epoch", "ep", "round") else "step"


def _last_words(tail: str) -> str:
    """From just before the last line that counts. Earlier talk of patience is a setting."""
    lines = [line for line in tail[-6000:].split("\n") if line.strip()]
    counted = [index for index, line in enumerate(lines) if _COUNTED.search(line)]
    start = max(counted[0], counted[-1] - 3) if counted else max(len(lines) - 4, 0)
    return "\n".join(line for line in lines[start:] if not re.search(r"(?:patience|stop\w*)['\"]? ?[=:] ?\S+,", line))


def _broke_off(tail: str) -> str:
    tail = tail[-6000:]
    counted = [found.end() for found in _COUNTED.finditer(tail)]
    said = _BREAKS_OFF.findall(tail[tail.rfind("\n", 0, counted[-1]) + 1 :] if counted else tail)
    return said[-1].strip()[:120] if said else ""


def _resumed(head: str) -> str:
    lowered = head.lower()
    for found in _RESUMES.finditer(lowered):
        start = lowered.rfind("\n", 0, found.start()) + 1
        if not _DENIES.search(line := lowered[start : start + 200].partition("\n")[0]):
            return head[start : start + len(line)].strip()[:120]
    return ""
