"""Keeps Ray from outliving whoever asked for it, even after kill -9."""

import contextlib
import logging
import os
import select
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import NoReturn

from sweeps.core.debug import start_debug_log
from sweeps.core.job import LONGEST_ABANDONED_GRACE
from sweeps.execution import processes

log = logging.getLogger(__name__)

_LONGEST_TEMP_FOLDER = 40  # Ray's socket paths must fit in about 100 bytes
_TICK = 0.1


def fork_watched(parent: int, inherited: Sequence[int] = ()) -> str:
    """Fork, and return a scratch folder in the child.

    The calling process stays as the watchdog. When the child or `parent` ends, or it is told to end, it ends
    everything that the child started, removes the folder and exits. `inherited` descriptors go to the child alone.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, processes.ENDING_SIGNALS)
    processes.adopt_orphans()
    scratch = _short_temp_folder()
    watchdog = os.getpid()
    if child := os.fork():
        for descriptor in inherited:
            os.close(descriptor)
        _watch(child, parent, scratch)
    os.setsid()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    threading.Thread(target=_end_with, args=(watchdog, scratch), daemon=True).start()
    return scratch


def _short_temp_folder() -> str:
    for place in (os.environ.get("RAY_TMPDIR"), os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"):
        if place and len(os.fsencode(os.path.abspath(place))) + len("/sweep-12345678") <= _LONGEST_TEMP_FOLDER:
            with contextlib.suppress(OSError):
                return os.path.abspath(tempfile.mkdtemp(prefix="sweep-", dir=place))
    raise SystemExit("Ray needs a writable temporary folder with a short path. Set RAY_TMPDIR to one.")


def _watch(child: int, parent: int, scratch: str) -> NoReturn:
    signals = processes.Signals()
    start_debug_log("watchdog")
    log.debug("watching %d for %d, in %s", child, parent, scratch)
    while (code := processes.reap()[0].get(child)) is None and os.getppid() == parent and not signals.told_to_end:
        _pause(signals)
    log.debug("ending Ray: exit code %s, owner alive %s", code, os.getppid() == parent)
    if code is None:
        processes.signal_all([child], signal.SIGKILL)  # it may not have its own group yet
    processes.signal_all([-child], signal.SIGKILL)
    # Supervisors are in sessions of their own: they have now lost their workers, and are ending their trials.
    began = time.monotonic()
    while processes.reap()[1] and (waited := time.monotonic() - began) < LONGEST_ABANDONED_GRACE + 30:
        if waited > LONGEST_ABANDONED_GRACE + 2:
            processes.signal_all(processes.descendants(os.getpid()), signal.SIGKILL)
        _pause(signals)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1 if code else 0)


def _pause(signals: processes.Signals) -> None:
    select.select([signals], [], [], _TICK)
    signals.clear()


def _end_with(watchdog: int, scratch: str) -> None:
    """If the watchdog itself is killed, its child does the job as well as it can."""
    while os.getppid() == watchdog:
        time.sleep(2 * _TICK)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
