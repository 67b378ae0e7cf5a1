"""gin, INI, flag files, lists of experiments, and folders that hold several formats."""

import configparser
import json
import runpy
import textwrap
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sweeps.configs import derive, load_variants
from sweeps.core.errors import SpecError
from tests.configs import test_python, test_shell

GIN = """
    import models
    include 'gin/base.gin'
    RATE = 1e-3  # peak
    fit.learning_rate = %RATE
    train/Loader:
      batch_size = 32
      sizes = [1,  # small
               2]
    fit.model = @models.Net()
    """
INI = "; note\n[DEFAULT]\nepochs = 9\n[small]\nlr = 0.1  # peak\nbatch_size: 8\n[large]\nlr = 0.2\nbatch_size: 16\n"


def test_gin(load, tmp_path):
    variants = load({"gin/a.gin": GIN, "gin/base.gin": "fit.warmup = 5\nfit.tag = 'a#b'"})
    assert variants.settings("a") == {
        "fit.warmup": 5,
        "fit.tag": "a#b",
        "RATE": 1e-3,
        "fit.learning_rate": "${RATE}",
        "train/Loader.batch_size": 32,
        "train/Loader.sizes": [1, 2],
        "fit.model": "@models.Net()",
    }
    assert derive(variants).roles["lr"] == "RATE"
    values = {"RATE": 0.5, "fit.warmup": 6}
    expected = variants.source("a").read_text().replace("1e-3", "0.5").replace("'gin/", f"'{tmp_path}/gin/")
    assert variants.render("a", values, "t").files["t.gin"] == expected + "fit.warmup = 6\n"
    assert variants.snippet("a", values, "best").endswith("include 'gin/a.gin'\nfit.warmup = 6\nRATE = 0.5\n")


def test_ini_sections(load, trial):
    variants = load({"a.ini": INI.replace("  # peak", "")})
    assert variants.settings("large") == {"epochs": 9, "lr": 0.2, "batch_size": 16}
    parser = configparser.ConfigParser()
    parser.read(trial(variants, {"lr": 0.3, "epochs": 2}, "small"))
    assert (dict(parser["t"]), parser["small"]["lr"]) == ({"epochs": "2", "lr": "0.3", "batch_size": "8"}, "0.1")


@pytest.mark.parametrize(
    ("name", "text", "written"),
    [
        ("a.txt", "# x\nlr = 0.1 # peak\namp\n", "# x\nlr = 0.2 # peak\namp = False\nnew = 3\n"),
        ("a.flags", "# x\n--lr=0.1\n--amp\n", "# x\n--lr=0.2\n--new=3\n"),
        ("a.txt", "--amp\n--lr\n0.1\n", "--lr\n0.2\n--new\n3\n"),
        ("a.args", "--lr 0.1 --amp true", "--lr 0.2 --amp false --new 3"),
        ("a.cfg", "lr: 0.1\namp: true\n", "lr: 0.2\namp: false\nnew: 3\n"),
    ],
)
def test_files_of_keys_or_flags(load, name, text, written):
    variants = load({name: text})
    assert variants.settings("a") == {"lr": 0.1, "amp": True}
    assert list(variants.render("a", {"new": 3, "lr": 0.2, "amp": False}, "t").files.values()) == [written]


def test_blocks_in_braces(load):
    text = "train {\n  lr = 5e-4,\n  skip = [\n    4,\n    5\n  ]\n}\nmodel {\n  net {\n    d = 2\n  }\n}\n"
    assert load({"a.conf": text}).settings("a") == {"train.lr": 5e-4, "train.skip": [4, 5], "model.net.d": 2}


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("e.json", '[{"name": "a", "lr": 0.1}, {"name": "b", "lr": 0.2}]', lambda p: json.loads(Path(p).read_text())),
        (
            "e.yaml",
            "defaults: {n: 1}\nexperiments: [{name: a, lr: 0.1}, {name: b, lr: 0.2}]",
            lambda path: yaml.safe_load(Path(path).read_text())["experiments"],
        ),
        ("e.py", "RUNS = [dict(name='a', lr=0.1), dict(name='b', lr=0.2)]", lambda path: runpy.run_path(path)["RUNS"]),
    ],
)
def test_a_trials_list_holds_one_experiment(load, trial, name, text, read):
    variants = load({name: text})
    assert derive(variants).varying["lr"] == [0.1, 0.2]
    assert read(trial(variants, {"lr": 0.5}, "b")) == [{"name": "t", "lr": 0.5}]


@pytest.mark.parametrize("start", ["", "python fit.py "])
def test_a_line_for_each_experiment(load, start):
    variants = load({"runs.txt": f"{start}--lr 0.1 --n 1\n{start}--lr 0.2 --n 2\n"})
    assert variants.render("runs-2", {"lr": 0.5}, "t").files["t.txt"].lstrip(":\n") == f"{start}--lr 0.5 --n 2\n"


def test_data_sets_are_no_variants(load):
    files = {f"c/{name}.yaml": "lr: 0.1\nbatch_size: 8" for name in "ab"}
    files |= {f"c/{name}.yaml": "path: x\ntrain: y\nnames: [a]" for name in ("coco", "voc", "pets")}
    files |= {"c/datasets/mnist.yaml": "batch_size: 4", "c/big.json": "[" + "1," * 1_100_000 + "1]"}
    assert load(files, "c").names == ["a", "b"]


def test_a_folder_holds_variants_of_one_format(load):
    scripts = {f"c/{name}.sh": "python fit.py --lr 0.1" for name in ("x", "y")}
    beside = {"c/ds.json": '{"zero_optimization": {}, "train_batch_size": 8}', "c/notes.txt": "To do: a: b"}
    assert load(scripts | beside | {"c/fit.py": "lr = 1\nparser.parse_args()"}, "c").names == ["x", "y"]
    assert load({"c/a.yaml": "lr: 0.1"}, "c").names == ["a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &a " + "x" * 20_000 + "\nb: &b [" + "*a, " * 99 + "]\nc: [" + "*b, " * 99 + "]", "line 3: .*characters"),
        ("lr: \xa00.1", "line 1: .*no-break space"),
        ("n: 1\nlr: 0.1\xa0", "line 2: .*no-break space"),
        ("lr:\xa00.1", "line 1: .*no-break space"),
        ("a:\n  -\xa01", "line 2: .*no-break space"),
        ("a:\n  b: 1\n  \tc: 2", "Line 3 holds a tab"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_yaml_that_would_be_misread_or_never_end(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(SpecError, match=message):
        load_variants(["a.yaml"], tmp_path)


SAMPLES = {
    ".py": [
        *test_python.COLLECTIONS.values(),
        *test_python.MMENGINE.values(),
        "class C:\n  lr = 1\nx = [C(), f'{C.lr}']",
    ],
    ".sh": [*test_shell.SCRIPTS.values(), "for a in 1 2; do [[ $a = 1 ]] && eval fit --lr $a; done"],
    ".gin": [GIN],
    ".txt": [INI, "--lr=0.1\n--amp\n--n 1 2", "a {\n lr = [1,2]\n}"],
    ".yaml": [
        "base: &b {lr: 1e-3, n: [1]}\nbig:\n  <<: *b\n  lr: 2",
        "defaults: [_self_]\nlr: ${a}",
        "- {lr: 1}\n- {lr: 2}",
    ],
    ".json": ['{"lr": 1, "a": [{"b": null}]}'],
    ".toml": ["[[runs]]\nlr = 1\n[[runs]]\nlr = 2"],
}
PIECES = [*"\n \t\\'\"`$(){}[]=:,;#-*&|<>%@!.0é", "${", "$((", "lr", "--", "1e999", "None", "do", "in", "def ", "**"]


@st.composite
def damaged(draw):
    suffix = draw(st.sampled_from(list(SAMPLES)))
    text = textwrap.dedent(draw(st.sampled_from(SAMPLES[suffix])))
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(["", *PIECES])) + text[at + draw(st.integers(0, 6)) :]
    return suffix, text


def check_is_read_or_refused(folder, suffix, text):
    """No other error than ours; and a number that is written reads back."""
    (folder / f"a{suffix}").write_text(text, encoding="utf-8")
    with suppress(SpecError):
        variants = load_variants([f"a{suffix}"], folder)
        json.dumps(derive(variants).to_json())
        name = variants.names[0]
        for key in [key for key, value in variants.settings(name).items() if type(value) is float][:2]:
            variants.snippet(name, {key: 0.625}, "best")
            assert any("0.625" in text for text in variants.render(name, {key: 0.625}, "t").files.values())
        variants.render(name, dict.fromkeys([*list(variants.settings(name))[:2], "new"], "a b"), "t")


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(damaged())
@pytest.mark.slow
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, file):
    check_is_read_or_refused(tmp_path_factory.getbasetemp(), *file)


@pytest.mark.parametrize(("name", "start"), [("a.ini", "lr"), ("a.ini", ""), ("a.flags", "--lr=1")])
def test_a_long_run_of_spaces_is_no_hang(tmp_path, name, start):
    (tmp_path / name).write_text(start + " " * 300_000 + "[")
    with suppress(SpecError):
        assert load_variants([name], tmp_path).names == ["a"]


def test_odd_gin_draws_no_warning_from_python(load, recwarn):
    load({"a.gin": "fit.lr = 1in\nfit.pattern = '\\d'"})
    assert not recwarn
