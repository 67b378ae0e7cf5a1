"""The debug log. Each module logs to `logging.getLogger(__name__)`, and each process calls `start_debug_log`."""

import logging
import os
from contextlib import suppress

DEBUG_LOG = "SWEEP_DEBUG_LOG"  # in the environment: the file to which all of a sweep's processes append


def start_debug_log(process: str, path: str | None = None) -> None:
    """Follows `path`, or else the environment. With neither, the log is off."""
    path, logger = path or os.environ.get(DEBUG_LOG), logging.getLogger("sweeps")
    for handler in [handler for handler in logger.handlers if handler.name == DEBUG_LOG]:
        logger.removeHandler(handler)
        handler.close()
    if path:
        with suppress(OSError):  # a node that cannot see the file runs its trials all the same
            handler = logging.FileHandler(path, encoding="utf-8")
            handler.name = DEBUG_LOG
            handler.setFormatter(logging.Formatter(f"%(asctime)s {process}[%(process)d] %(module)s: %(message)s"))
            logger.addHandler(handler)
            logger.setLevel(logging.DEBUG)
