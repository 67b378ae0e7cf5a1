"""Runs a Search under the real controller, with a function in place of a trainer."""

import copy
import math
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from sweeps.controller.loop import Controller
from sweeps.core.events import Point
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Choice, Range, Space
from sweeps.definition.sweep import Budget, SamplerSettings, Sweep
from sweeps.execution.replay_backend import Recording, ReplayBackend, recorded
from sweeps.history.opening import open_writer
from sweeps.jobs.loaded import LoadedSweep
from sweeps.search import Search

UNIT = Range(low=0, high=1)
LR = Range(low=1e-5, high=1, log=True)
SIZES = (16, 64, 256, 1024)
ROLES = {"lr": "lr", "batch_size": "bs"}


def sweep_of(parameters, trials=None, sampler="auto", seed=1, goal="minimize", constraints=(), patience=None, **rest):
    parameters = {key: Choice(choices=tuple(p)) if isinstance(p, list | tuple) else p for key, p in parameters.items()}
    rest.setdefault("objective", Objective(metric="loss", goal=goal))
    return Sweep(
        name="test",
        workdir="/",
        command=("train",),
        space=Space(parameters=parameters, constraints=constraints),
        budget=Budget(trials=trials, patience=patience),
        sampler=SamplerSettings(kind=sampler, seed=seed),
        **rest,
    )


def begin(search, records, affordable=None):
    proposal = search.propose(affordable)
    if proposal is None:
        return None
    record = TrialRecord.proposed("test", len(records), proposal)
    records.append(record)
    search.on_start(record)
    return record


def end(search, record, result):
    """`result` is a value, an outcome, or a curve of values (an epoch each) or of points."""
    if isinstance(result, str):
        record.outcome = result
    elif isinstance(result, list):
        for index, point in enumerate(result):
            record.curve.append(point if isinstance(point, Point) else Point(index, point, epoch=index + 1))
            if search.on_report(record) == "stop":
                record.outcome = "pruned"
                break
        else:
            record.outcome, record.value = "complete", record.curve[-1].value
    else:
        record.outcome, record.value = "complete", result
    search.on_end(record)


def run(sweep, train=lambda record: 1.0, history=(), slots=1, stop_after=math.inf, seconds=math.inf, **options):
    """Returns the history and the new trials. `train` gives a value, an outcome, a curve or a Recording.

    The sweep is interrupted once `stop_after` new trials have ended, or after so many `seconds`.
    """

    def recording(job):
        # The controller tests the machine after a run of failures, with a job that is no trial.
        result = train(writer.records[job.number]) if job.number < len(writer.records) else 0.0
        if isinstance(result, str):
            return Recording([], startup=1, outcome=result)
        return result if isinstance(result, Recording) else Recording(result if isinstance(result, list) else [result])

    def stop_requested():
        ended = 0 if stop_after == math.inf else sum(r.outcome is not None for r in writer.records[len(history) :])
        return "enough" if ended >= stop_after or backend.clock() > seconds else None

    with tempfile.TemporaryDirectory() as folder, open_writer(Path(folder, "test"), sweep) as writer:
        if history:
            writer.rewrite(sweep, copy.deepcopy(history), {})
        backend, loaded = ReplayBackend(recorded(recording), slots), LoadedSweep(sweep, None, [], None)
        make = partial(Search, **options)
        Controller(loaded, writer, backend, make, stop_requested=stop_requested, clock=backend.clock).run()
        return list(writer.records)


def counts(records, key):
    return Counter(record.params.get(key) for record in records if record.costs_budget)


def settings(records):
    return [repr(sorted(record.params.items())) for record in records if record.costs_budget]


def miss(params, exponent=0.9, at_128=4e-4):
    """How far, in log units, the learning rate is from the best one, which is not where the search expects it."""
    return math.log(params["lr"] / (at_128 * (params.get("bs", 128) / 128) ** exponent))


def bowl(record):
    return miss(record.params) ** 2
