"""Settles which series the objective means, and gives each trial its curve and value of that series alone."""

import re
from collections.abc import Callable

from sweeps.core.events import Finished, Progress
from sweeps.core.trial import TrialRecord
from sweeps.metrics.naming import contenders, counterpart
from sweeps.metrics.scoring import score_trial
from sweeps.store import Writer


class Scorer:
    def __init__(self, writer: Writer, warn: Callable[[str], None]) -> None:
        self._writer = writer
        self._warn = warn
        self.outdated: set[int] = set()  # trials whose jobs were told of other metrics
        self._followed: dict[int, str] = {}  # the series of each running trial's curve
        unwatched = (one for one in writer.records if one.evidence.files is None and one.kind != "imported")
        self._first_release = {name for record in unwatched for name in record.metrics}

    @property
    def kept_apart(self) -> tuple[str, ...]:
        """The first release scored a run's first stage alone. Its sweeps go on so, to keep trials comparable."""
        return tuple({f"{self.series}/2"} & self._first_release)

    @property
    def series(self) -> str | None:
        """None until a trial of the sweep as it is now has shown which it is."""
        return None if self._writer.series_is_provisional else self._writer.series

    def follow(self, record: TrialRecord, event: Progress) -> bool:
        """Returns whether the trial's curve took the points."""
        if self.series not in (None, event.series):
            return False
        if self._followed.setdefault(event.number, event.series) != event.series:
            self._followed[event.number] = event.series
            self._void_curve(record)
        replaced = record.extend_curve(event.points)
        self._writer.extend_curve(
            record, event.points, [point for point in replaced if point.position > record.curve[-1].position]
        )
        return True

    def finish(self, record: TrialRecord, event: Finished) -> None:
        """A trial in which the objective is ambiguous gets `rivals`."""
        followed = self._followed.pop(event.number, None)
        if event.outcome in ("complete", "no_metric"):
            matches = self._candidates(event)
            if len(matches) > 1:
                record.outcome, record.rivals = "no_metric", list(matches)
                record.cause = f"{self._writer.sweep.objective.metric!r} matches several series"
            elif matches:
                self._score(record, event, matches[0])
                return
            elif event.matches:
                record.outcome = "no_metric"
                record.cause = f"it has no series {self.series!r}, which the other trials score"
        if self.series and followed not in (None, self.series):
            self._void_curve(record)

    def _candidates(self, event: Finished) -> tuple[str, ...]:
        """The worker's matches, in the light of a series that may have been recorded since the trial started."""
        recorded, matches = self._writer.series, event.matches
        if recorded is None or not matches:
            return matches
        if self.series is not None:
            return contenders(recorded, matches) if recorded in (*matches, *event.metrics) else ()
        return contenders(counterpart(recorded, matches) or counterpart(recorded, event.metrics) or recorded, matches)

    def _score(self, record: TrialRecord, event: Finished, series: str) -> None:
        record.value = event.value
        sweep = self._writer.sweep
        # The worker did not know which series to score, or a reload has since asked for more metrics.
        if event.matches != (series,) or record.number in self.outdated:
            self._void_curve(record)
            score_trial(
                record, self._writer.stored().observations(record), (sweep.objective, *sweep.other_metrics), series
            )
            self._writer.extend_curve(record, record.curve)
        if self.series is None and record.outcome == "complete":
            self._writer.pin_series(series)
            self._warn_of_duplicates(series, record)

    def _warn_of_duplicates(self, series: str, record: TrialRecord) -> None:
        if duplicates := [name for name in record.metrics if re.fullmatch(rf"{re.escape(series)}/\d+", name)]:
            self._warn(
                f"the sweep scores {series}, but other lines with that label were read as {', '.join(duplicates)}. "
                f"`sweep scrape {self._writer.stored().log_path(record)}` shows which is which."
            )

    def _void_curve(self, record: TrialRecord) -> None:
        self._writer.extend_curve(record, (), stale=record.curve)
        record.curve = []
