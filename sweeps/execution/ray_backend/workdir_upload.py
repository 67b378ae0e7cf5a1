"""Finds out which of the controller's folders a node can see, and stands in for those that it cannot."""

import contextlib
import glob
import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from sweeps.core.job import Job
from sweeps.execution.messages import Assignment
from sweeps.execution.ray_backend import compat

RENEW_EVERY = 120  # seconds


class Upload(NamedTuple):
    uri: str
    workdir: str  # relative to the folder that was sent


def witness(workdir: str) -> tuple[str, int, int]:
    """A file's name, inode and change time. A network mount keeps all three; a copy, which may be stale, cannot."""
    files = []
    with contextlib.suppress(OSError), os.scandir(workdir) as entries:
        for entry, _ in zip(entries, range(200), strict=False):
            with contextlib.suppress(OSError):
                if entry.is_file():
                    files.append((entry.stat().st_ctime_ns, entry.name, entry.stat().st_ino))
    if not files:
        return ".", os.stat(workdir).st_ino, 0
    changed, name, inode = min(files)  # the file least likely to change while we look
    return name, inode, changed


def _sees(workdir: str, evidence: tuple[str, int, int]) -> bool:
    name, inode, changed = evidence
    try:
        found = os.stat(os.path.join(workdir, name))
    except OSError:
        return False
    return found.st_ino == inode and changed in (0, found.st_ctime_ns)


def local_places(assignment: Assignment) -> dict[str, str] | None:
    """The controller's paths that differ on this node. None if it needs a copy of the workdir and has none."""
    job, moved = assignment.launch.job, {}
    if assignment.workdir_witness and not _sees(job.workdir, assignment.workdir_witness):
        if assignment.uploaded_workdir is None:
            return None
        root = os.getcwd()  # Ray starts a worker in its runtime environment's folder
        moved[job.workdir] = os.path.normpath(os.path.join(root, assignment.uploaded_workdir))
        if assignment.uploaded_workdir != ".":
            moved[job.workdir.removesuffix(f"/{assignment.uploaded_workdir}")] = root
    if assignment.marker and not os.path.exists(os.path.join(job.folder, assignment.marker)):
        trials_folder, name = os.path.split(job.folder)
        sweep = hashlib.sha256(os.fsencode(trials_folder)).hexdigest()[:12]
        moved[job.folder] = os.path.join(compat.session_folder(), "sweep-trials", sweep, name)
    elif moved:
        moved[job.folder] = job.folder  # though it may lie inside the workdir
    return moved


def shares_folder(job: Job, moved: dict[str, str]) -> bool:
    return moved.get(job.folder, job.folder) == job.folder


def upload(job: Job) -> Upload:
    root = _folder_to_send(job)
    return Upload(compat.upload_folder(root, _results_inside(root, job)), os.path.relpath(job.workdir, root))


def renew(sent: Upload) -> None:
    """Ray drops an upload that no job names after ten minutes, and a node may join later than that."""
    compat.keep_upload(sent.uri, 5 * RENEW_EVERY)


def _folder_to_send(job: Job) -> str:
    """The workdir, or the parent that also holds a script that the command names as `../train.py`."""
    outside = (os.path.normpath(os.path.join(job.workdir, word)) for word in job.command if word.startswith("../"))
    return os.path.commonpath([job.workdir, *filter(os.path.isfile, outside)])


def _results_inside(root: str, job: Job) -> list[str]:
    trials_folder = Path(job.folder).parent
    sweeps = [study.parent for study in trials_folder.parent.parent.glob("*/study.log")]
    inside = (folder for folder in (Path(job.folder), trials_folder, *sweeps) if Path(root) in folder.parents)
    return [f"/{glob.escape(str(folder.relative_to(root)))}/" for folder in inside]
