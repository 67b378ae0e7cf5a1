"""Finds the files outside a trial's folder that changed while it ran.

Times of change work for any language and need no privilege, but do not say who wrote. So a trial that wrote no byte is
cleared, files that other programs hold open are left out, and the doubts tell parallel trials apart by their times.
"""

import contextlib
import heapq
import itertools
import os
import re
import stat
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sweeps.core.job import METRICS_FILE, OUTPUT_FILE, Job
from sweeps.execution.processes import TRIAL_MARK
from sweeps.execution.worker.outputs import own_workdir

MOST_FILES = 24  # that are stored with a trial
_ENTRIES = 300  # looked at after the shortest trial,
_ENTRIES_A_SECOND = 5000  # and for each second that it ran: about 1% of its time,
_MOST_ENTRIES = 30_000
_ENTRIES_A_FOLDER = 1000  # so that a folder of data does not use them up
_FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME  # CLOCK_REALTIME_COARSE, which stamps files

_WORD = re.compile(r"[\w~./@+-]{2,300}")
_PATH = re.compile(r"(?:~|\.\.)?/\w.*|[\w.-]*[A-Za-z][\w.-]*(?:/.*|\.[A-Za-z]\w*)")
# What people edit, and what programs share on purpose.
NOT_OUTPUT = re.compile(r".*(?:\.(?:pyc?|ipynb|sh|md|rst|tex|sw.|lock)|~)|\.nfs.*|\.DS_Store")
NOT_ENTERED = re.compile(
    r"\.(?:git|hg|svn|idea|vscode.*|.*cache|ipynb.*|nv|triton)|__pycache__|node_modules|.*-packages"
)
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/usr/", "/bin/", "/lib/", "/etc/", "/run/", "/var/log/")

_written_before: dict[int, int] = {}  # by each supervisor's earlier commands
_is_held: dict[str, bool] = {}


class FileWatch:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._since = time.clock_gettime(_FILE_CLOCK)

    def findings(self, output: str, output_size: int, supervisor: int | None) -> dict[str, Any]:
        """Fields of Evidence."""
        job, now = self._job, time.time()
        sizes = list(itertools.islice(_sizes_of_own_files(job), 50))
        found: dict[str, Any] = {"files": len(sizes)}
        if supervisor and _bytes_written(supervisor) in (output_size, output_size + sum(sizes)):
            return found
        entries = min(_ENTRIES + int(_ENTRIES_A_SECOND * (now - self._since)), _MOST_ENTRIES)
        texts = [*job.command, *job.env.values(), *job.files.values(), *job.metric_files, output]
        texts += [_text_of(os.path.join(job.workdir, word)) for word in job.command[:20]]
        changed = changed_files(job.workdir, self._since, entries, text := "\n".join(texts), job.folder)
        nearest = sorted(changed, key=lambda path: (path.count("/"), path))[:MOST_FILES]
        top = os.path.join(job.workdir, "")
        written = {path.removeprefix(top): round(changed[path], 4) for path in _not_others(nearest, top, job.folder)}
        if not written:
            return found
        names = {os.path.basename(word.rstrip(".")) for word in _WORD.findall(text)}
        named = [path for path in written if os.path.basename(path) in names]
        return found | {"written": written, "named": named, "ran": [round(self._since, 4), round(now, 4)]}


def changed_files(workdir: str, since: float, entries: int, text: str, own: str) -> dict[str, float]:
    """Looks at so many entries: first what `text` names, then folders that changed, then the shallowest."""
    named = dict.fromkeys(word.rstrip(".") for word in _WORD.findall(text))
    paths = [os.path.join(workdir, os.path.expanduser(word)) for word in named if _PATH.fullmatch(word)][: entries // 3]
    # Everybody writes in these, so only what the trainer names counts there.
    common = {tempfile.gettempdir(), os.path.expanduser("~"), os.path.dirname(workdir)} - {workdir}
    paths += [os.path.join(folder, entry.name) for folder in common for entry in _list(folder) if entry.name in named]
    paths = [
        path
        for path in dict.fromkeys(map(os.path.normpath, paths))
        if path not in common
        and not f"{workdir}/".startswith(os.path.join(path, ""))
        and not f"{path}/".startswith(f"{os.path.dirname(own)}/")
        and (path.startswith(workdir) or not f"{path}/".startswith(_SYSTEM))
        and not any(map(NOT_ENTERED.fullmatch, path.removeprefix(workdir).split("/")))
    ]
    # A trainer may take the folder that it is given for a run's, and keep its latest checkpoint beside it.
    paths += [entry.path for entry in _list(os.path.dirname(own)) if _is_stray(entry)]
    changed: dict[str, float] = {}
    folders = [(0, 0, workdir)]
    visited: set[tuple[int, int]] = set()

    def look_at(path: str, depth: int) -> None:
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            return
        name, changed_at = os.path.basename(path), found.st_ctime  # a copy may keep an old mtime
        if stat.S_ISDIR(found.st_mode):
            if (found.st_dev, found.st_ino) not in visited and not NOT_ENTERED.fullmatch(name):
                visited.add((found.st_dev, found.st_ino))
                heapq.heappush(folders, (changed_at < since and name not in named, depth, path))
        elif stat.S_ISREG(found.st_mode) and changed_at >= since and not NOT_OUTPUT.fullmatch(name):
            # A link into a trial's folder is no shared file, and a new hard link to old data is no write.
            is_link = os.path.islink(path) or (found.st_nlink > 1 and found.st_mtime < since)
            path = _without_new_links(path, since, workdir)
            is_trials = re.match(rf"{re.escape(os.path.dirname(own))}/\d+/", path)
            changed.update({} if is_link or is_trials else {path: changed_at})

    for path in paths:
        look_at(path, 1)
    while folders and entries > 0:
        _, depth, folder = heapq.heappop(folders)
        inside = _list(folder)
        names = {entry.name for entry in inside}
        is_results = folder == os.path.dirname(own) or {"sweep.yaml", "trials"} <= names or METRICS_FILE in names
        if folder == workdir or not (is_results or "pyvenv.cfg" in names):
            inside.sort(key=lambda entry: entry.name not in named and not entry.is_dir(follow_symlinks=False))
            for entry in inside[: max(entries // 2, 20)]:
                look_at(entry.path, depth + 1)
                entries -= 1
        entries -= 2 + len(inside) // 10
    return changed


def _is_stray(entry: os.DirEntry[str]) -> bool:
    return not entry.name.isdecimal() and not entry.name.startswith(".")


def _without_new_links(path: str, since: float, workdir: str) -> str:
    """`latest/model.pt` is another file in each trial, if each points `latest` at a folder of its own."""
    with contextlib.suppress(OSError):
        if any(folder.is_symlink() and folder.lstat().st_ctime >= since for folder in Path(path).parents):
            real, top = Path(path).resolve(), os.path.realpath(workdir)
            return os.path.join(workdir, real.relative_to(top)) if real.is_relative_to(top) else str(real)
    return path


def _list(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as inside:
            return list(itertools.islice(inside, _ENTRIES_A_FOLDER))
    except OSError:
        return []


def _sizes_of_own_files(job: Job) -> Iterator[int]:
    ours = {os.path.join(job.folder, name) for name in (OUTPUT_FILE, METRICS_FILE, *job.files)}
    also_ours = tuple(os.path.join(job.folder, start) for start in ("sweep-", ".sweep"))
    yield from (size for path, size in _files_in(job.folder) if path not in ours and not path.startswith(also_ours))
    for output in (os.path.join(own_workdir(job), output) for output in job.outputs):
        yield from [os.path.getsize(output)] if os.path.isfile(output) else (size for _, size in _files_in(output))


def _files_in(folder: str, depth: int = 8) -> Iterator[tuple[str, int]]:
    for entry in _list(folder):
        with contextlib.suppress(OSError):
            if entry.is_file(follow_symlinks=False):
                yield entry.path, entry.stat().st_size
            elif depth and entry.is_dir(follow_symlinks=False) and entry.name != ".mirror":
                yield from _files_in(entry.path, depth - 1)


def _text_of(script: str) -> str:
    """Its quoted words, or all of it if it is a shell script."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(script) and os.path.getsize(script) < 200_000:
            with open(script, encoding="utf-8") as file:
                text = file.read()
            return "\n".join(re.findall(r"""["']([\w~./-]+)""", text)) if script.endswith(".py") else text
    return ""


def _bytes_written(supervisor: int) -> int | None:
    """By the command's processes, to anything. Linux adds a child's count to the parent that reaps it."""
    try:
        whole, own = (_count(f"/proc/{supervisor}/{name}") for name in ("io", f"task/{supervisor}/io"))
    except (OSError, ValueError, IndexError):
        return None
    before, _written_before[supervisor] = _written_before.get(supervisor, 0), whole - own
    return whole - own - before


def _count(path: str) -> int:
    with open(path, "rb", buffering=0) as file:
        return int(file.read(200).split()[3])  # wchar


def _not_others(paths: list[str], top: str, own: str) -> list[str]:
    """Leaves out, say, the log of the sweep itself, and the folder in which another job keeps its log."""
    trials = os.path.join(os.path.dirname(own), "")  # no other program's, although the sweep's files are open above it
    if unknown := [path for path in paths if path not in _is_held and not path.startswith(trials)]:
        held = _held_by_others()
        inside = os.path.join(os.path.realpath(top), "")
        busy = tuple(f"{folder}/" for folder in map(os.path.dirname, held) if folder.startswith(inside))
        for path in unknown:
            _is_held[path] = (real := os.path.realpath(path)) in held or real.startswith(busy)
    return [path for path in paths if not _is_held.get(path)]


def _held_by_others() -> set[str]:
    held: set[str] = set()
    for process in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with contextlib.suppress(OSError), open(f"/proc/{process}/environ", "rb") as environment:
            if f"{TRIAL_MARK}=".encode() not in environment.read():
                held.update(_open_for_writing(_list(f"/proc/{process}/fd")))
    return held


def _open_for_writing(descriptors: Iterable[os.DirEntry[str]]) -> Iterator[str]:
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            if descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                yield os.readlink(descriptor.path)
