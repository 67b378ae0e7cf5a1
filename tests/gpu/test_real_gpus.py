"""What only a real NVIDIA GPU can show: `make gpu-test`, with a CUDA build of PyTorch and an idle first GPU.

SWEEP_TEST_DEVICE=cpu checks these tests themselves, with a make-believe GPU.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import sweeps
from sweeps.execution.gpus import find_gpus
from sweeps.store import open_sweep
from tests.clusters import wait_until
from tests.examples.conftest import ROOT, shrunk
from tests.execution.trials import survivors

DEVICE = os.environ.get("SWEEP_TEST_DEVICE", "cuda")
IS_REAL = DEVICE == "cuda"
SMALL = {"digits_samples": 2048, "max_epochs": 6, "lr_warmup_epochs": 0, "lr": 0.05}


@pytest.fixture(autouse=True)
def one_gpu(monkeypatch):
    monkeypatch.delenv("CIFAR100_DIR", raising=False)
    monkeypatch.setenv("DEVICE", DEVICE)
    if IS_REAL:
        gpus = find_gpus(os.environ)
        assert gpus, "There is no GPU here."
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus[0].name)
    else:
        monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')


@pytest.fixture
def start(tmp_path):
    """Starts a sweep of hold.py, with a trial for each size in GiB."""
    started = []

    def start(name, sizes, gpus=1, gate="go"):
        command = [sys.executable, str(Path(__file__).with_name("hold.py")), name + "${gib}", "${gib}", gate]
        sweep = {"command": command, "space": {"gib": sizes}, "sampler": "grid", "resources": {"gpus": gpus}}
        sweep["objective"] = {"metric": "loss", "goal": "minimize"}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(sweep))
        started.append(subprocess.Popen([sys.executable, "-m", "sweeps", "run", f"{name}.yaml"], cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait()


def running(folder, name, count=1):
    """The card and the process id of each trial, once that many hold their memory."""
    wait_until(lambda: len(list(folder.glob(f"{name}*.on"))) >= count, 200, f"trials of {name}")
    return [path.read_text().split() for path in folder.glob(f"{name}*.on")]


def records(folder, name):
    found = open_sweep(name, folder / "results").records
    for record in found:
        print(name, record.params, record.outcome, record.value, f"{record.seconds:.1f} s", record.usage)
    return found


def check_example(folder, file, space):
    spec = shrunk(ROOT / "search_spaces" / file, SMALL | space, derive=[], compare=[], sampler="grid", pruner="none")
    result = sweeps.run(spec | {"name": "s"}, results=folder / "results")
    found = records(folder, "s")
    assert [(record.outcome, len(record.devices)) for record in found] == [("complete", 1)] * 2
    for record in found:
        assert record.value > 0.3
        assert f"'device': '{DEVICE}'" in Path(result.folder, record.folder, "output.txt").read_text()


def test_half_and_full_precision(tmp_path):
    check_example(tmp_path, "resnet.yaml", {"enable_amp": [False, True]})


def test_torchrun(tmp_path):
    check_example(tmp_path, "resnet_per_gpu.yaml", {"processes": [1, 2]})


def test_running_out_of_memory_is_named_and_the_next_trial_runs(tmp_path, start):
    assert start("s", [2**20, 0.1], gate=".").wait() == 0
    assert {record.params["gib"]: record.outcome for record in records(tmp_path, "s")} == {
        2**20: "oom",
        0.1: "complete",
    }


def test_two_halves_share_one_gpu_and_each_is_measured(tmp_path, start):
    sweep = start("s", [0.25, 1.25], gpus=0.5)
    assert len({card for card, _ in running(tmp_path, "s", 2)}) == 1
    (tmp_path / "go").touch()
    assert sweep.wait() == 0
    small, large = sorted(records(tmp_path, "s"), key=lambda record: record.params["gib"])
    assert small.outcome == large.outcome == "complete"
    if IS_REAL and not os.path.exists("/.dockerenv"):  # where NVML's process ids are the host's
        assert large.usage["peak_gpu_memory_mb"] - small.usage["peak_gpu_memory_mb"] == pytest.approx(1024, abs=100)


def test_a_second_sweep_waits_and_gets_the_gpu_after_kill_9_of_the_first(tmp_path, start):
    first = start("first", [0.5], gate="never")
    ((card, pid),) = running(tmp_path, "first")
    trainer, second = psutil.Process(int(pid)), start("second", [0.5])
    leases = Path(os.environ["SWEEP_GPU_LEASES"])
    wait_until(lambda: sum('"held": []' in path.read_text() for path in leases.glob("*.json")), 200, "it to wait")
    assert not list(tmp_path.glob("second*.on"))
    first.kill()
    assert running(tmp_path, "second")[0][0] == card
    assert not survivors([trainer])
    (tmp_path / "go").touch()
    assert second.wait() == 0
