"""CSV, JSON Lines, TensorBoard and patterns, whole and as they grow."""

import gzip
import json
import math
import os
import random
import struct

import pytest

from sweeps.core.errors import SpecError
from sweeps.core.job import Pattern
from sweeps.core.objective import Objective
from sweeps.metrics import Observation, Reader, append_observations, read_observations, scrape
from sweeps.metrics.observations import ObservationWriter
from sweeps.metrics.scoring import aggregate
from sweeps.metrics.sources.tensorboard import _checksum
from tests.metrics.reading import by_series, values


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def event(tag, value, step, as_tensor=False):
    packed = struct.pack("<f", value)
    summary = field(1, tag.encode()) + (field(8, b"\x08\x01" + field(4, packed)) if as_tensor else b"\x15" + packed)
    return framed(b"\x09" + struct.pack("<d", 1000 + step) + bytes([0x10, step]) + field(5, field(1, summary)))


def framed(record):
    length = struct.pack("<Q", len(record))
    return length + struct.pack("<I", _checksum(length)) + record + struct.pack("<I", _checksum(record))


def series_of(path):
    return {series.name: series.values for series in scrape(path).series}


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def test_the_checksum_is_tensorflows():
    assert _checksum(struct.pack("<Q", 24)) == 0x224B7FA3


def test_tensorboard_folders_name_the_phase(tmp_path):
    for folder, value in (("train", 0.5), ("validation", 0.75)):
        (tmp_path / folder).mkdir()
        events = event("loss", value, 1, as_tensor=True) + event("loss", value / 2, 4)
        (tmp_path / folder / "events.out.tfevents.1").write_bytes(events + events[:20])
    assert series_of(tmp_path) == {"train/loss": [0.5, 0.25], "valid/loss": [0.75, 0.375]}
    assert [(one.steps, one.seconds) for one in scrape(tmp_path).series] == [([1, 4], [0, 3])] * 2


def test_a_damaged_event_file_says_so(tmp_path):
    (tmp_path / "a.tfevents").write_bytes(event("loss", 0.5, 1) + b"x" * 40)
    found = scrape(tmp_path / "a.tfevents")
    assert found.series[0].values == [0.5]
    assert "damaged" in found.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "epoch,loss,val_acc\n1,0.5,\n2,0.25,0.75\n",
        "\ufeffMy run\r\n\r\nepoch;loss;val_acc\r\n1;0,5;\r\n;;\r\n2;0,25;0,75\r\n",
        ',epoch, loss, val_acc,note\n0,1, 0.5,,"a,\nb"\n,epoch, loss, val_acc,note\n1,2, 0.25, 0.75,c',
        "epoch,loss,val_acc\n(n),(nats),(share)\n1,0.5,\n2,0.25,0.75\n",
        "epoch\tloss\tval_acc\n1\t0.5\tN/A\n2\t0.25\t0.75\n",
        "epoch,metric,value\n1,loss,0.5\n2,loss,0.25\n2,val_acc,0.75\n",
        "epoch,split,loss,acc\n1,,0.5,\n2,,0.25,\n2,val,,0.75\n",
    ],
)
def test_csv(text, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    found = {series.name: (series.values, series.epochs) for series in scrape(tmp_path / "a.csv").series}
    assert found == {"loss": ([0.5, 0.25], [1, 2]), "valid/acc": ([0.75], [2])}


def test_a_bad_cell_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("epoch,loss\n1,0.5\n2,oops\n")
    assert "line 3 has 'oops' for loss" in scrape(tmp_path / "a.csv").warnings[0]


def test_gzip_and_missing_files(tmp_path):
    (tmp_path / "a.log.gz").write_bytes(gzip.compress(b"loss 0.5\n"))
    assert series_of(tmp_path / "a.log.gz") == {"loss": [0.5]}
    with pytest.raises(SpecError, match=r"cannot read .*b\.log: No such file"):
        scrape(tmp_path / "b.log")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.log", b"step 1 loss 9.0\n", b"step 2 loss 0.5\n"),
        ("a.jsonl", b'{"step": 1, "loss": 9.0}\n', b'{"step": 2, "loss": 0.5}\n'),
        ("a.csv", b"step,loss\n1,9.0\n", b"2,0.5\n"),
        ("a.tfevents", event("loss", 9, 1), event("loss", 0.5, 2)),
    ],
)
def test_a_file_is_followed_from_where_it_stood(name, old, new, tmp_path):
    (tmp_path / name).write_bytes(old)
    reader = Reader([tmp_path / "a.*"])
    append(tmp_path / name, new[:-2])
    assert reader.poll() == []
    append(tmp_path / name, new[-2:])
    assert [one[:4] for one in reader.poll()] == [("loss", 0.5, None, 2)]
    assert reader.close() == []


def test_a_file_that_is_rewritten_repeats_nothing(tmp_path):
    path = tmp_path / "runs" / "a.csv"
    reader = Reader([tmp_path / "runs"])
    path.parent.mkdir()
    path.write_text("step,loss\n1,0.5\n")
    first = reader.poll()
    path.write_text("step,val_loss,loss\n1,,0.5\n2,0.75,0.25\n")
    assert by_series(first + reader.close(), "value") == {"loss": [0.5, 0.25], "valid/loss": [0.75]}


@pytest.mark.parametrize(("appended", "expected"), [("epoch 1 loss 0.25\n", [0.25]), ("", [0.5])])
def test_a_touched_old_file_counts_only_if_nothing_follows(appended, expected, tmp_path):
    (path := tmp_path / "train.log").write_text("epoch 1 loss 0.5\n")
    reader = Reader([path])
    os.utime(path, (1, 1))
    assert reader.poll() == []
    with path.open("a") as file:
        file.write(appended)
    assert [one.value for one in reader.close()] == expected
    assert ["before the trial" in warning for warning in reader.warnings] == [True]


@pytest.mark.parametrize(("cut_off", "expected"), [(True, [0.5]), (False, [0.5, 7.0])])
def test_the_unfinished_line_of_a_trial_that_was_cut_off_is_not_read(cut_off, expected, tmp_path):
    reader = Reader([tmp_path / "a.csv"])
    (tmp_path / "a.csv").write_text("step,loss\n1,0.5\n2,7.")
    assert [one.value for one in reader.close(cut_off)] == expected


def test_an_old_file_that_is_replaced_is_read_whole(tmp_path):
    (tmp_path / "a.json").write_text('{"score": 0.1}')
    reader = Reader([tmp_path / "a.json"])
    (tmp_path / "a.json").write_text('{"score": 0.875}')
    assert [one.value for one in reader.close()] == [0.875]


@pytest.mark.parametrize("file_first", [False, True])
def test_names_do_not_depend_on_which_source_is_first(file_first, tmp_path):
    reader = Reader([tmp_path / "a.csv"])
    (tmp_path / "a.csv").write_text("epoch,val_loss\n1,0.125\n")
    found = reader.poll() if file_first else []
    found += reader.feed(b"epoch 1 loss 0.5 val_loss 0.12\n") + reader.close()
    assert by_series(found, "value") == {"valid/loss": [0.125], "valid/loss/console": [0.12], "loss/console": [0.5]}
    assert (reader.match("val_loss"), reader.match("loss")) == (["valid/loss"], ["loss/console"])


def test_a_file_that_never_appears(tmp_path):
    reader = Reader([tmp_path / "a.csv"])
    reader.close()
    assert reader.warnings == [f"no metric file appeared at {tmp_path / 'a.csv'}"]


def test_patterns_win_and_wait_for_their_marker():
    patterns = [Pattern(r"~(?P<final>\S+)~", after="TESTING"), Pattern(r"loss \S+ => (?P<loss>\S+)")]
    found = values("~1~\nloss 0.9 => 0.8\nTESTING\n~2~\n", patterns=patterns)
    assert found == {"loss": [0.8], "final": [2]}


def test_a_bad_pattern():
    with pytest.raises(SpecError, match="no named group"):
        Reader(patterns=[Pattern(r"loss (\S+)")])


def test_observations_survive_a_torn_line(tmp_path):
    first, second = Observation('a"b', math.inf, 1, None, 0.5), Observation("c", 2.0, None, 7)
    with open(tmp_path / "m", "w") as file:
        append_observations(file, [first])
        file.write('{"series": "c", "val')
        append_observations(file, [second])
        file.write('{"series": "c", "value": 1')
    assert list(read_observations(tmp_path / "m")) == [first, second]
    assert '"inf"' in (tmp_path / "m").read_text()


def test_aggregates():
    curve, hows = [1.0, math.nan, 5.0, 3.0], ("last", "best", "mean_of_last_2")
    assert [aggregate(curve, Objective("x", "maximize", how)) for how in hows] == [3, 5, 4]
    assert aggregate(curve, Objective("x", "minimize", "best")) == 1
    assert aggregate([1.0, math.nan], Objective("x", "maximize", "best")) is None
    assert aggregate([], Objective("x", "maximize", "last")) is None


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (b"\x08\x13" + field(13, b"\x80\x70"), [0.5]),  # half
        (b"\x08\x0e" + field(13, b"\x80\x7e"), [0.5]),  # bfloat16
        (b"\x08\x01" + field(2, field(2, b"\x08\x01")) + field(5, struct.pack("<f", 0.5)), [0.5]),  # of shape [1]
        (b"\x08\x01" + field(2, field(2, b"\x08\x02")) + field(5, struct.pack("<2f", 0.5, 1)), None),
        (b"\x08\x09" + field(10, b"\x07"), [7]),
    ],
)
def test_tensors_that_hold_one_number(tmp_path, tensor, expected):
    (tmp_path / "a.tfevents").write_bytes(framed(field(5, field(1, field(1, b"acc") + field(8, tensor)))))
    assert series_of(tmp_path).get("acc") == expected


@pytest.mark.parametrize("copy", ["1690000000.25", "a-run-name"])
def test_the_copy_that_add_hparams_makes_does_not_take_the_name(tmp_path, copy):
    (tmp_path / copy).mkdir()
    (tmp_path / "events.out.tfevents.1").write_bytes(event("acc", 0.75, 1) + event("acc", 0.5, 2))
    (tmp_path / copy / "events.out.tfevents.2").write_bytes(event("acc", 0.5, 0))
    assert series_of(tmp_path)["acc"] == [0.75, 0.5]


@pytest.mark.slow
def test_stored_metrics_are_smaller_than_a_long_log_and_read_back_whole(tmp_path):
    rng = random.Random(0)
    log = "".join(f"step {n} loss {rng.random():.4f} acc {rng.random():.4f}\n" for n in range(30_000)).encode()
    observations = [one._replace(seconds=one.step / 8) for one in Reader().feed(log + b"step 30000 loss inf\n")]
    with open(tmp_path / "m.jsonl", "w") as file:
        writer = ObservationWriter(file.write)
        for start in range(0, len(observations), 2):  # a line at a time, as from a slow trainer
            writer.add(observations[start : start + 2])
        writer.add((), flush=True)
    assert list(read_observations(tmp_path / "m.jsonl")) == observations
    assert (tmp_path / "m.jsonl").stat().st_size < len(log)
    rows = [json.loads(line) for line in (tmp_path / "m.jsonl").read_text().splitlines()]
    assert rows[2000] == observations[2000]._asdict()
