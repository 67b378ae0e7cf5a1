"""Which GPUs a process may use, counted as CUDA and ROCm count them, and who else is using them."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sweeps.execution.processes import TRIAL_MARK

log = logging.getLogger(__name__)

_FILLED = 0.1  # of a GPU's memory
_AMD_TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")


class Gpu(NamedTuple):
    name: str  # as a trainer's CUDA_VISIBLE_DEVICES has it
    key: str  # the same for every process on the machine, whatever each of them calls it
    vendor: str = ""  # none: the user says that it is there, but no driver does


@functools.cache
def nvml() -> Any:
    try:
        import pynvml

        pynvml.nvmlInit()
    except Exception as error:
        log.debug("no NVML: %s", error)
        return None
    return pynvml


def ask(question: str, *arguments: Any) -> Any:
    """NVML's `nvmlDeviceGet<question>`, or None: what is answered depends on the driver, the card and the container."""
    if not nvml():
        return None
    try:
        return getattr(nvml(), f"nvmlDeviceGet{question}")(*arguments)
    except Exception:  # not all of its errors are an NVMLError: that of an older driver is not
        return None


def find_gpus(env: Mapping[str, str], stated: int | None = None) -> list[Gpu]:
    """Those that a program with this environment can use. If the user has `stated` their number, that many."""
    found = _nvidia(env) or _amd(env)
    if stated is None or stated <= len(found):
        return found[:stated]
    listed = env.get("CUDA_VISIBLE_DEVICES")
    names = [str(index) for index in range(stated)] if listed is None else _chosen(listed, lambda name: name)
    if len(names) < stated:
        raise ValueError(f"{stated} GPUs were asked for, but CUDA_VISIBLE_DEVICES={listed} allows {len(names)}.")
    known = {gpu.name: gpu for gpu in found}
    return [known.get(name) or Gpu(name, _key_by_number(name, env)) for name in names[:stated]]


def _key_by_number(name: str, env: Mapping[str, str]) -> str:
    return env.get("SLURM_JOB_ID", "") + f"#{name}"  # Slurm may number each job's GPUs from 0


def _chosen(listed: str, identify: Callable[[str], str | None]) -> list[str]:
    """CUDA's rules: the list ends at the first entry that names no device, and naming one twice hides them all."""
    chosen: dict[str, str] = {}
    for entry in map(str.strip, listed.split(",")):
        number = re.match(r"\+?\d+", entry)
        name = str(int(number[0])) if number else entry
        if not (number or name.startswith(("GPU-", "MIG-"))) or not (device := identify(name)):
            break
        if device in chosen:
            return []
        chosen[device] = name
    return list(chosen.values())


def _cards() -> list[Any]:
    return [ask("HandleByIndex", index) for index in range(ask("Count") or 0)]


def _slices(card: Any) -> list[str]:
    slots = range(ask("MaxMigDeviceCount", card) or 0) if (ask("MigMode", card) or [0])[0] else ()
    return [ask("UUID", part) for slot in slots if (part := ask("MigDeviceHandleByIndex", card, slot))]


def _nvidia(env: Mapping[str, str]) -> list[Gpu]:
    cards = _cards()
    uuids = [card and ask("UUID", card) for card in cards]
    slices = [_slices(card) if card else [] for card in cards]
    # NVML numbers cards by their bus, CUDA the fastest first. Where those may differ, only a UUID names one card.
    unlike = len({ask("Name", card) for card in cards if card}) > 1 and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    order = sorted(range(len(cards)), key=lambda index: -_speed(cards[index])) if unlike else range(len(cards))

    def index_of(name: str) -> int | None:
        if name.isdigit():
            return order[int(name)] if int(name) < len(cards) else None
        matches = [index for index, uuid in enumerate(uuids) if uuid and uuid.startswith(name)]
        return matches[0] if len(matches) == 1 else None

    def identify(name: str) -> str | None:
        if (index := index_of(name)) is not None:
            return uuids[index] or _key_by_number(str(index), env)
        if cards and not name.isdigit() and (handle := ask("HandleByUUID", name)):
            return name if name.startswith("MIG-") else ask("UUID", handle) or name
        return None

    listed = env.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(cards)))))
    gpus = []
    for name in _chosen(listed, identify):
        index, key = index_of(name), identify(name) or name
        if index is not None and slices[index]:
            gpus += [Gpu(part, part, "nvidia") for part in slices[index]]
        elif index is None or cards[index]:  # a card that has fallen off the bus has no handle
            # Cards' numbers also shift when others are cut into slices. The user's own number stays as it is.
            by_uuid = (unlike or any(slices)) and "CUDA_VISIBLE_DEVICES" not in env and key.startswith("GPU-")
            gpus.append(Gpu(key if by_uuid else name, key, "nvidia"))
    return gpus


def _speed(card: Any) -> int:
    """CUDA does not publish its rule. This estimate only decides which card a user's number is taken to mean."""
    return (ask("NumGpuCores", card) or 0) * (ask("MaxClockInfo", card, 1) or 1) if card else 0


def _amd(env: Mapping[str, str]) -> list[Gpu]:
    """ROCR_VISIBLE_DEVICES chooses among the cards, and HIP_VISIBLE_DEVICES among those."""

    def choose(keys: Sequence[str], listed: str | None) -> dict[str, str]:
        known = {str(index): key for index, key in enumerate(keys)}
        if listed is None or not keys:
            return known
        names = _chosen(listed, lambda name: known.get(name) if name.isdigit() else name)
        return {name: known.get(name, name) for name in names}

    allowed = list(choose(_amd_cards(env), env.get("ROCR_VISIBLE_DEVICES")).values())
    listed = env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES"))
    if "HIP_VISIBLE_DEVICES" not in env and listed == env.get("ROCR_VISIBLE_DEVICES"):
        listed = None  # Slurm sets both to the cards' own numbers
    return [Gpu(name, key, "amd") for name, key in choose(allowed, listed).items()]


def _amd_cards(env: Mapping[str, str]) -> list[str]:
    """The kernel's list needs no package. It also has the cards that a container or a Slurm job may not open."""
    devices = []
    for node in sorted(_AMD_TOPOLOGY.glob("[0-9]*"), key=lambda node: int(node.name)):
        with contextlib.suppress(OSError):
            if minor := re.search(r"^drm_render_minor ([1-9]\d*)", (node / "properties").read_text(), re.M):
                os.close(os.open(f"/dev/dri/renderD{minor[1]}", os.O_RDWR))
                devices.append(f"renderD{minor[1]}")
    if devices:
        return devices
    try:
        import amdsmi

        amdsmi.amdsmi_init(amdsmi.AmdSmiInitFlags.INIT_AMD_GPUS)
        return [_key_by_number(str(index), env) for index in range(len(amdsmi.amdsmi_get_processor_handles()))]
    except Exception:
        return []


def sign_of_unseen_gpus(env: Mapping[str, str]) -> str | None:
    """Where no GPU was found: what suggests that the user has some, and has not hidden them on purpose."""
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS", "SLURM_GPUS_PER_NODE"):
        if env.get(name) and (env[name] != "0" or name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")):
            return f"Slurm has granted some ({name}={env[name]})"
    choices = {name: env[name] for name in env if re.fullmatch("(CUDA|HIP|ROCR)_VISIBLE_DEVICES", name)}
    if any(listed.strip() in ("", "-1", "NoDevFiles") for listed in choices.values()):
        return None
    if choices:
        return " and ".join(f"{name} is {listed!r}" for name, listed in choices.items())
    return "the machine has NVIDIA devices, but NVML does not answer" if any(Path("/dev").glob("nvidia[0-9]")) else None


def handle_of(gpu: Gpu) -> Any:
    if gpu.vendor != "nvidia":
        return None
    _, numbered, index = gpu.key.partition("#")
    return ask("HandleByIndex", int(index)) if numbered else ask("HandleByUUID", gpu.key)


def memory_of(handle: Any) -> tuple[int, int] | None:
    """Bytes used and in all. Only the second version of the question leaves out what the driver reserves."""
    memory = ask("MemoryInfo", handle, getattr(nvml(), "nvmlMemory_v2", None)) or ask("MemoryInfo", handle)
    return (memory.used, memory.total) if memory else None


def filled_by(gpu: Gpu, is_leased: bool) -> str | None:
    """Who, other than a sweep's trials, holds much of its memory."""
    if not (handle := handle_of(gpu)):
        return None
    used, total = memory_of(handle) or (0, 0)
    programs = {user.pid: user.usedGpuMemory or 0 for user in ask("ComputeRunningProcesses", handle) or ()}
    if is_leased:
        programs = {pid: size for pid, size in programs.items() if _is_known_to_be_no_trial(pid)}
        used = sum(programs.values())
    else:  # by the card's own figure, since a container is not shown the processes outside it
        displays = (user for user in ask("GraphicsRunningProcesses", handle) or () if user.pid not in programs)
        used = max(used - sum(user.usedGpuMemory or 0 for user in displays), sum(programs.values()))
    if not total or used <= _FILLED * total:
        return None
    who = _describe(max(programs, key=programs.__getitem__)) if programs else "another process"
    return f"{who}, with {used / 2**30:.1f} of {total / 2**30:.0f} GiB in use"


def _is_known_to_be_no_trial(pid: int) -> bool:
    import psutil

    try:
        return TRIAL_MARK not in psutil.Process(pid).environ()
    except psutil.Error:
        return False


def _describe(pid: int) -> str:
    import psutil

    try:
        process = psutil.Process(pid)
        return f"{process.username()}'s {process.name()} (pid {pid})"
    except psutil.Error:
        return f"process {pid}"
