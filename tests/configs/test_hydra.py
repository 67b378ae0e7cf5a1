import hydra
import pytest
from omegaconf import OmegaConf

from sweeps.configs.config import flat_settings
from sweeps.configs.formats.tree import from_plain
from sweeps.core.errors import SpecError
from tests.configs.samples import HYDRA


def composed_by_hydra(folder, name, *overrides):
    with hydra.initialize_config_dir(str(folder), version_base="1.3"):
        return flat_settings(from_plain(OmegaConf.to_container(hydra.compose(name, list(overrides)))))


@pytest.mark.parametrize("choice", ["experiment=quick", "experiment=big/wide", "optimizer=adam", "model=large"])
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
