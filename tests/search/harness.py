"""Drives a Search as the driver does, with a function in place of a trainer."""

import math
from collections import Counter, deque

from sweeps.core.events import Point
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Choice, Range, Space
from sweeps.definition.sweep import Budget, SamplerSettings, Sweep
from sweeps.search import Search

UNIT = Range(low=0, high=1)
LR = Range(low=1e-5, high=1, log=True)
SIZES = (16, 64, 256, 1024)
ROLES = {"lr": "lr", "batch_size": "bs"}


def sweep_of(parameters, trials=None, sampler="auto", seed=1, goal="minimize", constraints=(), **rest):
    parameters = {key: Choice(choices=tuple(p)) if isinstance(p, list | tuple) else p for key, p in parameters.items()}
    rest.setdefault("objective", Objective(metric="loss", goal=goal))
    return Sweep(
        name="test",
        workdir="/",
        command=("train",),
        space=Space(parameters=parameters, constraints=constraints),
        budget=Budget(trials=trials),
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


def run(sweep, train=lambda record: 1.0, history=(), slots=1, stop_after=math.inf, **factories):
    """Returns the history and the new trials. After `stop_after` have ended, those still running are interrupted."""
    records, running, ended = list(history), deque(), 0
    search = Search(sweep, history, **factories)
    while ended < stop_after:
        while len(running) < slots and (record := begin(search, records)):
            running.append(record)
        if not running:
            break
        record = running.popleft()
        end(search, record, train(record))
        ended += 1
    for record in running:
        end(search, record, "interrupted")
    return records


def counts(records, key):
    return Counter(record.params.get(key) for record in records if record.costs_budget)


def settings(records):
    return [repr(sorted(record.params.items())) for record in records if record.costs_budget]


def miss(params, exponent=0.5, at_128=3e-3):
    """How far, in log units, the learning rate is from the best one."""
    return math.log(params["lr"] / (at_128 * (params.get("bs", 128) / 128) ** exponent))


def bowl(record):
    return miss(record.params) ** 2
