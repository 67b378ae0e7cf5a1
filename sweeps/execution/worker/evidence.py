"""Watches what a trainer does, beyond the numbers that it reports."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from sweeps.core.evidence import Evidence
from sweeps.core.job import Job
from sweeps.execution.worker.evidence_files import FileWatch
from sweeps.metrics import Observation
from sweeps.metrics.audit import Audit

_END = 16_000  # bytes read at each end of the output


class Witness:
    """Make it before the command starts. `output` is the descriptor of the output file."""

    def __init__(self, job: Job, output: int) -> None:
        self._job, self._output = job, output
        self._start = os.fstat(output).st_size
        self._files = FileWatch(job)
        self._audit = Audit()

    def see(self, observations: Iterable[Observation]) -> None:
        self._audit.see(observations)

    def evidence(self, series: str | None, settings: Mapping[str, Any], supervisor: int | None) -> Evidence:
        """Once the command's tree is gone. `series` is the objective's, and `supervisor` a process id."""
        end = os.fstat(self._output).st_size
        head, tail = (
            os.pread(self._output, _END, start).decode(self._job.encoding or "utf-8", "replace")
            for start in (self._start, max(self._start, end - _END))
        )
        found = self._audit.findings(series, head, tail, settings)
        if self._job.metric_files:  # which source reports first is a matter of timing
            found.pop("scored_first", None)
        if self._job.resume:
            found.pop("resumed")
        return Evidence(**found, **self._files.findings(f"{head}\n{tail}", end - self._start, supervisor))
