"""A stand-in for NVML, since no test machine has a GPU. Its cards are in the JSON file that FAKE_CARDS names."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

MIB = 2**20
nvmlMemory_v2 = 2


class NVMLError(Exception):
    pass


def _cards():
    return json.loads(Path(os.environ["FAKE_CARDS"]).read_text())


def _field(uuid, name, *default):
    card = next((card for card in _cards() if card["uuid"] == uuid), {})
    if name not in card and not default:
        raise NVMLError(name)
    return card.get(name, *default)


def _by_index(index):
    if _cards()[index].get("lost"):
        raise NVMLError("fallen off the bus")
    return _cards()[index]["uuid"]


def _by_uuid(uuid):
    if not any(uuid in (card["uuid"], *card.get("slices", ())) for card in _cards()):
        raise NVMLError("not found")
    return uuid


def _memory(uuid, version=None):
    if version and _field(uuid, "old_driver", False):
        raise RuntimeError("as NVMLLibraryMismatchError, which is no NVMLError")
    return SimpleNamespace(used=(_field(uuid, "used") + (0 if version else 500)) * MIB, total=16_384 * MIB)


def _processes(kind):
    return lambda uuid: [SimpleNamespace(pid=pid, usedGpuMemory=size * MIB) for pid, size in _field(uuid, kind)]


globals().update(
    nvmlInit=_cards,
    nvmlDeviceGetCount=lambda: len(_cards()),
    nvmlDeviceGetHandleByIndex=_by_index,
    nvmlDeviceGetHandleByUUID=_by_uuid,
    nvmlDeviceGetUUID=lambda uuid: uuid,
    nvmlDeviceGetName=lambda uuid: _field(uuid, "name", "A100"),
    nvmlDeviceGetNumGpuCores=lambda uuid: _field(uuid, "cores"),
    nvmlDeviceGetMigMode=lambda uuid: [bool(_field(uuid, "slices"))] * 2,
    nvmlDeviceGetMaxMigDeviceCount=lambda uuid: len(_field(uuid, "slices")),
    nvmlDeviceGetMigDeviceHandleByIndex=lambda uuid, index: _field(uuid, "slices")[index],
    nvmlDeviceGetMemoryInfo=_memory,
    nvmlDeviceGetUtilizationRates=lambda uuid: SimpleNamespace(gpu=_field(uuid, "busy")),
    nvmlDeviceGetComputeRunningProcesses=_processes("programs"),
    nvmlDeviceGetGraphicsRunningProcesses=_processes("displays"),
)
