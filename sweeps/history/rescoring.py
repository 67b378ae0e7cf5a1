"""Scores of two objectives must never meet in one study, so after such an edit each trial is scored again."""

import locale
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from sweeps.core.errors import SpecError
from sweeps.core.job import METRICS_FILE
from sweeps.core.trial import TrialRecord, owners_of_folders
from sweeps.definition.sweep import Sweep
from sweeps.metrics import Observation, Scrape, append_observations, scrape
from sweeps.metrics.naming import contenders, counterpart, match_names
from sweeps.metrics.patterns import compile_pattern, series_groups
from sweeps.metrics.read_file import observations_of
from sweeps.metrics.scoring import score_trial
from sweeps.store.reader import StoredSweep


class Rescoring:
    def __init__(self, stored: StoredSweep, new: Sweep) -> None:
        self._stored = stored
        self._new = new
        self._known_matches: dict[tuple[str, frozenset[str]], list[str]] = {}
        edited = set(stored.sweep.patterns) ^ set(new.patterns)
        # The series that the edited patterns give or gave, whose stored values are out of date.
        self._outdated = {group.lower() for one in edited for group in series_groups(compile_pattern(one.regex))}

    def score(self, records: list[TrialRecord]) -> tuple[str | None, list[TrialRecord]]:
        """The objective's series, and the trials as it scores them. Changes nothing on disk."""
        series = self._series()
        scored = [self._scored(record, series) for record in records]
        will_run_again = any(record.superseded and series in record.metrics for record in scored)
        if _has_result(records) and not (_has_result(scored) or will_run_again):
            seen = {name: None for record in scored for name in record.metrics}
            raise SpecError(
                f"No stored trial has the metric {self._new.objective.metric!r}, so none could be scored again. "
                f"They have: {', '.join(seen) or 'none'}. Name one of those, or start another sweep with --name."
            )
        return series, scored

    def rewrite_metrics(self, backup: Path) -> None:
        """So that each trial's stored curves agree with its new score."""
        if not self._outdated:
            return
        for record in owners_of_folders(self._stored.records):
            path = self._stored.folder / record.folder / METRICS_FILE
            if record.folder and path.parent.is_dir():
                draft = path.with_name(f"{METRICS_FILE}.new")
                with draft.open("w", encoding="utf-8") as file:
                    append_observations(file, self._observations(record))
                if path.exists():
                    (backup / record.folder).mkdir(parents=True)
                    shutil.copy2(path, backup / record.folder)
                draft.replace(path)

    def _series(self) -> str | None:
        stored, metric = self._stored, self._new.objective.metric
        ended_well = [record for record in stored.records if record.outcome in ("complete", "no_metric")]
        is_same = metric == stored.sweep.objective.metric
        if is_same and not self._outdated and not any(record.rivals for record in ended_well):
            return stored.series
        # One trial for each set of series will do. The sweep's own come first, since new ones will name theirs so.
        kinds = {frozenset(record.metrics): record for record in ended_well}.values()
        found = [self._matches(record, metric) for record in sorted(kinds, key=lambda one: one.kind == "imported")]
        names = list(dict.fromkeys(name for matches in found for name in matches))
        if exact := counterpart(metric.lower(), names):
            return exact
        series = next((matches[0] for matches in found if len(matches) == 1), None)
        candidates = [contenders(series, matches) if series else matches for matches in found]
        if several := next((found for found in candidates if len(found) > 1), None):
            raise SpecError(f"The metric {metric!r} matches several series: {', '.join(several)}. Name one of them.")
        return series or (stored.series if is_same else None)

    def _matches(self, record: TrialRecord, metric: str) -> list[str]:
        """Only the log has the labels as printed, and only the stored names have the other sources' series."""
        key, log = (metric, frozenset(record.metrics)), self._stored.log_path(record)
        if key not in self._known_matches:
            names = dict.fromkeys(seen.series for seen in self._observations(record))
            matches = match_names(metric, names)
            if log.is_file() and not (matches and self._new.metric_files):
                printed = self._scrape(log).match(metric)
                matches = [own for name in printed if (own := counterpart(name, names))] or matches
            self._known_matches[key] = matches
        return self._known_matches[key]

    def _scrape(self, log: Path) -> Scrape:
        """In the encoding that its trial was read in."""
        return scrape(log, self._new.patterns, self._new.encoding or locale.getpreferredencoding(False))

    def _observations(self, record: TrialRecord) -> list[Observation]:
        found = [seen for seen in self._stored.observations(record) if seen.series not in self._outdated]
        log = self._stored.log_path(record)
        if self._outdated and log.is_file():
            for series in self._scrape(log).series:
                if series.name in self._outdated:
                    found += observations_of(series)
        return found

    def _scored(self, record: TrialRecord, series: str | None) -> TrialRecord:
        observations = self._observations(record)
        metrics = {name: value for name, value in record.metrics.items() if name not in self._outdated}
        metrics |= {seen.series: seen.value for seen in observations if seen.series in self._outdated}
        scored = replace(record, metrics=metrics, rivals=[])
        objectives = (self._new.objective, *self._new.other_metrics)
        score_trial(scored, observations, objectives, series, partial(self._matches, record))
        return scored


def _has_result(records: list[TrialRecord]) -> bool:
    return any(record.outcome == "complete" for record in records)
