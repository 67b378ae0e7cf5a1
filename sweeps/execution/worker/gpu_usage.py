"""Peak memory and mean utilisation of a trial's GPUs, where NVML answers."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from sweeps.execution import processes


@functools.cache
def _nvml() -> Any:
    try:
        import pynvml

        pynvml.nvmlInit()
    except Exception:
        return None
    return pynvml


class GpuMeter:
    """A GPU that trials share reports only the memory of this trial's processes, and no utilisation."""

    def __init__(self, devices: Sequence[str], whole: bool) -> None:
        self._nvml: Any = _nvml() if devices else None
        self._devices, self._whole = devices, whole
        self._peak_bytes: int | None = None
        self._busy: list[int] = []

    def sample(self, supervisor: int) -> None:
        for device in self._devices if self._nvml else ():
            with contextlib.suppress(self._nvml.NVMLError):
                self._sample(self._handle(device), supervisor)

    def _handle(self, device: str) -> Any:
        if device.isdigit():
            return self._nvml.nvmlDeviceGetHandleByIndex(int(device))
        return self._nvml.nvmlDeviceGetHandleByUUID(device)

    def _sample(self, handle: Any, supervisor: int) -> None:
        if self._whole:
            used = self._nvml.nvmlDeviceGetMemoryInfo(handle).used
        else:
            tree = processes.descendants(supervisor)
            users = self._nvml.nvmlDeviceGetComputeRunningProcesses(handle)
            used = sum(user.usedGpuMemory or 0 for user in users if user.pid in tree)
        if used:
            self._peak_bytes = max(used, self._peak_bytes or 0)
        if self._whole:
            self._busy.append(self._nvml.nvmlDeviceGetUtilizationRates(handle).gpu)

    @property
    def usage(self) -> dict[str, float]:
        """Of the fullest GPU in MiB, and over all of them in percent."""
        usage = {}
        if self._peak_bytes:
            usage["peak_gpu_memory_mb"] = round(self._peak_bytes / 2**20, 1)
        if self._busy:
            usage["gpu_utilization"] = round(sum(self._busy) / len(self._busy), 1)
        return usage
