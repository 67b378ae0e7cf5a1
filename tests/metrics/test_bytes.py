"""Chunks, encodings and noise."""

import locale
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.metrics import Reader, scrape
from sweeps.metrics.lines import MAX_LINE_LENGTH
from tests.metrics.reading import read, values
from tests.metrics.test_layouts import keras_epoch, tqdm
from tests.metrics.test_spellings import SPELLINGS

PIECES = [
    *(f"{line}\n" for line in SPELLINGS),
    keras_epoch(1),
    tqdm("Epoch 2: ", 3, 4, "loss=0.2"),
    "Validating\r\n",
    "Epoch 3\r\r\n",
    "epoch  loss\n",
    "4  0.5\n",
    '{\n"f1": 0.5,\n',
    "| acc | 0.5 |\n",
    "[rank1]: step 2 loss nan\n",
]


def in_chunks(data, cuts, encoding="utf-8"):
    reader, edges = Reader(encoding=encoding), [0, *sorted(cuts), len(data)]
    observations = [one for start, end in pairwise(edges) for one in reader.feed(data[start:end])]
    return repr((observations + reader.close(), reader.config, reader.warnings))


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["utf-8", "utf-16", "utf-16-be"]), st.data())
def test_any_chunking_gives_the_same(pieces, encoding, data):
    log = "".join(pieces).encode(encoding)
    whole = in_chunks(log, [], encoding)
    assert in_chunks(log, data.draw(st.lists(st.integers(0, len(log)))), encoding) == whole
    assert in_chunks(log, range(len(log)), encoding) == whole


@pytest.mark.parametrize(
    "line",
    [
        lambda n: f"step {n} loss {n / 7:.3f} acc {n % 100:5.1f}",
        lambda n: f"Epoch [{n // 90}][{n % 90}/90] loss {n / 7:.3f}" if n % 97 else f"val_acc {n}.5",
        lambda n: f"Epoch {n // 200} [{n % 200 % 150}/{150 if n % 200 < 150 else 50}] loss {n / 7:.3f}",
        lambda n: f"step {n // 2} loss {n // 2}.5",
        lambda n: f"step {n % 500} loss {'nan' if 600 < n < 605 else n / 3} tps {n * 3:,}",
    ],
)
def test_long_runs_read_as_single_lines_do(line):
    log = "".join(line(n) + "\n" for n in range(900)).encode()
    assert in_chunks(log, []) == in_chunks(log, [index + 1 for index, byte in enumerate(log) if byte == 10])


def test_a_long_run_loses_nothing():
    assert values("".join(f"step {n} loss {n}.5\n" for n in range(3000))) == {"loss": [n + 0.5 for n in range(3000)]}


@given(
    st.lists(st.sampled_from([*PIECES, *"{}[]():=|/,%'\r\b\t-", "1", "0.5", "nan", "epoch ", "1e999", "\U000f0009"]))
)
def test_no_line_trips_the_reader(pieces):
    _, observations = read("".join(piece.rstrip("\n") for piece in pieces) + "\n\nzzz\nstep 9 last_loss 0.125\n")
    assert any(one.value == 0.125 for one in observations)


def scraped(folder, data, **options):
    (folder / "train.log").write_bytes(data)
    return {one.name: one.values for one in scrape(folder / "train.log", **options).series}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_whole_file_is_guessed_and_running_output_is_told(tmp_path, encoding):
    data = "epoch 1 损失: 0.5\r\nepoch 2 损失: 0.4\r\n".encode(encoding)
    assert scraped(tmp_path, data) == values(data, encoding=encoding) == {"损失": [0.5, 0.4]}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_wide_text_without_a_byte_order_mark(tmp_path, encoding):
    assert scraped(tmp_path, "loss: 0.5\r\nloss: 0.4\r\n".encode(encoding)) == {"loss": [0.5, 0.4]}


def test_running_output_is_in_the_locales_encoding(monkeypatch):
    monkeypatch.setattr(locale, "getpreferredencoding", lambda _: "gbk")
    assert values("epoch 1 损失: 0.5\n".encode("gbk")) == {"损失": [0.5]}


def test_a_bad_byte_joins_no_numbers(tmp_path):
    data = "epoch 1 acc 81±2\n".encode("latin-1")
    reader, observations = read(data, encoding="utf-8")
    assert [one.value for one in observations] == [81]
    assert "set `encoding`" in reader.warnings[0]
    assert scraped(tmp_path, data) == {"acc": [81]}


@pytest.mark.parametrize("start", [b"a\0b\0\n", b"\x1b[31m\x1b[0m" + b"\x08" * 200 + b"\n", "━█".encode() * 99 + b"\n"])
def test_messy_utf8_is_still_utf8(tmp_path, start):
    data = start + "epoch 1 损失 0.55\n".encode()
    assert scraped(tmp_path, data) == values(data, encoding="utf-8") == {"损失": [0.55]}


def test_an_accent_is_one_letter_however_it_is_spelt():
    assert values("epoch 1 pre\u0301cision 0.5\n", encoding="utf-8") == {"précision": [0.5]}


def test_stray_bytes():
    assert values(b"step 1 loss 0.5\n\xff\x00step 2 \xe9loss 0.4\n", encoding="utf-8") == {"loss": [0.5, 0.4]}


@pytest.mark.parametrize("size", [1000, 10**7])
def test_a_long_line_is_skipped_with_one_warning(size):
    log = (b"loss 9.0 " + b"x" * MAX_LINE_LENGTH + b"\nloss 0.5\n") * 2
    reader = Reader()
    found = [one.value for start in range(0, len(log), size) for one in reader.feed(log[start : start + size])]
    assert found == [0.5, 0.5]
    assert reader.warnings == ["skipped a line longer than 100,000 characters"]
