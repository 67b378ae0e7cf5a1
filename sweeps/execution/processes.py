"""Starting our own helper processes, and finding and ending process trees."""

import contextlib
import ctypes
import os
import signal
import socket
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

TRIAL_MARK = "SWEEP_PROCESS_MARK"  # in the environment of every process of one trial
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_PR_SET_CHILD_SUBREAPER = 36
_FILTERS = b"tee cat grep sed awk gawk mawk tr cut ts".split()


def python_calling(module: str, *arguments: object) -> list[str]:
    """A command that calls an `execution` module's main. Under -m, Ray would put this folder on its workers' path."""
    return [sys.executable, "-c", f"from sweeps.execution.{module} import main; main()", *map(str, arguments)]


def able_to_import_us(env: Mapping[str, str]) -> dict[str, str]:
    """`env`, for a Python that must find this very package even if it is not installed."""
    root = Path(__file__).resolve().parents[2]
    if root.name in ("site-packages", "dist-packages"):
        return dict(env)
    return {**env, "PYTHONPATH": os.pathsep.join(filter(None, [str(root), env.get("PYTHONPATH")]))}


def adopt_orphans() -> bool:
    """Make every orphaned descendant a child of this process. Only Linux can."""
    return sys.platform == "linux" and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def reap() -> tuple[dict[int, int], bool]:
    """The exit codes of the children that have ended, and whether any child is left."""
    codes: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return codes, False
        if pid == 0:
            return codes, True
        codes[pid] = os.waitstatus_to_exitcode(status)


def descendants(pid: int) -> set[int]:
    import psutil

    try:
        return {child.pid for child in psutil.Process(pid).children(recursive=True)}
    except psutil.Error:
        return set()


def marked(mark: str, session: int | None) -> set[int]:
    """A trial's live processes where nobody adopts them: those in its session, and those that carry its mark."""
    import psutil

    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            ours = os.getsid(process.pid) == session or process.environ().get(TRIAL_MARK) == mark
            if ours and process.status() != psutil.STATUS_ZOMBIE:
                found.add(process.pid)
    return found


def signal_all(pids: Iterable[int], *signals: int) -> None:
    for pid in pids:
        for number in signals:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)


def freeze(group: int, ancestor: int) -> set[int]:
    """Stops a command's processes and returns them. Its own group goes first, since finding the others takes time."""
    signal_all([-group], signal.SIGSTOP)
    tree = descendants(ancestor)
    signal_all(tree, signal.SIGSTOP)
    return tree


def thaw(group: int, tree: Iterable[int]) -> None:
    signal_all([*tree, -group], signal.SIGCONT)


def files_being_written(pids: Iterable[int]) -> set[str]:
    """Those opened to be written, but not to be appended to, as logs are. Only Linux tells."""
    import psutil

    paths = set()
    for pid in pids:
        with contextlib.suppress(psutil.Error, OSError):
            paths |= {
                file.path for file in psutil.Process(pid).open_files() if getattr(file, "mode", "") in ("w", "r+")
            }
    return paths


def any_handles_term(pids: Iterable[int]) -> bool:
    """True where that cannot be known."""
    for pid in pids:
        with contextlib.suppress(OSError):
            caught = Path(f"/proc/{pid}/status").read_bytes().partition(b"\nSigCgt:")[2].split()
            if not caught or int(caught[0], 16) >> (signal.SIGTERM - 1) & 1:
                return True
    return sys.platform != "linux"


def is_filter(pid: int) -> bool:
    """Such as the `tee` after a trainer. It ends with its input, and a trainer that prints without it dies unsaved."""
    with contextlib.suppress(OSError):
        name = Path(f"/proc/{pid}/comm").read_bytes().strip()
        return name in _FILTERS and os.readlink(f"/proc/{pid}/fd/0").startswith("pipe:")
    return False


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


class Signals:
    """Makes signals readable, for a process that waits on descriptors: a child ended, or we are told to end."""

    def __init__(self) -> None:
        self.told_to_end = False
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *ENDING_SIGNALS):
            signal.signal(number, self._note)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    def _note(self, number: int, _frame: object) -> None:
        self.told_to_end |= number != signal.SIGCHLD

    def fileno(self) -> int:
        return self._reader.fileno()

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(4096)
