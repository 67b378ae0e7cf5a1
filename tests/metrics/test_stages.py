"""Runs in several parts: a name means the model at the end."""

import pytest

from sweeps.metrics import Reader
from tests.metrics.reading import by_series, read


def meant(text, typed):
    """The values of the series that a name means, and all warnings."""
    reader, observations = read(text)
    series = by_series(observations, "value")
    (name,) = reader.match(typed)
    return series[name], reader.warnings + reader.other_readings(typed, name, series)


def asking_for(name, text):
    reader = Reader()
    reader.want([name])
    return by_series(reader.feed(text.encode()) + reader.close(), "value")


def dicts(*losses):
    return "".join(
        f"{{'loss': 2.{9 - n % 9}, 'learning_rate': 0.001, 'epoch': {n}.0}}\n"
        f"{{'eval_loss': {loss!r}, 'eval_runtime': 0.{n}1, 'epoch': {n}.0}}\n"
        for n, loss in enumerate(losses, 1)
    )


def block(loss, split="eval"):
    return f"***** {split} metrics *****\n  epoch        =     3.0\n  eval_loss    =  {loss}\n  eval_samples =  70\n"


OVERFITS = [0.7, 0.41237, *(0.5 + n / 64 for n in range(12))]


@pytest.mark.parametrize(
    ("curve", "closing", "added"),
    [
        ([0.9, 0.7, 0.612345], 0.6123, []),
        ([0.612345], 0.6123, []),
        (["0.9", "0.02", "0.01235"], 0.0123, []),
        (["2.5", "1.75", "1.31"], 1.3098, []),
        ([0.5, 0.001201, 0.001234], 0.0012, []),
        ([0.5, 0.25, 0.00003], 0.0, []),
        (OVERFITS, 0.4124, [0.41237]),
        ([0.9, 0.4321, 0.4324], 0.4321, [0.4321]),
        (["2.5", "1.31", "1.75"], 1.3098, [1.31]),
    ],
)
def test_a_closing_block_says_which_checkpoint_was_kept(curve, closing, added):
    text = dicts(*curve) + block(closing)
    assert meant(text, "eval_loss") == ([*map(float, curve), *added], [])
    assert meant(text, "eval/loss/final") == ([closing], [])


@pytest.mark.parametrize("closing", [block(0.3), block(0.5, "test")])
def test_a_closing_block_that_may_be_of_other_data(closing):
    found, (warning,) = meant(dicts(0.9, 0.5, 0.7) + closing, "eval_loss")
    assert found == [0.9, 0.5, 0.7] and "may mean eval/loss/final" in warning


def test_a_closing_block_keeps_the_name_that_a_sweep_asks_for():
    found = asking_for("eval/loss/2", dicts(0.9, 0.5, 0.7) + block(0.5))
    assert (found["eval/loss"], found["eval/loss/2"]) == ([0.9, 0.5, 0.7], [0.5])


def test_the_best_checkpoint_s_dict_may_come_again():
    text = dicts(*OVERFITS) + "{'eval_loss': 0.41237, 'eval_runtime': 0.5, 'epoch': 14.0}\n"
    assert meant(text, "eval_loss") == ([*OVERFITS, 0.41237], [])


KERAS = "Epoch {n}/{of}\n8/8 ━━━━━━━━━━━━━━━━━━━━ 1s 9ms/step - loss: {loss} - val_loss: {val}{more}\n"
ONE_LINE = "Epoch {n}/{of} loss {loss} val_loss {val}{more}\n"
THREE_LINES = "Epoch {n}/{of} [4/8] loss {loss}\nEpoch {n}/{of} train loss {loss}{more}\nval loss {val}{more}\n"
HEAD, TUNED, AFRESH = [2.0, 1.5, 1.0], [0.875, 0.75, 0.5], [2.125, 1.25, 0.75]


def fit(form, losses, first=1, more=""):
    last = first + len(losses) - 1
    return "".join(form.format(n=n, of=last, loss=v + 0.25, val=v, more=more) for n, v in enumerate(losses, first))


@pytest.mark.parametrize("form", [KERAS, ONE_LINE, THREE_LINES], ids=["Keras", "one line", "three lines"])
@pytest.mark.parametrize("first", [1, 3, 4])
@pytest.mark.parametrize("more", ["", " - learning_rate: 0.001"])
@pytest.mark.parametrize("between", ["", "Fine-tuning\n"])
def test_a_second_stage_goes_on_with_the_series(form, first, more, between):
    assert meant(fit(form, HEAD) + between + fit(form, TUNED, first, more), "val_loss") == (HEAD + TUNED, [])


def test_a_stage_may_have_its_name_on_each_line():
    assert meant(fit("[head] " + ONE_LINE, HEAD) + fit("[finetune] " + ONE_LINE, TUNED), "val_loss") == (
        HEAD + TUNED,
        [],
    )
    found, (warning,) = meant(fit("[cars] " + ONE_LINE, HEAD) + fit("[birds] " + ONE_LINE, TUNED), "val_loss")
    assert found == HEAD and "birds" in warning


@pytest.mark.parametrize(
    "text",
    [
        fit(KERAS, HEAD) + fit(KERAS, AFRESH),
        fit(KERAS, HEAD) + fit(KERAS, AFRESH, more=" - val_auc: 0.5"),
        fit(ONE_LINE, HEAD) + "Fold 2\n" + fit(ONE_LINE, TUNED),
        fit("Fold 1 " + ONE_LINE, HEAD) + fit("Fold 2 " + ONE_LINE, TUNED),
    ],
)
def test_a_fold_or_a_new_model_is_no_stage(text):
    found, (warning,) = meant(text, "val_loss")
    assert len(found) == 6 and "joined" in warning


def test_one_line_is_no_stage():
    (warning,) = meant(fit(ONE_LINE, HEAD) + fit(ONE_LINE, [0.875]), "val_loss")[1]
    assert "once more" in warning


@pytest.mark.parametrize("more", ["", " - learning_rate: 0.001"])
def test_stages_stay_apart_for_a_sweep_that_names_one(more):
    found = asking_for("valid/loss/2", fit(KERAS, HEAD) + fit(KERAS, TUNED, more=more))
    assert (found["valid/loss"], found["valid/loss/2"]) == (HEAD, TUNED)
