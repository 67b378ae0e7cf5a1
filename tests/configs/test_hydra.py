import hydra
import pytest
from omegaconf import OmegaConf

from sweeps.configs import load_variants
from sweeps.configs.config import flat_settings
from sweeps.configs.formats.tree import from_plain
from sweeps.core.errors import SpecError
from tests.configs.samples import HYDRA


def composed_by_hydra(folder, name, *overrides):
    with hydra.initialize_config_dir(str(folder), version_base="1.3"):
        return flat_settings(from_plain(OmegaConf.to_container(hydra.compose(name, list(overrides)))))


@pytest.mark.parametrize("choice", ["experiment=quick", "experiment=big/wide", "optimizer=adam", "model=large"])
@pytest.mark.slow
def test_a_variant_is_what_hydra_composes_and_so_is_its_copy(load, tmp_path, choice):
    variants = load(HYDRA, f"conf/{choice.replace('=', '/')}.yaml")
    (name,) = variants.names
    expected = composed_by_hydra(tmp_path / "conf", "config", choice)
    assert variants.settings(name) == expected

    rendered = variants.render(name, {"optimizer.lr": 1e-5}, "trial")
    (tmp_path / rendered.main).write_text(rendered.files[rendered.main])
    assert composed_by_hydra(tmp_path, "trial") == expected | {"optimizer.lr": 1e-5}
    assert "override hydra/job_logging: disabled" in rendered.files[rendered.main]


def test_the_config_folder_means_its_experiments(load, tmp_path):
    variants = load(HYDRA, "conf")
    assert (variants.names, variants.default_base) == (["quick", "wide"], "config")
    assert variants.settings("config") == composed_by_hydra(tmp_path / "conf", "config")


def test_a_group_that_the_primary_config_does_not_list(load, tmp_path):
    files = {
        "conf/config.yaml": "defaults: [_self_]\nlr: 1\nn: 1",
        "conf/experiment/a.yaml": "# @package _global_\nlr: 2",
    }
    assert load(files, "conf/experiment").settings("a") == {"lr": 2, "n": 1}


def test_a_primary_config_without_a_defaults_list(load):
    files = {"conf/config.yaml": "lr: 1\nn: 1", "conf/experiment/a.yaml": "# @package _global_\nlr: 2"}
    variants = load(files, "conf/experiment")
    assert variants.settings("a") == {"lr": 2, "n": 1}
    assert load(files, "conf").names == ["a"]


def test_primary_configs_that_build_on_one_another(load):
    files = {
        "c/base.yaml": "lr: 1\nn: 1",
        "c/a.yaml": "defaults: [base, _self_]\nlr: 2",
        "c/b.yaml": "defaults: [a]\nn: 3",
    }
    variants = load(files, "c")
    assert (variants.settings("b"), variants.default_base) == ({"lr": 2, "n": 3}, "base")


def test_an_option_that_depends_on_another(load, tmp_path):
    files = {
        "conf/config.yaml": "defaults:\n- data: cats\n- tuned: ${data}\n- _self_\nwhich: ${hydra:runtime.choices.data}",
        "conf/data/cats.yaml": "n: 2",
        "conf/tuned/cats.yaml": "lr: 3",
    }
    assert load(files).settings("config") == {"data.n": 2, "tuned.lr": 3, "which": "cats"}


def test_a_schema_from_the_apps_code_stays_in_the_copy(load):
    variants = load({"conf/config.yaml": "defaults: [schema, _self_]\nlr: 1"})
    assert "schema is no file here" in variants.notes[0]
    assert variants.render("config", {"lr": 2}, "t").files["t.yaml"] == "defaults:\n- schema\n- _self_\nlr: 2\n"


def test_a_misspelt_option(load):
    with pytest.raises(SpecError, match=r"config\.yaml, line 2: .*Did you mean 'adam'"):
        load({"conf/config.yaml": "defaults:\n- optimizer: adma", "conf/optimizer/adam.yaml": "lr: 1"})


@pytest.mark.parametrize(("base", "folder", "name"), [("wide", "experiment/big", "config"), ("config", ".", "tuned")])
def test_hydra_accepts_a_snippet(load, tmp_path, base, folder, name):
    variants = load(HYDRA, "conf")
    (tmp_path / "conf" / folder / "tuned.yaml").write_text(variants.snippet(base, {"optimizer.lr": 0.5}, "tuned"))
    choice = ["experiment=big/tuned"] if name == "config" else []
    assert composed_by_hydra(tmp_path / "conf", name, *choice) == variants.settings(base) | {"optimizer.lr": 0.5}


def test_a_defaults_list_that_is_mere_data(load):
    variants = load({"c.yaml": "defaults: [red, green]\nlr: 1"})
    assert variants.render("c", {"lr": 2}, "t").files["t.yaml"] == "defaults: [red, green]\nlr: 2\n"


@pytest.mark.parametrize("package", ["_global_", "job"])
def test_a_group_that_is_listed_with_a_package(load, tmp_path, package):
    files = {
        "conf/config.yaml": f"defaults: [_self_, task@{package}: walk]\nlr: 1\nn: 1",
        "conf/task/walk.yaml": "lr: 2",
        "conf/task/swim.yaml": "defaults: [walk, _self_]\nn: 3",
    }
    expected = load(files, "conf/task").settings("swim")
    assert expected == composed_by_hydra(tmp_path / "conf", "config", f"task@{package}=swim")


APP = {
    "src/train.py": '@hydra.main(version_base="1.3", config_path="../conf", config_name="train.yaml")\ndef main(): ...',
    "conf/config.yaml": "defaults: [_self_, model: big]\nmode: other",
    "conf/train.yaml": """
        defaults: [_self_, model: small, logger: null, experiment: null, debug: null]
        shared: {momentum: 0.9, decay: 0.01}
        optimizer: ${shared}
        stages: [{steps: 1}, {steps: 2}]
        seed: 1
        """,
    "conf/model/small.yaml": "lr: 0.1\nwidth: 8",
    "conf/model/big.yaml": "lr: 0.2\nwidth: 64\ndepth: 3",
    "conf/logger/csv.yaml": "csv: {every: 5}",
    "conf/logger/text.yaml": "text: {every: 6}",
    "conf/debug/fast.yaml": "# @package _global_\nseed: 0",
    "conf/extra/ema.yaml": "rate: 0.99",
    "conf/experiment/wide.yaml": "# @package _global_\ndefaults: [override /model: big]\nmodel: {lr: 0.3}",
    "conf/experiment/calm.yaml": "# @package _global_\noptimizer: {momentum: 0.5}\nseed: ???\nnew: ???",
}


@pytest.mark.parametrize("paths", ["conf", "conf/train.yaml"])
@pytest.mark.parametrize(
    "overrides",
    [
        "",
        "experiment=calm",
        "experiment=wide debug=fast",
        "experiment=wide model=small logger=csv",
        "experiment=wide model.width=5 +x=1e-3 ++seed=null +y.z=[a,'1',{k:2.5}] +word=no +odd=010",
        "logger=[csv,text] +extra=ema stages.1.steps=7 model={width:3}",
        "experiment=wide ~seed ~model.depth",
    ],
)
@pytest.mark.slow
def test_the_base_and_the_variant_to_paste_are_what_the_command_builds(write, paths, overrides):
    root, words = write(APP), overrides.split()
    variants = load_variants([paths], root, ["env", "A=1", "python", "src/train.py", *words, "${args_no_hyphens}"])
    base = variants.default_base
    assert variants.settings(base) == composed_by_hydra(root / "conf", "train", *words)

    variants.source(base).with_name("tuned.yaml").write_text(variants.snippet(base, {"model.lr": 0.7}, "tuned"))
    choice = ["tuned"] if base == "train" else ["train", "experiment=tuned"]
    rest = [word for word in words if word.startswith(("~", "debug"))]
    assert composed_by_hydra(root / "conf", *choice, *rest) == variants.settings(base) | {"model.lr": 0.7}


def test_the_command_names_another_primary_config(write):
    variants = load_variants(["conf/model"], write(APP), ["python", "src/train.py", "--config-name", "config"])
    assert variants.settings(variants.default_base) == composed_by_hydra(write({}) / "conf", "config")


def test_a_trials_file_still_takes_the_commands_additions_and_deletions(write):
    root, words = write(APP), ["+x=1", "~seed"]
    command = ["python", "src/train.py", "--config-name", "${sweep.variant}", *words]
    variants = load_variants(["conf/experiment/wide.yaml"], root, command)
    (root / "t.yaml").write_text(variants.render(variants.default_base, {"model.lr": 0.7}, "t").files["t.yaml"])
    expected = composed_by_hydra(root / "conf", "train", "experiment=wide", "model.lr=0.7", *words)
    assert composed_by_hydra(root, "t", *words) == expected
