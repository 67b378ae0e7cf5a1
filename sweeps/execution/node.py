"""One node of a private Ray cluster: `python -m sweeps.execution.node`.

Prints the cluster's address when it is up, then blocks. It ends with its parent, on TERM, or when Ray fails,
and leaves no process and no temporary folder. Ray's token authentication applies: give every node and the driver
the same RAY_AUTH_TOKEN.
"""

import argparse
import json
import os
import socket
import sys
import time

from sweeps.execution import processes
from sweeps.execution.ray_backend import compat, watchdog


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m sweeps.execution.node", description=__doc__)
    parser.add_argument("--address", metavar="HOST:PORT", help="the head to join; without it, this is the head")
    parser.add_argument("--port", type=int, default=0, help="the head's port (default: a free one)")
    parser.add_argument("--bind", help="this node's address (default: 127.0.0.1, or the one that reaches the head)")
    parser.add_argument("--cpus", type=int, help="default: those that this process may use")
    parser.add_argument("--gpus", type=int, help="default: those that this process can see")
    parser.add_argument("--resources", type=json.loads, default={}, metavar="JSON", help="Ray's custom resources")
    return parser.parse_args()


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


def main() -> None:
    options = _parse_arguments()
    scratch = watchdog.fork_kept(os.getppid())
    reaching = _address_that_reaches(options.address) if options.address else "127.0.0.1"
    bind = socket.getaddrinfo(options.bind or reaching, None, type=socket.SOCK_STREAM)[0][4][0]
    os.environ.update(processes.able_to_import_us(os.environ))
    os.chdir(scratch)  # workers import from their current folder
    compat.prepare_environment()
    node = compat.start_node(
        scratch,
        join=options.address,
        bind=str(bind),
        port=options.port,
        cpus=options.cpus,
        gpus=options.gpus,
        resources=options.resources,
    )
    print(node.gcs_address, flush=True)
    while compat.is_healthy(node):
        time.sleep(0.2)
    sys.exit(f"Ray's {node.dead_processes()[0][0]} ended.")


if __name__ == "__main__":
    main()
