"""Gives a trial its own copy of paths that are fixed in the trainer's code, with no root and no namespaces.

The trainer runs in a mirror of the workdir: links to the user's files, with the outputs left out. Code is copied
instead, since `Path(__file__).resolve()` and Python's imports would follow a link back to the user's folder.
"""

import contextlib
import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from sweeps.core.job import Job
from sweeps.execution.worker import folders
from sweeps.execution.worker.scripts import CODE, Redirect, is_code

_OWN_WORKDIR = "workdir"
_LEVELS_ABOVE = 2  # are mirrored too, for `../data`
_MOST_COPIES = 3000
_LOOK_AT = 200  # entries of a folder, which may hold a million images


def own_workdir(job: Job) -> str:
    """A link to where the trainer runs, and where its outputs stay."""
    return os.path.join(job.folder, _OWN_WORKDIR)


def in_own_workdir(job: Job) -> Job:
    """A virtual environment keeps its path, and so its cached bytecode."""
    staying = [job.folder, *(str(found.parent) for found in Path(job.workdir).glob("*/pyvenv.cfg"))]
    return folders.replaced(job, {}, {job.workdir: own_workdir(job)} | {path: path for path in staying})


class Mirror:
    def __init__(self, workdir: str, outputs: Sequence[str], folder: str, command: Sequence[str] = ()) -> None:
        self._workdir = Path(workdir).resolve()
        self._top = [self._workdir, *self._workdir.parents][: _LEVELS_ABOVE + 1][-1]
        self._root = Path(folder, ".mirror")
        self._outputs = {self._workdir / output for output in outputs}
        # Left out as well, or a trainer that walks its folder would find itself without end.
        trial = Path(folder).resolve()
        self._trials = trial if self._workdir.is_relative_to(trial.parent) else trial.parent
        scripts = filter(is_code, (Path(os.path.normpath(self._workdir / word)) for word in command))
        scripts = filter(self._is_the_projects, scripts)
        self._opened = {parent for path in (*self._outputs, self._trials, *scripts) for parent in path.parents}
        self._redirect = Redirect(workdir, self._mirrored(self._workdir))
        self._made: list[tuple[Path, os.stat_result]] = []
        self._copies = 0
        self._users_before = self._users_outputs()

    def build(self) -> None:
        self._fill(self._top)
        for output in self._outputs:
            if output.is_dir():  # the trainer may rely on it being there
                self._mirrored(output).mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (self._root.parent / _OWN_WORKDIR).symlink_to(self._mirrored(self._workdir).relative_to(self._root.parent))

    def remove(self) -> None:
        """Leaves only what the trainer wrote, so that no link leads from the results to the user's files."""
        for path, made in reversed(self._made):
            with contextlib.suppress(OSError):
                now = path.lstat()
                if path.is_dir() and not path.is_symlink():
                    path.rmdir()
                elif (now.st_ino, now.st_mtime_ns) == (made.st_ino, made.st_mtime_ns):
                    path.unlink()

    def warnings(self) -> list[str]:
        return [
            f"{path} changed while the trial ran, although it is in `outputs`: the trainer may use its absolute path"
            for path, stamps in self._users_outputs().items()
            if stamps != self._users_before[path]
        ]

    def _is_the_projects(self, script: Path) -> bool:
        """A virtual environment's programs are not, nor is what lies behind a link."""
        is_installed = (script.parent.parent / "pyvenv.cfg").exists() or (script.parent.parent / "conda-meta").exists()
        is_inside = script.is_relative_to(self._workdir) and not script.is_relative_to(self._trials)
        return is_inside and script.parent == script.parent.resolve() and not is_installed

    def _mirrored(self, path: Path) -> Path:
        return self._root / path.relative_to(self._top)

    def _fill(self, folder: Path) -> None:
        target, is_within = self._mirrored(folder), folder.is_relative_to(self._workdir)
        if target.is_symlink():  # left by a stretch that was killed
            target.unlink()
        target.mkdir(parents=True, exist_ok=True)
        if folder != self._workdir:
            self._made.append((target, target.lstat()))
        paths = set(folder.iterdir()) if is_within else {Path(entry.path) for entry in _some_entries(folder, 1000)}
        paths |= {path for path in self._opened if path.parent == folder != path and path.is_dir()}
        for path in sorted(paths - self._outputs - {self._trials}):
            if path in self._opened or (is_within and self._copies < _MOST_COPIES and _holds_code(path)):
                self._fill(path)
            elif is_within and is_code(path):
                self._copy(path)
            elif path.name != "__pycache__":
                self._link(path)

    def _copy(self, path: Path) -> None:
        """Atomically, since another node of the trial may be running the same file."""
        target = self._mirrored(path)
        os.replace(self._redirect.copy(path, target.with_name(f".{os.urandom(8).hex()}")), target)
        self._made.append((target, target.lstat()))
        self._copies += 1

    def _link(self, path: Path) -> None:
        target, source = self._mirrored(path), path
        if path.is_symlink() and any(map((real := Path(os.path.realpath(path))).is_relative_to, self._outputs)):
            source = self._mirrored(real)  # such as `latest -> checkpoints/epoch9`
        with contextlib.suppress(FileExistsError):  # what an earlier stretch put there stays
            target.symlink_to(source)
        if target.is_symlink() and target.readlink() == source:
            self._made.append((target, target.lstat()))

    def _users_outputs(self) -> dict[Path, list[int]]:
        stamps: dict[Path, list[int]] = {output: [] for output in self._outputs}
        for output in self._outputs:
            for path in itertools.islice(itertools.chain([output], output.rglob("*")), 1000):
                with contextlib.suppress(OSError):
                    if not path.is_dir():
                        stamps[output].append(path.stat().st_mtime_ns)
        return stamps


def _some_entries(folder: Path | os.DirEntry[str], most: int) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(itertools.islice(entries, most))
    except OSError:
        return []


def _holds_code(folder: Path) -> bool:
    """Itself, or one level down as `src/` does. Installed packages and linked folders are not the project's code."""
    if folder.name.startswith(".") or folder.name in ("node_modules", "site-packages") or folder.is_symlink():
        return False
    entries = _some_entries(folder, _LOOK_AT)
    if any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
        return False
    inner = [entry for entry in entries if entry.is_dir(follow_symlinks=False)][:20]
    entries += (deeper for entry in inner for deeper in _some_entries(entry, _LOOK_AT))
    return any(entry.name.endswith(CODE) for entry in entries) or any(map(is_code, entries[:20]))


if __name__ == "__main__":  # for running a trial's command by hand, in FOLDER/workdir
    if len(sys.argv) < 3:
        sys.exit("usage, in the workdir: python -m sweeps.execution.worker.outputs FOLDER PATH...")
    Mirror(os.getcwd(), sys.argv[2:], os.path.abspath(sys.argv[1])).build()
