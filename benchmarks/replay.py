"""Feeds recorded results to the real controller, in place of Ray and a trainer."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sweeps.controller.loop import Controller
from sweeps.core.trial import TrialRecord
from sweeps.execution.replay_backend import Recording, ReplayBackend, recorded
from sweeps.history.opening import open_writer
from sweeps.jobs.loaded import LoadedSweep
from sweeps.search import Search
from sweeps.sweep_file.load import load_spec

Records = Sequence[TrialRecord]


def minimising(space: dict[str, Any], **keys: Any) -> LoadedSweep:
    objective = {"metric": "loss", "goal": "minimize"}
    return load_spec({"name": "replay", "command": "true ${args}", "space": space, "objective": objective, **keys})


def replay(
    loaded: LoadedSweep,
    recording: Callable[[dict[str, Any]], Recording],
    make_scheduler: Callable[..., Search] = Search,
    slots: int = 1,
    until: Callable[[Records, float], bool] = lambda records, seconds: False,
) -> list[TrialRecord]:
    """The trials of a sweep that is stopped from outside as soon as `until` holds."""
    with tempfile.TemporaryDirectory() as results, open_writer(Path(results, "replay"), loaded.sweep) as writer:
        backend = ReplayBackend(recorded(lambda job: recording(writer.records[job.number].params)), slots)

        def stop_requested() -> str | None:
            return "done" if until(writer.records, backend.clock()) else None

        Controller(loaded, writer, backend, make_scheduler, stop_requested=stop_requested, clock=backend.clock).run()
        return [record for record in writer.records if record.costs_budget]
