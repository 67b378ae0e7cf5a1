"""One writer a sweep, through a lock that dies with its holder."""

import fcntl
import os
import socket
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweeps.core.errors import SpecError

LOCK = "driver.lock"
# A reader holds the lock for an instant, to see whether it is free.
PATIENCE_SECONDS = 1.0


@contextmanager
def hold_lock(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        _acquire(descriptor, folder)
        with suppress(OSError):  # only a hint for the next driver's message
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield
    finally:
        os.close(descriptor)


def is_locked(folder: Path) -> bool:
    try:
        with (folder / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _acquire(descriptor: int, folder: Path) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            time.sleep(0.05)
        except OSError as error:
            warnings.warn(f"{folder} cannot be locked ({error.strerror}): start no second driver on it.", stacklevel=1)
            return
    holder = os.read(descriptor, 200).decode(errors="replace") or "another process"
    raise SpecError(f"The sweep in {folder} is already running ({holder}). Stop that one, or choose another --name.")
