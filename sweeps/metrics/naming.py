"""Finding, among one run's series, the one that other runs were scored by."""

import re
from collections.abc import Collection, Iterable, Sequence

from sweeps.metrics.catalog import SeriesEntry, match, split_label

_PLACE = re.compile(r"/(console|file\d+)$")


def without_place(series: str) -> str:
    return _PLACE.sub("", series)


def counterpart(series: str, names: Collection[str]) -> str | None:
    """`series` itself, else its name among other sources: a lone log's `loss` is `loss/console` beside files."""
    if series in names:
        return series
    return next((name for name in names if without_place(name) == without_place(series)), None)


def match_names(metric: str, names: Iterable[str]) -> list[str]:
    """The series that `metric` means, where their names are all that is left of them."""
    plain = {name: without_place(name) for name in names}
    return match(
        metric, (SeriesEntry(name, *split_label(own), "", "", place=name[len(own) :]) for name, own in plain.items())
    )


def contenders(recorded: str, matches: Sequence[str]) -> tuple[str, ...]:
    """The series that a sweep has been scoring, and those of a run's `matches` that the user may have meant instead.

    The first trial may have ended well before its test phase. A stray line of the same phase is no reason to stop.
    """
    if counterpart(recorded, matches):
        matches = [name for name in matches if split_label(name)[0] != split_label(recorded)[0]]
    return (recorded, *matches)
