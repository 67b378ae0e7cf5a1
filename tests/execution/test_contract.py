"""What every back end does for the controller."""

import contextlib
import time

import pytest

from sweeps.core.events import Finished, Notice, Progress, Started
from sweeps.core.job import Job, Resources
from sweeps.core.objective import Objective
from sweeps.execution.ray_backend.backend import open_ray_backend
from sweeps.execution.replay_backend import Recording, ReplayBackend, recorded
from sweeps.execution.slurm_backend.backend import open_slurm_backend
from tests.slurm.site import real_slurm

# Arguments: its folder, its epochs, the seconds of each, its exit status.
TRAINER = """
done=$(cat "$1/done" 2>/dev/null || echo 0)
for epoch in $(seq $((done + 1)) "$2"); do
  sleep "$3"; echo "$epoch" >"$1/done"; echo "epoch $epoch loss $((100 - epoch))"
done
exit "$4"
"""


def as_the_trainer_would(job):
    epochs, seconds, status = map(float, job.command[-3:])
    return Recording([99 - n for n in range(int(epochs))], seconds, outcome="crashed" if status else "complete")


class Bench:
    def __init__(self, backend, folder):
        self.backend, self.folder, self.heard = backend, folder, []

    def submit(self, number, epochs=3, seconds=0.0, status=0, **fields):
        folder = str(self.folder / "trials" / str(number))
        command = ("sh", "-c", TRAINER, "trainer", folder, str(epochs), str(seconds), str(status))
        self.backend.submit(Job(number, command, str(self.folder), folder, Objective("loss"), **fields))

    def until(self, kind, number):
        """The job's events since the last call, up to the first of that kind."""
        deadline = time.monotonic() + 60
        while not (found := [one for one in self.heard if isinstance(one, kind) and one.number == number]):
            assert time.monotonic() < deadline, self.heard
            self.heard += [one for one in self.backend.events(0.1) if not isinstance(one, Notice)]
        end = self.heard.index(found[0]) + 1
        own = [one for one in self.heard[:end] if one.number == number]
        self.heard = [one for one in self.heard[:end] if one.number != number] + self.heard[end:]
        return own


@pytest.fixture(
    scope="module",
    params=["replay", pytest.param("ray", marks=pytest.mark.slow), pytest.param("slurm", marks=real_slurm)],
)
def bench(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a sweep's %j folder")
    opened = {
        "replay": lambda: contextlib.nullcontext(ReplayBackend(recorded(as_the_trainer_would), 2)),
        "ray": lambda: open_ray_backend(None, 2, [Resources()]),
        "slurm": lambda: open_slurm_backend(folder, {}, 2, continues=True),
    }
    with opened[request.param]() as backend:
        backend.expect([Resources()])
        yield Bench(backend, folder)


def curve(events):
    points = {point.position: point.value for one in events if isinstance(one, Progress) for point in one.points}
    return [points[position] for position in sorted(points)]


def test_a_job_starts_reports_its_curve_and_ends_once(bench):
    bench.submit(0)
    events = bench.until(Finished, 0)
    assert isinstance(events[0], Started)
    assert (curve(events), events[-1].outcome, events[-1].value) == ([99, 98, 97], "complete", 97)
    assert bench.backend.events(0.3) == []


def test_a_failure_is_an_outcome(bench):
    bench.submit(1, status=3)
    assert bench.until(Finished, 1)[-1].outcome == "crashed"


@pytest.mark.parametrize(("number", "reason"), [(2, "pruned"), (3, "interrupted"), (4, "cancelled")])
def test_a_running_job_can_be_stopped(bench, number, reason):
    bench.submit(number, epochs=90, seconds=1)
    bench.until(Progress, number)
    bench.backend.stop(number, reason)
    finished = bench.until(Finished, number)[-1]
    assert (finished.outcome, finished.lost) == (reason, False)


def test_slots_are_counted_and_a_job_can_be_stopped_before_it_starts(bench):
    bench.submit(5, epochs=90, seconds=1)
    assert bench.backend.has_room()
    bench.submit(6, epochs=90, seconds=1)
    assert not bench.backend.has_room()
    bench.backend.set_parallel(1)
    bench.backend.stop(5, "interrupted")
    assert bench.until(Finished, 5)[-1].outcome == "interrupted"
    assert not bench.backend.has_room()
    bench.backend.stop(6, "interrupted")
    bench.until(Finished, 6)
    assert bench.backend.has_room()
    bench.backend.set_parallel(2)


def test_a_paused_job_goes_on_with_one_whole_curve(bench):
    bench.submit(7, epochs=4, seconds=0.5, stop_at=1, resumable=True)
    assert bench.until(Finished, 7)[-1].outcome == "paused"
    bench.submit(7, epochs=4, resume=True, resumable=True)
    events = bench.until(Finished, 7)
    assert (curve(events), events[-1].outcome) == ([99, 98, 97, 96], "complete")
