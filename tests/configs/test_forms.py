import pytest

from sweeps.core.errors import SpecError
from tests.configs.samples import SECTIONS


def test_sections_with_merge_keys(load):
    variants = load({"c.yaml": SECTIONS})
    assert variants.names == ["default", "b128", "b128-trace", "b512"]
    assert variants.default_base == "default"
    assert variants.settings("b128-trace").items() >= {"lr": 0.06, "weight_decay": 2e-4, "resume_from": "None"}.items()
    with pytest.raises(SpecError, match="Did you mean 'b512'"):
        variants.find("bs512")


@pytest.mark.parametrize(
    ("name", "text", "base"),
    [
        ("c.yaml", "a: {lr: 1, n: 2}\nb: {lr: 3, n: 2}", None),
        ("c.yaml", "a: {lr: 1, n: 2}\nb: {extends: a, lr: 3}", "a"),
        ("c.yaml", "n: &n 2\na: &a {lr: 1, n: *n}\nb: {<<: *a, lr: 3}", "a"),
        ("c.yaml", "common: &c {lr: 1, n: 2}\nexperiments:\n  a: {<<: *c}\n  b: {<<: *c, lr: 3}", "common"),
        ("c.yaml", "defaults: {lr: 1, n: 2}\nexperiments:\n  a: {lr: 1}\n  b: {lr: 3}", "defaults"),
        ("c.json", '{"a": {"lr": 1, "n": 2}, "b": {"lr": 3, "n": 2}}', None),
        ("c.toml", "[a]\nlr = 1\nn = 2\n[b]\nlr = 3\nn = 2", None),
    ],
)
def test_other_kinds_of_sections(load, name, text, base):
    variants = load({name: text})
    assert {name: variants.settings(name) for name in variants.names} == {
        "a": {"lr": 1, "n": 2},
        "b": {"lr": 3, "n": 2},
    }
    assert variants.default_base == base


def test_a_default_section_underlies_partial_ones(load):
    variants = load({"c.yaml": "default: {lr: 1, net: {n: 2, m: 1}}\nwide: {net: {n: 4}}\nnoisy: {noise: 1}"})
    assert variants.names == ["default", "wide", "noisy"]
    assert variants.settings("wide") == {"lr": 1, "net.n": 4, "net.m": 1}


def test_an_anchored_piece_is_no_variant(load):
    text = "adam: &adam {lr: 1}\na: &a {optim: *adam, n: 1}\nb: {<<: *a, optim: {<<: *adam, lr: 2}}"
    assert load({"c.yaml": text}).names == ["a", "b"]


@pytest.mark.parametrize(
    "text",
    [
        "lr: 0.1\nbatch_size: 4",
        "model: {depth: 2}\noptim: {lr: 0.1}",
        "train: {batch_size: 4, shuffle: true}\nval: {batch_size: 8, shuffle: false}",
        "train_loader: &t {batch_size: 4}\nval_loader: {<<: *t}\nsolver: {lr: 0.1}",
        "optimizer: {type: sgd, lr: 0.1}\nlr_scheduler: {type: step}\nema: {type: plain}",
        "generator: {lr: 0.1}\ndiscriminator: {lr: 0.4}",
        "seed: 1\nsplit: {train: a, test: b}\ninfo: {train: c, test: d}",
        "net: {depth: 2}\npretrain: {lr: 0.1, epochs: 9}\nfinetune: {lr: 0.01, epochs: 2}",
        "lr: {value: 0.1}\nepochs: {value: 9}",
        "lr: 0.1\nleft: &a {width: 2}\nright: {<<: *a}",
    ],
)
def test_nested_keys_are_one_config(load, text):
    variants = load({"c.yaml": text})
    assert (variants.names, variants.default_base) == (["c"], "c")


@pytest.mark.parametrize(
    "key", ["_BASE_", "_base_", "BASE", "base_config", "__include__", "inherit_from", "extends", "from"]
)
@pytest.mark.parametrize("link", ["../shared/mid.yaml", "[../shared/mid.yaml]", "shared/mid.yaml", "../shared/mid"])
def test_chained_parents(load, key, link):
    files = {
        "c/a.yaml": f"{key}: {link}\noptim: {{lr: 3}}",
        "shared/mid.yaml": f"{key}: top.yaml\noptim: {{lr: 2, wd: 2}}",
        "shared/top.yaml": "optim: {lr: 1, wd: 1, eps: 1}",
    }
    assert load(files).settings("a") == {"optim.lr": 3, "optim.wd": 2, "optim.eps": 1}


def test_a_later_parent_wins_and_a_block_can_start_afresh(load):
    files = {
        "a.json": '{"_base_": ["p.toml", "q.yaml"], "optim": {"_delete_": true, "kind": "adam"}}',
        "p.toml": "x = 1\ny = 1\n[optim]\nmomentum = 0.5",
        "q.yaml": "y: 2",
    }
    assert load(files).settings("a") == {"x": 1, "y": 2, "optim.kind": "adam"}


def test_keys_that_only_look_like_parents(load):
    settings = {"base": "resnet", "BASE": [""], "include": ["cat"], "base_path": "data.json"}
    assert load({"resnet.yaml": str(settings)}).settings("resnet") == settings


def test_included_files(load):
    files = {
        "a.yaml": "<<: !include top.yaml\noptim: !include o.yaml\nx: 2",
        "o.yaml": "lr: 1",
        "top.yaml": "x: 1\ny: 1",
    }
    assert load(files).settings("a") == {"x": 2, "y": 1, "optim.lr": 1}


def test_a_parent_inside_a_package_is_noted(load):
    assert "zoo://r50.yaml is not a local file" in load({"a.yaml": "_BASE_: zoo://r50.yaml\nlr: 1"}).notes[0]


def test_the_common_parent_is_the_base_unless_it_is_a_fragment(load):
    files = {f"c/{name}.yaml": f"_base_: ../p.yaml\nlr: {lr}\nx: 1\ny: 1" for name, lr in (("a", 1), ("b", 2))}
    variants = load(files | {"p.yaml": "lr: 5\nx: 0\ny: 0"}, "c")
    assert (variants.names, variants.default_base, variants.settings("p")["lr"]) == (["a", "b"], "p", 5)
    assert load(files | {"p.yaml": "log: 5"}, "c").default_base is None


def test_a_folder_holds_more_than_variants(load):
    files = {
        "c/a.yaml": "_base_: [_base_/p.yaml, parts/q.yaml]\nlr: 1",
        "c/more/a.toml": "lr = 2",
        "c/b.json": '{"lr": 3}',
        "c/_base_/p.yaml": "lr: 4",
        "c/parts/q.yaml": "lr: 5",
        "c/labels.json": '["cat"]',
        "c/sweep.yaml": "command: x\nobjective: {}\nspace: {lr: [1]}",
        "c/notes.txt": "",
    }
    variants = load(files, "c")
    assert variants.names == ["a.yaml", "b", "more/a"]
    assert set(variants.skipped) == {"c/parts/q.yaml", "c/labels.json", "c/sweep.yaml"}
    assert variants.find("c/b.json") == "b"
    assert load(files, "c/**/a.*", "c/a.yaml").names == ["a.yaml", "more/a"]


def test_files_that_are_alike_only_among_themselves_are_no_variants(load):
    files = {f"c/run{n}.yaml": f"lr: {n}\ndepth: {n}" for n in (1, 2, 3, 4)} | {"c/deep.yaml": "depth: 9"}
    files |= {f"c/speakers/{name}.yaml": "pitch: 120\naccent: 2" for name in ("ann", "bo")}
    assert load(files, "c").names == ["deep", "run1", "run2", "run3", "run4"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.yaml": "_BASE_: b.yaml", "b.yaml": "_BASE_: ./a.yaml"}, r"cycle: \S*a.yaml -> \S*b.yaml -> \S*a.yaml"),
        ({"a.yaml": "base: a.yaml"}, "cycle"),
        ({"a.yaml": "x: !include a.yaml"}, "cycle"),
        ({"a.yaml": "defaults: [b]", "b.yaml": "defaults: [a]"}, "cycle"),
        ({"a.yaml": "p: {extends: q, lr: 1}\nq: {extends: p, lr: 2}"}, "cycle"),
        ({"a.yaml": "small: {lr: 1}\nq: {extends: smal, lr: 2}"}, "line 2: .*Did you mean 'small'"),
        ({"a.yaml": "x: 1\n_BASE_: bsae.yaml", "base.yaml": ""}, r"a.yaml, line 2: .*Did you mean 'base\.yaml'"),
        ({f"{n}.yaml": f"_base_: {n + 1}.yaml" for n in range(99)}, "chain of parents is longer"),
        (
            {f"{n}.yaml": f"a: !include {n + 1}.yaml\nb: !include {n + 1}.yaml" for n in range(25)}
            | {"25.yaml": "a: 1"},
            "limit",
        ),
        ({"a.py": "lr = (1"}, "line 1: not valid Python"),
        ({"a.yaml": "# nothing"}, "no config"),
        ({"a.yaml": "- 1"}, "no config"),
    ],
)
@pytest.mark.slow
def test_faults(load, files, message):
    with pytest.raises(SpecError, match=message):
        load(files)


def test_a_missing_path_gets_a_suggestion(load):
    with pytest.raises(SpecError, match="Did you mean 'configs'"):
        load({"configs/a.yaml": "lr: 1"}, "config")


@pytest.mark.parametrize("text", ["DEFAULT: {lr: 1, n: 2}\nb: {lr: 3}", "a: {lr: auto, n: 1}\nb: {lr: 3, n: 2}"])
def test_sections_beside_a_file_that_trains_nothing(load, text):
    variants = load({"c/runs.yaml": text, "c/data.yaml": "root: here"}, "c")
    assert len(variants.names) == 2
    assert variants.settings("b") == {"lr": 3, "n": 2}


def test_a_default_file_underlies_partial_ones_only(load):
    files = {"c/default.yaml": "lr: 1\nbatch_size: 8\ndepth: 3", "c/big.yaml": "batch_size: 16"}
    variants = load(files, "c")
    assert (variants.settings("big"), variants.default_base) == ({"lr": 1, "batch_size": 16, "depth": 3}, "default")
    assert variants.render("big", {"lr": 2}, "t").files == {"t.yaml": "batch_size: 16\nlr: 2\n"}

    variants = load({"c/whole.yaml": "lr: 2\nbatch_size: 4\ndepth: 5"}, "c")
    assert (variants.settings("big"), variants.default_base) == ({"batch_size": 16}, None)


def test_indentation_by_no_break_spaces_is_refused(load):
    with pytest.raises(SpecError, match=r"line 2: .* no-break space"):
        load({"c.yaml": "a:\n\xa0\xa0lr: 1\nb:\n\xa0\xa0lr: 2"})
