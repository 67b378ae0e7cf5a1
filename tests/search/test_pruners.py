"""Who is stopped, and who never is."""

import math

import optuna
import pytest

from sweeps.core.events import Point
from sweeps.core.trial import TrialRecord
from sweeps.definition.space import Fixed
from sweeps.definition.sweep import PrunerSettings
from sweeps.search import Search
from tests.search.harness import UNIT, end, sweep_of

EPOCHS = 40


def curve(level, epochs=EPOCHS):
    return [level + 1 / epoch for epoch in range(1, epochs + 1)]


class Race:
    """A sweep to which a test hands trials of its own."""

    def __init__(self, kind, space=None, grace=None, rule=None, **rest):
        factory = optuna.pruners.MedianPruner if kind == "factory" else None
        pruner = rule or PrunerSettings(kind="none" if factory else kind, grace=grace, bands=(2, 6, 18))
        sweep = sweep_of({"x": UNIT, **(space or {})}, 100, "random", pruner=pruner, **rest)
        self.again = lambda: Search(sweep, self.records, pruner_factory=factory)
        self.records = []
        self.search = self.again()

    def begin(self, kind="search", **params):
        record = TrialRecord(len(self.records), {"x": 0.5, **params}, kind)
        self.records.append(record)
        self.search.on_start(record)
        return record

    def enter(self, values, kind="search", **params):
        record = self.begin(kind, **params)
        end(self.search, record, values)
        return record

    def field(self, make=curve, **params):
        """Enough trials, each better than the last, to fill every bracket."""
        for rank in range(40):
            self.enter(make(1 - rank / 40), **params)
        return self


@pytest.fixture(
    params=[pytest.param("auto", marks=pytest.mark.slow), "median", "asha", "hyperband", "bands", "factory"]
)
def kind(request):
    return request.param


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
@pytest.mark.slow
def test_a_poor_trial_stops_and_a_good_one_does_not(kind, goal, sign):
    def signed(level):
        return [sign * value for value in curve(level)]

    race = Race(kind, goal=goal).field(signed)
    assert [race.enter(signed(level)).outcome for level in (5, -1)] == ["pruned", "complete"]


def test_equal_trials_all_finish(kind):
    assert {record.outcome for record in Race(kind).field(lambda level: curve(0)).records} == {"complete"}


def test_a_continued_sweep_remembers_its_peers(kind):
    race = Race(kind).field()
    race.search = race.again()
    assert race.enter(curve(5)).outcome == "pruned"


@pytest.mark.parametrize("protected", ["baseline", "repeat", "added"])
@pytest.mark.slow
def test_baselines_and_repeats_always_finish(kind, protected):
    assert Race(kind).field().enter(curve(5), protected).outcome == "complete"


@pytest.mark.parametrize("outsider", ["repeat", "mismatch", "interrupted", "cancelled"])
@pytest.mark.slow
def test_some_trials_are_nobodys_peers(kind, outsider):
    race = Race(kind)
    for _ in range(30):
        record = race.begin({"repeat": "repeat", "mismatch": "imported"}.get(outsider, "search"))
        record.curve = [Point(n, value, n + 1) for n, value in enumerate(curve(-9))]
        record.mismatch = "epochs" * (outsider == "mismatch")
        if outsider in ("interrupted", "cancelled"):
            race.search.on_report(record)
        end(race.search, record, outsider if outsider in ("interrupted", "cancelled") else -9.0)
    assert {record.outcome for record in race.field().records[30:]} == {"complete"}


def test_trials_are_compared_within_their_group(kind):
    race = Race(kind, {"bs": (16, 64)}, compare=("bs",)).field(bs=16)
    assert [race.enter(curve(5), bs=size).outcome for size in (64, 16)] == ["complete", "pruned"]


def test_no_trial_stops_in_its_grace_period(kind):
    race = Race(kind, grace=12).field()
    assert 12 <= min(len(race.enter(curve(5)).curve) for _ in range(5)) < EPOCHS


def stepped(level):
    return [Point(n, value, epoch=n + 1, step=100 * (n + 1)) for n, value in enumerate(curve(level))]


@pytest.mark.parametrize(
    ("key", "length"), [("warmup_epochs", 15), ("warmup_steps", 1500), ("warmup_ratio", 0.375), ("warmup", 1500)]
)
@pytest.mark.parametrize("source", ["searched", "fixed", "base"])
@pytest.mark.slow
def test_no_trial_stops_in_its_warmup(kind, key, length, source):
    params = {key: length} if source == "searched" else {}
    space = {"searched": {key: (0, length)}, "fixed": {key: Fixed(value=length)}, "base": {}}[source]
    race = Race(kind, space, roles={"warmup": key}, base_settings={key: length} if source == "base" else {})
    record = race.field(stepped, **params).enter(stepped(5), **params)
    assert record.outcome == "pruned" and len(record.curve) > 15


def test_a_warmup_that_the_log_cannot_place_gets_half_the_run():
    race = Race("auto", {"warmup_steps": Fixed(value=500)}, roles={"warmup": "warmup_steps"}).field()
    assert EPOCHS / 2 < len(race.enter(curve(5)).curve) < EPOCHS


@pytest.mark.parametrize("kind", ["auto", "median", "asha", "factory"])
@pytest.mark.parametrize("counter", ["steps", "epochs", "steps within epochs"])
@pytest.mark.slow
def test_batch_sizes_are_compared_at_equal_samples_not_equal_steps(kind, counter):
    def logged(level, size):
        """A line every ten steps, through 16 epochs of 1,280 samples."""
        points = []
        for n, step in enumerate(range(10, 16 * 1280 // size + 1, 10)):
            epochs = step * size / 1280
            epoch = {"steps": None, "epochs": epochs}.get(counter, math.ceil(epochs))
            shown = step if counter != "steps within epochs" else (step - 1) % (1280 // size) + 1
            points.append(Point(n, level - epochs / 4, epoch, shown))
        return points

    race = Race(kind, {"bs": (8, 64)}, roles={"batch_size": "bs"}).field(lambda level: logged(level, 64), bs=64)
    assert [race.enter(logged(level, 8), bs=8).outcome for level in (-0.1, 1.2)] == ["complete", "pruned"]


@pytest.mark.parametrize("kind", ["auto", "median", "asha", "bands"])
def test_a_good_trial_that_turns_nan_stops(kind):
    assert Race(kind).field().enter(curve(-1, 8) + [math.nan] * 32).outcome == "pruned"


def test_a_trial_is_not_stopped_at_its_last_epoch(kind):
    race = Race(kind).field(lambda level: curve(level, 27))
    assert race.enter([*curve(-1, 26), 99.0]).outcome == "complete"


def test_a_curve_that_starts_again_is_judged_afresh(kind):
    race = Race(kind).field()
    record = race.begin()
    record.curve = [Point(n, 99, n + 1) for n in range(30)]
    race.search.on_report(record)
    record.curve = []
    end(race.search, record, curve(-1))
    assert record.outcome == "complete"


def test_auto_forgives_a_bad_start_and_a_bad_epoch():
    values = [174_886, 50, 9, 3, *curve(-1)[4:]]
    values[15] = math.inf
    assert Race("auto").field().enter(values).outcome == "complete"


def test_auto_spares_a_slow_start_like_the_winners():
    def late(level):
        return [3.0] * 30 + [level] * 10

    race = Race("auto")
    race.enter(late(-1), "baseline")
    assert race.field().enter(late(-2)).outcome == "complete"


@pytest.mark.parametrize(("strict", "outcome"), [(True, "pruned"), (False, "complete")])
def test_bands_count_logged_values_and_judge_by_the_value_there_or_the_best(strict, outcome):
    def logged(*values):
        return [Point(n, value, epoch=100 * n) for n, value in enumerate(values)]

    race = Race("bands", rule=PrunerSettings(kind="bands", bands=(3,), eta=2, strict=strict))
    for level in (3, 2, 1):
        race.enter(logged(*[level] * 6))
    record = race.enter(logged(0, 9, 9, 9, 9, 9))
    assert (record.outcome, len(record.curve)) == (outcome, 3 if strict else 6)
    assert race.enter(logged(*[1.5] * 6)).outcome == "complete"
