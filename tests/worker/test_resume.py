"""Pausing a trial, and going on with it."""

import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from sweeps.core.job import CHECKPOINT, METRICS_FILE
from sweeps.execution.worker import wire
from sweeps.metrics import read_observations
from tests.clusters import wait_until
from tests.worker.conftest import output_of, python, shell

# Its checkpoint is two files, each written slowly and in place. It has no handler for TERM.
TRAINER = """
    import os, signal, sys, time
    folder, order = sys.argv[1:]
    if order == "deaf":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    def save(epoch):
        for name in ("model", "optimizer"):
            with open(f"{folder}/{name}", "w") as file:
                time.sleep(0.03)
                file.write(str(epoch))
            time.sleep(0.03)
    done = 0
    if os.path.exists(f"{folder}/model"):
        (done,) = {int(open(f"{folder}/{name}").read()) for name in ("model", "optimizer")}
    for epoch in range(done + 1, 9):
        time.sleep(0.1)
        print("epoch", epoch, file=open(f"{folder}/train.log", "a"))
        if order == "saves first":
            save(epoch)
        print(f"epoch {epoch} loss: 0.{10 - epoch}")
        if order != "saves first":
            save(epoch)
"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "trials" / "one").mkdir(parents=True)
    return folder


@pytest.fixture
def stretch(trials, folder):
    """Runs the next stretch of one trial."""

    def run(command, **fields):
        resume = (folder / METRICS_FILE).exists()
        run.job = trials.submit(command, folder=str(folder), resumable=True, resume=resume, **{"grace": 60, **fields})
        return trials.finished(run.job)

    return run


def curve(folder):
    return [(seen.epoch, seen.value) for seen in read_observations(folder / METRICS_FILE) if seen.series == "loss"]


def printing(*epochs):
    return shell("; ".join(f"echo epoch {epoch} loss: 0.{epoch} acc: 0.5" for epoch in epochs))


@pytest.mark.slow
@pytest.mark.parametrize("order", ["saves first", "prints first", "deaf"])
def test_a_pause_loses_no_epoch_and_tears_no_checkpoint(stretch, folder, order):
    command = python(TRAINER, str(folder), order)
    for stop_at in (1, 4):
        paused = stretch(command, stop_at=stop_at)
        assert (paused.outcome, paused.cause, paused.restarted) == ("paused", "", False)
        assert stop_at <= len(curve(folder)) < 8
    finished = stretch(command)
    assert (finished.outcome, finished.value) == ("complete", 0.2)
    assert curve(folder) == [(epoch, (10 - epoch) / 10) for epoch in range(1, 9)]
    assert output_of(stretch.job).count("epoch 4 ") == 1


def test_a_trainer_that_has_saved_is_paused_at_that_very_value(stretch, folder):
    script = f"for i in 1 2 3; do sleep 0.1; echo $i > {folder}/state; echo epoch $i loss: 0.$i; done; sleep 600"
    assert stretch(shell(script), stop_at=3).value == 0.3


def test_a_trainer_that_saves_on_term_gets_its_grace(stretch, folder):
    script = "trap 'sleep {}; echo saved; exit' TERM; echo loss: 0.5; sleep 600 & wait"
    assert stretch(shell(script.format(600)), stop_at=1, grace=0.2).outcome == "paused"
    assert "saved" not in output_of(stretch.job)
    assert stretch(shell(script.format(0.4)), stop_at=2).outcome == "paused"
    assert "saved" in output_of(stretch.job)


def test_an_interruption_waits_for_a_save_under_way(trials, folder):
    script = f"exec 3> {folder}/state; echo loss: 0.5; sleep 1; echo whole >&3; exec 3>&-; sleep 600"
    job = trials.submit(shell(script), folder=str(folder), resumable=True, grace=60)
    trials.until(lambda: trials.points(job))
    trials.stop(job, "interrupted")
    assert trials.finished(job).outcome == "interrupted"
    assert (folder / "state").read_text() == "whole\n"


def test_a_trainer_that_ends_at_the_pause_is_complete(stretch):
    assert stretch(printing(1, 2), stop_at=2).outcome == "complete"


def test_the_last_announced_epoch_is_not_paused(stretch):
    assert stretch(shell("echo Epoch 1/1 loss: 0.5; sleep 0.8"), stop_at=1).outcome == "complete"


def test_a_trial_with_nothing_left_to_do_is_complete(stretch):
    assert stretch(shell("echo loss: 0.5; sleep 600"), stop_at=1).outcome == "paused"
    finished = stretch(("true",), stop_at=1)
    assert (finished.outcome, finished.value, finished.restarted) == ("complete", 0.5, False)


@pytest.mark.parametrize(
    ("epochs", "expected", "restarted"),
    [((4, 5), [1, 2, 3, 4, 5], False), ((2, 3, 4), [1, 2, 3, 4], False), ((1, 2), [1, 2], True)],
)
def test_repeated_epochs_replace_their_points(trials, stretch, folder, epochs, expected, restarted):
    stretch(printing(1, 2, 3))
    assert stretch(printing(*epochs)).restarted == restarted
    assert [epoch for epoch, _ in curve(folder)] == expected
    assert [point.epoch for point in trials.points(stretch.job)] == expected
    assert len(list(read_observations(folder / METRICS_FILE))) == 2 * len(expected)


def test_with_no_counter_the_first_value_again_shows_a_restart(stretch, folder):
    stretch(shell("echo loss: 0.91234; echo loss: 0.8"))
    assert not stretch(shell("echo loss: 0.8")).restarted
    assert stretch(shell("echo loss: 0.91234")).restarted
    assert len(curve(folder)) == 1


def test_what_was_printed_after_the_worker_was_killed_is_not_lost(trials, stretch, folder, tmp_path):
    script = "trap 'echo epoch 2 loss: 0.2; exit' TERM; echo epoch 1 loss: 0.1; sleep 600 & wait"
    job = trials.job(shell(script), folder=str(folder), resumable=True)
    source = "import sys; from sweeps.execution.worker import run, wire; run.run_here(wire.from_json(sys.argv[1]))"
    with subprocess.Popen([sys.executable, "-c", source, wire.to_json(job)]) as worker:
        wait_until(lambda: curve(folder))
        worker.kill()
    stretch(printing(3))
    assert curve(folder) == [(1, 0.1), (2, 0.2), (3, 0.3)]


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("weights", "w" * 2000)
    return data.getvalue()


def safetensors():
    header = json.dumps({"__metadata__": {}, "w": {"data_offsets": [0, 2000]}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(2000)


def save(folder, files):
    for age, (name, data) in enumerate(files.items()):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
        os.utime(folder / name, (age + 1, age + 1))


WHOLE = {".pt": zipped(), ".safetensors": safetensors(), ".pkl": pickle.dumps("w" * 2000), ".json": b"[%100d]" % 1}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        *(({f"c9{end}": data, f"c10{end}": data}, f"c10{end}") for end, data in WHOLE.items()),
        *(({f"c1{end}": data, f"c2{end}": data[:-5]}, f"c1{end}") for end, data in WHOLE.items()),
        ({"c1": bytes(100), "c2": bytes(50), "c3": b"", "c4.tmp": bytes(100)}, "c1"),
        ({"c1/model": b"w", "c1/optimizer": b"w", "c2/model": b"www"}, "c1"),
        ({"c1/model.pt": zipped(), "c2/model.pt": zipped()[:-5]}, "c1"),
        ({"c2/model": b"w", "c1/model": b"w", "c1/done": b""}, "c1"),
    ],
)
def test_the_checkpoint_is_the_newest_whole_match(stretch, folder, files, expected):
    stretch(printing(1))
    save(folder, files)
    stretch(("echo", f"--from={CHECKPOINT}"), checkpoint=f"{folder}/c*", fresh_command=("false",))
    assert output_of(stretch.job).endswith(f"--from={folder}/{expected}\n")


@pytest.mark.parametrize("checkpoint", ["*.pt", None])
def test_with_only_a_torn_checkpoint_it_starts_afresh(stretch, folder, checkpoint):
    stretch(shell("echo loss: 0.9; echo loss: 0.8"))
    save(folder, {"last.pt": zipped()[:-5]})
    finished = stretch(("false",), checkpoint=checkpoint, fresh_command=shell("echo loss: 0.7"))
    assert (finished.outcome, finished.restarted, curve(folder)) == ("complete", True, [(None, 0.7)])
    assert "last.pt was cut off" in finished.warnings[0]
    assert not Path(folder, "last.pt").exists()


@pytest.mark.parametrize(
    "continued, fresh, outcome",
    [
        ("", "echo epoch 1 loss: 0.6", "complete"),
        ("", "exit 1", "crashed"),
        ("echo epoch 3 loss: 0.7;", "echo epoch 1 loss: 0.6", "crashed"),
    ],
)
def test_a_checkpoint_is_set_aside_if_the_trainer_starts_only_without_it(stretch, folder, continued, fresh, outcome):
    stretch(shell("echo epoch 1 loss: 0.9; echo epoch 2 loss: 0.8"))
    save(folder, {"last.bin": b"half"})
    command = shell(f"{continued} echo 'ValueError: bad file'; exit 1")
    finished = stretch(command, checkpoint="*.bin", fresh_command=shell(fresh))
    assert finished.outcome == outcome and "bad file" in (finished.cause or finished.warnings[0])
    assert (folder / "last.bin").exists() == (outcome == "crashed")


def test_a_trainer_can_print_through_a_pipe_while_it_saves(stretch):
    script = "(trap 'sleep 0.3; echo saving; echo saved; exit' TERM; echo loss: 0.5; sleep 600 & wait) | tee /dev/null"
    assert stretch(shell(script), stop_at=1).outcome == "paused"
    assert "saved" in output_of(stretch.job)


def test_how_a_stretch_joins_is_noted(stretch):
    stretch(printing(1, 2, 3))
    finished = stretch(printing(3, 4))
    assert (finished.evidence.joins, finished.warnings) == ([[2, 0.1, 0.2, 0.3]], ())
    assert "began again" in stretch(printing(1)).warnings[0]
