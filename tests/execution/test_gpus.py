"""Counting GPUs and measuring them, against stand-ins for the drivers."""

import os
import subprocess

import pytest

from sweeps.execution.gpus import find_gpus, sign_of_unseen_gpus
from sweeps.execution.worker.gpu_usage import GpuMeter

OUTSIDE = 2**22 + 1  # a process id that this machine cannot have, as the host's look inside a container


def names(stated=None, **env):
    return [gpu.name for gpu in find_gpus(env, stated)]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("3,1", ["3", "1"]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("2,3,", ["2", "3"]),
        (" 2, 03", ["2", "3"]),
        ("0,2,-1,1", ["0", "2"]),
        ("1,7,2", ["1"]),
        ("1,,2", ["1"]),
        ("1,1", []),
        ("GPU-b,GPU-d000", ["GPU-b", "GPU-d000"]),
        ("GPU-", []),
        ("GPU-a000,GPU-zzzz,GPU-b000", ["GPU-a000"]),
    ],
)
def test_the_list_is_read_as_cuda_reads_it(cards, listed, expected):
    cards({}, {}, {}, {})
    assert names(CUDA_VISIBLE_DEVICES=listed) == expected


def test_a_card_has_one_key_under_all_its_names(cards):
    cards({}, {})
    assert {find_gpus({"CUDA_VISIBLE_DEVICES": name})[0].key for name in ("1", "GPU-b", "GPU-b000")} == {"GPU-b000"}


def test_each_mig_slice_is_a_gpu(cards):
    cards({"slices": ["MIG-1", "MIG-2", "MIG-3"]}, {})
    assert names() == ["MIG-1", "MIG-2", "MIG-3", "GPU-b000"]
    assert names(CUDA_VISIBLE_DEVICES="MIG-3,MIG-1") == ["MIG-3", "MIG-1"]


def test_a_card_that_has_fallen_off_the_bus_is_left_out(cards):
    cards({}, {"lost": True}, {})
    assert names() == ["0", "2"]


def test_unlike_cards_are_not_confused(cards):
    cards({"name": "T4", "cores": 2560}, {"name": "A100", "cores": 6912})
    assert names() == ["GPU-b000", "GPU-a000"]
    assert find_gpus({"CUDA_VISIBLE_DEVICES": "0"})[0].key == "GPU-b000"
    assert find_gpus({"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})[0].key == "GPU-a000"


def test_amd_numbers_count_within_what_rocr_allows(cards, monkeypatch):
    monkeypatch.setenv("FAKE_AMD_CARDS", "4")
    assert names() == ["0", "1", "2", "3"]
    assert (
        names(ROCR_VISIBLE_DEVICES="2,3") == names(ROCR_VISIBLE_DEVICES="2,3", CUDA_VISIBLE_DEVICES="2,3") == ["0", "1"]
    )
    assert names(HIP_VISIBLE_DEVICES="-1") == names(CUDA_VISIBLE_DEVICES="") == []
    (gpu,) = find_gpus({"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "1"})
    assert (gpu.name, gpu.key) == ("1", find_gpus({})[3].key)


def test_a_stated_number_is_believed_within_the_users_list(cards):
    assert names(2) == ["0", "1"]
    assert names(2, CUDA_VISIBLE_DEVICES="6,3,4") == ["6", "3"]
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES=-1 allows 0"):
        names(1, CUDA_VISIBLE_DEVICES="-1")


def test_gpus_that_were_hidden_on_purpose_are_not_missed():
    assert sign_of_unseen_gpus({"CUDA_VISIBLE_DEVICES": "-1", "SLURM_GPUS_ON_NODE": "0"}) is None
    assert "'0,1'" in sign_of_unseen_gpus({"ROCR_VISIBLE_DEVICES": "0,1"})
    assert "Slurm" in sign_of_unseen_gpus({"CUDA_VISIBLE_DEVICES": "", "SLURM_JOB_GPUS": "0"})


def test_whole_gpus_give_the_fullest_gain_and_the_mean_load(cards):
    cards({"used": 50, "busy": 0}, {"used": 300, "busy": 0})
    meter = GpuMeter(["0", "GPU-b000"], whole=True)
    for used, busy in ((400, 20), (1200, 100), (600, 60)):
        cards({"used": 50, "busy": 0}, {"used": used, "busy": busy, "programs": [[OUTSIDE, used]]})
        meter.sample(os.getpid())
    assert meter.usage == {"peak_gpu_memory_mb": 900, "gpu_utilization": 30}


@pytest.mark.parametrize("whole", [True, False])
def test_other_peoples_memory_is_not_the_trials(cards, whole):
    cards({"used": 0})
    meter = GpuMeter(["0"], whole)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        cards({"used": 75, "programs": [[child.pid, 5], [1, 70]]})
        meter.sample(os.getpid())
    assert meter.usage == {"peak_gpu_memory_mb": 5}


def test_in_a_container_a_shared_gpu_is_measured_while_the_trial_has_it_alone(cards):
    cards({"used": 0})
    meter = GpuMeter(["0"], whole=False)
    for programs in ([[OUTSIDE, 40]], [[OUTSIDE, 40], [OUTSIDE + 1, 900]]):
        cards({"used": sum(size for _, size in programs), "programs": programs})
        meter.sample(os.getpid())
    assert meter.usage == {"peak_gpu_memory_mb": 40}


def test_what_nvml_does_not_answer_costs_only_that_figure(cards):
    cards({"busy": 70, "old_driver": True})
    meter = GpuMeter(["0"], whole=True)
    meter.sample(os.getpid())
    assert meter.usage == {"gpu_utilization": 70}
