"""The back end's handle on its Ray driver.

The driver is normally a process of its own: Ray kills a driver that loses its node, and changes the signal handlers,
limits and logging of any process that it starts in. Only with the caller's own Ray is it a thread.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from typing import IO

from sweeps.execution import processes
from sweeps.execution.channel import Channel
from sweeps.execution.messages import RaySettings


def callers_ray_is_up() -> bool:
    ray = sys.modules.get("ray")
    return bool(ray and hasattr(ray, "is_initialized") and ray.is_initialized())


class DriverProcess:
    def __init__(self, settings: RaySettings) -> None:
        ours, theirs = socket.socketpair()
        self._log = _anonymous_file()
        with theirs:
            self._watchdog = subprocess.Popen(
                processes.python_calling("ray_backend.driver_main", theirs.fileno(), os.getpid()),
                cwd="/",
                env=processes.able_to_import_us(settings.shell.env),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
        self.channel = Channel(ours)
        self.channel.send(settings)

    def last_words(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), 2000, max(0, size - 2000)).decode(errors="replace")
        return "\n".join(text.strip().splitlines()[-5:])

    def close(self) -> None:
        """Returns when everything that the driver started is gone."""
        self.channel.close()
        self._watchdog.terminate()
        self._watchdog.wait()
        self._log.close()


class DriverThread:
    def __init__(self, settings: RaySettings) -> None:
        from sweeps.execution.ray_backend import ray_driver

        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        self._error = ""

        def serve() -> None:
            with theirs:
                try:
                    ray_driver.RayDriver(Channel(theirs), settings).serve()
                except Exception as error:
                    self._error = f"{type(error).__name__}: {error}"

        self._thread = threading.Thread(target=serve, name="sweep-ray-driver", daemon=True)
        self._thread.start()

    def last_words(self) -> str:
        return self._error

    def close(self) -> None:
        self.channel.close()
        self._thread.join(30)


def _anonymous_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # needs no writable folder and no free disk
        return open(os.memfd_create("sweep-ray-driver-log"), "r+b")
    return tempfile.TemporaryFile()
