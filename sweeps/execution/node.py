"""One node of a private Ray cluster: `sweep node`, or `python -m sweeps.execution.node`.

Prints the cluster's address when it is up, then blocks. It ends with its parent, on TERM, or when Ray fails,
and leaves no process and no temporary folder. It obeys only those who have its token: give every node and
`sweep run` the same RAY_AUTH_TOKEN.
"""

import argparse
import json
import logging
import os
import socket
import sys
import time
from typing import Any

from sweeps.core.debug import start_debug_log
from sweeps.execution import processes
from sweeps.execution.messages import ClusterError
from sweeps.execution.ray_backend import compat, watchdog

log = logging.getLogger("sweeps.execution.node")  # not __name__, which -m makes "__main__"


def _parse_arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="sweep node", description=__doc__)
    parser.add_argument("--address", metavar="HOST:PORT", help="the head to join; without it, this is the head")
    parser.add_argument("--port", type=int, default=0, help="the head's port (default: a free one)")
    parser.add_argument("--bind", help="this node's address (default: 127.0.0.1, or the one that reaches the head)")
    parser.add_argument("--cpus", type=int, help="default: those that this process may use")
    parser.add_argument("--gpus", type=int, help="default: those that this process can see")
    parser.add_argument("--resources", type=json.loads, default={}, metavar="JSON", help="Ray's custom resources")
    return parser.parse_args(words)


def _address_that_reaches(head: str) -> str:
    """Also waits for the head, which a scheduler may start later than us."""
    host, _, port = head.rpartition(":")
    deadline = time.monotonic() + 120
    while True:
        try:
            with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as connection:
                return connection.getsockname()[0]
        except ValueError:
            sys.exit(f"--address must be HOST:PORT, not {head!r}.")
        except OSError as error:
            if time.monotonic() > deadline:
                sys.exit(f"No Ray head answers at {head}: {error}.")
            time.sleep(0.2)


def _start(options: argparse.Namespace, scratch: str) -> Any:
    reaching = _address_that_reaches(options.address) if options.address else "127.0.0.1"
    bind = socket.getaddrinfo(options.bind or reaching, None, type=socket.SOCK_STREAM)[0][4][0]
    os.environ.update(processes.able_to_import_us(os.environ))
    os.environ.setdefault("RAY_AUTH_MODE", "token")  # before 2.61, Ray's default is to obey anyone
    os.chdir(scratch)  # workers import from their current folder
    return compat.start_node(
        scratch,
        join=options.address,
        bind=str(bind),
        port=options.port,
        cpus=options.cpus,
        gpus=options.gpus,
        resources=options.resources,
    )


def main(words: list[str] | None = None) -> None:
    options = _parse_arguments(words)
    scratch = watchdog.fork_watched(os.getppid())
    start_debug_log("node")
    try:
        node = _start(options, scratch)
    except (ClusterError, OSError, ValueError) as error:
        sys.exit(f"The node did not start: {error}")
    log.debug("up, in the cluster at %s", node.gcs_address)
    for message in compat.lost_features.values():
        print(message, file=sys.stderr)
    print(node.gcs_address, flush=True)
    while not (dead := compat.dead_processes(node)):
        time.sleep(0.2)
    sys.exit(f"Ray's {dead[0]} ended.")


if __name__ == "__main__":
    main()
