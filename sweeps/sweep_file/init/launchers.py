"""Words of the user's command that are right for one run, and wrong for trials that run side by side."""

import os
import re
import shutil
from typing import Any

from sweeps.jobs.secrets import looks_secret
from sweeps.sweep_file.init.command import Slot, UserCommand
from sweeps.sweep_file.init.source import Source

_PORTS = {
    r"torchrun|torch\.distributed\.(run|launch)": "--master_port",
    r"deepspeed": "--master_port",
    r"accelerate(\.commands\.launch)?": "--main_process_port",
}
_OWN_VALUES = {
    "master_port": "${sweep.port}",
    "main_process_port": "${sweep.port}",
    "rdzv_id": "${sweep.variant}",
    "rdzv_endpoint": "${sweep.master_addr}:${sweep.port}",
    "master_addr": "${sweep.master_addr}",
    "main_process_ip": "${sweep.master_addr}",
    "node_rank": "${sweep.node_rank}",
    "machine_rank": "${sweep.node_rank}",
}
_PICKS_GPUS = ("num_gpus", "num_accelerators", "include", "i", "exclude", "e", "gpu_ids")
_OWN_GPU = re.compile(r"(which_|visible_|cuda_)?(gpu|device)(_?(ids?|index|idx|list))?|visible_(gpus|devices)")


def share_gpus(command: UserCommand, source: Source, notes: list[str]) -> dict[str, Any]:
    """Leaves the choice of GPUs and ports to the sweep, and returns what a trial occupies."""
    before, resources = str(command), {}
    if command.words[0] == "sbatch":
        command.words[: command.script] = ["bash"]
        notes.append("sbatch returns at once, so bash runs the script. To submit each trial as a job, add `slurm`.")
    if (visible := command.env.get("CUDA_VISIBLE_DEVICES")) is not None:
        resources["gpus"] = 0 if visible in ("", "-1") else visible.count(",") + 1
        if resources["gpus"]:
            del command.env["CUDA_VISIBLE_DEVICES"]
            notes.append(f"Each trial is given its GPUs. To use only yours: CUDA_VISIBLE_DEVICES={visible} sweep run")
    if "MASTER_PORT" in command.env:
        command.env["MASTER_PORT"] = "${sweep.port}"
    launcher = [os.path.basename(word) for word in command.words[: command.script]]
    for pattern, port in _PORTS.items():
        if any(re.fullmatch(pattern, word) for word in launcher):
            resources |= _launcher(command, port, bool(resources.get("gpus")), notes)
            break
    for slot in command.slots() if "CUDA_VISIBLE_DEVICES" not in source.main else ():
        named = re.fullmatch(r"(cuda:)?\d+(,\d+)*", slot.text)
        if named and _OWN_GPU.fullmatch(slot.key.rpartition(".")[2].lower()):
            count = slot.text.count(",") + 1
            command.put(slot, (named[1] or "") + ",".join(map(str, range(count))))
            resources.setdefault("gpus", count)
    if str(command) != before and resources:
        notes.append("The command now leaves the choice of GPUs and ports to the sweep, since trials run side by side.")
    return {key: amount for key, amount in resources.items() if amount != 1}


def _launcher(command: UserCommand, port: str, has_gpus: bool, notes: list[str]) -> dict[str, int]:
    resources = {}
    slots = list(command.slots(of_launcher=True))
    for slot in reversed(slots):
        if slot.key in _OWN_VALUES:
            command.put(slot, _OWN_VALUES[slot.key])
        elif slot.key in ("nnodes", "num_nodes", "num_machines") and slot.text.isdigit():
            resources["nodes"] = int(slot.text)
        elif slot.key in _PICKS_GPUS and slot.text != "all":
            if count := _count(slot):
                resources["gpus"] = count
            command.remove(slot)
    for slot in command.slots(of_launcher=True):
        if slot.key in ("nproc_per_node", "num_processes") and slot.text.isdigit():
            nodes = resources.get("nodes", 1) if slot.key == "num_processes" else 1
            # Where there is no GPU, the processes may be meant for the CPU.
            if has_gpus or "gpus" in resources or shutil.which("nvidia-smi"):
                resources["gpus"] = max(int(slot.text) // nodes, 1)
                command.put(slot, "${sweep.gpus}" if nodes == 1 else slot.text)
            elif int(slot.text) > 1:
                notes.append(
                    f"There is no GPU here. If its {slot.text} processes need one each, say so in `resources`."
                )
    if "--standalone" not in command.words and not any("${sweep.port}" in word for word in command.words):
        at = command.script - (command.words[command.script - 1] in ("-m", "--module"))
        command.words[at:at] = [port, "${sweep.port}"]
    return resources


def _count(slot: Slot) -> int | None:
    if slot.key.startswith("num_"):
        return int(slot.text) if slot.text.isdigit() else None
    listed = re.fullmatch(r"(?:[\w.-]+:)?\[?\d+((?:,\d+)*)\]?", slot.text.partition("@")[0])
    return listed[1].count(",") + 1 if listed and slot.key not in ("exclude", "e") else None


def hide_secrets(command: UserCommand) -> dict[str, str]:
    """Sweep files get committed. Returns the variables that the command now reads instead."""
    hidden = {name: value for name, value in command.env.items() if _is_secret(name, value)}
    command.env |= {name: f"${{envvar:{name}}}" for name in hidden}
    for slot in command.slots():
        if slot.key and _is_secret(slot.key, slot.text):
            name = re.sub(r"\W", "_", slot.key).upper()
            hidden[name] = slot.text
            command.put(slot, f"${{envvar:{name}}}")
    return hidden


def _is_secret(name: str, value: str) -> bool:
    return looks_secret(name, value) and bool(re.fullmatch(r"[\w+=:-]{16,}", value)) and not value.isdigit()
