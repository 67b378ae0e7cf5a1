"""Each value is read back by the parser that it is spelt for."""

import argparse
import json
import subprocess

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.core.values import identity, packed, unpacked
from sweeps.definition.sweep import Sweep
from sweeps.jobs.spelling import for_hydra, shell_line
from tests.sweep_file.conftest import job_for

TEXT = st.lists(st.sampled_from([*"ab1,=:[]{}()'\"\\ é%~#", "null", "${x}", "int("]), max_size=7).map("".join)
NESTED = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b.c", "d e", "f:g"]), inner),
    max_leaves=5,
)


def hydra_reads(word):
    override = OverridesParser.create().parse_overrides([f"x={word}"])[0]
    assert not override.is_sweep_override()
    return override.value()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(NESTED)
@pytest.mark.slow
def test_hydra_reads_any_nested_value_back(value):
    assert hydra_reads(for_hydra([value])) == [value]


@pytest.mark.parametrize("text", ["0,1", "train[:10%]", "/home/josé", "a=b", "it's", "~/x", "range(1,3)", "a,b\\"])
def test_text_that_hydra_would_refuse_is_quoted(text):
    assert hydra_reads(for_hydra(text)) == text


@pytest.mark.parametrize(
    "text", ["null", "[1, [a, 2]]", "{a: 1, b: [c]}", "'0,1'", "${oc.env:A,b}/c", r"a\,b", "a b", ""]
)
def test_text_in_hydras_grammar_keeps_its_meaning(text):
    hydra_reads(text)
    assert for_hydra(text) == text


@pytest.mark.parametrize(
    ("script", "words", "expected"),
    [
        ("import hydra", "${args_no_hyphens}", ("x=null", "y='0,1'")),
        ("@hydra.main()", "x=${x} +z=to/${y} Y=${y}", ("x=null", "+z='to/0,1'", "Y=0,1")),
        ("import other", "${args_override_hydra}", ("++x=null", "++y='0,1'")),
        ("from sacred import Experiment", "${args_no_hyphens}", ("x=None", "y=0,1")),
    ],
)
def test_only_hydra_gets_hydras_grammar(load, tmp_path, script, words, expected):
    (tmp_path / "a.py").write_text(script)
    loaded = load(command=f"python a.py {words}", space="{x: [null], y: '0,1'}")
    assert job_for(loaded, x=None).command[2:] == expected


@pytest.mark.parametrize("words", ["${args}", "${args_no_equals}", "--sizes=${sizes} --low ${low} --clip ${clip}"])
def test_argparse_reads_lists_nulls_and_negative_numbers(load, words):
    parser = argparse.ArgumentParser()
    parser.add_argument("--sizes", type=float, nargs="+")
    parser.add_argument("--low", type=float)
    parser.add_argument("--clip", type=float)
    space = "{sizes: {value: [64, -2e-7], spread: true}, low: -1e-5, clip: {choices: [null, 1], omit_null: true}}"
    job = job_for(load(command=f"run {words}", space=space), clip=None)
    assert vars(parser.parse_args(job.command[1:])) == {"sizes": [64, -2e-7], "low": -1e-5, "clip": None}


@pytest.mark.parametrize(
    ("script", "is_left_out"),
    [
        ("add_argument('--max-norm', type=float, default=1.0)", True),
        ("add_argument('--max_norm', help='(as in the paper)')", True),
        ("add_argument('--max_norm', type=float_or_none, default=1.0)", False),
        ("add_argument('--max_norm', default='2')", False),
        ("add_argument('--max_norm')\nif args.max_norm == 'None': pass", False),
        ("add_argument('--max_norm', required=True)", False),
        ("import fire", False),
    ],
)
def test_null_is_left_out_only_where_none_cannot_be_read(load, tmp_path, script, is_left_out):
    (tmp_path / "train.py").write_text(script)
    job = job_for(load(space="{max_norm: [null, 1.0]}"), max_norm=None)
    assert job.command[2:] == (() if is_left_out else ("--max_norm=None",))


def test_one_and_one_point_zero_are_two_choices(load):
    loaded = load(space="{x: [1, 1.0, 2.0]}", compare="x", baseline="{x: 1.0}")
    sweep = Sweep.model_validate_json(loaded.sweep.model_dump_json())
    cells = [unpacked(json.loads(json.dumps(packed(cell)))) for cell in sweep.space.cells()]
    assert [job_for(loaded, **cell).command[-1] for cell in cells] == ["--x=1", "--x=1.0", "--x=2.0"]
    assert len({*map(identity, cells)}) == len(sweep.groups()) == 3
    assert identity(sweep.baselines[0].params) == identity(cells[1])
    assert identity(cells[2]) == identity({"x": 2})


def test_a_shell_reads_any_word_back():
    words = ["", "a b'c\"$HOME", "\x1b[2J\x9b\n", "${envvar:OTHER}"]
    line = shell_line(["printf", "%s|", *words, "k=${envvar:KEY}"], ["KEY"])
    printed = subprocess.check_output(["/bin/sh", "-c", line], env={"KEY": "x y"}).decode()
    assert printed == "|".join([*words, "k=x y", ""])
    assert "\x1b" not in line
