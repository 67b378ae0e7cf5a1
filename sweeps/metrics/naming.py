"""Finding among one run's series the one that other runs were scored by, and others that a name may mean."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise

from sweeps.metrics.catalog import SeriesEntry, is_same_label, is_whole_of, match, only_ends_in, split_label
from sweeps.metrics.numbers import is_reprint
from sweeps.metrics.vocabulary import HELD_OUT, is_loss

_PLACE = re.compile(r"/(console|file\d+)$")


def without_place(series: str) -> str:
    return _PLACE.sub("", series)


def counterpart(series: str, names: Collection[str]) -> str | None:
    """`series` itself, else its name among other sources: a lone log's `loss` is `loss/console` beside files."""
    if series in names:
        return series
    return next((name for name in names if without_place(name) == without_place(series)), None)


def entries_named(names: Iterable[str]) -> list[SeriesEntry]:
    """For series whose names are all that is left of them."""
    plain = {name: without_place(name) for name in names}
    return [SeriesEntry(name, *split_label(own), "", "", place=name[len(own) :]) for name, own in plain.items()]


def match_names(metric: str, names: Iterable[str]) -> list[str]:
    return match(metric, entries_named(names))


def other_readings(
    metric: str, name: str, entries: Iterable[SeriesEntry], series: Mapping[str, Sequence[float]]
) -> list[str]:
    """Warnings that the user may have meant something else by `metric` than the series `name`."""
    known = {entry.name: entry for entry in entries if entry.name in series}
    if name not in known:
        return []
    own, values, warnings = known[name], series[name], []
    is_spelt_out = bool(own.part or own.namesake) and metric.lower() in (own.name, own.local_name)

    def is_another_reading(other: SeriesEntry) -> bool:
        if other is own or other.is_record or other.place != own.place or not is_whole_of(other.label, own.label):
            return False
        if _gives_way(other, own, known):
            return False
        theirs = series[other.name]
        if len(values) == 1 < len(theirs):  # then its own is a summary, or a stray line
            return other.phase == own.phase or own.phase is None or (own.phase, other.phase) == ("train", None)
        if (other.phase, other.label) != (own.phase, own.label):
            return False
        is_alike = other.is_later_stage or (bool(other.namesake or own.namesake) and other.part == own.part)
        return is_alike and (len(theirs) > len(values) or not _agree(theirs[-1], values[-1]))

    def was_passed_over(other: SeriesEntry) -> bool:
        """Training batches that have the very label, where the name went to a summary with another."""
        is_of_batches = other.part in ("batch", "bar") and other.phase not in HELD_OUT and other.is_printed_as(metric)
        is_other_label = not is_same_label(own.label, other.label) and is_whole_of(own.label, other.label)
        return is_of_batches and is_other_label and not own.part and own.phase not in HELD_OUT

    others = [other.name for other in known.values() if is_another_reading(other) or was_passed_over(other)]
    if not is_spelt_out and others:
        warnings.append(
            f"{metric!r} is taken for {name}, but may mean {' or '.join(others[:3])}. "
            "`sweep scrape LOG` shows the lines of each; name the one that you mean"
        )
    elif not is_spelt_out and len(values) == 1 and _trains_after(own, list(known.values()), series):
        warnings.append(f"{metric!r} is taken for {name}, whose only value was printed before training")
    if not is_spelt_out and own.is_of_held_out_batches and not own.label.endswith("_avg"):
        warnings.append(f"{metric!r} is taken for {name}, whose last value may be one batch's, not the whole set's")
    rivals = (
        one.name
        for one in known.values()
        if one.phase != "train" and not one.is_record and is_same_label(one.label, own.label)
    )
    if own.is_record and not is_spelt_out and (rival := next(rivals, None)):
        warnings.append(f"{metric!r} is taken for {name}, which is a best-so-far, but may mean {rival}")
    if own.phase in HELD_OUT and _has_placeholders(values):
        warnings.append(f"{metric!r} is taken for {name}, which is often exactly 0: perhaps where it was not measured")
    if own.has_encore and len(values) > 1 and values[-1] != values[-2]:
        warnings.append(
            f"{metric!r} is taken for {name}, which came once more after its last epoch or step. "
            "That value may be of another checkpoint or other data"
        )
    if only_ends_in(own, split_label(metric)[1]) and not own.is_printed_as(metric):
        warnings.append(f"{metric!r} is taken for {name}, whose label only ends in those words")
    if not own.label and split_label(metric)[1] == "loss" and not own.part:
        warnings.append(f"{metric!r} is taken for {name}, whose lines do not say what they measure")
    if split_label(metric)[0] == "train" and not own.phase and not is_loss(own.label):
        warnings.append(f"{metric!r} is taken for {name}, whose lines do not say that they are of training")
    return warnings


def _has_placeholders(values: Sequence[float]) -> bool:
    """Whether it falls back to 0 after each of several values. The last epoch may be measured out of turn."""
    measured = [index for index, value in enumerate(values[:-1]) if value]
    return len(measured) > 1 and all(later - one > 1 for one, later in pairwise(measured))


def _agree(one: float, other: float) -> bool:
    """But for the digits that were printed."""
    is_rounded = any(round(a, digits) == b != 0 for a, b in ((one, other), (other, one)) for digits in (3, 4))
    return is_rounded or is_reprint(one, other) or is_reprint(other, one) or math.isclose(one, other, rel_tol=1e-3)


def _gives_way(other: SeriesEntry, own: SeriesEntry, known: Collection[str]) -> bool:
    """Whether it is plainly the lesser of the two: a first check, a line about saving, or the other's batches."""
    if own.is_counted and (other.is_early or (other.is_of_saving and not own.is_of_saving)):
        return True
    return bool(own.phase) and (other.summary == own.name or (other.is_of_a_meter and other.average in known))


def _trains_after(own: SeriesEntry, entries: list[SeriesEntry], series: Mapping[str, Sequence[float]]) -> bool:
    """Whether every curve of its source began later. `entries` are in the order of their first values."""
    curves = [
        index
        for index, one in enumerate(entries)
        if (one.source, one.place) == (own.source, own.place) and one.is_counted and len(series[one.name]) > 2
    ]
    return bool(curves) and curves[0] > entries.index(own)


def contenders(recorded: str, matches: Sequence[str]) -> tuple[str, ...]:
    """The series that a sweep has been scoring, and those of a run's `matches` that the user may have meant instead.

    The first trial may have ended well before its test phase. A stray line of the same phase is no reason to stop.
    """
    if counterpart(recorded, matches) or any(_is_namesake(recorded, name) for name in matches):
        matches = [name for name in matches if split_label(name)[0] != split_label(recorded)[0]]
    return (recorded, *matches)


def _is_namesake(recorded: str, name: str) -> bool:
    """Which of two kinds of line a name means may show only in a longer run, and a sweep must not change over."""
    own, other = (without_place(one).replace("_avg", "") + "/" for one in (recorded, name))
    if own.startswith(other):
        return own[len(other) :] not in ("batch/", "bar/")
    if is_whole_of(without_place(name), re.sub(r"/(?:batch|bar|best)/$", "", own)):
        return True
    return other.startswith(own) or is_same_label(own[:-1], other[:-1].removesuffix("/batch").removesuffix("/bar"))
