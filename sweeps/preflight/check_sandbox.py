"""Where a check runs: a copy of the workdir, outside which the trainer cannot write."""

import dataclasses
import itertools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sweeps.core.errors import SpecError
from sweeps.core.job import METRICS_FILE, Job
from sweeps.definition.sweep import Sweep
from sweeps.execution.worker import folders
from sweeps.execution.worker.evidence_files import NOT_ENTERED, NOT_OUTPUT
from sweeps.execution.worker.scripts import Redirect
from sweeps.preflight import check_guard

# What is past these limits is linked instead, and can only be read.
_MOST_FILES, _MOST_BYTES = 5000, 300_000_000
_LARGEST_FILE, _LARGEST_FOLDER = 50_000_000, 500
_MOST_LATE_BYTES = 4_000_000_000  # of large files that the trainer turns out to write
_MOST_LINKS = 20_000  # in a folder that must be entered

_CACHES = ("~/.cache", "~/.nv", "~/.triton", "$XDG_CACHE_HOME", "$HF_HOME", "$TORCH_HOME", "$TRITON_CACHE_DIR")
_WRITES_BY_PROXY = {"docker", "podman", "singularity", "apptainer", "sudo", "ssh", "srun", "sbatch", "kubectl"}
_REFUSED = re.compile(r"(?im)^.*(?:permission denied|cannot be opened|unable to open database|readonly database).*$")
_UNQUOTED = re.compile(r"([^\s:]*[./][^\s:]+)(?:: Permission denied| cannot be opened)")
_SAVED = re.compile(r"\.(?:pth?|ckpt|bin|safetensors|h5|keras|pkl|npz)\b")
UNNAMED = "a file that its error does not name"  # as torch.save's does not


@contextmanager
def open_sandbox(sweep: Sweep, confirm: Callable[[str], bool], granted: Sequence[str] = ()) -> Iterator["Sandbox"]:
    """`granted` are folders outside the workdir in which the user has let the trainer write."""
    with tempfile.TemporaryDirectory(prefix="sweep-", ignore_cleanup_errors=True) as scratch:
        sandbox = Sandbox(sweep.workdir, Path(scratch).resolve(), sweep.command)
        if sandbox.unguarded and not confirm(
            f"The trainer will run in a copy of {sweep.workdir}, but cannot be kept in there: {sandbox.unguarded}. "
            "At risk are files outside that folder, and its large files and folders, which are linked and not copied."
        ):
            raise SpecError("Nothing was run. To take that risk, pass --yes.")
        sandbox.writable += granted
        yield sandbox


class Sandbox:
    def __init__(self, workdir: str, scratch: Path, command: tuple[str, ...]) -> None:
        self.workdir, self.scratch = workdir, scratch
        # At the same depth, and beside links to its neighbours, so that `../data` is found.
        self._root = scratch / "copy"
        self.copy = self._root / os.path.realpath(workdir).lstrip("/")
        self._command = command
        self._linked: dict[str, int] = {}  # files, with their sizes
        self._copied_late: set[str] = set()
        proxy = next((word for word in map(os.path.basename, command) if word in _WRITES_BY_PROXY), None)
        self.unguarded = ""  # why the trainer cannot be kept in
        if proxy or not check_guard.is_available():
            self.unguarded = f"{proxy} acts for it" if proxy else "that takes Landlock, in Linux 6.2 or later"
        shared = [os.path.expanduser(os.path.expandvars(path)) for path in _CACHES]
        shared += ["/proc", *(entry.path for entry in _entries("/dev", _MOST_LINKS) if not entry.is_symlink())]
        self.writable = [path for path in shared if os.path.isabs(path) and not Path(workdir).is_relative_to(path)]
        (scratch / "tmp").mkdir()
        self._fill()

    def restore(self, paths: Iterable[str]) -> None:
        """Makes these files what they are in the user's workdir."""
        for path in (path for path in paths if not path.startswith(("/", "${"))):
            target = self.copy / path
            if not target.parent.resolve().is_relative_to(self._root):  # through a link, it is the user's own
                continue
            with suppress(OSError):
                target.unlink(missing_ok=True)
                if _is_small(original := os.path.join(self.workdir, path)) or path in self._copied_late:
                    shutil.copy2(original, target)
        self._state = self._scan()

    def let_write(self, refused: str | None, confirm: Callable[[str], bool]) -> str | None:
        """Asks about a new file outside the workdir, such as a cache, and returns the folder that is now open.

        A file that the user has is never offered.
        """
        path = Path(refused or "")
        if not path.is_absolute() or (path.is_file() and path.suffix != ".lock"):
            return None
        folder = str(next(filter(os.path.isdir, path.parents)))
        if folder in self.writable or Path(self.workdir).is_relative_to(folder):
            return None
        if not confirm(f"The trainer wants to write {path}. If it may, the files in {folder} are at risk."):
            return None
        self.writable.append(folder)
        return folder

    def _fill(self) -> None:
        self.copy.mkdir(parents=True, exist_ok=True)
        real = Path(os.path.realpath(self.workdir))
        for above in real.parents:
            for entry in _entries(str(above), _MOST_LINKS):
                with suppress(OSError):
                    os.symlink(entry.path, self._root / entry.path.lstrip("/"))
        self._copy_tree(str(real))
        self._original = self._state = self._scan()

    def _copy_tree(self, top: str) -> None:
        files, size, waiting = 0, 0, [(top, _entries(top, _MOST_LINKS))]
        redirect = Redirect(self.workdir, self.copy)
        for folder, entries in waiting:
            # A folder of more entries than that still gets what the command names.
            named = (os.path.join(folder, re.split(r"[=/]", word.rpartition("=")[2])[0]) for word in self._command)
            for path in dict.fromkeys([*filter(os.path.isfile, named), *(entry.path for entry in entries)]):
                target = f"{self._root}{path}"
                files += 1
                with suppress(OSError):
                    if os.path.islink(path):
                        goal = os.path.realpath(path)
                        os.symlink(f"{self._root}{goal}" if Path(goal).is_relative_to(top) else goal, target)
                    elif files < _MOST_FILES and (inside := self._worth_entering(path)) is not None:
                        os.mkdir(target)
                        waiting.append((path, inside))
                    elif files < _MOST_FILES and size < _MOST_BYTES and _is_small(path):
                        size += redirect.copy(Path(path), Path(target)).stat().st_size
                    else:
                        os.symlink(path, target)
                        if os.path.isfile(path):
                            self._linked[os.path.relpath(path, top)] = os.path.getsize(path)

    def _worth_entering(self, path: str) -> list[os.DirEntry[str]] | None:
        if not os.path.isdir(path) or os.path.basename(path) == ".git" or path == str(self.scratch):
            return None
        inside = _entries(path, _LARGEST_FOLDER)
        is_ours_or_installed = {"pyvenv.cfg", "conda-meta", METRICS_FILE}.intersection(entry.name for entry in inside)
        return None if len(inside) == _LARGEST_FOLDER or is_ours_or_installed else inside

    def _scan(self) -> dict[str, tuple[int, int]]:
        found = {}
        for folder, inner, names in os.walk(self._root):
            if len(folder) >= len(str(self.copy)):
                inner[:] = [name for name in inner if not NOT_ENTERED.fullmatch(name)]
            for path in (os.path.join(folder, name) for name in names if not NOT_OUTPUT.fullmatch(name)):
                with suppress(OSError):
                    state = os.lstat(path)
                    found[path] = state.st_ctime_ns, state.st_size
        return found

    def changes(self) -> dict[str, bool]:
        """The files written or removed since the last call, each with whether the user has it."""
        before, self._state = self._state, self._scan()
        changed = sorted(path for path in {*before, *self._state} if before.get(path) != self._state.get(path))
        return {os.path.relpath(path, self.copy): path in self._original for path in changed}

    def confined(self, job: Job) -> Job:
        if not self.scratch.is_relative_to(self.workdir):
            staying = [str(found.parent) for found in Path(self.workdir).glob("*/pyvenv.cfg")]  # with their bytecode
            job = folders.replaced(job, {}, {self.workdir: str(self.copy)} | {path: path for path in staying})
        guard = (sys.executable, "-IS", check_guard.__file__, str(self.scratch), *self.writable, "--")
        return dataclasses.replace(
            job,
            workdir=str(self.copy),
            command=job.command if self.unguarded else (*guard, *job.command),
            env={"TMPDIR": str(self.scratch / "tmp"), **job.env},
        )

    def refused(self, output: str, has_failed: bool) -> str | None:
        """A path that the output complains of, and that a real trial could have written."""
        lines = [] if self.unguarded else _REFUSED.findall(self.as_the_users(output))
        is_named = False
        for line in lines:
            quoted = re.findall(r"""['"\u2018]([^'"\u2019]+)['"\u2019]""", line)
            for word in reversed(quoted or _UNQUOTED.findall(line)):
                path, is_named = Path(os.path.normpath(os.path.join(self.workdir, word))), True
                if os.access(next(filter(os.path.exists, (path, *path.parents))), os.W_OK):
                    return str(path.relative_to(self.workdir) if path.is_relative_to(self.workdir) else path)
        return UNNAMED if lines and has_failed and not is_named else None

    def copy_linked(self, refused: str) -> bool:
        """Copies the large file that the trainer could not write, or all that could be it. Returns whether any."""
        wanted = [path for path in self._linked if refused == path or (refused == UNNAMED and _SAVED.search(path))]
        room, before = min(_MOST_LATE_BYTES, shutil.disk_usage(self.scratch).free // 2), len(self._copied_late)
        for path in sorted(wanted, key=self._linked.__getitem__):
            if (room := room - self._linked.pop(path)) > 0:
                self._copied_late.add(path)
        self.restore(self._copied_late)
        return len(self._copied_late) > before

    def as_the_users(self, text: str) -> str:
        return text.replace(str(self.copy), self.workdir).replace(str(self._root), "")


def _is_small(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) < _LARGEST_FILE


def _entries(folder: str, most: int) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as inside:
            return list(itertools.islice(inside, most))
    except OSError:
        return []
