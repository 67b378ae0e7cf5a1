import json

import pytest
import tomlkit
import yaml

from sweeps.core.errors import SpecError
from tests.configs.samples import SECTIONS


def rendered(variants, values, base=None):
    config = variants.render(base or variants.names[0], values, "t-7")
    return config.files[config.main]


@pytest.mark.parametrize(
    "text", [SECTIONS, SECTIONS.rstrip(), f"---{SECTIONS}...\n", SECTIONS.replace("\n", "\n\t\n#\n").replace("\t", "")]
)
def test_a_new_section_joins_the_others(load, text):
    before = yaml.safe_load(text)
    values = {"lr": 1e-5, "use_amp": False, "resume_from": None}
    after = yaml.safe_load(rendered(load({"c.yaml": text}), values, "b128"))
    assert after == before | {"t-7": before["b128"] | values | {"resume_from": "None"}}


@pytest.mark.parametrize(
    ("name", "text", "parse"),
    [
        ("c.yaml", "{a: {lr: 1.0, n: 1}, b: {lr: 2.0, n: 2}}", yaml.safe_load),
        ("c.json", '{"a": {"lr": 1.0, "n": 1}, "b": {"lr": 2.0, "n": 2}}', json.loads),
        ("c.toml", "[a]\nlr = 1.0\nn = 1\n[b]\nlr = 2.0\nn = 2", tomlkit.parse),
    ],
)
def test_sections_in_each_format(load, name, text, parse):
    assert parse(rendered(load({name: text}), {"lr": 1e-5}, "b")) == {**parse(text), "t-7": {"lr": 1e-5, "n": 2}}


def test_unsearched_values_keep_their_spelling(load):
    text = (
        "lr: 0.5\neps: 1e-8\nmask: None\nflag: !bool True\non: yes\n3: 010\nshape: (1, 2)\nhome: ${HOME}/x\n"
        "day: 2020-01-02\nquoted: \"7\"\nbetas: !!python/tuple [0.9, 0.99]\nclass: !!python/name:os.getcwd ''\n"
        "steps:\n- !Warmup\n  n: 5\nnote: |\n  two\n  lines\n"
    )
    assert rendered(load({"c.yaml": text}), {"lr": 0.25}) == text.replace("lr: 0.5", "lr: 0.25")


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("1e-3", 1e-5, "1.0e-05"),
        ("1e-3", 1e-3, "1e-3"),
        ("0.5", 1, "1.0"),
        ("4", 8.0, "8"),
        ("0", 0.25, "0.25"),
        ("!!float 1", 2, "!!float 2.0"),
        ("!!int 1", 0.5, "0.5"),
        ("!bool True", False, "!bool false"),
        ("None", 3, "3"),
        ("null", "no", "'no'"),
        ("text", "1e3", "'1e3'"),
        ("'1e-3'", 0.5, "'0.5'"),
        ("[0.1]", 0.5, "[0.5]"),
        ("!ref <other>", "mine", "mine"),
        ("!!python/tuple [1, 2]", [3, 4], "!!python/tuple [3, 4]"),
    ],
)
def test_a_value_is_written_like_the_old_one(load, old, value, new):
    assert rendered(load({"c.yaml": f"key: {old}\n"}), {"key": value}) == f"key: {new}\n"


def test_parents_resolve_from_the_trials_folder(load, write):
    files = {
        "c/a.yaml": "_BASE_: [../p.yaml]\nnet: {depth: 3}",
        "p.yaml": "net: {depth: 1, width: 2}\noptim: {lr: 0.1, steps: [{n: 1}, {n: 2}]}",
    }
    variants = load(files)
    values = {"optim.lr": 0.5, "optim.steps.1.n": 9, "extra.key": 1}
    text = rendered(variants, values)
    assert load({"far/away/t.yaml": text}).settings("t") == variants.settings("a") | values
    assert yaml.safe_load(text)["optim"] == {"lr": 0.5, "steps": [{"n": 1}, {"n": 9}]}, "whole, for a shallow merge"


def test_an_alias_follows_only_where_it_is_the_same_setting(load):
    text = "lr: &lr 0.1\noptim: {base_lr: *lr, head_lr: *lr}\ntrain: &t {batch_size: &b 4}\nval: *t\ncrop: *b"
    assert yaml.safe_load(rendered(load({"c.yaml": text}), {"lr": 0.5, "train.batch_size": 8})) == {
        "lr": 0.5,
        "optim": {"base_lr": 0.5, "head_lr": 0.1},
        "train": {"batch_size": 8},
        "val": {"batch_size": 4},
        "crop": 4,
    }


def test_a_key_with_dots_in_it(load):
    assert json.loads(rendered(load({"c.json": '{"optim.lr": 1}'}), {"optim.lr": 2})) == {"optim.lr": 2}


def test_toml_keeps_its_types(load):
    text = "day = 2020-01-02\n[optim]\nlr = 0.1\n[[stages]]\nn = 1\n"
    assert tomlkit.parse(rendered(load({"c.toml": text}), {"optim.lr": 1e-5})) == tomlkit.parse(
        text.replace("0.1", "1e-5")
    )


def test_values_that_cannot_be_written(load):
    with pytest.raises(SpecError, match="TOML has no null"):
        rendered(load({"c.toml": "lr = 1"}), {"lr": None})
    with pytest.raises(SpecError, match="lr has no part 'x'"):
        rendered(load({"c.yaml": "lr: 1"}), {"lr.x": 2})


@pytest.mark.parametrize("base", ["default", "b128", "b512"])
def test_a_snippet_pasted_among_the_sections(load, base):
    snippet = load({"c.yaml": SECTIONS}).snippet(base, {"lr": 2e-5, "use_amp": False}, "tuned")
    sections = yaml.safe_load(SECTIONS + snippet)
    assert sections["tuned"] == sections[base] | {"lr": 2e-5, "use_amp": False}
    assert "valid_batch_size" not in snippet


@pytest.mark.parametrize("base", ["a", "p"])
def test_a_snippet_saved_beside_its_base(load, base):
    variants = load({"a.yaml": "_BASE_: p.yaml\nn: 2", "p.yaml": "optim: {lr: 1, wd: 1}"})
    snippet = variants.snippet(base, {"optim.lr": 3}, "tuned")
    assert load({"tuned.yaml": snippet}).settings("tuned") == variants.settings(base) | {"optim.lr": 3}
