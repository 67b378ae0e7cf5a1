"""One writer a sweep, through a lock that dies with its holder.

On GPFS and some NFS mounts `flock` holds on one node alone. So the holder also writes its name into the file, and keeps
touching it.
"""

import fcntl
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweeps.core.errors import SpecError, SweepError

LOCK = "driver.lock"
PATIENCE_SECONDS = 1.0  # a reader holds the lock for an instant, to see whether it is free
BEAT_SECONDS = 1.0
STALE_SECONDS = 30.0  # without a beat, after which a holder on another node counts as gone


@contextmanager
def hold_lock(folder: Path) -> Iterator[Callable[[], None]]:
    """Yields a function to call before each write. It raises once another node has taken the sweep over."""
    path, name = folder / LOCK, f"process {os.getpid()} on {socket.gethostname()}"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    done, checked_at = threading.Event(), 0.0

    def check() -> None:
        nonlocal checked_at
        if abs(time.time() - checked_at) >= BEAT_SECONDS:
            if (holder := _holder(path)[0]) not in (name, ""):
                done.set()
                raise SweepError(f"The sweep in {folder} was taken over by {holder}, so this run has stopped.")
            checked_at = time.time()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(OSError):
                os.utime(path)

    try:
        _acquire(descriptor, path)
        with suppress(OSError):  # a full disk
            path.write_text(name)
        threading.Thread(target=beat, name="sweep-lock", daemon=True).start()
        try:
            yield check
        finally:
            done.set()
            if _holder(path)[0] == name:
                os.ftruncate(descriptor, 0)
    finally:
        os.close(descriptor)


def is_locked(folder: Path) -> bool:
    with suppress(FileNotFoundError, PermissionError), (folder / LOCK).open("rb") as file:
        return not _flock(file.fileno(), fcntl.LOCK_SH) or _seems_alive(*_holder(folder / LOCK))
    return False


def _flock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # a file system without locks leaves it to the beat
    return True


def _holder(path: Path) -> tuple[str, float]:
    """Its name, and the time of its last beat. Opening the file makes NFS ask the server."""
    with suppress(OSError), path.open(errors="replace") as file:
        return file.read(200), os.fstat(file.fileno()).st_mtime
    return "", 0.0


def _seems_alive(holder: str, beat: float) -> bool:
    named = re.fullmatch(r"process (\d+) on (.*)", holder)
    if not named or time.time() - beat > STALE_SECONDS:
        return False
    if named[2] != socket.gethostname():
        return True
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(int(named[1])).status() != psutil.STATUS_ZOMBIE
    return False


def _acquire(descriptor: int, path: Path) -> None:
    began, first = time.monotonic(), _holder(path)
    while True:
        is_ours, holder, waited = _flock(descriptor, fcntl.LOCK_EX), _holder(path), time.monotonic() - began
        if is_ours and (not _seems_alive(*holder) or waited > STALE_SECONDS):
            return
        # A holder on another node may have just died, so wait for its next beat or for the last to go stale.
        if waited > PATIENCE_SECONDS and (not is_ours or holder != first):
            who = holder[0] or "another process"
            raise SpecError(
                f"The sweep in {path.parent} is already running ({who}). Stop that one, or choose another --name."
            )
        time.sleep(0.05)
