"""What holds for any input. For a long run with fresh seeds: FUZZ_EXAMPLES=5000 pytest --timeout 0."""

import math
import os

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from sweeps.core.objective import Objective
from sweeps.metrics import Reader, scrape
from sweeps.metrics.log_parser.toolkits import RULES
from sweeps.metrics.scoring import score
from tests.metrics.reading import by_series, read
from tests.metrics.test_bytes import PIECES, in_chunks
from tests.metrics.test_files import event
from tests.metrics.test_misreads import MEANT, TRACEBACK

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzzed = settings(
    max_examples=EXAMPLES or 60,
    derandomize=not EXAMPLES,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

SAMPLES = [*PIECES, TRACEBACK, *(rule.sample + "\n" for rule in RULES), *(text for text, _, _ in MEANT.values())]
ODD = [*"{}[]():=|/,%'\"\r\n\b\t\0-│", "\x1b[A", "0", "0.5", "-1", "nan", "1e999", "9" * 400, "٣", "²", "\U000f0009"]
FILES = [
    ("m.csv", b'epoch,split,loss,"a,b"\n1,val,0.5,2\n2,val,nan,3\n'),
    ("m.tsv", b"step\tmetric\tvalue\n1\tloss\t0,5\n"),
    ("m.jsonl", b'{"step": 1, "m": {"loss": [0.5, 0.25]}}\n'),
    ("m.tfevents", event("loss", 0.5, 1) + event("acc", 0.5, 2, as_tensor=True)),
]


@st.composite
def damaged(draw, samples, odd):
    """A sample with a few stretches replaced."""
    data = draw(samples)
    for _ in range(draw(st.integers(0, 4))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(odd) + data[start + draw(st.integers(0, 6)) :]
    return data


logs = st.lists(damaged(st.sampled_from(SAMPLES), st.sampled_from(ODD) | st.text(max_size=3)), max_size=6).map("".join)


@fuzzed
@given(logs, st.lists(st.integers(0, 2000)), st.sampled_from(["loss", "val_acc", "(", ""]))
def test_any_log_is_read_alike_in_any_chunks_and_can_be_scored(text, cuts, metric):
    data = text.encode()
    reader, observations = read(data, encoding="utf-8")
    assert in_chunks(data, cuts) == repr((observations, reader.config, reader.warnings))
    series = by_series(observations, "value")
    assert all(reader.match(name) for name in series)
    value = score(series, [Objective(metric, aggregate="mean_of_last_3")], reader.match).value
    assert value is None or math.isfinite(value)


@fuzzed
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30),
    st.sampled_from(
        ["epoch {} val_loss {!r}", "{{'epoch': {}, 'val_loss': {!r}}}", "[INFO] Epoch {}/99 | Val Loss: {:e}"]
    ),
)
@example([1.7e308, 1.7e308], "epoch {} val_loss {!r}")
def test_every_printed_value_comes_back(numbers, line):
    _, observations = read("".join(line.format(*row) + "\n" for row in enumerate(numbers, 1)))
    assert [(one.series, one.epoch) for one in observations] == [("valid/loss", n + 1) for n in range(len(numbers))]
    assert all(math.isclose(one.value, number, rel_tol=1e-6) for one, number in zip(observations, numbers, strict=True))
    assert math.isfinite(
        score(by_series(observations, "value"), [Objective("val_loss", aggregate="mean_of_last_9")]).value
    )


@fuzzed
@given(st.sampled_from(FILES), st.data())
def test_a_damaged_metric_file_trips_nothing(tmp_path, file, data):
    odd = st.binary(max_size=4) | st.sampled_from(ODD).map(str.encode)
    path = tmp_path / file[0]
    path.unlink(missing_ok=True)
    reader = Reader([path])
    path.write_bytes(data.draw(damaged(st.just(file[1]), odd)))
    reader.close()
    warnings = scrape(path).warnings + reader.warnings
    assert not [warning for warning in warnings if warning.startswith("could not read")]
