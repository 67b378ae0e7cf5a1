"""One scoring, for live trials and stored ones."""

import math

import pytest

from sweeps.core.errors import SpecError
from sweeps.core.job import Job, Pattern
from sweeps.core.objective import Objective
from sweeps.core.trial import TrialRecord
from sweeps.execution.worker.scoreboard import Scoreboard
from sweeps.metrics import Reader, patterns, scrape
from sweeps.metrics.catalog import MAX_SERIES
from sweeps.metrics.scoring import score, score_trial

LOG = b"epoch 1 val_acc 0.5 latency 9.0\nepoch 2 val_acc 0.9 latency 7.0\nepoch 3 val_acc 0.7 latency 8.0\n"
ACCURACY = Objective("val_acc", "maximize", "best")
SLOW = Pattern(r"(?:a|aa|a)+(?:a|aa)+(?<!b)c(?P<score>\d)|final (?P<final>\d)")


def board_after(log, objective=ACCURACY, others=(), patterns=()):
    reader = Reader(patterns=patterns)
    board = Scoreboard(Job(0, (), "", "", objective, other_metrics=others), reader)
    observations = reader.feed(log) + reader.close()
    board.add(observations)
    return board, reader, observations


def test_a_live_trial_and_a_stored_one_score_alike():
    others = (Objective("latency", aggregate="mean_of_last_2"), Objective("Val Acc"))
    board, _, observations = board_after(LOG, others=others)
    record = TrialRecord(0, {}, outcome="no_metric", metrics=board.last_values)
    score_trial(record, observations, (ACCURACY, *others), "valid/acc")
    assert (board.value, board.values, board.count) == (0.9, {"latency": 7.5, "Val Acc": 0.7}, 3)
    assert (record.outcome, record.value, record.values) == ("complete", 0.9, board.values)
    assert [point.value for point in record.curve] == [0.5, 0.9, 0.7]


def test_another_metric_that_is_missing_ambiguous_or_not_finite_has_no_value():
    series = {"loss": [1.0], "train/auc": [0.9], "test/auc": [0.8], "size": [math.nan]}
    found = score(series, [Objective(name) for name in ("loss", "auc", "f1", "size")])
    assert (found.value, found.values) == (1.0, {})
    assert "train/auc, test/auc" in found.warnings[0]
    assert "'f1' matches no series" in found.warnings[1]


@pytest.mark.slow
def test_the_cap_on_series_spares_the_objectives(tmp_path):
    log = "".join(f'{{"epoch": 1, "class{n}_acc": 0.5}}\n' for n in range(MAX_SERIES + 5)).encode() + LOG
    board, reader, _ = board_after(log, others=(Objective("latency"),))
    assert (board.value, board.values) == (0.9, {"latency": 8.0})
    assert "2,000 series" in reader.warnings[0]
    (tmp_path / "log").write_bytes(log)
    assert scrape(tmp_path / "log", metrics=["val_acc"]).match("val_acc") == ["valid/acc"]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(patterns, "_LINE_SECONDS", 0.02)
    monkeypatch.setattr(patterns, "_SPARE_SECONDS", 0.2)


def test_a_line_on_which_a_pattern_hangs_is_skipped(impatient):
    board, reader, _ = board_after(b"a" * 80 + b"!c1\nfinal 3\n", Objective("final"), patterns=[SLOW])
    assert board.value == 3
    assert "not applied to this line: aaa" in reader.warnings[0]


def test_a_pattern_that_keeps_hanging_is_given_up_and_scores_nothing(impatient, tmp_path):
    log = b"final 3\n" + (b"a" * 80 + b"!c1\n") * 5000 + b"final 4\n"
    board, reader, _ = board_after(log, Objective("final"), patterns=[SLOW])
    assert (board.matches, board.value) == ((), None)
    assert "given up" in reader.warnings[-1]
    (tmp_path / "log").write_bytes(log)
    with pytest.raises(SpecError, match="too slow"):
        scrape(tmp_path / "log", [SLOW])


def test_the_console_stands_in_while_no_file_has_given_a_value(tmp_path):
    reader = Reader([tmp_path / "rows.jsonl"])
    board = Scoreboard(Job(0, (), "", "", ACCURACY, series="valid/acc"), reader)
    board.add(reader.feed(LOG))
    assert (board.matches, board.value, board.progress().series) == (("valid/acc",), 0.9, "valid/acc")
    (tmp_path / "rows.jsonl").write_text('{"epoch": 1, "val_acc": 0.51}\n')
    board.add(reader.poll())
    assert (board.value, board.progress().points[0].position) == (0.51, 0)


STAGES = "".join(f"epoch {n % 3} val_acc 0.{n + 1}\n" for n in range(5))
PATHS = "".join(f"step {n} train/loss 0.9 task/acc 0.{n}\nstep {n} val/loss 0.8 task/acc 0.{n}5\n" for n in (1, 2))
CHECKED = "step:0 - val/acc:0.25\n" + "".join(f"global_step:{n} - val/acc:0.{n} - loss:0.75\n" for n in (4, 5))


@pytest.mark.parametrize(
    ("log", "metric", "pinned", "value"),
    [
        (STAGES, "valid/acc/2", "valid/acc/2", 0.5),
        (PATHS, "val/task/acc", "valid/task/acc", 0.25),
        (PATHS, "train/task/acc", "train/task/acc", 0.2),
        ("step 1 train/loss 0.5 critic/reward 0.75\n", "critic/reward", "train/critic/reward", 0.75),
        (CHECKED, "valid/acc/step", "valid/acc/step", 0.5),
    ],
    ids=["second stage", "held-out path", "training path", "path as printed", "after a check"],
)
def test_names_of_the_first_release_score_what_they_did(log, metric, pinned, value):
    for series in (pinned, None):  # a stored sweep, and its file run afresh
        reader = Reader()
        board = Scoreboard(Job(0, (), "", "", Objective(metric), series=series), reader)
        observations = reader.feed(log.encode()) + reader.close()
        board.add(observations)
        assert board.value == value
        assert not series or (board.matches == (pinned,) and pinned in {one.series for one in observations})


@pytest.mark.parametrize(("kept_apart", "value"), [((), 0.5), (("valid/acc/2",), 0.3)])
def test_the_last_stage_is_scored_unless_earlier_trials_have_it_apart(kept_apart, value):
    reader = Reader()
    board = Scoreboard(Job(0, (), "", "", Objective("val_acc"), series="valid/acc", kept_apart=kept_apart), reader)
    board.add(reader.feed(STAGES.encode()) + reader.close())
    assert board.value == value
