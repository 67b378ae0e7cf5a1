import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.configs import derive, derive_paths
from sweeps.core.errors import SpecError
from sweeps.sweep_file.load import load_spec
from tests.configs.samples import SECTIONS, folder_of


def sweep_over(root, variants, **keys):
    spec = {
        "name": "test",
        "workdir": str(root),
        "command": "train ${sweep.config}",
        "variants": variants,
        "objective": {"metric": "loss", "goal": "minimize"},
        "budget": {"trials": 50},
    }
    return load_spec(spec | keys).sweep


def test_sections(load):
    found = derive(load({"c.yaml": SECTIONS})).to_json()
    assert found["roles"] == {"lr": "lr", "batch_size": "batch_size", "warmup": "warmup_epochs", "amp": "use_amp"}
    assert found["lr_rule"] == {"exponent": 0.5, "base_lr": 0.03, "base_batch_size": 32}
    assert found["space"] == {
        "lr": {"low": 0.0075, "high": 2.0, "log": True},
        "batch_size": [32, 128, 512],
        "warmup_epochs": [0, 3],
        "use_amp": [False, True],
    }
    assert found["varying"]["batch_size"] == [32, 100, 128, 512]
    assert found["offered"] == ["weight_decay"]
    assert found["ignored"]["b128-trace"] == "a profiling run: enable_profiling is on, max_epochs is only 1"
    assert set(found["varying"]) == (set(found["space"]) | set(found["ignored"])) - {"b128-trace"}


@pytest.mark.parametrize(
    ("points", "exponent"),
    [
        ([(16, 0.05), (32, 0.071), (64, 0.1)], 0.5),
        ([(16, 0.05), (64, 0.2)], 1),
        ([(8, 0.1), (32, 0.283), (128, 0.8)], 0.75),
        ([(8, 0.1), (16, 0.2), (32, 0.4), (64, 0.8), (64, 0.1)], 1),
        ([(16, 0.05), (64, 0.14)], None),
        ([(16, 0.1), (32, 0.1), (64, 0.1)], None),
        ([(30, 0.1), (32, 0.1)], None),
        ([(16, 0.1), (32, 0.05), (64, 0.025)], None),
        ([(16, 0.1), (32, 0.5), (64, 0.3)], None),
        ([(16, 0.1), (16, 0.2), (32, 0.2), (32, 0.4)], None),
        ([(16, 0.1), (16, 0.2)], None),
    ],
)
def test_a_rule_is_claimed_only_when_followed(load, points, exponent):
    rule = derive(load(folder_of(*({"bs": size, "lr": lr} for size, lr in points)), "configs")).lr_rule
    assert (rule and rule.exponent) == exponent


@given(
    sizes=st.lists(st.sampled_from([1, 8, 24, 64, 512, 4096]), min_size=1, max_size=5),
    noise=st.lists(st.sampled_from([1, 1, 1, 0.02, 7]), min_size=5, max_size=5),
    exponent=st.sampled_from([0, 0.5, 0.75, 1]),
    rule=st.sampled_from(["auto", "linear", "sqrt", "none", 0.3, -0.5]),
    keys=st.sampled_from([["lr", "batch_size"], ["lr"]]),
)
def test_the_window_holds_the_baselines_and_both_rules(tmp_path_factory, sizes, noise, exponent, rule, keys):
    root = tmp_path_factory.mktemp("window")
    configs = [{"batch_size": b, "lr": 1e-4 * b**exponent * off} for b, off in zip(sizes, noise, strict=False)]
    for number, config in enumerate(configs):
        (root / f"v{number}.json").write_text(json.dumps(config))
    sweep = sweep_over(root, "*.json", base="v0", lr_rule=rule, derive=keys)

    assert len(sweep.baselines) == len({tuple(config[key] for key in keys) for config in configs})
    for config in configs:
        size = config["batch_size"] if "batch_size" in keys else sizes[0]
        low, high = sweep.lr_window(size)
        origin = sweep.lr_rule
        lr, at = (origin.base_lr, origin.base_batch_size) if origin else (configs[0]["lr"], sizes[0])
        for wanted in (config["lr"], lr * (size / at) ** 0.5, lr * size / at):
            assert low * 3.99 <= wanted <= high / 3.99


def test_batch_sizes_that_the_sweep_sets_itself(load):
    found = derive(load({"c.yaml": SECTIONS}), batch_sizes=[32, 8192])
    assert found.space["lr"].high >= 4 * 0.03 * 8192 / 32


def test_a_single_config_gets_a_space_around_each_role(load):
    text = "lr: 3e-4\nbatch_size: 48\nwarmup_epochs: 0\nepochs: 60\nprecision: 32-true"
    assert derive(load({"c.yaml": text})).to_json()["space"] == {
        "lr": {"low": 3.7e-5, "high": 0.0024, "log": True},
        "batch_size": [24, 48, 96],
        "warmup_epochs": [0, 3, 6],
        "precision": ["16-mixed", "32-true"],
    }


def test_a_constant_role_is_searched_only_when_named(load):
    variants = load(folder_of(*({"lr": lr, "bs": 1, "warmup_steps": 70, "steps": 100} for lr in (1, 2))), "configs")
    assert list(derive(variants).space) == ["lr"]
    space = derive(variants, keys=["batch_size", "warmup"]).to_json()["space"]
    assert space == {"bs": [1, 2, 4], "warmup_steps": [0, 35, 70]}


def test_other_keys_are_searched_when_named(load):
    common = {"momentum": 0.9, "dropout": 0.6}
    configs = [
        {"wd": 1e-5, "depth": 2, "optimizer": {"name": "sgd"}},
        {"wd": 1e-3, "depth": 6, "optimizer": {"name": "adam"}},
    ]
    variants = load(folder_of(*(config | common for config in configs)), "configs")
    assert derive(variants).offered == ["wd", "depth", "optimizer.name"]
    assert derive(variants, keys=["wd", "depth", "optimizer.name", *common]).to_json()["space"] == {
        "wd": {"low": 1e-5, "high": 1e-3, "log": True},
        "depth": [2, 6],
        "optimizer.name": ["adam", "sgd"],
        "momentum": {"low": 0.8, "high": 0.975},
        "dropout": {"low": 0.15, "high": 0.8},
    }


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("out_dir", ["a", "b"]),
        ("init", ["a.pth", None]),
        ("run_name", ["a", "b"]),
        ("_target_", ["nets.Small", "nets.Large"]),
        ("use_wandb", [False, True]),
        ("save_ckpt", [False, True]),
        ("print_freq", [1, 2]),
        ("seed", [1, 2]),
    ],
)
def test_never_searched(load, key, values):
    variants = load(folder_of(*({"amp": bool(n), key: value} for n, value in enumerate(values))), "configs")
    found = derive(variants)
    assert (list(found.space), found.offered) == (["amp"], [])
    with pytest.raises(SpecError, match="never searched"):
        derive(variants, keys=[key])


@pytest.mark.parametrize("keys", [["amp"], ["amp", "fused", "exact"]])
def test_switches_that_move_together_stay_together(write, keys):
    states = [(False, False), (True, False), (True, True)]
    root = write(folder_of(*({"amp": on, "fused": on, "exact": not on, "jit": jit} for on, jit in states)))
    space = sweep_over(root, "configs", base="v0", derive=keys).space
    assert [space.values(cell) for cell in space.cells()] == [
        {"amp": on, "fused": on, "exact": not on} for on in (False, True)
    ]


def test_a_switch_that_the_base_leaves_out(write):
    root = write(folder_of({"n": 1}, {"n": 1, "fp16": True}))
    sweep = sweep_over(root, "configs", base="v0")
    assert sweep.space.parameters["fp16"].choices == (False, True)


def test_profiling_that_most_variants_leave_on_sets_none_aside(load):
    variants = load(folder_of(*({"lr": 1, "profile": on, "steps": 90} for on in (True, True, False))), "configs")
    assert derive(variants).usable == ["v0", "v1", "v2"]


def test_stated_roles_win(load):
    variants = load(folder_of({"eta": 1, "lr": 1, "n": 2}, {"eta": 2, "lr": 1, "n": 4}), "configs")
    found = derive(variants, roles={"lr": "eta", "batch_size": "n"})
    assert (list(found.space), found.lr_rule.exponent) == (["eta", "n"], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": ["momentum"]}, r"Did you mean 'optim\.momentum'"),
        ({"keys": ["amp"]}, "roles: {amp: KEY}"),
        ({"keys": ["kind"]}, "nothing to search around"),
        ({"roles": {"lr": "optim.rl"}}, r"Did you mean 'optim\.lr'"),
        ({"lr_rule": "liner"}, "Did you mean 'linear'"),
    ],
)
def test_faults(load, options, message):
    with pytest.raises(SpecError, match=message):
        derive(load({"c.yaml": "kind: a\noptim: {lr: 1, momentum: 0.5}"}), **options)


def test_the_command_explains_itself(write, cli):
    write({"c.yaml": SECTIONS})
    text = cli("derive", "c.yaml", "--base", "b128").stdout
    assert "lr = 0.06 * (batch_size / 128) ** 0.5 (square root)" in text
    assert all(part in text for part in ("Base: b128", "32, 128, 512", "weight_decay", "a profiling run", "a path"))
    assert json.loads(cli("derive", "c.yaml", "--json").stdout)["variants"][0] == "default"
    assert "Traceback" not in cli("derive", "c.yaml", "--base", "gone", status=2).stderr


def test_only_real_batch_sizes_are_searched(load):
    variants = load(folder_of(*({"lr": [0.1], "batch_size": size} for size in (8, "16", None, "auto", -1))), "configs")
    assert derive(variants).to_json()["space"]["batch_size"] == [8, 16]


def test_a_switch_that_is_merely_absent_elsewhere_is_not_tied(load):
    configs = [{"amp": False}, {"amp": True, "fused": True, "augment": {"flip": True}}]
    assert list(derive(load(folder_of(*configs), "configs")).space) == ["amp", "fused"]


@pytest.mark.parametrize("keys", [["use-amp"], ["amp_dtype"], ["amp_dtype", "use-amp"]])
def test_a_precision_and_a_hyphenated_switch_stay_together(write, keys):
    pairs = [{"use-amp": False, "amp_dtype": "fp32"}, {"use-amp": True, "amp_dtype": "bf16"}]
    space = sweep_over(write(folder_of(*pairs)), "configs", base="v0", derive=keys).space
    assert sorted((space.values(cell) for cell in space.cells()), key=lambda values: values["use-amp"]) == pairs


def test_the_bases_own_half_precision_is_the_one_searched(load):
    variants = load({"c.yaml": "a: {lr: 1, fp16: true, bf16: false}\nb: {lr: 1, fp16: false, bf16: true}"})
    assert [derive(variants, base).roles["amp"] for base in "ab"] == ["fp16", "bf16"]


@pytest.mark.parametrize(("epochs", "sizes"), [(1, (32, 64)), (40, (2, 32, 64))])
def test_a_test_variant_is_set_aside_only_if_it_is_short(load, epochs, sizes):
    rows = [("a", 32, 50), ("b", 64, 50), ("test", 2, epochs)]
    text = "".join(f"{name}: {{lr: 1, batch_size: {size}, epochs: {length}}}\n" for name, size, length in rows)
    assert derive(load({"c.yaml": text})).space["batch_size"].choices == sizes


def test_paths_may_come_as_a_list(write):
    files = sorted(write(folder_of({"lr": 1}, {"lr": 2})).glob("configs/*"))
    assert derive_paths(files).variants == derive_paths(*files).variants == ["v0", "v1"]
