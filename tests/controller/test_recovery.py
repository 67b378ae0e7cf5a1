"""Damaged journals, and locks that hold on one node alone."""

import os
import shutil
import threading
import time
from dataclasses import fields
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sweeps import SpecError, SweepError
from sweeps.core.trial import TrialRecord
from sweeps.store import lock
from sweeps.store.encoding import STORED_KEYS
from sweeps.store.reader import SweepFollower
from tests.controller.conftest import cells, completing, x_of
from tests.controller.test_store import stock_study


def keeping_a_checkpoint(job):
    checkpoint = Path(job.folder, "checkpoint")
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    if not checkpoint.exists():
        checkpoint.write_text(job.command[-1])
    return completing(job, float(checkpoint.read_text()))


def test_every_field_of_a_record_has_a_stored_key():
    assert {field.name for field in fields(TrialRecord)} - {"number"} == set(STORED_KEYS)


@settings(max_examples=int(os.environ.get("EXAMPLES", 30)), suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(1, 3000), st.sampled_from([b"\0", b"\xff", b"\n"])),
        min_size=1,
        max_size=3,
    )
)
@pytest.mark.slow
def test_after_any_hole_each_cell_has_its_own_value_once(drive, holes):
    shutil.rmtree(drive.folder, ignore_errors=True)
    drive(keeping_a_checkpoint)
    journal = drive.folder / "study.log"
    data = journal.read_bytes()
    for where, size, filler in holes:
        start = int(where * len(data))
        data = data[:start] + filler * size + data[start + size :]
    journal.write_bytes(data)
    assert len(drive.stored().study.trials) == len(drive.stored().records)
    stored = drive(keeping_a_checkpoint)
    assert cells(stored) == [1, 2, 3, 4]
    assert not stored.damage
    assert all(record.value in (None, record.params.get("x")) for record in stored.records)
    assert len(stock_study(drive.folder).trials) == len(stored.records)


def test_a_damaged_line_costs_only_its_own_trial_and_is_backed_up(drive, caplog):
    drive()
    journal = drive.folder / "study.log"
    lines = journal.read_bytes().splitlines(keepends=True)
    damaged = b"".join(b"?" + line if b'"trial_id":1,' in line or b'"number":1,' in line else line for line in lines)
    journal.write_bytes(damaged)
    assert len(cells(drive.stored())) == 3
    assert "is damaged at line" in caplog.text
    assert (cells(drive()), len(drive.backend.jobs)) == ([1, 2, 3, 4], 1)
    assert [path.read_bytes() for path in drive.folder.glob("backups/*/study.log")] == [damaged]


@pytest.mark.parametrize("key", [b'"step"', b'"trial_id"', b'"worker_id"'])
def test_a_line_that_is_still_json_but_lacks_a_key_is_damage_too(drive, key):
    drive()
    journal = drive.folder / "study.log"
    journal.write_bytes(journal.read_bytes().replace(key, key[:2] + key[3:], 1))
    assert (len(drive.stored().study.trials), bool(drive.stored().damage)) == (4, True)
    assert cells(drive()) == [1, 2, 3, 4]


def test_a_lost_journal_puts_no_trial_in_an_old_folder(drive):
    drive(keeping_a_checkpoint)
    (drive.folder / "study.log").unlink()
    assert sorted(record.value for record in drive(keeping_a_checkpoint, space={"x": [7, 8]}).records) == [7, 8]
    assert len(list(drive.folder.glob("backups/*/trials/*/checkpoint"))) == 4


def test_a_follower_sees_new_trials_edits_and_nothing_else(drive):
    drive(budget={"trials": 2})
    follower = SweepFollower(drive.folder)
    assert follower.read() is follower.read()
    drive()
    assert cells(follower.read()) == [1, 2, 3, 4]
    drive(space={"x": [1, 9]})
    assert (cells(follower.read()), follower.read().sweep.space.searched["x"].choices) == ([1, 2, 3, 4, 9], (1, 9))


def test_a_running_curve_has_its_epochs(drive):
    seen = []

    def script(job):
        *start, end = completing(job, x_of(job))
        yield from start
        seen.append([point.epoch for point in drive.stored().records[job.number].curve])
        yield end

    drive(script, budget={"trials": 1})
    assert seen == [[1, 2]]


@pytest.fixture
def elsewhere(tmp_path):
    """A holder on another node, whose flock this one cannot see."""
    path = tmp_path / lock.LOCK
    path.write_text("process 1 on another-node")
    return path


def test_a_holder_on_another_node_keeps_a_second_controller_out(elsewhere):
    done = threading.Event()

    def beat():
        while not done.wait(0.05):
            os.utime(elsewhere)

    threading.Thread(target=beat).start()
    try:
        assert lock.is_locked(elsewhere.parent)
        with pytest.raises(SpecError, match="process 1 on another-node"), lock.hold_lock(elsewhere.parent):
            pass
    finally:
        done.set()


def test_a_holder_whose_beat_has_stopped_is_gone(elsewhere):
    os.utime(elsewhere, (0, time.time() - lock.STALE_SECONDS + 0.3))
    with lock.hold_lock(elsewhere.parent):
        assert lock.is_locked(elsewhere.parent)
    assert not lock.is_locked(elsewhere.parent)


def test_a_controller_that_was_taken_over_writes_no_more(tmp_path):
    with lock.hold_lock(tmp_path) as check:
        (tmp_path / lock.LOCK).write_text("process 1 on another-node")
        with pytest.raises(SweepError, match="taken over"):
            check()
    assert "another-node" in (tmp_path / lock.LOCK).read_text()
