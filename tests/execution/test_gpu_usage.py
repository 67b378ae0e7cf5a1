"""Against a stand-in for NVML: no test machine has a GPU."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from sweeps.execution.worker import gpu_usage

MIB = 2**20


@pytest.fixture
def cards(monkeypatch):
    cards = {0: SimpleNamespace(used=0, gpu=0, users=[]), "GPU-abc": SimpleNamespace(used=0, gpu=0, users=[])}
    nvml = SimpleNamespace(
        NVMLError=KeyError,
        nvmlDeviceGetHandleByIndex=cards.__getitem__,
        nvmlDeviceGetHandleByUUID=cards.__getitem__,
        nvmlDeviceGetMemoryInfo=lambda card: card,
        nvmlDeviceGetUtilizationRates=lambda card: card,
        nvmlDeviceGetComputeRunningProcesses=lambda card: card.users,
    )
    monkeypatch.setattr(gpu_usage, "_nvml", lambda: nvml)
    return cards


def test_whole_gpus_give_the_fullest_peak_and_the_mean_load(cards):
    meter = gpu_usage.GpuMeter(["0", "GPU-abc", "9"], whole=True)
    for used, busy in ((100, 20), (900, 100), (300, 60)):
        cards["GPU-abc"].used, cards["GPU-abc"].gpu = used * MIB, busy
        meter.sample(os.getpid())
    assert meter.usage == {"peak_gpu_memory_mb": 900, "gpu_utilization": 30}


def test_a_shared_gpu_counts_only_the_trials_own_processes(cards):
    meter = gpu_usage.GpuMeter(["0"], whole=False)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        cards[0].users = [SimpleNamespace(pid=pid, usedGpuMemory=size * MIB) for pid, size in ((child.pid, 5), (1, 70))]
        meter.sample(os.getpid())
    assert meter.usage == {"peak_gpu_memory_mb": 5}


def test_without_nvml_nothing_is_recorded(monkeypatch):
    monkeypatch.setattr(gpu_usage, "_nvml", lambda: None)
    meter = gpu_usage.GpuMeter(["0"], whole=True)
    meter.sample(os.getpid())
    assert meter.usage == {}
