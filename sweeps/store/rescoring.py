"""Scores of two objectives must never meet in one study, so after such an edit each trial is scored again."""

import shutil
from dataclasses import replace
from pathlib import Path

from sweeps.errors import SpecError
from sweeps.events import METRICS_FILE, thinned
from sweeps.records import TrialRecord
from sweeps.scraping import Observation, aggregate, append_observations, scrape
from sweeps.scraping.patterns import compile_pattern, series_groups
from sweeps.scraping.whole import observations_of
from sweeps.spec.sweep import Sweep
from sweeps.store.reader import StoredSweep


class Rescoring:
    def __init__(self, stored: StoredSweep, new: Sweep) -> None:
        self._stored = stored
        self._new = new
        edited = set(stored.sweep.patterns) ^ set(new.patterns)
        # The series that the edited patterns give or gave, whose stored values are out of date.
        self._outdated = {group.lower() for one in edited for group in series_groups(compile_pattern(one.regex))}

    def score(self, records: list[TrialRecord]) -> tuple[str | None, list[TrialRecord]]:
        """The objective's series, and the trials as it scores them. Changes nothing on disk."""
        series = self._series()
        scored = [self._scored(record, series) for record in records]
        if _has_result(records) and not _has_result(scored):
            seen = {name: None for record in scored for name in record.metrics}
            raise SpecError(
                f"No stored trial has the metric {self._new.objective.metric!r}, so none could be scored again. "
                f"They have: {', '.join(seen) or 'none'}. Name one of those, or start another sweep with --name."
            )
        return series, scored

    def rewrite_metrics(self, backup: Path) -> None:
        """So that each trial's stored curves agree with its new score."""
        for record in {record.folder: record for record in self._stored.records}.values() if self._outdated else ():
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
        if any(seen.series == metric.lower() for record in ended_well for seen in self._observations(record)):
            return metric.lower()
        # The trial with the most series is the likeliest to show that the name is ambiguous.
        for record in sorted(ended_well, key=lambda record: -len(record.metrics)):
            log = stored.log_path(record)
            matches = scrape(log, self._new.patterns).match(metric) if log.is_file() else []
            if len(matches) > 1:
                raise SpecError(
                    f"The metric {metric!r} matches several series: {', '.join(matches)}. Name one of them."
                )
            if matches:
                return matches[0]
        return stored.series if is_same else None

    def _observations(self, record: TrialRecord) -> list[Observation]:
        found = [seen for seen in self._stored.observations(record) if seen.series not in self._outdated]
        log = self._stored.log_path(record)
        if self._outdated and log.is_file():
            for series in scrape(log, self._new.patterns).series:
                if series.name in self._outdated:
                    found += observations_of(series)
        return found

    def _scored(self, record: TrialRecord, series: str | None) -> TrialRecord:
        observations, objective = self._observations(record), self._new.objective
        found = [seen for seen in observations if seen.series == series]
        metrics = {name: value for name, value in record.metrics.items() if name not in self._outdated}
        metrics |= {seen.series: seen.value for seen in observations if seen.series in self._outdated}
        record = replace(record, curve=thinned(found), metrics=metrics, rivals=[])
        if record.outcome not in ("complete", "no_metric") or record.superseded:
            return record
        value = aggregate([seen.value for seen in found], objective.aggregate, objective.maximize)
        if value is None:
            return replace(
                record, value=None, outcome="no_metric", cause=f"it has no finite {series or objective.metric}"
            )
        return replace(record, value=value, outcome="complete", cause="", tail="")


def _has_result(records: list[TrialRecord]) -> bool:
    return any(record.outcome == "complete" for record in records)
