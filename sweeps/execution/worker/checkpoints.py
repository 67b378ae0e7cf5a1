"""What a trainer has saved, and which of it a new stretch can continue from."""

import contextlib
import dataclasses
import glob
import json
import logging
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from sweeps.core.job import CHECKPOINT, Job
from sweeps.execution.worker import folders, outputs

log = logging.getLogger(__name__)

UNLOADABLE = "it could not go on from"
_TORN_FOLDER = ".sweep-torn"
_NO_CHECKPOINT = re.compile(
    r"^\.|^output(\.node\d+)?\.txt$|tfevents|(^|[\W_])(logs?|metrics|history|results|progress)(\.\w+)?$"
    r"|\.(log|out|err|csv|tsv|jsonl|wandb|lock|db|ya?ml|py|png|jpg|html)$"
)
_DRAFT = re.compile(r"(?i)[._-](tmp|temp|part|partial|incomplete)(?![a-z])|^\.?te?mp[._-]|~$")
_WEIGHTS = (".pt", ".pth", ".ckpt", ".npz", ".keras", ".safetensors", ".pkl", ".pickle")


def kind_of(path: str) -> str:
    """The same for `epoch9/model.pt` and `epoch10/model.pt`."""
    return re.sub(r"\d+", "0", path)


def is_draft(path: str) -> bool:
    return bool(_DRAFT.search(os.path.basename(path)))


def matches(job: Job) -> list[str]:
    """Of `job.checkpoint`. Links that lead out of the trial's own workdir are the user's files, and do not count."""
    assert job.checkpoint
    pattern = job.checkpoint.removeprefix(job.folder + os.sep)
    own = outputs.own_workdir(job)
    found = set()
    for root in (job.folder, own) if job.outputs else (job.folder,):
        for name in glob.glob(pattern, root_dir=root, recursive=True):
            path = os.path.normpath(os.path.join(root, name))
            if not Path(path).is_relative_to(own) or _is_inside(path, job.folder):
                found.add(path)
    return sorted(found)


def saved_files(job: Job) -> dict[str, os.stat_result]:
    """The files of the checkpoints. Without a glob, those in the trial's folder that are not plainly something else."""
    if job.checkpoint:
        return {path: status for match in matches(job) for path, status in _files_in(match)}
    ours = {os.path.join(job.folder, name) for name in job.files}
    places = [job.folder, *(os.path.join(outputs.own_workdir(job), output) for output in job.outputs)]
    return {
        path: status
        for place in places
        for path, status in _files_in(place)
        if path not in ours and not _NO_CHECKPOINT.search(os.path.basename(path))
    }


def _files_in(place: str) -> Iterator[tuple[str, os.stat_result]]:
    paths = [place] if os.path.isfile(place) else []
    for parent, inner, names in os.walk(place):
        inner[:] = [name for name in inner if not name.startswith(".") and name != "wandb"]
        paths += (os.path.join(parent, name) for name in names)
    for path in paths:
        with contextlib.suppress(OSError):
            yield path, os.stat(path)


def _is_inside(path: str, folder: str) -> bool:
    return Path(path).resolve().is_relative_to(Path(folder).resolve())


def continued(job: Job, may_tidy: bool) -> tuple[Job, bool, list[str]]:
    """The job with its checkpoint filled in, whether it has to start afresh, and warnings.

    With `may_tidy`, torn checkpoints are moved out of the way of a trainer that picks the newest by itself.
    """
    newest = None
    torn: list[str] = []
    if job.resume and job.checkpoint:
        newest, torn = _newest_whole(matches(job))
    elif job.resume:
        torn = [path for path in saved_files(job) if path.endswith(_WEIGHTS) and _is_torn_file(path)]
    for path in torn if may_tidy else ():
        if _is_inside(path, job.folder):
            set_aside(job, path)
    warnings = [f"the checkpoint {os.path.basename(path)} was cut off mid-save, and is not used" for path in torn]
    afresh = job.resume and (newest is None if job.checkpoint else bool(job.fresh_command) and not saved_files(job))
    if job.resume:
        log.debug("trial %d: checkpoint %s, torn %s, afresh %s", job.number, newest, torn, afresh)
    if afresh:
        job = dataclasses.replace(job, command=job.fresh_command or job.command)
    return folders.replaced(job, {CHECKPOINT: newest or ""}), afresh, warnings


def own_newest(job: Job) -> str | None:
    """The checkpoint that a stretch would get, if it lies in the trial's folder."""
    newest = _newest_whole(matches(job))[0] if job.checkpoint else None
    return os.path.realpath(newest) if newest and _is_inside(newest, job.folder) else None


def set_aside(job: Job, path: str) -> Path:
    aside = Path(job.folder, _TORN_FOLDER, f"{os.urandom(4).hex()}-{os.path.basename(path)}")
    aside.parent.mkdir(exist_ok=True)
    return Path(path).rename(aside)


def _newest_whole(paths: list[str]) -> tuple[str | None, list[str]]:
    """And the newer ones that are certainly torn."""
    contents = {path: dict(_files_in(path)) for path in paths if not is_draft(path)}

    def age(path: str) -> tuple[int, list[int]]:
        written = max((status.st_mtime_ns for status in contents[path].values()), default=0)
        return written, [int(number) for number in re.findall(r"\d+", path)]  # some file systems keep whole seconds

    def parts(path: str) -> set[str]:
        return {kind_of(os.path.relpath(file, path)) for file in contents[path]}

    def size(path: str) -> int:
        return sum(status.st_size for status in contents[path].values())

    torn, ordered = [], sorted(contents, key=age)
    while ordered:
        path = ordered.pop()
        before = next((older for older in reversed(ordered) if kind_of(older) == kind_of(path)), path)
        if not size(path) or any(map(_is_torn_file, contents[path])) or parts(path) < parts(before):
            torn.append(path)
        elif size(path) >= 0.9 * size(before):  # all that tells in a format that we do not know
            return path, torn
    return None, torn


def _is_torn_file(path: str) -> bool:
    """By the formats that mark their own end: zip (PyTorch, Keras, NumPy), safetensors, pickle and JSON."""
    try:
        with open(path, "rb") as file:
            start, size = file.read(8), os.fstat(file.fileno()).st_size
            if not size:
                return path.endswith((*_WEIGHTS, ".bin", ".json"))
            if start.startswith(b"PK\x03\x04"):
                return not zipfile.is_zipfile(file)
            if path.endswith(".safetensors"):
                header = json.loads(file.read(min(int.from_bytes(start, "little"), size, 1 << 27)))
                return size < file.tell() + max(part.get("data_offsets", [0])[-1] for part in header.values())
            if path.endswith((".pkl", ".pickle")) and start.startswith(b"\x80") and start[2:4] != b"\x8a\x0a":
                return os.pread(file.fileno(), 1, size - 1) != b"."  # 8a0a: old PyTorch, which ends in raw tensors
            if path.endswith(".json") and size < 1 << 24:
                json.loads(start + file.read())
    except json.JSONDecodeError as error:
        return error.msg != "Extra data"
    except (OSError, ValueError, AttributeError):
        return path.endswith(".safetensors")
    return False
