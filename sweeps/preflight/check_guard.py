"""`python check_guard.py FOLDER... -- COMMAND...` runs a command that can write only in those folders.

It uses Landlock, which needs no privilege. Standard library only: it is started as a script.
"""

import contextlib
import ctypes
import os
import signal
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE = 1 << 1 | 1 << 14  # write, truncate
_WRITE_FOLDER = _WRITE_FILE | 0b11_1111_1111 << 4  # and make, remove or move anything


def is_available() -> bool:
    """Before version 3, in Linux 6.2, a file could still be truncated."""
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1) >= 3


def _confine(writable: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    rules = libc.syscall(_CREATE_RULESET, struct.pack("=Q", _WRITE_FOLDER), ctypes.c_size_t(8), 0)
    for path in writable:
        with contextlib.suppress(OSError):
            rights = _WRITE_FOLDER if os.path.isdir(path) else _WRITE_FILE
            libc.syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    if libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))) or libc.syscall(_RESTRICT_SELF, rules, 0):
        sys.exit(f"error: cannot protect your files: {os.strerror(ctypes.get_errno())}")


if __name__ == "__main__":
    split = sys.argv.index("--")
    _confine(sys.argv[1:split])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(sys.argv[split + 1], sys.argv[split + 1 :])
    except OSError as error:
        sys.exit(f"error: cannot start {sys.argv[split + 1]!r}: {error.strerror}")
