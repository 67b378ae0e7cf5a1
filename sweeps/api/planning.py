"""A dry run: the next trials, and what the rest will cost. It starts no Ray and writes nothing."""

import os
from collections.abc import Sequence
from typing import Any

from sweeps.api.options import Options
from sweeps.api.running import schedulers, warm_starts
from sweeps.controller.status import Callback
from sweeps.core.job import Job
from sweeps.core.trial import TrialRecord
from sweeps.definition.sweep import Sweep
from sweeps.execution.gpus import find_gpus
from sweeps.jobs.build import check_program, locally, make_job, possible_needs
from sweeps.jobs.loaded import LoadedSweep
from sweeps.jobs.secrets import revealed_unless_secret

DRY_RUN_TRIALS = 200


def plan(loaded: LoadedSweep, options: Options, progress: Callback) -> list[tuple[dict[str, Any], Job]]:
    sweep = loaded.sweep
    if problem := check_program(sweep):
        progress.warn(problem)
    history = _history(sweep, options, progress)
    search = schedulers(options)(sweep, history)
    planned: list[tuple[dict[str, Any], Job]] = []
    while len(planned) < DRY_RUN_TRIALS and (proposal := search.propose()):
        if proposal.resumes is None:
            record = TrialRecord.proposed(
                sweep.name, len(history) + sum(not job.resume for _, job in planned), proposal
            )
        else:
            record = history[proposal.resumes]
            record.outcome = None
        search.on_start(record)
        folder, resumes = (options.results / sweep.name / record.folder).absolute(), proposal.resumes is not None
        job = make_job(
            loaded, record.number, record.params, record.seed, folder, record.variant, _has_gpus(sweep), resumes
        )
        planned.append((record.params, job))
    return planned


def estimate(loaded: LoadedSweep, options: Options) -> dict[str, float] | None:
    """The `seconds` and `gpu_hours` still to come, by the trials of this sweep or of those that it starts warm from."""
    from sweeps.controller.budget import estimate_cost
    from sweeps.search import Search

    sweep = loaded.sweep
    history = _history(sweep, options, Callback())
    earlier = [record for _, records in warm_starts(sweep, options) for record in records]
    gpus = max(one.gpus * one.nodes for one in possible_needs(sweep, _has_gpus(sweep)))
    search = Search(sweep, history)
    planned = search.planned()
    if all(record.outcome for record in history) and not search.propose():  # out of patience, say
        return {"seconds": 0.0, "gpu_hours": 0.0}
    return estimate_cost(sweep, history, earlier, planned, gpus, options.parallel or 1)


def planned_trials(planned: Sequence[tuple[dict[str, Any], Job]]) -> list[dict[str, Any]]:
    return [
        {"params": params, "command": [locally(revealed_unless_secret(word)) for word in job.command]}
        for params, job in planned
    ]


def _history(sweep: Sweep, options: Options, progress: Callback) -> list[TrialRecord]:
    """The stored trials that a run would go on from."""
    from sweeps.store import open_sweep
    from sweeps.store.changes import incomparable_changes
    from sweeps.store.folder import JOURNAL

    folder = (options.results / sweep.name).absolute()
    if not (folder / JOURNAL).is_file():
        return []
    stored = open_sweep(folder)
    if (changes := incomparable_changes(stored.sweep, sweep)) and not options.accept_changes:
        progress.warn(f"The sweep differs from the one in {folder}, so this plan starts afresh: {'; '.join(changes)}")
        return []
    if stored.records:
        progress.note(f"{folder} holds {len(stored.records)} trials. This plan goes on from them.")
    return [] if stored.ending == "broken" else stored.records


def _has_gpus(sweep: Sweep) -> bool:
    return sweep.slurm is not None or bool(find_gpus(os.environ))
