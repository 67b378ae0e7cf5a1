"""Serves the real optuna-dashboard over stored sweeps."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from socket import SO_REUSEADDR, SOL_SOCKET
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import optuna_dashboard
from optuna.storages import JournalStorage

from sweeps.errors import SpecError
from sweeps.store.combined import CombinedJournals, TrialLogs

HOST = "127.0.0.1"
USUAL_PORT = 8080


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def server_bind(self) -> None:
        # The inherited method asks DNS for this host's name.
        self.socket.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_name, self.server_port = self.socket.getsockname()
        self.setup_environ()


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None: ...


def serve(folders: Sequence[Path], port: int | None) -> None:
    warnings.filterwarnings("ignore", module="optuna")
    app = optuna_dashboard.wsgi(JournalStorage(CombinedJournals(folders)), TrialLogs(folders))
    with _listen(port) as server:
        server.set_app(app)
        page = "/dashboard/studies/0" if len(folders) == 1 else "/dashboard"
        print(f"http://{HOST}:{server.server_port}{page}", flush=True)
        server.serve_forever()


def _listen(port: int | None) -> _Server:
    try:
        return _Server((HOST, USUAL_PORT if port is None else port), _QuietHandler)
    except OSError as error:
        if port is None:
            return _listen(0)
        raise SpecError(
            f"The dashboard cannot listen on port {port}: {error.strerror}. Choose another --port."
        ) from None
