"""Peak memory and mean utilisation of a trial's GPUs, where NVML answers."""

import os
from collections.abc import Sequence
from typing import Any

from sweeps.execution import gpus, processes


class GpuMeter:
    """Make it before the command starts. A GPU that trials share reports no utilisation."""

    def __init__(self, devices: Sequence[str], whole: bool) -> None:
        found = gpus.find_gpus({**os.environ, "CUDA_VISIBLE_DEVICES": ",".join(devices)}) if devices else []
        self._handles = [handle for handle in map(gpus.handle_of, found) if handle]
        self._whole = whole
        self._before = [_used(handle) for handle in self._handles]
        self._peak_bytes = 0
        self._busy: list[int] = []

    def sample(self, supervisor: int) -> None:
        tree = processes.descendants(supervisor) if self._handles else set()
        for handle, before in zip(self._handles, self._before, strict=True):
            users: list[Any] = gpus.ask("ComputeRunningProcesses", handle) or []
            used = sum(user.usedGpuMemory or 0 for user in users if user.pid in tree)
            if not used and (self._whole or (len(users) == 1 and not processes.is_alive(users[0].pid))):
                # In a container NVML gives the host's process ids, or none. Then what the card has gained is ours.
                used = _used(handle) - before
            self._peak_bytes = max(used, self._peak_bytes)
            if self._whole and (rates := gpus.ask("UtilizationRates", handle)):
                self._busy.append(rates.gpu)

    @property
    def usage(self) -> dict[str, float]:
        """Of the fullest GPU in MiB, and over all of them in percent."""
        usage = {}
        if self._peak_bytes:
            usage["peak_gpu_memory_mb"] = round(self._peak_bytes / 2**20, 1)
        if self._busy:
            usage["gpu_utilization"] = round(sum(self._busy) / len(self._busy), 1)
        return usage


def _used(handle: Any) -> int:
    return (gpus.memory_of(handle) or (0, 0))[0]
