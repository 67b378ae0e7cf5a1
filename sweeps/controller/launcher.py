"""From a proposal to a stored trial and a submitted job."""

import logging
from contextlib import suppress
from dataclasses import replace

from sweeps.controller.scorer import Scorer
from sweeps.core.errors import SpecError
from sweeps.core.job import OUTPUT_FILE, Job
from sweeps.core.trial import Proposal, TrialRecord
from sweeps.execution.backend import Backend
from sweeps.jobs.build import make_job
from sweeps.jobs.loaded import LoadedSweep
from sweeps.store import Writer
from sweeps.store.reader import CONTROLLER_GONE

_log = logging.getLogger(__name__)


class Launcher:
    def __init__(self, loaded: LoadedSweep, writer: Writer, backend: Backend, scorer: Scorer) -> None:
        self.loaded = loaded
        self._writer, self._backend, self._scorer = writer, backend, scorer

    def launch(self, proposal: Proposal, request: str = "") -> TrialRecord:
        """Raises SpecError, and stores nothing, for an expression that fails with these values."""
        _log.debug("launching %s", proposal)
        record, job = (
            self._new(proposal, request)
            if proposal.resumes is None
            else self._resumed(proposal.resumes, proposal.stop_at)
        )
        self._backend.submit(job)
        return record

    def job(self, record: TrialRecord, resume: bool = False) -> Job:
        folder, has_gpus = self._writer.folder / record.folder, self._backend.has_gpus
        job = make_job(self.loaded, record.number, record.params, record.seed, folder, record.variant, has_gpus, resume)
        return replace(job, series=self._scorer.series, kept_apart=self._scorer.kept_apart, stop_at=record.stop_at)

    def recover(self, cancelled: set[int]) -> list[TrialRecord]:
        """Of the trials that a killed controller left running, those whose jobs outlived it. The others end."""
        left = [record for record in self._writer.records if record.outcome is None]
        can_outlive = left if self.loaded.sweep.slurm is not None else []
        alive = set(
            self._backend.recover([self.job(one, bool(one.pauses) or self._continues(one)) for one in can_outlive])
        )
        for record in (record for record in left if record.number not in alive):
            record.outcome, record.cause = (
                ("cancelled", "") if record.number in cancelled else ("interrupted", CONTROLLER_GONE)
            )
            record.clock = 0
            with suppress(OSError):
                last_output = (self._writer.folder / record.folder / OUTPUT_FILE).stat().st_mtime
                record.seconds += max(0.0, last_output - (record.started_at or last_output))
            self._writer.finish(record)
        return [record for record in left if record.number in alive]

    def _continues(self, record: TrialRecord) -> bool:
        return record.retry_of is not None and record.folder == self._writer.records[record.retry_of].folder

    def _new(self, proposal: Proposal, request: str) -> tuple[TrialRecord, Job]:
        sweep = self.loaded.sweep
        space = sweep.space
        if request and not (
            space.allows(proposal.params)
            and proposal.params.keys() == space.active(next(space.probes(proposal.params))).keys()
        ):
            raise SpecError(f"{proposal.params} no longer fits the edited sweep. Add it again.")
        record = TrialRecord.proposed(sweep.name, self._writer.next_number, proposal)
        record.request = request
        if proposal.retry_of is not None:
            earlier = self._writer.records[proposal.retry_of]
            record.losses = 0 if earlier.superseded else earlier.losses
            # A superseded trial may have failed over its checkpoint, or written it under other settings.
            if sweep.on_retry == "resume" or (sweep.resume and not earlier.superseded):
                record.folder, record.variant = earlier.folder, earlier.variant
                if sweep.resume:
                    record.seconds, record.usage = earlier.seconds, dict(earlier.usage)
        job = self.job(record, self._continues(record))
        record.gpus = job.resources.gpus * job.resources.nodes
        self._writer.begin(record)
        return record, job

    def _resumed(self, number: int, stop_at: int | None) -> tuple[TrialRecord, Job]:
        record = self._writer.records[number]
        job = self.job(replace(record, stop_at=stop_at), resume=True)
        record.outcome, record.started_at, record.stop_at = None, None, stop_at
        record.pauses += 1
        self._writer.resume(record)
        return record, job
